// Who can enter a store, and which results leave it.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { digestOf } from '../../src/base/digest.ts';
import { addCandidate } from '../../src/store/candidates.ts';
import { Store } from '../../src/store/store.ts';
import { COMPILE, filesUnder, Machine, serversForThisTest, sources } from '../remote/machine.ts';

const modeOf = (file) => (fs.statSync(file).mode & 0o7777).toString(8);

test('a store that Kiln makes is private, also after its removal, and outputs keep the umask', async () => {
  const machine = new Machine(sources());
  const commands = ['stats --zero', 'cache clean', 'cache import none.kiln', COMPILE];
  await machine.kiln('cache export none.kiln');
  for (const command of commands) {
    fs.rmSync(machine.store, { recursive: true, force: true });
    expect((await machine.kiln(command)).status, command).toBe(0);
    if (fs.existsSync(machine.store) || command === COMPILE) expect(modeOf(machine.store), command).toBe('700');
  }
  fs.rmSync(machine.path('k.o'));
  await machine.kiln(COMPILE);
  expect((await machine.finish()).hits).toBe(1);
  expect(modeOf(machine.path('k.o'))).toBe((0o666 & ~process.umask()).toString(8));

  const store = new Store(`${machine.base}/new/store/`);
  await store.putBytes(Buffer.from('first'));
  fs.rmSync(store.dir, { recursive: true });
  await store.putBytes(Buffer.from('second'));
  expect(modeOf(store.dir)).toBe('700');
});

/** Lets user 1 read and enter the folder. The value is Linux's binary form of an ACL. */
const ADD_ACL = `import os, struct, sys
rows = [(1, 7, -1), (2, 5, 1), (4, 5, -1), (16, 5, -1), (32, 5, -1)]
os.setxattr(sys.argv[1], "system.posix_acl_access", struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *r) for r in rows))`;

test.for([
  ['in the default place', 'cache/kiln', 0o755, '700'],
  ['with the set-group-id bit', 'cache/kiln', 0o2775, '2775'],
  ['with an ACL', 'cache/kiln', 0o755, '755'],
  ['in another place', 'elsewhere', 0o755, '755'],
])('the mode of an existing store %s', async ([title, place, mode, expected], { skip }) => {
  const machine = new Machine({});
  const store = `${machine.base}/${place}`;
  fs.mkdirSync(`${store}/v1`, { recursive: true });
  fs.chmodSync(`${store}/v1`, 0o755);
  fs.chmodSync(store, mode);
  if (title.endsWith('ACL') && (await machine.run(['python3', '-c', ADD_ACL, store])).status !== 0) skip();
  const env = { XDG_CACHE_HOME: `${machine.base}/cache`, KILN_DIR: place === 'elsewhere' ? store : '' };
  expect((await machine.kiln('stats', { env })).status).toBe(0);
  expect([modeOf(store), modeOf(`${store}/v1`)]).toEqual([expected, '755']);
});

/** Those of `words` that occur in the blobs or entries under a store's or a shared folder's `v1`. */
async function wordsIn(folder, words) {
  const store = new Store(folder);
  const read = (file) => (file.includes('/blobs/') ? store.readBytes(file.slice(-64)) : fs.readFileSync(file));
  const contents = await Promise.all(filesUnder(store.root).map(read));
  return words.filter((word) => contents.some((content) => content.includes(word)));
}

test('source text leaves the machine only on request, and code generation is shared', async () => {
  const source = `template <class T> T unused(T inTemplate) { return inTemplate; }
template <class T> __device__ T onlyInBitcode(T x) { return x + 1; }
static __device__ int namedAfterTheUnit;
__global__ void k(int *p) { *p = onlyInBitcode(namedAfterTheUnit++); }
`;
  const words = ['inTemplate', 'onlyInBitcode'];
  const folders = serversForThisTest();
  const [shared, near, asked] = [folders.fresh(), folders.fresh(), folders.fresh()];
  const nvcc = 'nvcc -c k.cu -arch=sm_80 -o';
  const first = new Machine({ 'k.cu': source }, { KILN_REMOTE: shared });
  expect((await first.kiln(`${nvcc} k.o`)).status).toBe(0);
  await first.finish();
  expect(await wordsIn(first.store, words)).toEqual(words);
  expect(await wordsIn(`${shared}/kiln`, words)).toEqual([]);

  const exported = async (env) => {
    const KILN_DIR = folders.fresh();
    await first.kiln('cache export all.kiln --all', { env });
    await first.kiln('cache import all.kiln', { env: { KILN_DIR } });
    return wordsIn(KILN_DIR, words);
  };
  const farm = { KILN_EXECUTOR: 'grpc://127.0.0.1:1' };
  expect(await exported({})).toEqual([]);
  expect(await exported({ KILN_SHARE_SOURCE: '1' })).toEqual(words);
  expect(await exported(farm)).toEqual(words);
  expect(await exported({ ...farm, KILN_SHARE_SOURCE: '0' })).toEqual([]);

  const second = new Machine(
    { 'k.cu': source },
    { KILN_REMOTE: `${shared}?readonly ${asked}`, KILN_SHARE_SOURCE: '1' },
  );
  await second.compiles(`${nvcc} other.o`);
  const { steps } = await second.json('why --last');
  const fromCache = steps.filter(({ where }) => where === 'shared').map(({ phase }) => phase);
  expect(fromCache.sort()).toEqual(['host', 'nvvm', 'ptxas']);
  await second.finish();
  expect(await wordsIn(`${asked}/kiln`, words)).toEqual(words);

  // A machine uses the steps that another has shared, but does not pass them on.
  const third = new Machine({ 'k.cu': source }, { KILN_REMOTE: `${near} ${asked}` });
  expect((await third.kiln(`${nvcc} third.o`)).status).toBe(0);
  expect((await third.finish()).partialHits).toBe(1);
  expect(await wordsIn(`${near}/kiln`, words)).toEqual([]);
});

test("an export leaves out an earlier release's steps, which are not marked", async () => {
  const machine = new Machine({});
  const store = new Store(machine.store);
  const [facts, digest] = [await store.putBytes(Buffer.from('[]')), await store.putBytes(Buffer.from('int secret;'))];
  const result = { outputs: { 'k.cudafe1.cpp': { digest } }, stdout: '', stderr: '', cpuMs: 1, positional: false };
  addCandidate(store, digestOf('key'), { facts, variant: '', result, blobs: [digest] });
  expect((await machine.json('cache export all.kiln --all')).results).toBe(0);
  expect((await machine.json('cache export all.kiln --all', { env: { KILN_SHARE_SOURCE: '1' } })).results).toBe(1);
});
