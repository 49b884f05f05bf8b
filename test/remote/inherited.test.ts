// Caches that come from sccache's and ccache's variables: their restrictions, and those that Kiln cannot use.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { locationsOf, remotesOf } from '../../src/store/remote/configure.ts';
import { doctor } from '../doctor/support.ts';
import { COMPILE, largeSources, Machine, sources } from './machine.ts';
import { recordingCache } from './recording.ts';
import { AWS_KEYS } from './servers.mjs';

const SSE = 'SCCACHE_S3_SERVER_SIDE_ENCRYPTION';
const HEADER = 'x-amz-server-side-encryption';

test.each([
  ['h:9', undefined, 'http://h:9'],
  ['h:9', 'true', 'https://h:9'],
  ['http://h', 'ON', 'https://h'],
  ['https://h', undefined, 'https://h'],
  ['https://h', '0', 'http://h'],
  ['http://h', 'perhaps', undefined],
])('SCCACHE_ENDPOINT=%s with SCCACHE_S3_USE_SSL=%s is %s', (endpoint, tls, expected) => {
  const env = { SCCACHE_BUCKET: 'b', SCCACHE_ENDPOINT: endpoint, SCCACHE_S3_USE_SSL: tls };
  expect(locationsOf({}, env)[0]?.options.endpoint).toBe(expected);
});

test.each([
  [{ CCACHE_READONLY: '' }, true],
  [{ CCACHE_READONLY_DIRECT: 'true' }, true],
  [{ CCACHE_READONLY: '0' }, undefined],
  [{ CCACHE_READONLY: '1', CCACHE_REMOTE_STORAGE: 'http://h|read-only=false' }, true],
  [{ CCACHE_REMOTE_STORAGE: 'http://h keep-alive=true header=a:b read-only' }, true],
])('with %j, readonly is %s', (env, expected) => {
  const locations = locationsOf({}, { CCACHE_CONFIGPATH: '/dev/null', CCACHE_REMOTE_STORAGE: 'http://h', ...env });
  expect(locations.map(({ options }) => options.readonly)).toEqual([expected]);
});

test("ccache's read-only settings stop uploads, and leave the local store in use", async () => {
  const cache = await recordingCache();
  const machine = new Machine(sources(), { CCACHE_REMOTE_STORAGE: cache.url });
  const methods = () => [...new Set(cache.requests.map(({ method }) => method))];
  await machine.builds(COMPILE, { env: { CCACHE_READONLY: '1' } });
  machine.write({ '../config/ccache/ccache.conf': '# read_only = false\nread_only = true\n' });
  await machine.builds(`${COMPILE} -O1`);
  expect([(await machine.builds()).hits, methods()]).toEqual([1, ['GET']]);
  await machine.builds(`${COMPILE} -O2`, { env: { CCACHE_NOREADONLY: '1' } });
  expect(methods()).toContain('PUT');
});

test.each([
  [{ [SSE]: 'true' }, 0, ['AES256', undefined]],
  [{ [SSE]: 'true', [`${SSE}_AWS_KMS`]: 'true' }, 0, ['aws:kms', undefined]],
  [{ [`${SSE}_KMS_KEY_ID`]: 'alias/team' }, 17 << 20, ['aws:kms', 'alias/team']],
])('%j encrypts every object, with %i bytes of data', async (variables, bytes, expected) => {
  const bucket = await recordingCache();
  const env = { ...AWS_KEYS, SCCACHE_BUCKET: 'b', SCCACHE_ENDPOINT: bucket.address, ...variables };
  expect((await new Machine(largeSources(bytes), env).builds()).remote.uploads).toBe(1);
  expect(bucket.requests.some(({ url }) => url.includes('partNumber'))).toBe(bytes > 0);
  for (const { method, url, headers } of bucket.requests) {
    const creates = /PUT|POST/.test(method) && !url.includes('uploadId');
    expect([headers[HEADER], headers[`${HEADER}-aws-kms-key-id`]]).toEqual(creates ? expected : [undefined, undefined]);
    expect(headers.authorization.includes(HEADER)).toBe(creates);
  }
});

test.each([
  [{ SCCACHE_GHA_ENABLED: 'on' }, /SCCACHE_GHA_ENABLED.*GitHub Actions/, 0],
  [{ SCCACHE_GHA_ENABLED: 'false' }, /^$/, 0],
  [{ SCCACHE_AZURE_BLOB_CONTAINER: 'c' }, /Azure/, 0],
  [{ SCCACHE_MEMCACHED: 'tcp://h' }, /memcached/, 0],
  [{ SCCACHE_OSS_BUCKET: 'b', SCCACHE_COS_BUCKET: 'b' }, /OSS.*COS/, 0],
  [{ SCCACHE_BUCKET: 'b', [SSE]: 'AES' }, /ENCRYPTION is neither/, 0],
  [{ SCCACHE_BUCKET: 'b', SCCACHE_GCS_BUCKET: 'b', SCCACHE_MULTILEVEL_CHAIN: 'disk,gcs' }, /GCS/, 0],
  [{ SCCACHE_BUCKET: 'b', SCCACHE_GCS_BUCKET: 'b', SCCACHE_MULTILEVEL_CHAIN: 'gcs, s3' }, /GCS/, 1],
  [{ CCACHE_SECONDARY_STORAGE: 'crsh:/run/s read-only http://h' }, /CCACHE_SECONDARY_STORAGE.*crsh/, 1],
])('%j is reported as %s', (env, problem, usable) => {
  const { locations, unused } = remotesOf({}, env);
  expect(unused.map((one) => one.problem).join()).toMatch(problem);
  expect(locations).toHaveLength(usable);
});

test('no text in an inherited variable is an error, and no report repeats a password', () => {
  const name = fc.constantFrom('SCCACHE_REDIS', 'SCCACHE_WEBDAV_ENDPOINT', 'SCCACHE_BUCKET', 'CCACHE_REMOTE_STORAGE');
  const part = fc.constantFrom('redis://', 'http://h', 'x://', 'u:hunter2@', '|', ' ', '=', '%', '#', '?');
  fc.assert(
    fc.property(name, fc.array(part), (variable, parts) => {
      expect(JSON.stringify(remotesOf({}, { [variable]: parts.join('') }).unused)).not.toContain('hunter2');
    }),
    { numRuns: 1000 },
  );
});

test('a cache that Kiln cannot use leaves compiles silent and cached, and the doctor names it', async () => {
  const machine = new Machine(sources(), { CCACHE_REMOTE_STORAGE: 'crsh:/run/helper', SCCACHE_GHA_ENABLED: 'true' });
  await machine.compiles();
  expect((await machine.builds()).hits).toBe(1);
  expect((await doctor(machine)).of('remote')).toEqual([
    expect.stringMatching(/^warning: SCCACHE_GHA_ENABLED.*set KILN_REMOTE/),
    expect.stringMatching(/^warning: CCACHE_REMOTE_STORAGE names a crsh: cache/),
  ]);
});
