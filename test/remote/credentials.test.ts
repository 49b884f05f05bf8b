// Which cache gets which token or password.
import fs from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { loadSettings } from '../../src/base/config.ts';
import { farmSettingsOf } from '../../src/farm/settings.ts';
import { locationsOf, remotesOf } from '../../src/store/remote/configure.ts';
import { doctor } from '../doctor/support.ts';
import { COMPILE, Machine, serversForThisTest, sources } from './machine.ts';
import { recordingCache } from './recording.ts';
import { TOKEN } from './servers.mjs';

const BEARER = `Bearer ${TOKEN}`;

test.each([
  ['http://a', 'T'],
  ['http://a?header=x-api-key:k', '-'],
  ['http://a?header=x-api-key:k&use_token', 'T'],
  ['http://u@a', 'P'],
  ['http://a?token=own', '-'],
  ['redis://a grpc://b s3://c /d', 'P T - -'],
  ['http://a http://b', '- -'],
  ['http://a https://a', '- -'],
  ['http://a:1 http://a:2', '- -'],
  ['https://a/x https://a/y', 'T T'],
  ['http://a grpcs://b?use_token', '- T'],
  ['http://a?use_token http://b?use_token http://c', 'T T -'],
  ['http://a?use_token=0 http://b', '- T'],
  ['http://a?header=x-api-key:k http://b', '- T'],
  ['http://a?header=x-tenant:k http://b', '- -'],
  ['redis://a redis://b', '- -'],
  ['redis+unix:///a redis+unix:///b', '- -'],
  ['redis://a rediss://b?use_password', '- P'],
  ['redis://:own@a redis://b', '- P'],
])('the token and password go to %s as %s', (remote, expected) => {
  const locations = locationsOf({ remote, remote_token: 'T', remote_password: 'P' }, {});
  const got = locations.map(({ password, options }) => (password === 'P' ? 'P' : options.token === 'T' ? 'T' : '-'));
  expect(got.join(' ')).toBe(expected);
});

test('a token reaches one server at most unless URLs ask for it, and is reported when it reaches none', () => {
  const url = fc
    .tuple(
      fc.constantFrom('http://', 'https://', 'grpc://', 'redis://'),
      fc.constantFrom('a', 'b', 'a:1', 'u:p@c'),
      fc.constantFrom('', '?readonly'),
    )
    .map((parts) => parts.join(''));
  fc.assert(
    fc.property(fc.array(url, { minLength: 1, maxLength: 4 }), (urls) => {
      const { locations, unused } = remotesOf({ remote: urls.join(' '), remote_token: 'T' }, {});
      const servers = new Set(locations.filter(({ options }) => options.token).map(({ label }) => label));
      expect(servers.size + unused.length).toBe(1);
    }),
  );
});

test('two caches get no token until a URL asks for it, and the doctor says so', async () => {
  const [mirror, team] = [await recordingCache(), await recordingCache()];
  const env = { KILN_REMOTE: `${mirror.url} ${team.url}`, KILN_REMOTE_TOKEN: TOKEN, KILN_EXECUTOR_TOKEN: 'farm-token' };
  const machine = new Machine(sources(), env);
  await machine.builds();
  const { of } = await doctor(machine);
  expect(of('remote').at(-1)).toMatch(/^warning: KILN_REMOTE_TOKEN is not used: .* \| add \?use_token/);
  expect(of('executor')[0]).toMatch(/^warning: KILN_EXECUTOR_TOKEN is not used/);
  expect([mirror.seen('authorization'), team.seen('authorization')]).toEqual([[undefined], [undefined]]);
  await machine.builds(`${COMPILE} -O1`, { env: { KILN_REMOTE: `${mirror.url} ${team.url}?use_token` } });
  expect([mirror.seen('authorization'), team.seen('authorization')]).toEqual([[undefined], [undefined, BEARER]]);
});

test("neither an inherited cache nor one that overrides config.toml gets that file's token", async () => {
  const [own, other] = [await recordingCache(), await recordingCache()];
  const machine = new Machine(sources());
  const configure = (text) => machine.write({ '../config/kiln/config.toml': `remote_token = "${TOKEN}"\n${text}` });
  configure('');
  await machine.builds(COMPILE, { env: { SCCACHE_WEBDAV_ENDPOINT: other.url } });
  await machine.builds(`${COMPILE} -O1`, { env: { KILN_REMOTE: own.url } });
  configure(`remote = "${own.url}"`);
  await machine.builds(`${COMPILE} -O2`, { env: { KILN_REMOTE: other.url } });
  await machine.builds(`${COMPILE} -O3`, { env: { KILN_REMOTE: `${own.url}?readonly` } });
  expect([own.seen('authorization'), other.seen('authorization')]).toEqual([[BEARER], [undefined]]);
});

test.each([
  [{}, 'T'],
  [{ KILN_EXECUTOR: 'grpcs://own/instance' }, 'T'],
  [{ KILN_EXECUTOR: 'grpc://own' }, undefined],
  [{ KILN_EXECUTOR: 'grpcs://other' }, undefined],
  [{ KILN_EXECUTOR: 'grpcs://other', KILN_EXECUTOR_TOKEN: 'U' }, 'U'],
])('with a build farm and its token in config.toml, %j has the token %s', (variables, expected) => {
  const machine = new Machine({ '../config/kiln/config.toml': 'executor = "grpcs://own"\nexecutor_token = "T"\n' });
  const env = { ...machine.env, ...variables };
  expect(farmSettingsOf(loadSettings(env, machine.base), env).location.options.token).toBe(expected);
});

test('a redirect carries no token or client certificate to another server, and never leaves TLS', async () => {
  const { cert, key } = serversForThisTest().certificate();
  const tls = { cert: fs.readFileSync(cert), key: fs.readFileSync(key), requestCert: true, rejectUnauthorized: false };
  const [secure, plain] = [await recordingCache({ tls }), await recordingCache()];
  const machine = new Machine(sources(), { KILN_REMOTE_TOKEN: TOKEN });
  for (const [at, target] of [secure, plain].entries()) {
    const front = await recordingCache({ tls, redirect: target.url });
    const env = { KILN_REMOTE: `${front.url}?readonly&ca=${cert}&cert=${cert}&key=${key}` };
    await machine.builds(`${COMPILE} -O${at}`, { env });
    expect(front.requests[0]).toMatchObject({ certificate: 'kiln', headers: { authorization: BEARER } });
  }
  expect([secure.seen('authorization'), secure.requests[0].certificate]).toEqual([[undefined], undefined]);
  expect(plain.requests).toEqual([]);
  expect(machine.read('../store/bypass.log')).toContain('redirects from https');
});
