import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { digestOf } from '../../src/base/digest.ts';
import { Counters } from '../../src/store/counters.ts';
import { Store } from '../../src/store/store.ts';
import { Launcher } from '../support/launcher.ts';

const DAY = 86_400;
const storedFiles = (p) =>
  ['blobs', 'entries']
    .flatMap((area) =>
      fs.readdirSync(`${p.store}/v1/${area}`, { recursive: true }).map((file) => `${p.store}/v1/${area}/${file}`),
    )
    .filter((file) => fs.statSync(file).isFile());
const age = (file, days) => fs.utimesSync(file, Date.now() / 1000 - days * DAY, Date.now() / 1000 - days * DAY);

test('blobs of any size come back whole, and compressed', async () => {
  const store = new Store(new Launcher().store);
  for (const size of [0, 1, 2 ** 20, 2 ** 20 + 1, 3e6]) {
    const data = Buffer.alloc(size, 'kernel');
    const digest = await store.putBytes(data);
    expect((await store.readBytes(digest)).equals(data)).toBe(true);
    expect(fs.statSync(store.fileOf('blobs', digest)).size).toBeLessThan(1000);
  }
});

test('a changed or cut file never reads as other content', async () => {
  const store = new Store(new Launcher().store);
  const property = fc.asyncProperty(
    fc.uint8Array({ minLength: 1 }),
    fc.nat(),
    fc.integer({ min: 0, max: 255 }),
    async (data, at, flip) => {
      const digest = await store.putBytes(data);
      store.writeEntry(digest, [...data]);
      for (const file of [store.fileOf('blobs', digest), store.fileOf('entries', digest)]) {
        const bytes = fs.readFileSync(file);
        bytes[at % bytes.length] ^= flip;
        fs.writeFileSync(file, flip ? bytes : bytes.subarray(0, at % bytes.length));
      }
      expect(digestOf((await store.readBytes(digest)) ?? data)).toBe(digest);
      expect(store.readEntry(digest)).toBeUndefined();
    },
  );
  await fc.assert(property, { numRuns: 200 });
});

test('damage anywhere is a miss, and is replaced; verify finds it', async () => {
  const p = new Launcher({ 'a.c': 'int x = 1;\n' });
  await p.twice('gcc -MD -c a.c');
  await p.kiln('server stop');
  for (const file of storedFiles(p)) if (file.includes('blobs')) fs.truncateSync(file, 9);
  await p.twice('gcc -MD -c a.c');
  const [victim] = storedFiles(p);
  fs.writeFileSync(victim, 'junk');
  expect((await p.kiln('cache verify')).status).toBe(1);
  expect(await p.json('cache verify')).toMatchObject({ damaged: [] });
  expect(fs.existsSync(victim)).toBe(false);
  await p.kiln('cache clear');
  expect((await p.same('gcc -MD -c a.c')).how).toBe('miss');
});

test('clean evicts by age, then least recently used first, and sweeps abandoned files', async () => {
  const p = new Launcher();
  p.forgetToolDigests();
  const store = new Store(p.store);
  const digests = [];
  for (const days of [40, 4, 3, 2, 1]) {
    digests.push(await store.putBytes(randomBytes(100_000)));
    age(store.fileOf('blobs', digests.at(-1)), days);
  }
  await store.readBytes(digests[1]);
  p.write({ '../store/v1/tmp/abandoned': '', '../store/v1/tmp/busy': '' });
  age(`${store.root}/tmp/abandoned`, 1);
  const left = () => digests.map((digest) => fs.existsSync(store.fileOf('blobs', digest)));
  await p.kiln('cache clean');
  expect(left()).toEqual([false, true, true, true, true]);
  await p.kiln('cache clean', { env: { KILN_MAX_SIZE: '250kB' } });
  expect(left()).toEqual([false, true, false, false, true]);
  expect(fs.readdirSync(`${store.root}/tmp`)).toEqual(['busy']);
});

test('the server keeps the store within its size', async () => {
  const p = new Launcher();
  const env = { KILN_MAX_SIZE: '300kB' };
  for (const n of [1, 2, 3, 4, 5]) {
    p.write({ 'a.s': '.incbin "data"\n', data: randomBytes(100_000 + n) });
    await p.kiln('gcc -c a.s', { env });
  }
  await p.kiln('server stop');
  const { store, misses } = await p.json('stats');
  expect([misses, store.bytes <= 300_000, store.bytes > 100_000]).toEqual([5, true, true]);
});

test('counters of several writers add up', () => {
  const store = new Store(new Launcher().store);
  const writers = [new Counters(store), new Counters(store)];
  for (const writer of [...writers, ...writers]) {
    writer.add('hits', 2);
    writer.flush();
  }
  expect(new Counters(store).read().get('hits')).toBe(8);
});
