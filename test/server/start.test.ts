// Whatever goes wrong before the compiler starts, the plain compiler runs.
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { runningProcess } from '../../src/base/processes.ts';
import { findProgram } from '../../src/base/programs.ts';
import { Launcher, until } from '../support/launcher.ts';
import { KILN } from '../support/paths.ts';
import { Project } from '../support/project.ts';
import { gated, serversOf } from './rig.ts';

const SOURCE = { 'a.c': '#warning a message\nint x = 1;\n' };
const COMPILE = ['gcc', '-c', 'a.c'];

async function expectPlainResult(p, { prefix = [], launcher = [KILN], env = {} } = {}) {
  const results = [];
  for (const command of [COMPILE, [...launcher, ...COMPILE]]) {
    results.push({ ...(await p.run([...prefix, ...command], { env })), object: p.read('a.o', 'hex') });
    fs.rmSync(p.path('a.o'));
  }
  expect(results[1]).toEqual({ ...results[0], status: 0 });
}

test('Node is missing, broken or hangs', async () => {
  const p = new Project(SOURCE);
  fs.mkdirSync(p.path('tools'));
  for (const tool of ['gcc', 'as']) fs.symlinkSync(findProgram(tool, p.env, '/'), p.path(`tools/${tool}`));
  const env = { PATH: p.path('tools') };
  await expectPlainResult(p, { env });
  for (const fault of ['echo broken; exit 1', 'exit 0', 'kill -SEGV $$', '/bin/sleep 1000', 'while :; do :; done']) {
    p.write({ 'tools/node': `#!/bin/sh\necho $$ >${p.base}/pid\n${fault}\n` });
    await expectPlainResult(p, { env });
    await until(() => !runningProcess(Number(p.read('../pid'))));
  }
});

test('resource limits too low for a server', async () => {
  const p = new Project(SOURCE);
  for (const limit of [
    '--as=400000000',
    '--data=100000000',
    '--nofile=16',
    '--fsize=65536',
    '--stack=262144',
    '--cpu=5',
  ])
    await expectPlainResult(p, { prefix: ['prlimit', limit] });
  await until(() => serversOf(p).length === 0);
  expect(await p.run(['prlimit', '--cpu=5', KILN, 'server', 'start'])).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('ulimit'),
  });
});

test('the least address space that a server is used with is enough to hit', async () => {
  const p = new Launcher({ 'k.cu': '__global__ void k() {}\n' });
  // With this many jobs, a server without the limit scans in threads.
  const env = { KILN_JOBS: '24' };
  const compile = ['prlimit', `--as=${3 * 2 ** 30}`, KILN, 'nvcc', '-c', 'k.cu'];
  for (const _ of [1, 2]) expect(await p.run(compile, { env })).toMatchObject({ status: 0, stderr: '' });
  expect(await p.json('stats')).toMatchObject({ misses: 1, hits: 1 });
});

test("the build's NODE_OPTIONS do not keep Kiln from caching", async () => {
  const p = new Project(SOURCE);
  await expectPlainResult(p, { env: { NODE_OPTIONS: '--require /gone/hook.js' } });
  expect(await p.json('stats')).toMatchObject({ misses: 1 });
});

test('the working folder has been deleted', async () => {
  const p = new Project(SOURCE);
  const script = 'mkdir gone && cd gone && rmdir ../gone && "$0" gcc -w -c "$1/a.c" -o "$1/a.o"';
  expect((await p.run(['sh', '-c', script, KILN, p.root])).status).toBe(0);
  expect(fs.existsSync(p.path('a.o'))).toBe(true);
});

test('a suspended server takes no new compile, and is resumed for one that it has accepted', async () => {
  const p = new Launcher(SOURCE);
  const { pid } = await p.json('server start');
  onTestFinished(() => process.kill(pid, 'SIGCONT'));
  process.kill(pid, 'SIGSTOP');
  await expectPlainResult(p);
  process.kill(pid, 'SIGCONT');
  const gate = gated(p);
  const compile = p.kiln('gcc -Bbin -c a.c');
  await until(() => gate.waiting().length > 0);
  process.kill(pid, 'SIGSTOP');
  gate.open();
  expect((await compile).status).toBe(0);
  expect(await p.json('server status')).toMatchObject({ pid, requests: 1 });
});

test('stacked launchers make one cached call', async () => {
  const p = new Launcher({ ...SOURCE, 'links/.keep': '' });
  for (const name of ['kiln', 'gcc']) fs.symlinkSync(KILN, p.path(`links/${name}`));
  const env = { PATH: `${p.path('links')}:${p.env.PATH}` };
  for (const launcher of [['kiln', 'kiln'], [KILN, KILN, 'kiln'], ['kiln']])
    expect((await p.run([...launcher, ...COMPILE], { env })).status).toBe(0);
  expect((await p.run(['kiln', p.path('links/gcc'), '-c', 'a.c'], { env })).status).toBe(0);
  expect(await p.json('stats')).toMatchObject({ misses: 1, hits: 3 });
});

test('servers for several stores start at the same time', async () => {
  const projects = [1, 2, 3].map(() => new Launcher(SOURCE));
  await Promise.all(projects.map((p) => p.kiln(COMPILE)));
  for (const p of projects) expect(await p.json('stats')).toMatchObject({ misses: 1 });
});

test.each(['a compile', 'a command'])('others wait for the server that %s is starting', async (first) => {
  const p = new Launcher(SOURCE);
  // A compile finds this Node on PATH. A command starts the program that it takes itself to be.
  p.write({
    'slow/node': `#!/bin/sh
case $* in *server.js*)
  echo >>${p.base}/starts
  sh -c 'until [ -e ${p.base}/go ]; do :; done'
esac
exec ${process.execPath} --require ${p.path('slow/hook.cjs')} "$@"
`,
    'slow/hook.cjs': `if (process.argv[1].endsWith('cli.js')) process.execPath = __dirname + '/node';`,
  });
  const env = { PATH: `${p.path('slow')}:${p.env.PATH}` };
  const commands = first === 'a compile' ? [COMPILE, 'server start'] : ['server start', COMPILE];
  const clients = [p.kiln(commands[0], { env })];
  await until(() => fs.existsSync(`${p.base}/starts`));
  clients.push(p.kiln(commands[1], { env }));
  await sleep(700);
  p.write({ '../go': '' });
  expect(await Promise.all(clients)).toMatchObject([{ status: 0 }, { status: 0 }]);
  expect(p.read('../starts')).toBe('\n');
  expect(await p.json('stats')).toMatchObject({ misses: 1 });
});

test('no server starts under strace, which would wait for it', async () => {
  const p = new Launcher(SOURCE);
  const prefix = ['strace', '-f', '-e', 'trace=none', '-o', '/dev/null'];
  await expectPlainResult(p, { prefix });
  expect((await p.run([...prefix, KILN, 'exec', '--in', 'a.c', '--out', 'b', '--', 'cp', 'a.c', 'b'])).status).toBe(0);
  expect(serversOf(p)).toEqual([]);
});
