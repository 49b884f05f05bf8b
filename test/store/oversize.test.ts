// A result that cannot fit in the store evicts no other.
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { digestOf } from '../../src/base/digest.ts';
import { addCandidate } from '../../src/store/candidates.ts';
import { Store } from '../../src/store/store.ts';
import { clean } from '../../src/store/upkeep.ts';
import { COMPILE, largeSources, Machine } from '../remote/machine.ts';

const LIMIT = 2_000_000;
const LIMITS = { max_size: LIMIT, max_age: 0 };
const PARTS = 'mkdir -p out; for n in 1 2 3 4 5; do head -c 700000 /dev/urandom >out/$n; done';
const generate = (machine, options) =>
  machine.kiln(['exec', '--in', 'seed', '--out', 'out', '--', 'sh', '-c', PARTS], options);

/** Another machine, with room for everything, makes the result of several blobs. */
async function madeElsewhere(env = {}) {
  const other = new Machine({ seed: '' }, env);
  expect((await generate(other)).status).toBe(0);
  await other.finish();
  return other;
}

async function fetched(machine, env = {}) {
  const KILN_REMOTE = `${machine.base}/shared`;
  await madeElsewhere({ KILN_REMOTE });
  return generate(machine, { env: { KILN_REMOTE, ...env } });
}

test.each([
  ['an object', (machine) => machine.kiln(COMPILE)],
  ['an object just under the limit', (machine) => machine.kiln('gcc -c near.s')],
  ['the outputs of kiln build', (machine) => machine.kiln('build')],
  ['the files of kiln exec', generate],
  ['a hit in a shared cache', fetched],
  ['a read-only hit in a shared cache', (machine) => fetched(machine, { KILN_READONLY: '1' })],
  [
    'an import',
    async (machine) => {
      await (await madeElsewhere()).kiln(`cache export --all ${machine.base}/results.kiln`);
      return machine.kiln('cache import ../results.kiln');
    },
  ],
])('the small result outlasts %s', async (_, addOversize) => {
  const machine = new Machine(
    {
      ...largeSources(3_000_000),
      seed: '',
      'near.s': '.incbin "data.bin", 0, 1950000\n',
      'small.s': '.incbin "data.bin", 0, 900000\n',
      'kiln.toml': '[targets.k]\nkind = "static"\noutput = "k.a"\nsources = ["k.c"]\n',
    },
    { KILN_MAX_SIZE: String(LIMIT) },
  );
  await machine.builds('gcc -c small.s');
  const { status, stderr } = await addOversize(machine);
  expect(status, stderr).toBe(0);
  await machine.finish();
  await machine.kiln('cache clean');
  await machine.kiln('stats --zero');
  const { hits, store } = await machine.builds('gcc -c small.s');
  expect([hits, store.bytes < LIMIT]).toEqual([1, true]);
});

async function save(store, blobs) {
  const facts = await store.putBytes(Buffer.from('[]'));
  addCandidate(store, digestOf(blobs.join()), { facts, variant: '', result: {}, blobs });
}

const put = (store, bytes) => store.putBytes(randomBytes(bytes));
const present = (store, digests) => digests.map((digest) => fs.existsSync(store.fileOf('blobs', digest)));

test('a blob that an oversize result shares with one that fits stays', async () => {
  const store = new Store(new Machine({}).store);
  const blobs = [await put(store, 900_000), await put(store, 900_000), await put(store, 900_000)];
  await save(store, blobs.slice(0, 1));
  await save(store, blobs);
  await clean(store, LIMITS);
  expect(present(store, blobs)).toEqual([true, false, false]);
});

test('cleaning while a result is being written evicts nothing for its first blobs', async () => {
  const store = new Store(new Machine({}).store);
  const old = await put(store, 1_000_000);
  await save(store, [old]);
  const parts = [await put(store, 1_200_000)];
  await store.writes.track(() => clean(store, LIMITS));
  expect(present(store, [old, ...parts])).toEqual([true, true]);
  parts.push(await put(store, 1_200_000));
  await save(store, parts);
  await clean(store, LIMITS);
  expect(present(store, [old, ...parts])).toEqual([true, false, false]);
});
