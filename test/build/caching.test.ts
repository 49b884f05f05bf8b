import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { APP, MAIN, Workshop } from './support.ts';

const FILES = {
  'main.c': MAIN,
  'value.c': '#include "value.h"\nint value(void) { return VALUE; }\n',
  'late/value.h': '#define VALUE 1\n',
};
const TARGETS = { app: { ...APP, include_dirs: ['early', 'late'] } };

test('an output is untouched when nothing changed, and restored after a clean or damage', async () => {
  const shop = new Workshop(FILES, TARGETS);
  expect(await shop.kiln('build')).toMatchObject({ status: 0, stdout: 'out/app\n' });
  const { ino, mtimeMs } = fs.statSync(shop.path('out/app'));
  expect(await shop.build()).toMatchObject({ steps: [], states: ['unchanged'] });
  shop.write({ 'main.c': `${MAIN}// A comment.\n` });
  expect(await shop.build()).toMatchObject({ ran: ['compile main.c'], states: ['unchanged'] });
  expect(fs.statSync(shop.path('out/app'))).toMatchObject({ ino, mtimeMs });

  expect((await shop.kiln('build --clean')).stdout).toBe('out/app\n');
  expect(shop.has('out/app')).toBe(false);
  expect(await shop.build()).toMatchObject({ steps: [], states: ['restored'] });
  fs.writeFileSync(shop.path('out/app'), 'damaged');
  expect((await shop.build()).states).toEqual(['restored']);
  expect(await shop.output('out/app')).toBe('1');

  fs.rmSync(`${shop.store}/v1/blobs`, { recursive: true });
  fs.rmSync(shop.path('out'), { recursive: true });
  expect((await shop.build()).states).toEqual(['built']);
  expect(await shop.output('out/app')).toBe('1');
});

test('every kind of change reaches the output, as it does with the plain tools', async () => {
  const shop = new Workshop(FILES, TARGETS);
  const expectValue = async (value, options = {}) => {
    await shop.build([], options);
    expect(await shop.output('out/app')).toBe(value);
  };
  await expectValue('1');
  const { atime, mtime } = fs.statSync(shop.path('late/value.h'));
  shop.write({ 'late/value.h': '#define VALUE 2\n' });
  fs.utimesSync(shop.path('late/value.h'), atime, mtime);
  await expectValue('2');
  shop.write({
    'early/value.h': '#include <far.h>\n',
    '../a/far.h': '#define VALUE 3\n',
    '../b/far.h': '#define VALUE 4\n',
  });
  await expectValue('3', { env: { CPATH: shop.path('../a') } });
  await expectValue('4', { env: { CPATH: shop.path('../b') } });
  fs.rmSync(shop.path('early'), { recursive: true });
  await expectValue('2');
  shop.write({
    'new.c': '#include <stdio.h>\n__attribute__((constructor)) static void first(void) { printf("0"); }\n',
  });
  await expectValue('02');

  expect((await shop.build(['--no-cache'])).ran).toHaveLength(4);
  expect(await shop.build()).toMatchObject({ steps: [], states: ['unchanged'] });
  expect((await shop.build([], { env: { KILN_CUT_OFF: '0' } })).steps).toHaveLength(4);
  expect((await shop.build([], { env: { KILN_RECACHE: '1' } })).ran).toHaveLength(4);
});

test('a link follows the libraries that it reads, and a changed compiler is noticed', async () => {
  const wrapper = (flag) => `#!/bin/sh\nexec g++ ${flag} "$@"\n`;
  const shop = new Workshop(
    { 'main.c': MAIN.replace('value())', 'value() + EXTRA)'), 'tools/g++': wrapper('-DEXTRA=0') },
    { app: { ...APP, libs: ['value'], lib_dirs: ['lib'], host_compiler: 'tools/g++' } },
  );
  for (const value of ['5', '6']) {
    shop.write({ 'lib/value.c': `int value(void) { return ${value}; }\n` });
    await shop.output('gcc -c lib/value.c -o lib/value.o');
    await shop.output('ar rc lib/libvalue.a lib/value.o');
    expect((await shop.build()).ran).toContain('link out/app');
    expect(await shop.output('out/app')).toBe(value);
  }
  shop.write({ 'tools/g++': wrapper('-DEXTRA=10') });
  await shop.build();
  expect(await shop.output('out/app')).toBe('16');
});

