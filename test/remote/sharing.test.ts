// What is shared between machines, and what it costs to fetch.
import fs from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { TINY_HIP } from '../support/compilers.mjs';
import { COMPILE, filesUnder, Machine, serversForThisTest, sources } from './machine.ts';
import { Relay } from './relay.mjs';
import { copyGcc } from './toolchains.mjs';

test('another checkout and toolchain path hit in two round trips; another header misses', async () => {
  const redis = await serversForThisTest().redis();
  const relay = await Relay.to(redis.port);
  onTestFinished(() => relay.stop());
  const files = sources();
  const [first, second] = [redis.url, relay.reroute(redis.url)].map((url) => new Machine(files, { KILN_REMOTE: url }));
  const [here, there] = [first, second].map((machine) => [
    ...[copyGcc(`${machine.base}/gcc`), `-I${machine.root}`],
    ...['-c', machine.path('k.c'), '-o', 'k.o'],
  ]);
  await first.builds(here);
  await second.compiles('gcc -c k.c -O1 -o other.o', { env: { KILN_READONLY: '1' } });
  const before = relay.roundTrips;
  await second.compiles(there);
  expect(relay.roundTrips - before).toBe(2);
  await second.compiles(there);
  expect(relay.roundTrips - before).toBe(2);
  second.write({ 'k.h': '#define N 2\n' });
  expect(await second.builds(there)).toMatchObject({ hits: 2, remote: { hits: 1, uploads: 2 } });

  // Each version has its own step. Both whole results are under one key, and the older one's facts are fetched on their own.
  expect(redis.ask('keys', 'kiln/v1/entries/*').split('\n')).toHaveLength(3);
  const third = new Machine(files, { KILN_REMOTE: redis.url });
  const command = [copyGcc(`${third.base}/gcc`), `-I${third.root}`, '-c', third.path('k.c'), '-o', 'k.o'];
  expect((await third.builds(command)).hits).toBe(1);
});

test('a hit fills the nearer tiers, which get the permissions of their folder', async () => {
  const servers = serversForThisTest();
  const [near, closed, far] = [servers.fresh(), servers.fresh(), servers.fresh()];
  fs.chmodSync(near, 0o2770);
  const files = sources();
  await new Machine(files, { KILN_REMOTE: far }).builds();
  const config = { '../config/kiln/config.toml': `remote = ${JSON.stringify([near, `${closed}?readonly`, far])}` };
  expect((await new Machine({ ...files, ...config }).builds()).hits).toBe(1);
  expect(filesUnder(closed)).toEqual([]);
  expect(new Set(filesUnder(near).map((file) => fs.statSync(file).mode & 0o777))).toEqual(new Set([0o660]));
  expect((await new Machine(files, { KILN_REMOTE: near }).builds()).hits).toBe(1);
});

test('nvcc shares step by step, fetches only what it reads, and survives the loss of every blob', async () => {
  const shared = serversForThisTest().fresh();
  const files = { 'k.cu': '__global__ void k(int *p) { *p = 7; }\nint host() { return 1; }\n' };
  const nvcc = 'nvcc -c k.cu -arch=sm_80 -o';
  const first = new Machine(files, { KILN_REMOTE: shared, KILN_SHARE_SOURCE: '1' });
  expect((await first.kiln(`${nvcc} k.o`)).status).toBe(0);
  const made = await first.finish();

  // Another output name is another whole result, made of the same steps.
  const second = new Machine(files, { KILN_REMOTE: `${shared}?readonly` });
  const reused = await second.builds(`${nvcc} other.o`);
  expect(reused).toMatchObject({ partialHits: 1, steps: { run: 0, reused: made.steps.run } });
  expect(reused.remote.bytesDownloaded).toBeLessThan(made.remote.bytesUploaded);
  const names = (folder) => filesUnder(folder).map((file) => file.slice(-64));
  const fetched = names(`${second.store}/v1/blobs`);
  expect(names(`${shared}/kiln/v1/blobs`).filter((name) => !fetched.includes(name)).length).toBeGreaterThan(2);

  fs.rmSync(`${shared}/kiln/v1/blobs`, { recursive: true });
  const third = new Machine(files, { KILN_REMOTE: shared, KILN_SHARE_SOURCE: '1' });
  expect(await third.outcome(() => third.kiln(`${nvcc} other.o`))).toEqual(
    await third.outcome(() => third.run(`${nvcc} other.o`)),
  );
  const repaired = await third.finish();
  expect(repaired.bypasses).toEqual({});
  expect(repaired.remote.errors.evicted).toBeGreaterThan(0);
  expect(repaired.remote.uploads).toBe(made.remote.uploads);
});

test('default output names hit', async () => {
  const env = { KILN_REMOTE: serversForThisTest().fresh() };
  const files = { ...sources(), 'out/.keep': '', arguments: '-oout/r.o -MMD -MFout/r.dep' };
  const commands = ['gcc -c k.c', 'gcc -S k.c -MD', 'gcc -c k.c -MD -o ./out/x.o', 'gcc -c k.c @arguments'];
  files['k.hip'] = `${TINY_HIP}__global__ void k(int *p) { *p = 7; }\n`.replace('#pragma once', '');
  commands.push('hipcc --offload-arch=gfx906 -nogpuinc --genco k.hip');
  const [first, second] = [new Machine(files, env), new Machine(files, env)];
  for (const machine of [first, second]) {
    for (const command of commands) await machine.compiles(command);
    expect((await machine.finish()).hits).toBe(machine === first ? 0 : commands.length);
  }
});

test('a result stays local when its wrapper mentions a credential', async () => {
  const shared = serversForThisTest().fresh();
  const wrapper = { 'bin/my-gcc': '#!/bin/sh\n: "$AWS_SECRET_ACCESS_KEY"\nexec gcc "$@"\n' };
  const machine = new Machine({ ...sources(), ...wrapper }, { KILN_REMOTE: shared, AWS_SECRET_ACCESS_KEY: 'secret' });
  const command = COMPILE.replace('gcc', 'bin/my-gcc');
  await machine.compiles(command);
  expect((await machine.builds(command)).hits).toBe(1);
  expect(filesUnder(shared)).toEqual([]);
});

test('the folder that kiln exec made is shared', async () => {
  const env = { KILN_REMOTE: (await serversForThisTest().redis()).url };
  const files = { 'generate.sh': 'mkdir -p made; for n in $(seq 50); do echo $n > made/$n; done; echo done' };
  for (const hits of [0, 1]) {
    const machine = new Machine(files, env);
    const made = await machine.kiln('exec --in generate.sh --out made -- sh generate.sh');
    expect([made.stdout, machine.read('made/50'), filesUnder(machine.path('made')).length]).toEqual([
      'done\n',
      '50\n',
      50,
    ]);
    expect((await machine.finish()).remote).toMatchObject({ hits, uploads: 1 - hits });
  }
});

test('a host compile that differs only in an unused macro is reused on another machine', async () => {
  const [files, env] = [sources(), { KILN_REMOTE: serversForThisTest().fresh() }];
  await new Machine(files, env).builds(`${COMPILE} -DREVISION=1`);
  expect(await new Machine(files, env).builds(`${COMPILE} -DREVISION=2`)).toMatchObject({ partialHits: 1, misses: 0 });
});
