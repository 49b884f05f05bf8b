// The main process serves hits, and workers all else.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { Launcher, until } from '../support/launcher.ts';
import { KILN } from '../support/paths.ts';
import { gated, workersOf } from './rig.ts';

const SOURCE = { 'a.c': 'int x = 1;\n' };

test.each(['SIGKILL', 'SIGSEGV', 'SIGTERM'])('a worker that gets %s costs a retry', async (signal) => {
  const p = new Launcher(SOURCE);
  const gate = gated(p);
  const compiling = p.same('gcc -Bbin -c a.c');
  await until(() => gate.waiting().length === 1);
  process.kill(workersOf(p)[0], signal);
  await until(() => gate.waiting().length === 2);
  gate.open();
  expect(await compiling).toMatchObject({ how: 'miss', stats: { events: { 'workers that died': 1 } } });
});

test('after a second death the plain compiler runs', async () => {
  const p = new Launcher(SOURCE);
  const gate = gated(p);
  const compiling = p.same('gcc -Bbin -c a.c');
  for (const attempt of [1, 2]) {
    await until(() => gate.waiting().length === attempt);
    process.kill(workersOf(p)[0], 'SIGKILL');
  }
  gate.open();
  expect((await compiling).how).toBe('an error in Kiln');
});

test('a hit does not wait for a worker, and a server that only hits starts none', async () => {
  const p = new Launcher(SOURCE);
  // The main process reads only so much for one request, so it may need several to know every header.
  for (let round = 0; round < 4; round++) await p.served('gcc -c a.c');
  const [worker] = workersOf(p);
  process.kill(worker, 'SIGSTOP');
  const { status } = await p.kiln('gcc -c a.c').finally(() => process.kill(worker, 'SIGCONT'));
  expect([status, (await p.json('stats')).hits]).toEqual([0, 1]);
  await p.kiln('server stop');
  expect(workersOf(p)).toEqual([]);
  await p.kiln('gcc -E a.c');
  expect(workersOf(p)).toEqual([]);
});

test('a large input is hashed by a worker', async () => {
  const p = new Launcher({ 'a.s': '.incbin "data", 0, 4\n', data: Buffer.alloc(16 << 20) });
  await p.served('gcc -c a.s');
  await p.kiln('server stop');
  fs.utimesSync(p.path('data'), 1e9, 1e9);
  expect((await p.served('gcc -c a.s')).how).toBe('hit');
  expect(workersOf(p)).toHaveLength(1);
});

test('what is stored is the output as it was at the reply, and the next call waits for it', async () => {
  const p = new Launcher({ 'a.s': '.incbin "data"\n', data: Buffer.alloc(4 << 20, 'kiln'), ...SOURCE });
  // A server's first call is stored before its reply.
  await p.served('gcc -c a.c');
  const script = '"$0" gcc -c a.s && cp a.o first.o && echo spoilt >a.o && "$0" gcc -c a.s && cmp a.o first.o';
  expect(await p.run(['sh', '-c', script, KILN])).toMatchObject({ status: 0, stderr: '' });
  expect(await p.json('stats')).toMatchObject({ hits: 1, misses: 1 });
});

test("a call's own TMPDIR is empty when the call ends", async () => {
  const p = new Launcher({ 'a.s': '.incbin "data"\n', data: Buffer.alloc(4 << 20, 'kiln'), ...SOURCE });
  await p.served('gcc -c a.c');
  const script = 'mkdir own && TMPDIR=$PWD/own "$0" gcc -c a.s && rmdir own';
  expect(await p.run(['sh', '-c', script, KILN])).toMatchObject({ status: 0, stderr: '' });
  expect(await p.json('stats')).toMatchObject({ misses: 1, events: {} });
});

test('many calls at once get several workers, which share results and die with the server', async () => {
  const names = Array.from({ length: 26 }, (_, n) => `${n}.c`);
  const p = new Launcher(Object.fromEntries(names.map((name, n) => [name, `int x${n};\n`])));
  p.env.KILN_JOBS = '4';
  const gate = gated(p);
  const compiling = Promise.all(names.map((name) => p.kiln(`gcc -Bbin -c ${name}`)));
  await until(() => workersOf(p).length === 2);
  gate.open();
  expect((await compiling).map(({ status }) => status)).toEqual(names.map(() => 0));
  expect(await p.json('stats')).toMatchObject({ misses: names.length, bypasses: {} });
  process.kill((await p.json('server status')).pid, 'SIGKILL');
  await until(() => workersOf(p).length === 0);
});
