import fs from 'node:fs';
import { expect, test } from 'vitest';
import { loadSettings } from '../../src/base/config.ts';
import { checkStore } from '../../src/doctor/store.ts';
import { Launcher, until } from '../support/launcher.ts';
import { Project } from '../support/project.ts';
import { doctor } from './support.ts';

const matching = (...patterns) => patterns.map((pattern) => expect.stringMatching(pattern));
const filesIn = (folder) => fs.readdirSync(folder, { recursive: true }).sort();

/** The store's check alone, which compiles nothing. */
async function storeStatuses(p, env) {
  const settings = loadSettings({ ...p.env, ...env }, p.root);
  return (await checkStore({ settings, counts: new Map() })).map(({ status }) => status);
}

test("each compiler misses and hits, and the user's counters, store and shared cache stay as they were", async () => {
  const p = new Launcher({ 'a.c': 'int a;\n', '../shared/.keep': '' });
  p.write({ '../config/kiln/config.toml': `remote = "file://${p.base}/shared"\n` });
  await p.kiln('gcc -c a.c');
  await p.kiln('server stop');
  const state = async () => [await p.json('stats'), filesIn(`${p.base}/shared`), filesIn(p.tmp), filesIn(p.root)];
  const before = await state();
  expect(before[0].remote.uploads).toBeGreaterThan(0);

  const { status, ok, checks, of } = await doctor(p, []);
  expect(checks.filter((one) => one.status !== 'ok')).toEqual([]);
  expect([status, ok]).toEqual([0, true]);
  for (const name of ['nvcc \\(CUDA', 'hipcc \\(HIP', 'g\\+\\+ \\(C'])
    expect(of('compiler')).toContainEqual(expect.stringMatching(`${name}.*: miss in \\d+ ms, hit in \\d+ ms`));
  expect(of('remote')).toEqual(matching(/shared answers/));
  expect(['store', 'client', 'tracer', 'server'].map((name) => of(name).length)).toEqual([1, 1, 1, 1]);
  expect(await state()).toEqual(before);
  expect((await p.json('server status')).running).toBe(false);
});

test('compilers that are broken, not cached or never hit are told apart', async () => {
  const p = new Launcher({
    'broken-g++': '#!/bin/sh\necho "error: no licence" >&2\nexit 1\n',
    mystery: '#!/bin/sh\nexec g++ "$@"\n',
    'restless-g++': '#!/bin/sh\necho x >>"$0.log"\ncat "$0.log" >/dev/null\nexec g++ "$@"\n',
  });
  const names = ['./broken-g++', './mystery', './restless-g++', 'hipcc'];
  const args = names.flatMap((name) => ['--compiler', name]);
  const { status, of } = await doctor(p, args, { env: { HIP_PLATFORM: 'nvidia' } });
  expect(of('compiler')).toEqual(
    matching(
      /^warning: .*fails even without Kiln: error: no licence/,
      /^failed: .*is not cached: unknown compiler/,
      /^failed: .*(is not cached|was no hit)/,
      /^warning: .*hipcc/,
    ),
  );
  expect(status).toBe(1);
});

test('a wrong setting, and a store that cannot be written, hide no other check', async () => {
  const p = new Project({ file: '' });
  const env = { KILN_DIR: p.path('file/store'), KILN_MAX_SIZE: 'plenty', KILN_REMOTE: `file://${p.tmp}` };
  const { status, of } = await doctor(p, undefined, { env });
  expect(of('settings')).toEqual(matching(/^failed: KILN_MAX_SIZE is "plenty"; use a size/));
  expect(of('store')).toEqual(matching(/^failed: .*file\/store cannot be written \(ENOTDIR\) \| set KILN_DIR/));
  expect(['client', 'tracer', 'compiler', 'remote'].flatMap(of)).toEqual(matching(/^ok/, /^ok/, /^ok/, /answers/));
  expect(status).toBe(1);
});

