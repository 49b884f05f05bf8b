// Compiles in namespaces of their own see those namespaces' files, and leave no server behind.
import fs from 'node:fs';
import { expect, test } from 'vitest';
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