test('another checkout reuses compiles and links, and two builds at once take turns', async () => {
  const shop = new Workshop(FILES, TARGETS);
  const both = await Promise.all([shop.build(), shop.build()]);
  expect(both.flatMap(({ states }) => states).sort()).toEqual(['built', 'unchanged']);
  for (const name of ['main.c', 'value.c', 'late', 'kiln.toml']) {
    fs.cpSync(shop.path(name), shop.path(`../other/${name}`), { recursive: true });
  }
  expect(await shop.build([], { cwd: '../other' })).toMatchObject({ ran: [], states: ['built'] });
  expect(await shop.output('../other/out/app')).toBe('1');
});

test('a store that cannot be written does not fail the build', async () => {
  const shop = new Workshop({ ...FILES, blocked: '' }, TARGETS);
  shop.env.KILN_DIR = shop.path('blocked/store');
  await shop.build();
  expect(await shop.output('out/app')).toBe('1');
});

test('variants share steps, and merged units stay stable', async () => {
  const part = (n, add = 0) => `int part${n}(void) { return ${n + add}; }\n`;
  const numbers = [1, 2, 3, 4, 5, 6];
  const sum = `${numbers.map((n) => `int part${n}(void);`).join('')}\nint value(void) { return ${numbers.map((n) => `part${n}()`).join('+')}; }\n`;
  const shop = new Workshop(
    {
      'main.c': MAIN,
      'sum/all.c': sum,
      'sum/none.c': 'int value(void) { return 0; }\n',
      ...Object.fromEntries(numbers.map((n) => [`part${n}.c`, part(n)])),
    },
    {
      app: {
        ...APP,
        sources: ['*.c', 'sum/{of}.c'],
        matrix: { of: ['all', 'none'] },
        output: 'out/{of}',
        merge: 'cores',
      },
    },
  );
  const compiles = ({ ran }) => ran.filter((step) => step.startsWith('compile'));
  expect(compiles(await shop.build(['-j2']))).toHaveLength(4);
  expect([await shop.output('out/all'), await shop.output('out/none')]).toEqual(['21', '0']);
  shop.write({ 'part3.c': `${part(3, 100)}/* ${'much longer '.repeat(500)} */\n` });
  expect(compiles(await shop.build(['-j2']))).toHaveLength(1);
  shop.write({ 'part0.c': part(0) });
  expect(compiles(await shop.build(['-j2']))).toHaveLength(1);
  expect(await shop.output('out/all')).toBe('121');
});

test('files that clash when merged are compiled separately, and errors name the real file', async () => {
  const clash = 'static int own = 7;\n';
  const shop = new Workshop(
    { 'main.c': clash + MAIN, 'value.c': `${clash}int value(void) { return own; }\n` },
    { app: { ...APP, merge: 'target' } },
  );
  expect((await shop.build()).steps.map(({ state }) => state)).toEqual(['split', 'ran', 'ran', 'ran']);
  expect(await shop.output('out/app')).toBe('7');
  expect((await shop.build()).steps).toEqual([]);
  shop.write({ 'value.c': '\nint value(void) { return nothing; }\n' });
  const { failures } = await shop.json('build');
  expect(failures).toMatchObject([{ errors: [{ file: shop.path('value.c'), line: 2 }] }]);
});

