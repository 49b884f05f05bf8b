// Kiln says which optimisations were off, and names the option or the construct.
import { expect, test } from 'vitest';
import { OPTIMISATIONS } from '../../src/optimise/list.ts';
import { clangHip, TINY_HIP } from '../support/compilers.mjs';
import { Launcher } from '../support/launcher.ts';

const HIP = [...clangHip(19), '-nogpuinc', '-include', 'tiny.h', '--offload-arch=gfx906', '-x', 'hip'];
const reasonsOf = async (p, command, env) => {
  expect((await p.served([...command, '-c', 'k.cc'], { env })).status).toBe(0);
  const [{ optimisationsOff }] = (await p.json('why --last')).calls;
  return Object.fromEntries(optimisationsOff.map(({ optimisation, reason }) => [optimisation, reason]));
};

test.each([
  ['gcc', ['g++']],
  ['nvcc', ['nvcc', '-x', 'cu']],
  ['HIP', HIP],
])('%s: nothing is off for a plain file, and a construct is named with its header', async (_, compiler) => {
  const p = new Launcher({ 'tiny.h': TINY_HIP, 'k.cc': '#include "odd.h"\nint n;\n', 'odd.h': 'int f(int);\n' });
  expect(await reasonsOf(p, compiler)).toEqual({});
  p.write({ 'odd.h': '[[clang::annotate("a")]] int f(int);\n' });
  const reason = expect.stringMatching(/annotate.* in .*odd\.h is not known to be harmless$/);
  expect(await reasonsOf(p, compiler)).toMatchObject({ 'token keys': reason });
  expect((await p.kiln('why k.cc')).stdout).toMatch(
    /Optimisations that were off\n(.*\n)* {2}token keys, for .*annotate/,
  );
});

test('an option and a setting are named', async () => {
  const p = new Launcher({ 'k.cc': 'int n;\n' });
  expect(await reasonsOf(p, ['g++', '-fsanitize=address'])).toEqual({
    'token keys': 'the option -fsanitize=address is not known to be harmless',
  });
  expect(await reasonsOf(p, ['g++', '-g'])).toEqual({
    'unused declarations': '-g writes line numbers into the output',
  });
  expect(await reasonsOf(p, ['g++'], { KILN_TOKEN_KEYS: '0' })).toEqual({ 'token keys': 'KILN_TOKEN_KEYS is off' });
});

test("the doctor names what a toolchain's own headers turn off", async () => {
  const p = new Launcher({
    'my-g++': '#!/bin/sh\nexec g++ -isystem "$(dirname "$0")/system" "$@"\n',
    'system/chrono': '[[clang::annotate("a")]] int f();\n',
  });
  expect((await p.kiln(['doctor', '--compiler', p.path('my-g++')])).stdout).toMatch(
    /no token keys: .*annotate.* in .*system\/chrono/,
  );
});

test('a precondition needs no compiler', () => {
  const { refuse } = OPTIMISATIONS.find(({ name }) => name === 'cut-off').rules.cicc;
  const node = (...args) => ({ call: {}, command: { argv: ['cicc', '-m64', ...args] } });
  expect([node(), node('--new')].map(refuse)).toEqual([undefined, "cicc's option --new was not compared"]);
});
