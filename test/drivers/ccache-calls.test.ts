// Calls that ccache caches and that need more than the usual key.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { Launcher } from '../support/launcher.ts';

const FILES = { 'a.c': '#include "h.h"\nint f(int unused) { return H; }\n', 'h.h': '#define H 1\n' };

test.each([
  'gcc -Wextra -fsyntax-only a.c',
  'clang-19 -Wextra -MD -fsyntax-only a.c',
  'clang-19 --analyze a.c -o a.plist',
  'gcc -H -MD -MF /dev/null -c a.c',
  'clang-19 -Wextra --serialize-diagnostics a.dia -c a.c',
])('%s hits, and follows its header', async (command) => {
  const p = new Launcher(FILES);
  const change = () => p.write({ 'h.h': '#include <stddef.h>\n#warning changed\n#define H *(int *)NULL\n' });
  await p.follows(command, change);
});

test.each(['gcc', 'clang-19'])(
  "%s: the output's name, an unused -I and colours cost a preprocess",
  async (compiler) => {
    const p = new Launcher(FILES);
    await p.same(`${compiler} -g -MD -c a.c`);
    expect((await p.same(`${compiler} -g -MD -Iabsent -fdiagnostics-color=always -c a.c -o b.o`)).ran).toBe(0);
    // With a message, the colours count.
    for (const when of ['never', 'always']) await p.same(`${compiler} -Wextra -fdiagnostics-color=${when} -c a.c`);
  },
);

test('a new include folder with a precompiled header is seen', async () => {
  const p = new Launcher({
    'a.c': FILES['a.c'].replace('"h.h"', '<h.h>'),
    'one/h.h': FILES['h.h'],
    'two/h.h': '#define H 2\n',
  });
  await p.run('gcc -x c-header two/h.h');
  fs.rmSync(p.path('two/h.h'));
  await p.same('gcc -Ione -c a.c');
  const before = p.last;
  await p.same('gcc -Itwo -Ione -c a.c');
  expect(p.last).not.toEqual(before);
});

test('with a seed, gcc removes old counts, so a hit needs there to be none', async () => {
  const p = new Launcher(FILES);
  const command = 'gcc --coverage -frandom-seed=1 -c a.c';
  await p.twice(command);
  p.write({ 'a.gcda': 'old' });
  await p.kiln(command);
  expect(fs.existsSync(p.path('a.gcda'))).toBe(false);
});

test("clang's -fmodule-file follows the module", async () => {
  const p = new Launcher({ 'u.cpp': 'import m;\nint f() { return value; }\n' });
  const precompile = async (value) => {
    p.write({ 'm.cppm': `export module m;\nexport constexpr int value = ${value};\n` });
    await p.run('clang++-19 -std=c++20 --precompile m.cppm -o m.pcm');
  };
  await precompile(1);
  await p.follows('clang++-19 -std=c++20 -fmodule-file=m=m.pcm -c u.cpp', () => precompile(2));
});

test('distcc compiles on a miss, and not on a hit', async () => {
  const p = new Launcher({ ...FILES, 'bin/distcc': '#!/bin/sh\necho >>"$CALLS"\nexec "$@"\n' });
  const env = { PATH: `${p.path('bin')}:${process.env.PATH}`, CALLS: `${p.base}/calls` };
  const calls = () => fs.readFileSync(env.CALLS, 'utf8').length;
  const command = 'distcc gcc -Wextra -MD -c a.c';
  await p.follows(command, () => p.write({ 'h.h': '#define H 2\n' }), { env });
  // Two misses, and the two plain runs that they are compared with.
  expect(calls()).toBe(4);
  expect((await p.served('gcc -Wextra -MD -c a.c')).how).toBe('miss');
  p.write({ 'h.h': '#define H oops\n' });
  await p.same(command.replace('-MD ', ''), { env, fails: true });
});
