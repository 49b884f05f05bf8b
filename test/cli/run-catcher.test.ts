// The library that `kiln run` preloads: what it catches, and that other programs do not notice it.
import fs from 'node:fs';
import path from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { driverFor } from '../../src/compile/choose.ts';
import { catchingVariables } from '../../src/run/install-catcher.ts';
import { withoutCatcher } from '../../src/toolchain/catcher.ts';
import { Launcher } from '../support/launcher.ts';

class Catching extends Launcher {
  /** With `echoing`, a script that prints its arguments takes the place of Kiln's launcher. */
  async setUp(echoing = false) {
    this.entry = (await this.json('env')).variables.LD_PRELOAD;
    this.folder = path.dirname(path.dirname(this.entry));
    if (!echoing) return this;
    fs.rmSync(`${this.folder}/kiln`);
    this.write({ [`${this.folder}/kiln`]: '#!/bin/sh\necho kiln "$@" $LD_PRELOAD\n' });
    return this;
  }

  caught(command, env = {}) {
    return this.run(command, { env: { LD_PRELOAD: this.entry, ...env } });
  }

  async make(command) {
    expect(await this.run(command)).toMatchObject({ status: 0, stderr: '' });
  }

  /** The script must end and print as it does without the catcher. Gives its output. */
  async unchanged(script) {
    const plain = await this.run(['sh', '-c', script]);
    expect(await this.caught(['sh', '-c', script])).toEqual(plain);
    return plain.stdout;
  }
}

const STARTER = `#define _GNU_SOURCE
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#define FORKED(call) if (!vfork()) { call; _exit(1); } wait(NULL);
int main(int argc, char **given) {
  char *file = given[1], *argv[] = {"gcc", "-c", NULL};
  pid_t pid;
  FORKED(execve(file, argv, environ)) FORKED(execv(file, argv)) FORKED(execl(file, "gcc", "-c", NULL))
  FORKED(execle(file, "gcc", "-c", NULL, environ)) FORKED(execvp("gcc", argv)) FORKED(execvpe("gcc", argv, environ))
  FORKED(execlp("gcc", "gcc", "-c", NULL))
  posix_spawn(&pid, file, NULL, NULL, argv, environ), wait(NULL);
  posix_spawnp(&pid, "gcc", NULL, NULL, argv, environ), wait(NULL);
  system("gcc -c");
  pclose(popen("gcc -c", "w"));
  if (argc < 3) return 0;
  FORKED(fexecve(open(file, O_RDONLY), argv, environ))
  FORKED(syscall(SYS_execveat, AT_FDCWD, file, argv, environ, 0))
}
`;

test('a compiler is caught however it is started, also a static one or by a static program', async () => {
  const p = await new Catching({ 'starter.c': STARTER, 'empty.c': 'int main() {}\n', 'static/.keep': '' }).setUp(true);
  for (const command of [
    'starter.c -o starter',
    '-static starter.c -o static-starter',
    '-static empty.c -o static/gcc',
  ])
    await p.make(`gcc -w ${command}`);
  const PATH = '/usr/bin:/bin';
  for (const starter of ['./starter', './static-starter'])
    expect((await p.caught([starter, '/usr/bin/gcc', 'all'], { PATH })).stdout).toBe('kiln gcc -c\n'.repeat(13));
  const ofStatic = await p.caught(['./starter', p.path('static/gcc')], { PATH: `${p.path('static')}:${PATH}` });
  expect(ofStatic.stdout).toBe('kiln gcc -c\n'.repeat(11));
  // More words than a wrapper puts on its stack.
  expect((await p.caught(['sh', '-c', 'gcc $(seq 5000)'])).stdout).toMatch(/^kiln gcc 1 2 .* 5000\n$/);
});

test('only compilers are caught, and one that cannot run fails as it would', async () => {
  const compilers =
    'cc c++ gcc-12 clang++-19 nvcc hipcc amdclang++ x86_64-conda-linux-gnu-c++ arm-none-eabi-gcc-13.2.1';
  const others = 'my-cc gcc-ar gcc-ar-12 x86_64-linux-gnu-gcc-nm clang-tidy clangd cc1 rustc nvcc_wrapper ccache-swig';
  const names = [compilers, others].map((list) => list.split(' '));
  const files = names.flat().map((name) => [`bin/${name}`, '#!/usr/bin/env sh\necho "plain $0"\n']);
  const p = await new Catching({ ...Object.fromEntries(files), 'text/gcc': '' }).setUp(true);
  const expected = [...names[0].map((name) => `kiln bin/${name}\n`), ...names[1].map((name) => `plain bin/${name}\n`)];
  const each = `for name in ${compilers} ${others}; do bin/$name; done`;
  expect((await p.caught(['sh', '-c', each])).stdout).toBe(expected.join(''));
  // This shell has no catcher itself, as after `kiln env`.
  expect((await p.run(['sh', '-c', `export LD_PRELOAD="$0"; ${each}`, p.entry])).stdout).toBe(expected.join(''));
  expect(names[0].filter((name) => !driverFor(name))).toEqual([]);
  expect(await p.unchanged('absent/gcc; echo $?; text/gcc; echo $?; env absent-linux-gcc; echo $?')).toBe(
    '127\n126\n127\n',
  );
});

