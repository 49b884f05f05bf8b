// Whatever a shared cache does, the build gives the plain compiler's result, and the fault is counted.
import fs from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { until } from '../support/launcher.ts';
import { COMPILE, filesUnder, largeSources, largestIn, Machine, serversForThisTest, sources } from './machine.ts';
import { Relay } from './relay.mjs';
import { freePorts, PASSWORD } from './servers.mjs';

const MIB = 1 << 20;

async function relayTo(port) {
  const relay = await Relay.to(port);
  onTestFinished(() => relay.stop());
  return relay;
}

test('a cache that is down is set aside, and gets the waiting uploads when it returns', async () => {
  const [port] = await freePorts(1);
  const machine = new Machine(sources(), { KILN_REMOTE: `redis://127.0.0.1:${port}` });
  for (const level of [0, 1, 2, 3]) await machine.compiles(`${COMPILE} -O${level}`);
  const { remote } = await machine.json('stats');
  expect(remote.errors.unreachable).toBeGreaterThan(0);
  expect(remote.lookupsSkipped).toBeGreaterThan(0);
  const waiting = (await machine.json('server status')).pendingUploads;
  expect(waiting).toBeGreaterThan(2);
  const redis = await serversForThisTest().redis([], { port });
  expect(await machine.json('server stop')).toEqual({ stopped: true, uploadsDropped: 0 });
  expect(redis.ask('keys', 'kiln/v1/entries/*').split('\n')).toHaveLength(waiting);
});

test.each(['redis', 'webdav'])('a %s server that hangs holds up one lookup only', async (kind) => {
  const server = await serversForThisTest()[kind]();
  const relay = await relayTo(server.port);
  relay.hangs = true;
  const machine = new Machine(sources(), { KILN_REMOTE: relay.reroute(server.url), KILN_REMOTE_TIMEOUT: '0.3s' });
  for (const level of [0, 1, 2]) await machine.compiles(`${COMPILE} -O${level}`);
  const stopped = await machine.kiln('server stop');
  expect([stopped.status, stopped.stderr]).toEqual([0, expect.stringMatching(/6 uploads .* given up/)]);
  expect((await machine.json('stats')).remote).toMatchObject({ errors: { timeout: 1 }, uploadsDropped: 6 });
});

test.each(['killed', 'silent'])('a server that is %s in mid-download gives a miss', async (fate) => {
  const redis = await serversForThisTest().redis();
  const files = largeSources(4 * MIB);
  await new Machine(files, { KILN_REMOTE: redis.url }).builds();
  const relay = await relayTo(redis.port);
  relay.trip = { afterBytes: 2 * MIB, action: () => fate === 'killed' && redis.child.kill('SIGKILL') };
  const timeout = fate === 'killed' ? '20s' : '0.5s';
  const machine = new Machine(files, { KILN_REMOTE: relay.reroute(redis.url), KILN_REMOTE_TIMEOUT: timeout });
  const stats = await machine.builds();
  expect(stats).toMatchObject({ hits: 0, misses: 1 });
  expect(stats.remote.errors).toHaveProperty(fate === 'killed' ? 'unreachable' : 'timeout');
  expect(filesUnder(`${machine.store}/v1/tmp`)).toEqual([]);
});

test.each(['redis', 'webdav'])('an upload to %s that is cut off is sent again', async (kind) => {
  const server = await serversForThisTest()[kind]();
  const relay = await relayTo(server.port);
  relay.trip = { afterBytes: 2 * MIB, action: () => relay.cut() };
  const files = largeSources(4 * MIB);
  const { remote } = await new Machine(files, { KILN_REMOTE: relay.reroute(server.url) }).builds();
  expect(remote).toMatchObject({ uploads: 1, uploadsDropped: 0 });
  expect(relay.bytes.up).toBeGreaterThan(5 * MIB);
  expect((await new Machine(files, { KILN_REMOTE: server.url }).builds()).hits).toBe(1);
});

