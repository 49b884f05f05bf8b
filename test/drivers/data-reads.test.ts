// Files that a compile reads as data, pipes, and what only the driver sees.
import { execFileSync } from 'node:child_process';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { exposureOf, exposureOfStandard } from '../../src/command/harmless-options.ts';
import { assemblyReadsNoFile } from '../../src/cxx/assembly.ts';
import { hasEmbedDirective } from '../../src/drivers/source-reads.ts';
import { variablesInSpecs } from '../../src/inputs/specs.ts';
import { clangHip, TINY_HIP } from '../support/compilers.mjs';
import { Launcher } from '../support/launcher.ts';
import { KILN } from '../support/paths.ts';

/** No search of the text finds this directive. */
const embedding = (file) => `__asm__(".data\\n.inc" "bin \\"${file}\\"\\n.text");\n`;
const HIP = [...clangHip(19), '-x', 'hip', '-nogpuinc', '-include', 'tiny.h', '--offload-arch=gfx906', '-cuid=k'];
const COMPILERS = [
  ['gcc', ['gcc', '-Wall']],
  ['clang', ['clang-19']],
  ['HIP', HIP],
];
const onHost = (code) => `#ifndef __HIP_DEVICE_COMPILE__\n${code}#endif\n`;

test.each(COMPILERS)('%s: a header that is also embedded counts by its bytes', async (_, compiler) => {
  const p = new Launcher({
    'tiny.h': TINY_HIP,
    'api.h': 'int api(void); // one\n',
    'm.c': `#include "api.h"\n${onHost(embedding('./api.h') + embedding('api.h'))}`,
  });
  await p.follows([...compiler, '-c', 'm.c'], () => p.edit('api.h', 'one', 'two'));
});

test.each(COMPILERS)('%s: an embedded file counts by how it was found', async (_, compiler) => {
  const p = new Launcher({
    'tiny.h': TINY_HIP,
    'm.c': onHost(embedding('text.so')),
    'en/text.so': 'hello',
    'fr/text.so': 'salut',
  });
  const objects = new Set();
  for (const folders of [['en'], ['fr'], ['fr', 'en']]) {
    const command = [...compiler, ...folders.map((folder) => `-I${p.path(folder)}`), '-c', 'm.c'];
    expect((await p.same(command)).how).toMatch(/^(miss|partial)$/);
    objects.add(p.last.files['m.o'][0]);
  }
  expect(objects.size).toBe(2);
});

test.each([
  ['a source that only mentions it', 'gcc', '#include "path.h"\nint n;\n', 'hit'],
  ["clang's checksums", 'clang-19 -g -fdebug-compilation-dir=.', '#include "path.h"\nstruct S s;\n', 'hit'],
  ['#embed', 'clang-19', 'const char text[] = {\n#embed "path.h"\n};\nint n = sizeof text;\n', 'miss'],
  [
    '#embed of a header',
    'clang-19',
    '#include "path.h"\nstatic const char text[] = {\n#/**/embed "path.h"\n};\nint n = sizeof text;\n',
    'miss',
  ],
  [
    'the length of .incbin',
    'gcc',
    '__asm__(".section .note.x,\\"e\\"\\na: .incbin \\"path.h\\", 0, 24\\n.text");\n',
    'miss',
  ],
])("the checkout's path in a file, read through %s", async (_, compiler, source, how) => {
  const p = new Launcher();
  for (const checkout of ['a', 'much-longer'])
    p.write({
      [`${checkout}/kiln.toml`]: '',
      [`${checkout}/m.c`]: source,
      [`${checkout}/path.h`]: `// ${p.path(checkout)}/data\nstruct S { int a; };\n`,
    });
  await p.same(`${compiler} -w -O2 -c m.c`, { cwd: 'a' });
  expect((await p.same(`${compiler} -w -O2 -c m.c`, { cwd: 'much-longer' })).how).toBe(how);
});

test.each([
  ['standard input', 'echo 7 | $0 gcc -DIN=\\"/dev/stdin\\" -c m.c'],
  ['a link to standard input', 'ln -sf /dev/stdin in.h; echo 7 | $0 clang-19 -DIN=\\"in.h\\" -c m.c; rm in.h'],
  ['another descriptor', 'echo 7 | $0 gcc -DIN=\\"/dev/fd/9\\" -c m.c 9<&0'],
  ['a folder on a descriptor', 'mkdir d; echo 8 >d/x.h; $0 gcc -DIN=\\<x.h\\> -I/dev/fd/9 -c m.c 9<d; rm -r d'],
  ['a link to the descriptors', 'ln -s /dev/fd fds; echo 7 | $0 gcc -DIN=\\"fds/0\\" -c m.c; rm fds'],
  ["its shell's pipe", 'echo 7 | sh -c \'$0 gcc -DIN=\\"/proc/$$/fd/0\\" -c m.c; true\' $0'],
  ['a named pipe', 'mkfifo in.h; echo 7 >in.h & $0 gcc -DIN=\\"in.h\\" -c m.c; wait; rm in.h'],
  ['standard input, with nvcc', 'echo 7 | $0 nvcc -DIN=\\\\\\"/dev/stdin\\\\\\" -c m.c'],
  ['a pipe for the dependency file', 'mkfifo m.d; cat m.d & $0 gcc -DIN=\\"v.h\\" -MMD -c m.c; wait; rm m.d'],
  ['standard output for the dependency file', '$0 gcc -DIN=\\"v.h\\" -Wp,-MMD,/dev/stdout -c m.c | cat'],
])('a compile that uses %s gets what the plain compiler gets', async (_, script) => {
  const p = new Launcher({ 'm.c': 'int v[] = { 0,\n#include IN\n};\n', 'v.h': '7\n' });
  const plain = await p.outcome(() => p.run(['sh', '-c', script, 'env']));
  expect(plain).toMatchObject({ status: 0, stderr: '', files: { 'm.o': expect.anything() } });
  expect(await p.outcome(() => p.run(['sh', '-c', script, KILN]))).toEqual(plain);
  expect((await p.json('stats')).bypasses).toEqual({ 'uses a pipe or device': 1 });
});

