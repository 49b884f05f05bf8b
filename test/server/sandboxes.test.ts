// Compiles in namespaces of their own see those namespaces' files, and leave no server behind.
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { Launcher, until } from '../support/launcher.ts';
import { KILN } from '../support/paths.ts';
import { serversOf } from './rig.ts';

const SANDBOX = ['unshare', '--map-root-user', '--mount'];
const OWN_PIDS = [...SANDBOX, '--pid', '--fork', '--mount-proc'];
const QUIET = { status: 0, stdout: '', stderr: '' };

async function prepared(files) {
  const p = new Launcher({ 'a.c': 'int x = 1;\n', ...files });
  await p.kiln('server start');
  await p.kiln('server stop');
  await until(() => serversOf(p).length === 0);
  return p;
}

test('a host compile alone in its sandbox starts no server', async () => {
  const p = await prepared();
  for (const sandbox of [SANDBOX, OWN_PIDS, [...SANDBOX, '--pid', '--fork']]) {
    expect(await p.run([...sandbox, KILN, 'gcc', '-c', 'a.c'])).toEqual(QUIET);
    expect(serversOf(p)).toEqual([]);
    fs.rmSync(p.path('a.o'));
  }
  expect(await p.json('stats')).toMatchObject({ hits: 0, misses: 0 });
});

test('device code alone in its sandbox is cached and counted', async () => {
  const p = await prepared({ 'k.cu': '__global__ void k() {}\n' });
  for (const sandbox of [OWN_PIDS, SANDBOX])
    expect(await p.run([...sandbox, KILN, 'nvcc', '-ptx', 'k.cu'])).toEqual(QUIET);
  await until(() => serversOf(p).length === 0);
  expect(await p.json('stats')).toMatchObject({ hits: 1, misses: 1 });
});

test('the server of a sandboxed script ends with the script', async () => {
  const p = await prepared();
  expect(await p.run([...SANDBOX, 'sh', '-c', '"$0" gcc -c a.c && "$0" gcc -c a.c; exit', KILN])).toEqual(QUIET);
  await until(() => serversOf(p).length === 0);
  expect(await p.json('stats')).toMatchObject({ hits: 1, misses: 1 });
});

test('a sandbox whose first process waits for every orphan ends, as under bubblewrap', async () => {
  const init = `#include <sys/wait.h>
#include <unistd.h>
int main(int argc, char **argv) { if (!fork()) execv(argv[1], argv + 1); while (wait(0) > 0) {} }
`;
  const p = await prepared({ 'init.c': init });
  await p.run('gcc init.c -o init');
  expect(await p.run([...OWN_PIDS, './init', KILN, 'gcc', '-c', 'a.c'])).toEqual(QUIET);
  expect(await p.json('stats')).toMatchObject({ misses: 1 });
});

test('a chroot into a bind mount of the root folder does not use the server outside it', async () => {
  const p = await prepared({ 'other.c': 'int x = 2;\n', 'root/.keep': '' });
  const script = `"$0" gcc -S a.c && mount --rbind / root && mount --make-rprivate root && mount --bind other.c "root$PWD/a.c" &&
    chroot root sh -c 'cd "$1" && "$0" gcc -S a.c' "$0" "$PWD"; exit`;
  expect(await p.run([...SANDBOX, 'sh', '-c', script, KILN])).toEqual(QUIET);
  expect(p.read('a.s')).toMatch(/\.(long|word)\s+2/);
  await until(() => serversOf(p).length === 0);
});

