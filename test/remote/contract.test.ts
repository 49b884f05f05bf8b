// What every back end must do, against a real server of each kind.
import { createHash, randomBytes, randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { payloadOf } from '../../src/store/remote/backend.ts';
import { Link } from '../../src/store/remote/link.ts';
import { parseLocation } from '../../src/store/remote/location.ts';
import { Machine, sources } from './machine.ts';
import { Relay } from './relay.mjs';
import { AWS_KEYS, PASSWORD, Servers, TOKEN } from './servers.mjs';

const servers = new Servers();
afterAll(() => servers.stop());

const KINDS = {
  Redis: () => servers.redis(),
  'Valkey with TLS, a user, a database, a prefix and expiry': () => servers.secureValkey(),
  'a Redis cluster': () => servers.redisCluster(),
  S3: () => servers.s3(),
  'WebDAV with a password': () => servers.webdav(),
  'HTTPS with a bearer token': () => servers.secureWebdav(),
  'a Remote Execution API server': () => servers.farm(),
  'that API with TLS, a client certificate and a token': async () =>
    servers.secureFarm(await serverOf('a Remote Execution API server')),
  'a folder': () => ({ url: `file://${servers.fresh()}/shared` }),
};
const started = {};
const serverOf = (kind) => (started[kind] ??= KINDS[kind]());
const MIB = 1 << 20;
const freshName = () => `v1/test/${randomUUID().replaceAll('-', '')}`;

function clientOf(url, env = AWS_KEYS, timeoutMs = 20_000) {
  const link = new Link(parseLocation(url, 'URL'), { AWS_EC2_METADATA_DISABLED: 'true', ...env }, timeoutMs, () => {});
  onTestFinished(() => link.close());
  return {
    link,
    put: (name, bytes) => link.run('upload', (backend, watch) => backend.put(name, payloadOf(bytes), watch)),
    has: (name) => link.run('upload', (backend, watch) => backend.has(name, watch)),
    async get(name) {
      const pieces = [];
      const found = await link.run('download', (backend, watch) =>
        backend.get(name, (piece) => pieces.push(piece), watch),
      );
      return found ? Buffer.concat(pieces) : undefined;
    },
  };
}

describe.each(Object.keys(KINDS))('%s', (kind) => {
  let url = '';
  beforeAll(async () => {
    ({ url } = await serverOf(kind));
  });

  test('has nothing under a new name, and passes the check', async () => {
    const client = clientOf(url);
    expect([await client.get(freshName()), await client.has(freshName())]).toEqual([undefined, false]);
    expect(await client.link.check(1, true)).toBeUndefined();
  });

  test('returns values on each side of its piece and part sizes', async () => {
    const client = clientOf(url);
    for (const size of [0, 1, MIB, MIB + 1, 17 * MIB]) {
      const [name, bytes] = [freshName(), randomBytes(size)];
      await client.put(name, bytes);
      expect(await client.has(name)).toBe(true);
      expect((await client.get(name))?.equals(bytes), `${size} bytes`).toBe(true);
    }
  });

  test('replaces a value, and takes many writers at once', async () => {
    const client = clientOf(url);
    const names = Array.from({ length: 12 }, freshName);
    await client.put(names[0], randomBytes(2 * MIB));
    await Promise.all(names.map((name) => client.put(name, Buffer.from(name))));
    expect((await Promise.all(names.map(client.get))).map(String)).toEqual(names);
  });

  test("makes one machine's compile a hit on another, which when read-only adds nothing", async () => {
    const [files, more] = [sources(), sources()];
    const first = new Machine(files, { ...AWS_KEYS, KILN_REMOTE: url });
    // The whole result, and its one step.
    expect(await first.builds()).toMatchObject({ misses: 1, remote: { uploads: 2, uploadsDropped: 0 } });
    const second = new Machine(files, { ...AWS_KEYS, KILN_REMOTE: `${url}${url.includes('?') ? '&' : '?'}readonly` });
    await second.compiles();
    second.write(more);
    await second.compiles();
    const traces = await second.traces();
    for (const secret of [PASSWORD, TOKEN, ...Object.values(AWS_KEYS)]) expect(traces).not.toContain(secret);
    const stats = await second.finish();
    expect(stats).toMatchObject({ hits: 1, misses: 1, remote: { hits: 1, uploads: 0, bytesUploaded: 0 } });
    expect(stats.remote.errors).toEqual({});
  });
});

describe('wrong credentials are a denial that repeats no secret', () => {
  test.each([
    ['Valkey with TLS, a user, a database, a prefix and expiry', PASSWORD],
    ['WebDAV with a password', PASSWORD],
    ['HTTPS with a bearer token', TOKEN],
    ['that API with TLS, a client certificate and a token', TOKEN],
    ['S3', 'nothing'],
  ])('%s', async (kind, secret) => {
    const url = (await serverOf(kind)).url.replace(secret, 'not-the-one');
    const fault = await clientOf(url, { ...AWS_KEYS, AWS_SECRET_ACCESS_KEY: 'not-the-one' }).link.check(1, true);
    expect(fault?.kind).toBe('denied');
    expect(fault.message).not.toContain('not-the-one');
  });
});

test.each([
  'Valkey with TLS, a user, a database, a prefix and expiry',
  'HTTPS with a bearer token',
  'that API with TLS, a client certificate and a token',
])('an unknown certificate is refused: %s', async (kind) => {
  const url = (await serverOf(kind)).url.replace(/&ca=[^&]*/, '');
  expect((await clientOf(url).link.check(1, true))?.message).toMatch(/certificate/);
});

test('Redis keeps small pieces in the named database and prefix, and renews their expiry on use', async () => {
  const { url, ask } = await serverOf('Redis');
  const client = clientOf(`${url}/5?prefix=ours&ttl=1h`);
  await client.put('a', randomBytes(2 * MIB + 1));
  const keys = ask('-n', 5, 'keys', '*').split('\n').sort();
  expect(keys).toEqual(['ours/kiln/a', 'ours/kiln/a:2097153:1', 'ours/kiln/a:2097153:2']);
  for (const key of keys) ask('-n', 5, 'expire', key, 100);
  await client.get('a');
  await client.has('b');
  for (const key of keys) expect(Number(ask('-n', 5, 'ttl', key))).toBeGreaterThan(3000);
  ask('-n', 5, 'del', keys[1]);
  expect([await client.get('a'), await client.has('a')]).toEqual([undefined, false]);
});

test('on a slow line to Redis, a lookup that waits behind a download does not time out', async () => {
  const { url, port } = await serverOf('Redis');
  await clientOf(url).put('slow', randomBytes(MIB));
  const relay = await Relay.to(port);
  onTestFinished(() => relay.stop());
  relay.bytesPerMs = 500;
  const { get, link } = clientOf(relay.reroute(url), {}, 1000);
  const download = get('slow');
  expect(await link.run('lookup', (backend, watch) => backend.get('absent', () => {}, watch))).toBe(false);
  expect(await download).toHaveLength(MIB);
});

test('Redis writes nowhere when the database does not exist', async () => {
  const { url, ask } = await serverOf('Redis');
  await expect(clientOf(`${url}/99`).put('astray', Buffer.from('x'))).rejects.toThrow(/DB index/);
  expect(ask('exists', 'kiln/astray')).toBe('0');
});

test('Redis answers on a Unix socket', async () => {
  const socket = `${servers.fresh()}/redis.sock`;
  const { ask } = await servers.redis(['--unixsocket', socket]);
  await clientOf(`redis+unix:${socket}?db=1`).put('a', Buffer.from('x'));
  expect(ask('-n', 1, 'keys', '*')).toBe('kiln/a');
});

test('a cluster spreads the pieces of a value over its nodes', async () => {
  const { url, nodes } = await serverOf('a Redis cluster');
  await clientOf(url).put('spread', randomBytes(12 * MIB));
  for (const { ask } of nodes) expect(ask('keys', 'kiln/spread*')).not.toBe('');
});

test('S3 takes a large value in parts, under a prefix that needs escaping', async () => {
  const { endpoint, call } = await serverOf('S3');
  await clientOf(`s3://private/a%20b+c?endpoint=${endpoint}`).put('large', randomBytes(17 * MIB));
  expect((await call('HEAD', '/private/a%20b%2Bc/kiln/large')).headers.get('etag')).toMatch(/-2"$/);
});

test('S3 is read anonymously where the bucket allows it; a closed or missing bucket fails the check', async () => {
  const { endpoint } = await serverOf('S3');
  await clientOf(`s3://public?endpoint=${endpoint}`).put('open', Buffer.from('x'));
  const anonymous = (bucket) => clientOf(`s3://${bucket}?anonymous`, { AWS_ENDPOINT_URL: endpoint });
  expect(String(await anonymous('public').get('open'))).toBe('x');
  expect(anonymous('public').link.writable).toBe(false);
  expect((await anonymous('private').link.check(1, true))?.kind).toBe('denied');
  expect((await clientOf(`s3://absent?endpoint=${endpoint}`).link.check(1, true))?.message).toMatch(/NoSuchBucket/);
});

test("S3 uses the request's AWS profile, not the keys that the server was started with", async () => {
  const { endpoint } = await serverOf('S3');
  const files = sources();
  const sccache = { SCCACHE_BUCKET: 'private', SCCACHE_ENDPOINT: endpoint.slice(7), SCCACHE_S3_USE_SSL: 'false' };
  await new Machine(files, { ...sccache, ...AWS_KEYS }).builds();
  const profile = `[ci]\naws_access_key_id=${AWS_KEYS.AWS_ACCESS_KEY_ID}\naws_secret_access_key=${AWS_KEYS.AWS_SECRET_ACCESS_KEY}\n`;
  const machine = new Machine({ ...files, '../.aws/credentials': profile }, sccache);
  await machine.kiln('server start', { env: { AWS_ACCESS_KEY_ID: 'other', AWS_SECRET_ACCESS_KEY: 'other' } });
  expect((await machine.builds(undefined, { env: { AWS_PROFILE: 'ci' } })).hits).toBe(1);
  const without = await machine.kiln('server start --require-remote');
  expect([without.status, without.stderr]).toEqual([20, expect.stringContaining('no AWS credentials')]);
});

test('HTTP follows a redirect, reports a full server, and has a flat layout', async () => {
  const { origin, cert } = await serverOf('HTTPS with a bearer token');
  const at = (folder, more = '') =>
    clientOf(`${origin}${folder}?header=Authorization:Bearer%20${TOKEN}&ca=${cert}${more}`);
  await at('/', '&layout=flat').put('v1/a', Buffer.from('x'));
  expect(String(await at('/moved', '&layout=flat').get('v1/a'))).toBe('x');
  expect(await at('/').get('v1/a')).toBeUndefined();
  await expect(at('/full').put('a', Buffer.from('x'))).rejects.toMatchObject({ kind: 'full' });
});

test('a Remote Execution API server that keeps first results still gives the last of many values', async () => {
  const { url, cas } = await serverOf('a Remote Execution API server');
  const client = clientOf(url);
  for (let round = 0; round < 10; round++) {
    await client.put('edited', Buffer.from(`value ${round % 7}`));
    expect(String(await client.get('edited'))).toBe(`value ${round % 7}`);
  }
  const hash = createHash('sha256').update('value 2').digest('hex');
  fs.rmSync(`${cas}/${hash.slice(0, 2)}/${hash}`);
  expect([await client.get('edited'), await client.has('edited')]).toEqual([undefined, false]);
  await client.put('edited', Buffer.from('value 2'));
  expect(String(await client.get('edited'))).toBe('value 2');
});