test('a glob passes over what Kiln generated in another build folder, and an empty runpath is a rule too', async () => {
  const app = { ...APP, sources: ['**/*.c'], include_dirs: ['late'] };
  const shop = new Workshop(FILES, { app: { ...app, merge: 'target' } });
  await shop.build(['--build-dir', 'elsewhere', '--no-cache']);
  shop.describe({ app: { ...app, link_flags: ['-Wl,-rpath,/opt'], check: { runpath: '' } } });
  expect((await shop.json('build --no-cache')).failures).toMatchObject([{ reason: 'check' }]);
});

test('an embedded file that is written again during the build is not deleted', async () => {
  const compiler = '#!/bin/sh\ncase "$*" in *-Xlinker*) echo newer > again.bin ;; esac\nexec g++ "$@"\n';
  const shop = new Workshop(
    { ...FILES, 'once.bin': '', 'again.bin': '', 'tools/g++': compiler },
    { app: { ...TARGETS.app, embed: ['once.bin', 'again.bin'], delete_embedded: true, host_compiler: 'tools/g++' } },
  );
  await shop.build(['--no-cache']);
  expect([shop.has('once.bin'), shop.read('again.bin')]).toEqual([false, 'newer\n']);
});

test('an embedded file is followed, though another checkout has an identical one', async () => {
  const main =
    '#include <stdio.h>\nextern const char _binary_w_bin_start[];\nint main(void) { putchar(*_binary_w_bin_start); }\n';
  const shop = new Workshop({ 'main.c': main, 'w.bin': 'a' }, { app: { ...APP, embed: ['w.bin'] } });
  fs.cpSync(shop.root, shop.path('../other'), { recursive: true });
  await shop.build();
  await shop.build([], { cwd: '../other' });
  shop.write({ 'main.c': `${main}int more;\n` });
  await shop.build();
  shop.write({ 'w.bin': 'b' });
  await shop.build();
  expect(await shop.output([shop.path('out/app')])).toBe('b');
});

test('deleted data is kept once, through cleaning, and is linked again', async () => {
  const main =
    '#include <stdio.h>\nextern const char _binary_w_bin_start[];\nint main(void) { printf("1%.1s", _binary_w_bin_start); }\n';
  const weights = (first) => Buffer.concat([Buffer.from(first), randomBytes(4 << 20)]);
  const shop = new Workshop(
    { 'main.c': main, 'w.bin': weights('a') },
    {
      data: { kind: 'static', embed: ['w.bin'], delete_embedded: true, output: 'out/data.a' },
      app: { ...APP, link: ['data'] },
    },
  );
  const states = async () => (await shop.build()).outputs.map(({ state }) => state);
  await shop.build();
  const used = await shop.output(['du', '-skc', '.kiln-build', shop.store]);
  expect([shop.has('w.bin'), Math.floor(Number(/(\d+)\s+total/.exec(used)[1]) / 4096)]).toEqual([false, 1]);
  expect(await shop.build()).toMatchObject({ steps: [] });
  for (const command of ['cache clear', 'build --clean']) await shop.kiln(command);
  shop.write({ 'main.c': main.replace('"1', '"2') });
  expect([await states(), await shop.output('out/app')]).toEqual([['built', 'built'], '2a']);
  shop.write({ 'w.bin': weights('b') });
  expect([await states(), await shop.output('out/app'), shop.has('w.bin')]).toEqual([['built', 'built'], '2b', false]);
});

test('line tables follow the time of a touched source', async () => {
  const target = { kind: 'code-objects', sources: ['k.cu'], archs: ['sm_90'], flags: ['-lineinfo'], output: 'out' };
  const shop = new Workshop({ 'k.cu': '__global__ void k(int *o) { *o = 1; }\n' }, { k: target });
  for (const seconds of [1.5e9, 1.6e9, 1.5e9]) {
    fs.utimesSync(shop.path('k.cu'), seconds, seconds);
    await shop.build();
    expect(await shop.output('readelf --debug-dump=rawline out/sm_90/k.cubin')).toContain(`\t${seconds}\t`);
  }
  expect(await shop.json('stats')).toMatchObject({ misses: 1 });
});