/** A shared cache that is slow to take uploads. */
async function slowCache() {
  const kept = new Map();
  const server = http.createServer(async (request, reply) => {
    const body = await request.toArray().catch(() => []);
    if (request.method === 'PUT') await sleep(150);
    if (request.method === 'PUT' && !reply.destroyed) kept.set(request.url, Buffer.concat(body));
    reply.writeHead(kept.has(request.url) ? 200 : 404).end(request.method === 'GET' ? kept.get(request.url) : '');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return { KILN_REMOTE: `http://127.0.0.1:${server.address().port}`, KILN_REMOTE_TIMEOUT: '30s' };
}

test('a container that ends with its build loses no result, count or upload', async () => {
  const p = await prepared({ 'b.c': 'int b;\n', 'c.c': 'int table[1000000] = {1};\n' });
  const env = await slowCache();
  const build = '"$0" gcc -c a.c; "$0" gcc -c b.c & "$0" gcc -c c.c; wait';
  for (const _ of [1, 2]) expect(await p.run([...OWN_PIDS, 'sh', '-c', build, KILN], { env })).toEqual(QUIET);
  expect(await p.json('stats')).toMatchObject({ misses: 3, hits: 3, remote: { hits: 0 } });
  await p.kiln('cache clear');
  await p.kiln('stats --zero');
  await p.run(['sh', '-c', build, KILN], { env });
  expect(await p.json('stats')).toMatchObject({ misses: 0, hits: 3, remote: { hits: 3 } });
});

test('a container that ends with kiln run loses no upload', async () => {
  const p = await prepared({ 'b.c': 'int b;\n' });
  const env = { ...(await slowCache()), KILN_RECORDS_SIZE: '0' };
  const build = [KILN, 'run', 'sh', '-c', 'gcc -c a.c; gcc -c b.c'];
  expect((await p.run([...OWN_PIDS, ...build], { env })).status).toBe(0);
  await p.kiln('cache clear');
  await p.kiln('stats --zero');
  await p.run(build, { env });
  expect(await p.json('stats')).toMatchObject({ misses: 0, hits: 2, remote: { hits: 2 } });
});

test('a container does not wait for uploads to a cache that is down', async () => {
  const p = await prepared();
  const { KILN_REMOTE } = await slowCache();
  const env = { KILN_REMOTE: KILN_REMOTE.replace('http', 'https'), KILN_REMOTE_DRAIN_TIMEOUT: '1h' };
  expect(await p.run([...OWN_PIDS, 'sh', '-c', '"$0" gcc -c a.c; exit', KILN], { env })).toEqual(QUIET);
  expect(await p.json('stats')).toMatchObject({ misses: 1, remote: { uploads: 0 } });
});

/** Runs a script where /tmp is read-only, but for the project. */
function withReadOnlyTmp(p, script, env) {
  const mounts = `mount --rbind /tmp /tmp && mount --bind "${p.base}" "${p.base}" &&
    mount -o remount,bind,ro /tmp && cd "$PWD"`;
  const unset = { TMPDIR: undefined, XDG_RUNTIME_DIR: undefined };
  return p.run([...SANDBOX, 'sh', '-c', `${mounts} && ${script}; exit`, KILN], { env: { ...unset, ...env } });
}

test.each([
  ['TMPDIR', `longer than a socket's address may be ${'x'.repeat(100)}`],
  ['XDG_RUNTIME_DIR', 'run'],
])('%s stands in for a read-only /tmp', async (variable, folder) => {
  const p = await prepared({ [`../${folder}/.keep`]: '' });
  const script = '"$0" gcc -c a.c && "$0" gcc -c a.c && "$0" server status --json && "$0" server stop';
  const { status, stdout, stderr } = await withReadOnlyTmp(p, script, { [variable]: p.path(`../${folder}`) });
  expect([status, stderr]).toEqual([0, '']);
  expect(JSON.parse(stdout)).toMatchObject({ requests: 2 });
  expect(await p.json('stats')).toMatchObject({ misses: 1, hits: 1 });
});

test('with no folder for a socket, compiles pass and commands name the cure', async () => {
  const p = await prepared();
  const { status, stderr } = await withReadOnlyTmp(p, '"$0" gcc -c a.c && "$0" server start');
  expect([status, stderr]).toEqual([1, expect.stringContaining('set TMPDIR to')]);
  expect(p.files()).toContain('a.o');
});
