// Moving a build's results as one file.
import fs from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { digestOf } from '../../src/base/digest.ts';
import { InputError } from '../../src/base/errors.ts';
import { addCandidate } from '../../src/store/candidates.ts';
import { exportResults } from '../../src/store/export.ts';
import { importResults } from '../../src/store/import.ts';
import { Store } from '../../src/store/store.ts';
import { COMPILE, Machine, serversForThisTest, sources } from './machine.ts';

test('an export holds what the build used, and makes those compiles hits elsewhere', async () => {
  const files = sources();
  const [unused, used, made] = [`${COMPILE} -O1`, `${COMPILE} -O2 -MD`, `${COMPILE} -O3`];
  const first = new Machine(files);
  for (const command of [unused, used]) await first.compiles(command);
  await first.kiln('stats --zero');
  for (const command of [used, made]) await first.compiles(command);
  const file = `${first.base}/build.kiln`;
  // Two whole results, and the step that ran.
  expect(await first.json(['cache', 'export', file])).toMatchObject({ results: 3, bytes: fs.statSync(file).size });
  expect((await first.json('cache export all.kiln --all')).results).toBe(6);
  await first.kiln('cache export recent.kiln --since 1h');
  expect(first.read('recent.kiln', 'hex')).toBe(first.read('all.kiln', 'hex'));

  const second = new Machine(files);
  const keyed = await second.json(['cache', 'import', file], { env: { KILN_TEAM_KEY: 'key' } });
  expect(keyed).toMatchObject({ results: 0, blobs: 0, unsigned: 3 });
  expect((await second.json(['cache', 'import', file])).results).toBe(3);
  for (const command of [used, made]) await second.compiles(command);
  expect(await second.builds(unused)).toMatchObject({ hits: 2, misses: 1 });
});

test('bad input is explained', async () => {
  const machine = new Machine({ text: 'some other file entirely', newer: 'KILN-EXPORT 2\n', cut: 'KILN-EXPORT 1\nb' });
  for (const [command, message] of [
    ['import absent', /absent cannot be read \(ENOENT\); name a file/],
    ['import text', /text: byte 0: not an export; copy/],
    ['import newer', /newer: byte 12: .*upgrade Kiln/],
    ['import cut', /cut: byte 14: the file is cut short; copy/],
    ['export no/folder', /no\/folder cannot be written/],
    ['export out --since then', /--since is "then"; use a time/],
  ]) {
    expect(await machine.kiln(`cache ${command}`)).toMatchObject({ status: 2, stderr: expect.stringMatching(message) });
  }
});

test('a file that is cut or changed anywhere adds no result, or only the right one', async () => {
  const folders = serversForThisTest();
  const store = new Store(folders.fresh());
  const [key, content] = [digestOf('key'), Buffer.from('an object '.repeat(20))];
  const [facts, digest] = [await store.putBytes(Buffer.from('[]')), await store.putBytes(content)];
  const candidate = { facts, variant: '', result: { digest }, blobs: [digest] };
  addCandidate(store, key, candidate);
  const file = `${folders.fresh()}/export`;
  await exportResults(store, file, { since: 0, withSource: false, teamKey: 'key' });
  const sound = fs.readFileSync(file);
  expect(await importResults(new Store(folders.fresh()), file, 'key')).toEqual({ results: 1, blobs: 2, unsigned: 0 });
  await fc.assert(
    fc.asyncProperty(fc.nat(sound.length - 1), fc.nat(255), async (at, flip) => {
      const changed = Buffer.from(sound);
      changed[at] ^= flip;
      fs.writeFileSync(file, flip % 4 === 0 ? sound.subarray(0, at) : changed);
      const target = new Store(folders.fresh());
      const imported = await importResults(target, file, 'key').catch((error) => {
        expect(error).toBeInstanceOf(InputError);
      });
      if (imported?.results !== 1) return void expect(target.readEntry(key)).toBeUndefined();
      // The change was to bits that mean nothing.
      expect(flip % 4).not.toBe(0);
      expect([target.readEntry(key), await target.readBytes(digest)]).toEqual([
        [{ ...candidate, foreign: true }],
        content,
      ]);
    }),
    { numRuns: 200 },
  );
});
