// A module's digest leaves out its source's name, and nothing else.
import { execFileSync } from 'node:child_process';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { namedModuleOf } from '../../src/binary/bitcode.ts';

function bitcodeOf(name, body) {
  const input = `source_filename = "${name}"\ntarget triple = "x86_64-pc-linux-gnu"\n${body}\n`;
  return execFileSync('clang-19', '-cc1 -w -emit-llvm-bc -disable-llvm-passes -x ir - -o -'.split(' '), { input });
}

const defining = (symbol, value) => `@v = global i32 1\ndefine i32 @"${symbol}"() { ret i32 ${value} }`;

test('names in each encoding and of each length give one digest', () => {
  const names = ['k.hip', '/a/k.hip', '/ab/k.hip', '/größe/k.hip', `/${'long/'.repeat(40)}k.hip`];
  const modules = names.map((name) => namedModuleOf(bitcodeOf(name, defining('f', 1))));
  expect(modules.map(({ sourceName }) => Buffer.from(sourceName, 'latin1').toString())).toEqual(names);
  expect(new Set(modules.map(({ digest }) => digest)).size).toBe(1);
});

test("code and symbols count, also a symbol with the source's name", () => {
  const modules = [
    ['/a/k', defining('f', 1)],
    ['/a/k', defining('f', 2)],
    ['/a/k', defining('g', 1)],
    ['/a/k', defining('f', 1).replace('global', 'constant')],
    ['/a/k', defining('/a/k', 1)],
    ['/b/k', defining('/b/k', 1)],
  ];
  const digests = modules.map(([name, body]) => namedModuleOf(bitcodeOf(name, body)).digest);
  expect(new Set(digests).size).toBe(modules.length);
});

test('damaged bitcode is no error', () => {
  const whole = bitcodeOf('k.hip', defining('f', 1));
  const offset = fc.nat(whole.length - 1);
  fc.assert(
    fc.property(offset, fc.nat(255), offset, (at, byte, length) => {
      const damaged = Buffer.from(whole).fill(byte, at, at + 1);
      for (const bytes of [damaged, damaged.subarray(0, length)]) expect(() => namedModuleOf(bytes)).not.toThrow();
    }),
    { numRuns: 500 },
  );
});