test('a full server drops the upload, keeps no piece of it, and still gives hits', async () => {
  const redis = await serversForThisTest().redis();
  const files = sources();
  await new Machine(files, { KILN_REMOTE: redis.url }).builds();
  redis.ask('config', 'set', 'maxmemory', '7mb');
  const machine = new Machine(largeSources(10 * MIB), { KILN_REMOTE: redis.url });
  await machine.compiles();
  await until(async () => (await machine.json('server status')).pendingUploads === 0);
  expect(redis.ask('keys', '*:*')).toBe('');
  machine.write(files);
  expect(await machine.builds()).toMatchObject({ hits: 1, remote: { errors: { full: 1 }, uploadsDropped: 1 } });
});

test('a refused password is counted and logged, and appears nowhere', async () => {
  const redis = await serversForThisTest().redis(['--requirepass', 'another']);
  const machine = new Machine(sources(), { KILN_REMOTE: redis.url, KILN_REMOTE_PASSWORD: PASSWORD });
  await machine.compiles();
  const shown = (await machine.kiln('stats')).stdout;
  expect(shown).toMatch(/denied +\d/);
  const traces = await machine.traces();
  expect(traces).toContain(`${redis.url}: denied: WRONGPASS`);
  expect(traces + shown).not.toContain(PASSWORD);
});

function flipByte(file, at) {
  const bytes = fs.readFileSync(file);
  bytes[at] ^= 1;
  fs.writeFileSync(file, bytes);
}

test('an evicted blob, wrong bytes and a damaged entry are each a miss, and are repaired', async () => {
  const shared = serversForThisTest().fresh();
  const machine = new Machine(largeSources(200_000), { KILN_REMOTE: shared });
  await machine.builds();
  const blob = largestIn(`${shared}/kiln/v1/blobs`);
  const [entry] = filesUnder(`${shared}/kiln/v1/entries`);
  const afresh = async () => {
    for (const area of ['entries', 'blobs', 'stats']) fs.rmSync(`${machine.store}/v1/${area}`, { recursive: true });
    return machine.builds();
  };
  // Each round's single error shows that the round before was repaired.
  for (const [kind, harm] of [
    ['evicted', () => fs.rmSync(blob)],
    ['damaged', () => flipByte(blob, 100_000)],
    ['damaged', () => flipByte(entry, 200)],
    ['damaged', () => fs.writeFileSync(entry, '<html>Sign in</html>')],
  ]) {
    harm();
    const { misses, remote } = await afresh();
    expect([misses, remote.errors], String(harm)).toEqual([1, { [kind]: 1 }]);
  }
  expect((await afresh()).hits).toBe(1);
});

test('a bad URL is explained without being repeated, and the compile still passes', async () => {
  const machine = new Machine(sources(), { KILN_REMOTE: `redis://me:${PASSWORD}/x@127.0.0.1:1` });
  const compiled = await machine.kiln(COMPILE);
  expect([compiled.status, fs.existsSync(machine.path('k.o'))]).toEqual([0, true]);
  const started = await machine.kiln('server start');
  expect(started.status).toBe(2);
  for (const { stderr } of [compiled, started]) expect(stderr).toMatch(/KILN_REMOTE .*%2F/);
  expect(compiled.stderr + started.stderr + (await machine.traces())).not.toContain(PASSWORD);
});

test('the idle exit finishes uploads, and a stop gives up on them at the stated time', async () => {
  const redis = await serversForThisTest().redis();
  const relay = await relayTo(redis.port);
  relay.delayMs = 400;
  const machine = new Machine(sources(), { KILN_REMOTE: relay.reroute(redis.url) });
  const env = { KILN_IDLE_TIMEOUT: '0.1s' };
  await machine.compiles(COMPILE, { env });
  await until(() => redis.ask('keys', 'kiln/v1/entries/*') !== '');
  await machine.finish();

  relay.trip = { afterBytes: relay.bytes.up + relay.bytes.down + 500_000, action: () => {} };
  machine.write(largeSources(MIB));
  await machine.compiles(COMPILE, { env: { KILN_REMOTE_DRAIN_TIMEOUT: '0.5s' } });
  expect((await machine.json('server stop')).uploadsDropped).toBe(1);
});