test('a running server is named', async () => {
  const p = new Project();
  await p.kiln('server start');
  expect((await doctor(p)).of('server')).toEqual(matching(/^ok: process \d+/));
});

test('a shared cache that does not answer fails, without showing its password', async () => {
  const p = new Launcher();
  const env = { KILN_REMOTE: `redis+unix://${p.base}/nobody.sock`, KILN_REMOTE_PASSWORD: 'hunter2' };
  const { status, stdout } = await p.kiln('doctor --compiler g++', { env });
  expect(stdout).toMatch(/^failed +remote +redis.* does not answer \(unreachable.*\n +To do: check its address/m);
  expect(stdout).not.toContain('hunter2');
  expect(status).toBe(1);
});

test('a misspelt or costly setting is a warning, which fails only with --strict', async () => {
  const p = new Launcher();
  const options = { env: { KILN_MAXSIZE: '1GB', KILN_DISABLE: '1' } };
  const { status, of } = await doctor(p, ['--compiler', 'g++', '--strict'], options);
  expect(of('settings')).toEqual(matching(/^warning: KILN_MAXSIZE .*KILN_MAX_SIZE/, /^warning: disable is on/));
  expect(of('compiler')).toEqual(matching(/^ok/));
  expect(status).toBe(1);
});

test('a store smaller than one build is noticed until its limit is raised; so are many bypasses', async () => {
  const p = new Launcher({ 'a.c': 'int a;\n', 'b.c': 'int b;\n' });
  const small = { env: { KILN_MAX_SIZE: '16KiB' } };
  for (const args of ['-c a.c', '-c b.c', '-c b.c -save-temps', '--version']) await p.kiln(`gcc ${args}`, small);
  await p.kiln('server stop');
  const { status, of } = await doctor(p, undefined, small);
  expect(status, 'warnings alone').toBe(0);
  expect(of('store')).toEqual(matching(/^ok/, /^warning: smaller than one build: to stay under 16.0 KiB.*=1GiB/));
  expect(of('bypasses')).toEqual(matching(/^warning: 1 of 3 compiles .*keeps intermediate files/));
  expect(await storeStatuses(p, {})).toEqual(['ok']);
});

test('evicting what has long been unused is no sign of a small store', async () => {
  const p = new Launcher({ 'a.c': 'int a;\n' });
  await p.kiln('gcc -c a.c');
  await p.kiln('server stop');
  const yesterday = new Date(Date.now() - 86_400_000);
  for (const file of filesIn(`${p.store}/v1`)) fs.utimesSync(`${p.store}/v1/${file}`, yesterday, yesterday);
  const small = { env: { KILN_MAX_SIZE: '4KiB' } };
  expect((await p.json('cache clean', small)).removed.files).toBeGreaterThan(0);
  expect(await storeStatuses(p, small.env)).toEqual(['ok']);
});

test.each([
  ['absent', /absent is not a folder/],
  ['.', /holds CMakeCache.txt or build.ninja or compile_commands.json; configure the build first/],
  ['--compiler absent', /absent is not a program/],
])('doctor %s is refused', async (args, message) => {
  expect(await new Launcher().kiln(`doctor ${args}`)).toEqual({
    status: 2,
    stdout: '',
    stderr: expect.stringMatching(message),
  });
});

test('Ctrl-C leaves no folder and no process', async () => {
  const p = new Launcher({ 'slow-g++': '#!/bin/sh\necho $$ >"$0.new" && mv "$0.new" "$0.pid"\nexec sleep 600\n' });
  const running = p.kiln('doctor --compiler slow-g++', { env: { PATH: `${p.root}:${process.env.PATH}` } });
  await until(() => fs.existsSync(p.path('slow-g++.pid')));
  running.child.kill('SIGINT');
  expect((await running).status).toBe(130);
  expect(filesIn(p.tmp)).toEqual([]);
  await until(() => !fs.existsSync(`/proc/${p.read('slow-g++.pid').trim()}/fd/0`));
});
