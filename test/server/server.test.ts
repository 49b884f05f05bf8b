import fs from 'node:fs';
import { expect, test } from 'vitest';
import { Launcher, until } from '../support/launcher.ts';
import { buildId, KILN } from '../support/paths.ts';
import { Project } from '../support/project.ts';
import { gated, serversOf } from './rig.ts';

const SOURCE = { 'a.c': 'int x = 1;\n' };
const alive = (pid) =>
  fs.existsSync(`/proc/${pid}`) && !fs.readFileSync(`/proc/${pid}/stat`, 'latin1').includes(') Z ');

test('a hit starts no process', async () => {
  const p = new Launcher({ 'k.cu': '__global__ void k() {}\n' });
  await p.kiln('nvcc -c k.cu');
  const { pid } = await p.json('server status');
  const childFaults = () => fs.readFileSync(`/proc/${pid}/stat`, 'latin1').split(') ')[1].split(' ')[8];
  const before = childFaults();
  expect((await p.served('nvcc -c k.cu')).how).toBe('hit');
  expect(childFaults()).toBe(before);
});

test("each request has its client's umask, and the socket is private", async () => {
  const p = new Launcher(SOURCE);
  for (const [umask, mode] of [
    ['077', 0o600],
    ['002', 0o664],
  ]) {
    await p.run(['sh', '-c', `umask ${umask}; rm -f a.o; "$0" gcc -c a.c`, KILN]);
    expect(fs.statSync(p.path('a.o')).mode & 0o777).toBe(mode);
  }
  expect(fs.statSync(`/tmp/kiln-${process.getuid()}`).mode & 0o777).toBe(0o700);
});

test('32 clients at once start one server and compile once', async () => {
  const p = new Project(SOURCE);
  await p.kiln('server start');
  await p.kiln('server stop');
  const compiles = await Promise.all(Array.from({ length: 32 }, () => p.kiln('gcc -c a.c')));
  expect(compiles.map(({ status }) => status)).toEqual(compiles.map(() => 0));
  expect(await p.json('stats')).toMatchObject({ misses: 1, hits: 31 });
  expect((await p.json('server status')).requests).toBe(32);
});

test("Ctrl-C stops that request's processes and leaves no files", async () => {
  const p = new Launcher(SOURCE);
  const gate = gated(p);
  const compile = p.kiln('gcc -Bbin -c a.c');
  await until(() => gate.waiting().length > 0);
  const [assembler] = gate.waiting();
  compile.child.kill('SIGINT');
  expect((await compile).status).toBe('SIGINT');
  await until(() => !alive(assembler) && fs.readdirSync(p.tmp).length === 0);
  gate.open();
  expect(p.files().sort()).toEqual(['a.c', 'bin/as']);
});

test('the compile succeeds when the server dies in the middle of it, and its processes die too', async () => {
  const p = new Launcher(SOURCE);
  const gate = gated(p);
  const compile = p.kiln('gcc -Bbin -c a.c');
  await until(() => gate.waiting().length > 0);
  const [assembler] = gate.waiting();
  process.kill((await p.json('server status')).pid, 'SIGKILL');
  await until(() => !alive(assembler));
  gate.open();
  expect(await compile).toMatchObject({ status: 0, stderr: '' });
  expect(p.files()).toContain('a.o');
  // A new server did the work, and removes what the old one left.
  expect(await p.json('server status')).toMatchObject({ running: true, requests: 1 });
  await until(() => fs.readdirSync(p.tmp).length === 0);
  await p.twice('gcc -c a.c -o b.o');
});

test('the compile succeeds when there can be no store, or no server', async () => {
  const p = new Project(SOURCE);
  const env = { KILN_DIR: '/dev/null/store' };
  expect(await p.kiln('gcc -c a.c', { env })).toMatchObject({ status: 0, stderr: '' });
  await p.kiln('server stop', { env });
  expect((await p.kiln('gcc -c a.c -o b.o', { env: { KILN_JOBS: 'many' } })).status).toBe(0);
  expect(p.read('b.o', 'hex')).toBe(p.read('a.o', 'hex'));
});

