// Inputs that reach the output in unusual ways, and inputs that change while a step runs.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { clangHip } from '../support/compilers.mjs';
import { Launcher, until } from '../support/launcher.ts';
import { KILN } from '../support/paths.ts';

const USES = '#include <v.h>\nint f(void) { return V; }\n';
const v = (value) => `#define V ${value}\n`;

test.each(['locale', 'gconv', 'etc/ld.so.conf.d', '__pycache__', 'share/zoneinfo'])(
  'a header in a folder named %s',
  async (folder) => {
    const p = new Launcher({ 'a.c': USES, [`${folder}/v.h`]: v(1) });
    await p.follows(`gcc -c a.c -I${p.path(folder)}`, () => p.write({ [`${folder}/v.h`]: v(2) }));
  },
);

test('a header in /dev/shm', async ({ onTestFinished }) => {
  const folder = fs.mkdtempSync('/dev/shm/kiln-test-');
  onTestFinished(() => fs.rmSync(folder, { recursive: true }));
  const p = new Launcher({ 'a.c': USES, [`${folder}/v.h`]: v(1) });
  await p.follows(`gcc -c a.c -I${folder}`, () => p.write({ [`${folder}/v.h`]: v(2) }));
});

test('for #pragma once, only whether identical copies have equal times counts', async () => {
  const header = '#pragma once\nstruct S { int x; };\n';
  const p = new Launcher({ 'a/s.h': header, 'b/s.h': header, 'm.c': '#include "a/s.h"\n#include "b/s.h"\nint y;\n' });
  const date = (...times) => times.map((time, at) => fs.utimesSync(p.path(`${'ab'[at]}/s.h`), time, time));
  date(1e9, 1e9);
  await p.twice('gcc -c m.c');
  date(11e8, 11e8);
  expect((await p.same('gcc -c m.c')).how).toBe('hit');
  date(11e8, 12e8);
  await p.same('gcc -c m.c', { fails: true });
});

test("clang's precompiled header is made again when an input's time changes", async () => {
  const p = new Launcher({ 'common.h': 'int twice(int);\n', 'use.c': 'int f(void) { return twice(1); }\n' });
  const build = async (time) => {
    fs.utimesSync(p.path('common.h'), time, time);
    const { how } = await p.served('clang-19 -x c-header -c common.h -o common.pch');
    return [how, (await p.run('clang-19 -include-pch common.pch -c use.c')).status];
  };
  expect([await build(1e9), await build(1e9), await build(11e8)]).toEqual([
    ['miss', 0],
    ['hit', 0],
    ['miss', 0],
  ]);
});

test('a compiler that cannot be read is never taken for the one that it replaced', async () => {
  const starter = (value) =>
    `#include <unistd.h>\nint main(int n, char **a) { char *b[n + 2]; b[0] = "gcc"; b[1] = "-DV=${value}";\n` +
    'for (int i = 1; i <= n; i++) b[i + 1] = a[i]; return execvp("gcc", b); }\n';
  const p = new Launcher({ 'a.c': 'int x = V;\n', 'one.c': starter(1111), 'two.c': starter(2222) });
  const asOwner = process.getuid() === 0 ? ['setpriv', '--bounding-set=-dac_override,-dac_read_search'] : [];
  const compiledBy = async (source) => {
    await p.run(`gcc -static ${source} -o my-gcc`);
    fs.chmodSync(p.path('my-gcc'), 0o111);
    await p.run([...asOwner, KILN, './my-gcc', '-S', 'a.c']);
    return /\d{4}/.exec(p.read('a.s'))[0];
  };
  expect([await compiledBy('one.c'), await compiledBy('two.c')]).toEqual(['1111', '2222']);
  await p.run([...asOwner, KILN, 'server', 'stop']);
});

test('a link that is retargeted during the compile', async () => {
  const assembler =
    '#!/bin/sh\n: >"$GATE/reached"; until [ -e "$GATE/go" ]; do sleep 0.02; done\nexec /usr/bin/as "$@"\n';
  const p = new Launcher({ 'a.c': USES, 'one/v.h': v(1), 'two/v.h': v(2), 'bin/as': assembler, '../gate/made': '' });
  const [link, gate] = [p.path('a-rather-long-name'), p.path('../gate')];
  fs.symlinkSync('one', link);
  const [command, options] = [`gcc -c a.c -Bbin -isystem ${link}`, { env: { GATE: gate } }];
  const first = p.kiln(command, options);
  await until(() => fs.existsSync(`${gate}/reached`));
  fs.rmSync(link);
  fs.symlinkSync('two', link);
  p.write({ '../gate/go': '' });
  await first;
  fs.rmSync(p.path('a.o'));
  expect((await p.same(command, options)).how).toBe('miss');
});

const SAVE_AFTER_READS = `import ctypes, os, sys
libc = ctypes.CDLL(None)
events = libc.inotify_init()
libc.inotify_add_watch(events, b"v.h", 0x10)
print(flush=True)
os.read(events, 32)
open("v.h", "w").write("#define V 2\\n")
`;

test.each([
  ['HIP', [...clangHip(19), '-nogpuinc', '--offload-host-only', '-cuid=k', '-x', 'hip']],
  ['nvcc', ['nvcc', '-x', 'c++']],
])('%s: a header is saved just after the preprocessor read it, and the edit is undone', async (_, compiler) => {
  const p = new Launcher({ 'a.c': USES, 'v.h': v(1) });
  const command = [...compiler, '-I.', '-c', 'a.c'];
  const saving = p.run(['python3', '-c', SAVE_AFTER_READS]);
  await new Promise((resolve) => saving.child.stdout.once('data', resolve));
  await p.kiln(command);
  await saving;
  fs.rmSync(p.path('a.o'));
  await p.same(command);
  p.write({ 'v.h': v(1) });
  await p.same(command);
});