test("the driver's own warnings are not lost to a token key", async () => {
  const p = new Launcher({ 'm.c': 'int n;\n', 'extra.o': '' });
  for (const [command, extra] of [
    ['clang-19 -c m.c', '-lm'],
    ['gcc -c m.c', 'extra.o'],
  ]) {
    await p.same(command);
    await p.same(`${command} ${extra}`);
    expect(p.last.stderr).toContain('warning');
  }
});

test('a variable that a specs file reads counts', async () => {
  const p = new Launcher({
    'sdk.specs': '*cpp:\n+ -idirafter %:getenv(STAGING /include)\n\n',
    'm.c': '#include <board.h>\nint n = BOARD;\n',
    'one/include/board.h': '#define BOARD 1\n',
    'two/include/board.h': '#define BOARD 2\n',
  });
  await p.follows('gcc -specs=sdk.specs -c m.c', () => ({ env: { STAGING: 'two' } }), { env: { STAGING: 'one' } });
});

test('specs name their variables, or are known not to', () => {
  fc.assert(
    fc.property(fc.stringMatching(/^[A-Z_]{1,9}$/), fc.nat(12), (name, at) => {
      const use = `%:getenv(${name} /x)`;
      expect(variablesInSpecs(`*a:\n${use.slice(0, at)}\\\n${use.slice(at)}`)).toEqual([name]);
    }),
  );
  expect(variablesInSpecs('%:getenv(A%(name) /x)')).toEqual(['%']);
  expect(execFileSync('gcc', ['-dumpspecs'], { encoding: 'utf8' })).toSatisfy(
    (specs) => !variablesInSpecs(specs).length,
  );
});

test('#embed is found however it is spelled', () => {
  const start = fc.constantFrom('#', '%:', '??=', '# /* a\n */', '#\t');
  fc.assert(
    fc.property(start, fc.nat(5), fc.constantFrom('\\\n', '\\\r\n', ''), (hash, at, splice) =>
      hasEmbedDirective(`${hash}${'embed'.slice(0, at)}${splice}${'embed'.slice(at)} "a"`),
    ),
  );
  expect(hasEmbedDirective('// we embed it\nint embed;')).toBe(false);
});

test.each([
  ['int f(void) __asm__("" "g"); void g() { asm volatile(".p2align 4\\n\\tld.u32 %0;" : "=r"(n)); }', true],
  [embedding('a'), false],
  ['asm("\\056include \\"a\\"");', false],
  ['asm(R"(.incbin "a")");', false],
  ['asm(".macro m x\\n.inc\\\\x\\n.endm");', false],
  ['asm((text));', false],
])('%s may go to distcc: %s', (text, expected) => {
  expect(assemblyReadsNoFile(text)).toBe(expected);
});

test('only the standards that were checked get token keys', () => {
  for (const name of ['c11', 'gnu2x', 'c++17', 'gnu++23']) expect(exposureOf([`-std=${name}`])).toEqual({});
  for (const name of ['c2y', 'c++26', 'gnu++2c', 'c++29'])
    expect(exposureOf([`--std=${name}`])).toHaveProperty('unknown');
  expect(exposureOfStandard(['cc1plus', '-std=c++26'], 'gcc', 16)).toHaveProperty('unknown');
  expect(exposureOfStandard(['cc1plus'], 'gcc', 17)).toHaveProperty('unknown');
  expect(exposureOfStandard(['cc1plus', '-std=c++20'], 'gcc', 17)).toEqual({});
});

test.each([
  ['gcc', '-MT'],
  ['clang-19', '-MQ'],
  ['nvcc', '-MT'],
])('%s %s: a target in a checkout with a space is quoted as the compiler quotes it', async (compiler, option) => {
  const p = new Launcher();
  for (const [cwd, how] of [
    ['first', 'miss'],
    ['second copy', 'hit'],
  ]) {
    p.write({ [`${cwd}/kiln.toml`]: '', [`${cwd}/a.c`]: 'int n;\n' });
    const command = [compiler, '-MMD', option, p.path(`${cwd}/a.o`), '-MF', 'a.d', '-c', 'a.c'];
    expect((await p.same(command, { cwd })).how).toBe(how);
  }
});

test("an option that gcc's debug information records counts", async () => {
  const p = new Launcher({ 'a.c': 'int n;\n' });
  for (const length of [0, 80]) await p.same(`gcc -g -fmessage-length=${length} -c a.c`);
});
