import fs from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { KILN, REPOSITORY } from '../support/paths.ts';
import { APP, isRunning, MAIN, PATIENTLY, Workshop } from './support.ts';

const VALUE = 'int value(void) { return 1; }\n';
const FILES = { 'main.c': MAIN, 'value.c': VALUE };
/** A compiler that starts a process and never ends. It answers Kiln's questions as the real one does. */
const STUCK = '#!/bin/sh\ncase "$*" in *"###"*) exec g++ "$@";; esac\nsleep 600 &\necho $! > pid\nwait\n';

test("failures show the source for nvcc's and gcc's formats, and --keep-going builds the rest", async () => {
  const shop = new Workshop(
    {
      ...FILES,
      'bad/k.cu': '// one\n__global__ void k() {\n  first = 1;\n  second = 2;\n}\n',
      'bad/b.c': '\nint f(void) { return third; }\n',
    },
    {
      bad: { kind: 'object', sources: ['bad/b.c'], output: 'out/b.o' },
      gpu: { kind: 'object', sources: ['bad/k.cu'], archs: ['sm_90'], output: 'out/k.o' },
      user: { ...APP, link: ['bad'], output: 'out/user' },
      app: APP,
    },
  );
  const stopped = await shop.json('build -j1');
  expect(stopped.outputs.map(({ state }) => state)).toEqual(['failed', 'skipped', 'skipped', 'skipped']);
  const { status, stdout, stderr } = await shop.kiln('build -k');
  expect([status, stdout]).toEqual([1, 'out/app\n']);
  expect(stderr).toContain(
    'bad/k.cu:\n  1 | // one\n  2 | __global__ void k() {\n> 3 |   first = 1;\n> 4 |   second = 2;\n  5 | }\n',
  );
  expect(stderr).toContain('bad/b.c:\n  1 |\n> 2 | int f(void) { return third; }\n');
  expect(stderr).toContain('2 failures; 3 of 4 outputs not built');
});

test.each([[[]], [['--no-cache']]])('a time-out kills the whole process group and is an error %j', async (flags) => {
  const shop = new Workshop(
    { 'main.c': MAIN, 'g++': STUCK },
    { app: { ...APP, host_compiler: './g++', timeout: '5s' } },
  );
  await shop.kiln('server start');
  const { status, stdout } = await shop.kiln(['build', '--json', ...flags]);
  expect([status, JSON.parse(stdout).failures[0].reason]).toEqual([1, 'timeout']);
  await expect.poll(() => isRunning(Number(shop.read('pid'))), PATIENTLY).toBe(false);
});

test('an interrupt stops the tools', async () => {
  const shop = new Workshop({ 'main.c': MAIN, 'g++': STUCK }, { app: { ...APP, host_compiler: './g++' } });
  const building = shop.kiln('build --no-cache');
  await expect.poll(() => Number(shop.read('pid')), PATIENTLY).toBeGreaterThan(0);
  building.child.kill('SIGINT');
  expect((await building).status).toBe(130);
  await expect.poll(() => isRunning(Number(shop.read('pid'))), PATIENTLY).toBe(false);
});

test('--dry-run writes nothing; MAX_JOBS, --trace and --timings show in the record', async () => {
  const shop = new Workshop(FILES, { app: APP });
  const dry = await shop.kiln('build --dry-run');
  expect(dry.stdout).toBe('out/app\n');
  expect(dry.stderr).toMatch(/ -c -x c main\.c -o /);
  expect(fs.readdirSync(shop.root).sort()).toEqual(['kiln.toml', 'main.c', 'value.c']);
  const { stderr } = await shop.kiln('build --trace out/trace.json --timings', { env: { MAX_JOBS: '1' } });
  expect(stderr).toMatch(/^\[1\/3\] compile main\.c\n[\s\S]* s {2}all compile steps: 2/);
  const { traceEvents } = JSON.parse(shop.read('out/trace.json'));
  expect(traceEvents.map(({ ph, cat, tid }) => `${ph} ${cat} ${tid}`)).toEqual([
    'X compile 1',
    'X compile 1',
    'X link 1',
  ]);
  expect(await shop.kiln('build --dry-run')).toEqual({ status: 0, stdout: '', stderr: '' });
  expect((await shop.kiln('build', { env: { NUM_BUILDERS: 'many' } })).stderr).toContain('NUM_BUILDERS is "many"');
});