test('a build that sets its own LD_PRELOAD, or makes its environment afresh, is still cached in the same store', async () => {
  const p = await new Catching({
    'a.c': 'int a;\n',
    'own.c': 'int getppid(void) { return 7; }\n',
    'build.sh': '#!/bin/sh\ngcc -c a.c\n',
    Makefile: 'export LD_PRELOAD := $(LD_PRELOAD) libm.so.6\nall:\n\t@sh -c "gcc -dumpmachine"\n',
  }).setUp();
  await p.make('gcc -shared -fPIC own.c -o own.so');
  expect(await p.unchanged('LD_PRELOAD=$PWD/own.so sh -c "echo \\$PPID"')).toBe('7\n');
  expect(await p.unchanged('env -i A=1 env; LD_PRELOAD=libm.so.6 printenv LD_PRELOAD')).toBe('A=1\nlibm.so.6\n');
  await p.unchanged('make');
  await p.kiln('stats --zero');
  const afresh = 'env -i PATH="$PATH"';
  const script = `${afresh} ./build.sh; ${afresh} bash --norc -c 'gcc -c a.c'; ${afresh} gcc -c a.c; LD_PRELOAD=libm.so.6 sh -c 'gcc -c own.c'`;
  expect(await p.caught(['sh', '-ec', script])).toMatchObject({ status: 0, stderr: '' });
  expect(await p.json('stats')).toMatchObject({ misses: 2, hits: 2 });
});

test("a build's own PATH need have no Node that works", async () => {
  const p = await new Catching({ 'a.c': 'int a;\n', 'bin/node': '#!/bin/sh\nexit 1\n' }).setUp();
  for (const _ of [1, 2]) await p.caught(['sh', '-c', 'gcc -c a.c'], { PATH: `${p.path('bin')}:/usr/bin:/bin` });
  expect(await p.json('stats')).toMatchObject({ misses: 1, hits: 1 });
});

test('sanitized and 32-bit programs, ldd and a removed library give what they give without Kiln', async () => {
  const main = `#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#ifdef OWN_OPTIONS
const char *__asan_default_options(void) { return "exitcode=9"; }
#endif
int main(int argc, char **argv) {
  if (argc > 1) return ((volatile char *)malloc(1))[argc];
  execlp("sh", "sh", "-c", "gcc -dumpmachine >/dev/null && echo ran", (char *)0);
}
`;
  const p = await new Catching({ 'm.c': main }).setUp();
  await p.make('gcc -w -fsanitize=address m.c -o address');
  await p.make('gcc -w -fsanitize=address -DOWN_OPTIONS m.c -o own-options');
  const runs =
    './address; ./own-options; ./own-options 1 2>&-; echo $?; ASAN_OPTIONS=exitcode=5 ./address 1 2>&-; echo $?';
  expect(await p.unchanged(runs)).toBe('ran\nran\n9\n5\n');
  expect(await p.unchanged('ldd address | cut -d" " -f1')).toContain('libasan');
  // The C library is a program too, and clang's run-time package brings the 32-bit one.
  const narrow = '/lib32/libc.so.6';
  if (process.arch === 'x64') expect(await p.caught(narrow)).toEqual(await p.run(narrow));
  const removal = await p.caught(['sh', '-c', 'rm -r "$0"; /bin/echo ran; :', p.folder]);
  expect(removal).toEqual({ status: 0, stdout: 'ran\n', stderr: '' });
});

test("adding the catcher and taking it out gives back the user's LD_PRELOAD", () => {
  const list = fc.stringMatching(/^[a-z/.: ]*$/);
  fc.assert(
    fc.property(list, (LD_PRELOAD) => {
      const once = catchingVariables({ LD_PRELOAD }, '/a/b/kiln-catch.so');
      expect(withoutCatcher(once)).toEqual(LD_PRELOAD ? { LD_PRELOAD } : {});
      expect(catchingVariables(once, '/a/b/kiln-catch.so')).toEqual(once);
    }),
  );
});
