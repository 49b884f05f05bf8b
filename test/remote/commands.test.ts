// What CI scripts call: the check of the shared cache, and the flags and variables of sccache and ccache.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { COMPILE, Machine, serversForThisTest, sources } from './machine.ts';
import { freePorts, PASSWORD } from './servers.mjs';

test('--require-remote exits 10 or 20 with one line, and starts no server', async () => {
  const [port] = await freePorts(1);
  const machine = new Machine({});
  for (const [command, env, status, line] of [
    ['server start --require-remote', {}, 10, /^kiln: no shared cache is set; .*\n$/],
    ['--start-server --enforce_redis', { SCCACHE_REDIS: 'redis://127.0.0.1:1', KILN_REMOTE: 'none' }, 10, /^.*\n$/],
    [
      '--enforce_redis',
      { SCCACHE_REDIS: `redis://:${PASSWORD}@127.0.0.1:${port}` },
      20,
      /^kiln: .* redis:\/\/127.*\n$/,
    ],
    ['server start --require-remote', { KILN_REMOTE: `${machine.base}/not/mounted` }, 20, /^.*does not answer.*\n$/],
  ]) {
    expect(await machine.kiln(command, { env })).toEqual({ status, stdout: '', stderr: expect.stringMatching(line) });
  }
  expect((await machine.json('server status')).running).toBe(false);
});

test('--require-remote prints the version and fingerprints, and running it twice changes no key', async () => {
  const servers = serversForThisTest();
  const redis = await servers.redis();
  // Only g++ is on this PATH: a sample compile with every compiler would be slow.
  const bin = servers.fresh();
  const where = (name) =>
    process.env.PATH.split(':')
      .map((folder) => `${folder}/${name}`)
      .find(fs.existsSync);
  for (const name of ['node', 'readlink', 'gcc', 'g++', 'as', 'ld']) fs.symlinkSync(where(name), `${bin}/${name}`);
  const machine = new Machine(sources(), { KILN_REMOTE: redis.url, PATH: bin });
  const { version, remotes, toolchains } = await machine.json('server start --require-remote');
  expect([remotes, toolchains.length, redis.ask('dbsize')]).toEqual([[redis.url], 1, '0']);
  await machine.compiles();
  const again = await machine.kiln('server start --require-remote');
  expect(again.status).toBe(0);
  for (const part of [`version ${version}`, toolchains[0].fingerprint]) expect(again.stdout).toContain(part);
  expect((await machine.builds()).hits).toBe(1);
});

test("an sccache script works with one word changed, and ccache's variables reach the same results", async () => {
  const redis = await serversForThisTest().redis(['--requirepass', PASSWORD]);
  const ask = (...words) => redis.ask('-a', PASSWORD, '--no-auth-warning', '-n', 2, ...words);
  ask('set', 'a/b/c/abc', 'theirs');
  const files = { ...sources(), extra: 'one', '../theirs/entry': 'theirs' };
  const first = new Machine(files, {
    SCCACHE_REDIS_ENDPOINT: `tcp://127.0.0.1:${redis.port}`,
    SCCACHE_REDIS_PASSWORD: PASSWORD,
    SCCACHE_REDIS_DB: '2',
    SCCACHE_EXTRAFILES: 'extra',
  });
  first.env.SCCACHE_DIR = `${first.base}/theirs`;
  for (const flag of ['--start-server', '--zero-stats']) expect((await first.kiln(flag)).status).toBe(0);
  await first.compiles();
  expect((await first.kiln('--stop-server')).status).toBe(0);
  expect(JSON.parse((await first.kiln('--show-stats --stats-format=json')).stdout).remote.uploads).toBe(2);
  expect((await first.kiln('-s -z')).stdout).toMatch(/Misses +1\n/);
  expect((await first.kiln('-s')).stdout).toMatch(/Misses +0\n/);

  const storage = `redis://${PASSWORD}@127.0.0.1:${redis.port}/2|connect-timeout=50|read-only`;
  const second = new Machine(files, { CCACHE_REMOTE_STORAGE: storage, CCACHE_EXTRAFILES: 'extra' });
  await second.compiles();
  second.write({ extra: 'two' });
  await second.compiles();
  // Kiln's own setting wins, so the file no longer counts.
  const env = { KILN_EXTRA_FILES: 'k.h' };
  await second.compiles(COMPILE, { env });
  second.write({ extra: 'three' });
  expect(await second.builds(COMPILE, { env })).toMatchObject({ hits: 2, remote: { hits: 1, uploads: 0 } });

  const others = ask('keys', '*')
    .split('\n')
    .filter((key) => !key.startsWith('kiln/'));
  expect([others, ask('get', 'a/b/c/abc')]).toEqual([['a/b/c/abc'], 'theirs']);
  expect(fs.readdirSync(first.env.SCCACHE_DIR)).toEqual(['entry']);
});