test('tools get the environment as it was given', async () => {
  const telling = '#!/bin/sh\nenv | grep CA_CERTS >&2\nexit 1\n';
  const shop = new Workshop({ 'main.c': MAIN, 'g++': telling }, { app: { ...APP, host_compiler: './g++' } });
  const { failures } = await shop.json('build --no-cache', { env: { NODE_EXTRA_CA_CERTS: '/dev/null' } });
  expect(failures[0].message.split('\n').filter((line) => /^(NODE|KILN)_/.test(line))).toEqual([
    'NODE_EXTRA_CA_CERTS=/dev/null',
  ]);
});

test('a terminal gets one line with an estimate', async () => {
  const shop = new Workshop(FILES, { app: APP });
  const terminal = 'import pty, sys; pty.spawn(sys.argv[1:])';
  const shown = await shop.output(['python3', '-c', terminal, KILN, 'build', '-j1', '--no-cache'], {
    env: { TERM: 'xterm' },
  });
  expect(shown).toMatch(/\r\[1\/3\] about [\d.]+ s left: compile value\.c/);
  expect(shown.split('\n')).toHaveLength(2);
});

test('--watch follows headers anywhere, and carries on after a failure', async () => {
  const value = '#include "../far/value.h"\nint value(void) { return VALUE; }\n';
  const shop = new Workshop({ 'main.c': MAIN, 'value.c': value, '../far/value.h': '#define VALUE 1\n' }, { app: APP });
  const watching = shop.kiln('build --watch --json');
  onTestFinished(() => void watching.child.kill());
  let lines = '';
  watching.child.stdout.on('data', (text) => {
    lines += text;
  });
  const nextBuild = async (files) => {
    lines = '';
    shop.write(files);
    await expect.poll(() => lines, PATIENTLY).toContain('\n');
    return JSON.parse(lines).ok ? shop.output('out/app') : 'failed';
  };
  expect(await nextBuild({})).toBe('1');
  expect(await nextBuild({ '../far/value.h': '#define VALUE 2\n' })).toBe('2');
  expect(await nextBuild({ '../far/value.h': '#define VALUE }\n' })).toBe('failed');
  expect(await nextBuild({ '../far/value.h': '#define VALUE 3\n' })).toBe('3');
  watching.child.kill('SIGTERM');
  expect((await watching).status).toBe(143);
});

test('the library builds, reports progress, aborts, and has types', async () => {
  const script = `import { build, InputError } from 'kernelkiln';
const manifest = { targets: { app: { kind: /** @type {const} */ ('executable'), sources: ['*.c'], output: 'out/app' } } };
const stop = new AbortController();
const aborted = await build({ manifest, signal: stop.signal, onProgress: () => stop.abort('enough') }).catch(String);
/** @type {import('kernelkiln').BuildEvent['type'][]} */
const events = [];
const { ok } = await build({ manifest, jobs: 1, onProgress: ({ type }) => events.push(type) });
// @ts-expect-error: the types know the kinds.
const wrong = await build({ manifest: { targets: { a: { kind: 'program' } } } }).catch((error) => error instanceof InputError);
console.log(JSON.stringify({ aborted, ok, events: events.join(), wrong }));
`;
  const shop = new Workshop({ ...FILES, 'use.mjs': script });
  fs.mkdirSync(shop.path('node_modules'));
  fs.symlinkSync(REPOSITORY, shop.path('node_modules/kernelkiln'));
  expect(JSON.parse(await shop.output('node use.mjs'))).toEqual({
    aborted: 'enough',
    ok: true,
    events: 'start,step,start,step,start,step,output',
    wrong: true,
  });
  const strictly = '--noEmit --strict --checkJs --skipLibCheck --module nodenext --target es2022'.split(' ');
  expect(await shop.output([`${REPOSITORY}/node_modules/.bin/tsc`, ...strictly, 'use.mjs'])).toBe('');
});