test("the server holds none of the build's pipes", async () => {
  const p = new Launcher(SOURCE);
  // `cat` ends only when every copy of its pipe is closed.
  expect((await p.run(['sh', '-c', '"$0" gcc -c a.c 5>&1 9>&1 2>&1 | cat', KILN])).status).toBe(0);
  expect((await p.json('server status')).running).toBe(true);
});

test('two installed versions keep a server each, share results, and are stopped together', async () => {
  const p = new Project(SOURCE);
  await p.kiln('gcc -c a.c');
  const old = await p.json('server status');
  const newer = p.installCopy();
  p.write({ [newer]: p.read(newer).replace(buildId(), 'newer') });
  await p.run(`${newer} gcc -c a.c`);
  await p.kiln('gcc -c a.c');
  expect(await p.json('server status')).toMatchObject({ pid: old.pid, requests: 2 });
  expect(await p.json('stats')).toMatchObject({ misses: 1, hits: 2 });
  expect(serversOf(p)).toHaveLength(2);
  await p.kiln('server stop');
  await until(() => serversOf(p).length === 0);
});

test('a container with other files gets a server of its own', async () => {
  const p = new Launcher({ ...SOURCE, 'other.c': 'int x = 2;\n' });
  await p.kiln('gcc -S a.c');
  const inside = 'mount --bind other.c a.c && "$0" gcc -S a.c && "$0" server stop';
  expect(await p.run(['unshare', '--map-root-user', '--mount', 'sh', '-c', inside, KILN])).toMatchObject({ status: 0 });
  expect(p.read('a.s')).toMatch(/\.(long|word)\s+2/);
  expect((await p.json('server status')).requests).toBe(1);
});

test('the server exits when idle', async () => {
  const p = new Launcher();
  const { pid } = await p.json('server start', { env: { KILN_IDLE_TIMEOUT: '2s' } });
  await until(() => !alive(pid));
  expect(await p.json('server status')).toEqual({ running: false });
  expect((await p.kiln('server stop')).status).toBe(0);
});

test('links named like compilers, first on PATH', async () => {
  const p = new Launcher({ ...SOURCE, 'k.cu': '__global__ void k() {}\n', 'links/.keep': '' });
  for (const name of ['gcc', 'nvcc']) fs.symlinkSync(KILN, p.path(`links/${name}`));
  const env = { PATH: `${p.path('links')}:${process.env.PATH}` };
  for (const command of ['gcc -c a.c', 'gcc -c a.c', 'nvcc -c k.cu', 'nvcc -c k.cu', 'gcc --version']) {
    expect(await p.run(['sh', '-c', command], { env })).toMatchObject({ status: 0, stderr: '' });
  }
  expect(await p.json('stats')).toMatchObject({ misses: 2, hits: 2, bypasses: { 'does not compile': 1 } });
});

test('arguments that are not UTF-8 reach the compiler unchanged', async () => {
  const p = new Launcher({ 'a.c': 'char s[] = S;\n' });
  await p.kiln('server start');
  await p.run(['sh', '-c', '"$0" gcc -S a.c "-DS=\\"$(printf "\\351")\\""', KILN]);
  expect(p.read('a.s')).toContain('\\351');
});

test('a step killed for memory runs again alone', async () => {
  const p = new Launcher(SOURCE);
  const gate = gated(p);
  const compile = p.served('gcc -Bbin -c a.c');
  await until(() => gate.waiting().length > 0);
  process.kill(Number(gate.waiting()[0]), 'SIGKILL');
  await until(() => gate.waiting().length > 1);
  gate.open();
  expect(await compile).toMatchObject({ status: 0, stderr: '', stats: { events: { 'steps run again alone': 1 } } });
});
