import fs from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { frame, unframe } from '../../src/record/folder.ts';
import { Journal } from '../../src/record/journal.ts';
import { breakdownOf, changedParts, changedWords } from '../../src/record/key-breakdown.ts';
import { Redactor } from '../../src/record/redactor.ts';
import { Steps } from '../../src/record/steps.ts';
import { readCalls } from '../../src/report/read.ts';
import { Explained, recordOf, SOURCE } from './support.ts';

const FILES = { 'k.c': SOURCE, 'k.h': '#define K 1\n' };
const filesIn = (folder) =>
  fs
    .readdirSync(folder, { recursive: true })
    .map((name) => `${folder}/${name}`)
    .filter((file) => fs.statSync(file).isFile());

test('records hold no secret, and only their owner can read them', async () => {
  const p = new Explained({ ...FILES, 'my-gcc': '#!/bin/sh\necho "using $DEPLOY_TOKEN" >&2\nexec gcc "$@"\n' });
  for (const round of [1, 2]) {
    const env = { DEPLOY_TOKEN: `hunter-a${round}`, CPATH: `hunter-b${round}` };
    const flags = `-DAPI_KEY=hunter-c${round} -DURL=x://me:hunter-d${round}@h -DCOPY=${env.DEPLOY_TOKEN}`;
    await p.kiln(`./my-gcc -c k.c ${flags}`, { env });
  }
  await p.kiln('exec --in k.c --out k.copy --env CPATH --key hunter-e -- cp k.c k.copy', {
    env: { CPATH: 'hunter-f' },
  });
  expect((await p.json('why k.o')).calls[0].messages).toBe('using <hidden>\n');
  const written = filesIn(p.records)
    .map((file) => fs.readFileSync(file, 'utf8'))
    .join();
  expect(written).toContain('CPATH');
  expect(written).not.toContain('hunter');
  expect(fs.statSync(p.records).mode & 0o077).toBe(0);
});

test('KILN_READONLY and a size of 0 record nothing', async () => {
  const p = new Explained(FILES);
  for (const env of [{ KILN_READONLY: '1' }, { KILN_RECORDS_SIZE: '0' }]) {
    for (const flags of ['-c', '-E', '-c']) await p.kiln(`gcc k.c ${flags}`, { env });
    expect((await p.kiln('why', { env })).stderr).toContain(`none is made while ${Object.keys(env)}`);
  }
  await p.kiln('server stop');
  expect(fs.existsSync(p.records)).toBe(false);
});

test('damaged, removed and unwritable records fail nothing, and the store commands leave them alone', async () => {
  const p = new Explained(FILES);
  await p.explain('gcc -c k.c');
  for (const file of filesIn(p.records)) fs.truncateSync(file, fs.statSync(file).size - 9);
  fs.writeFileSync(
    `${p.records}/calls/noise`,
    Buffer.concat([Buffer.alloc(99, 0xfe), Buffer.from(`\n${frame({ id: 1 })}${frame(null)}`)]),
  );
  p.write({ 'k.h': '#define K 2\n' });
  expect(await p.why('gcc -c k.c')).toEqual(['miss', 'header k.h changed']);
  expect((await p.json('cache verify')).damaged).toEqual([]);
  expect((await p.json('cache export all.kiln --all')).results).toBe(4);
  await p.kiln('cache clear');
  expect((await p.explain('gcc -c k.c')).causes[0].kind).toBe('evicted');
  fs.rmSync(p.records, { recursive: true });
  fs.writeFileSync(p.records, 'in the way');
  expect((await p.same('gcc -c k.c -O1 -o other.o')).how).toBe('miss');
  fs.rmSync(p.records);
  expect(await p.why('gcc -c k.c')).toEqual(['hit']);
});

test('the records stay within their size, and the newest stay', async () => {
  const p = new Explained();
  const journal = new Journal(p.store);
  const limit = 1 << 20;
  for (let at = 0; at < 3000; at++) {
    journal.add(recordOf(`${at}`, [{ name: 'compile', at, ms: 1 }]), limit);
    const earlierCall = { key: `${at}`, family: `${at}` };
    if (at % 10 === 0) journal.keyHistory.note({ slot: `${at}`, identity: `${at}`, hit: false, earlierCall });
    if (at % 500 === 499) await journal.flush();
  }
  expect(
    filesIn(p.records).reduce((sum, file) => sum + Math.ceil(fs.statSync(file).size / 4096) * 4096, 0),
  ).toBeLessThanOrEqual(limit);
  const calls = readCalls(p.store);
  expect([calls.length > 300, calls.length < 3000, calls.at(-1).id]).toEqual([true, true, '2999']);
  expect([journal.keyHistory.latest('0'), journal.keyHistory.latest('2990')]).toEqual([
    undefined,
    { key: '2990', family: '2990' },
  ]);
});

test('a step that ran on the farm is recorded with its worker and its bytes', () => {
  const steps = new Steps();
  const run = { startedAt: 5, ms: 4, cpuMs: 3, peakBytes: 2 };
  const farm = { worker: 'w1', sentBytes: 10, receivedBytes: 20 };
  steps.ran({ name: 'ptxas sm_90' }, { run, farm });
  expect(steps.entries[0].record).toEqual({
    name: 'ptxas sm_90',
    where: 'farm',
    at: 5,
    ms: 4,
    cpuMs: 3,
    peakBytes: 2,
    ...farm,
  });
});

test('a line reads back as it was, or not at all', () => {
  fc.assert(
    fc.property(fc.string({ unit: 'binary' }), fc.nat(), (text, cut) => {
      const line = frame({ text });
      expect([line.indexOf('\n'), unframe(line)]).toEqual([line.length - 1, { text }]);
      expect(unframe(line.slice(0, cut % (line.length - 1)))).toBeUndefined();
    }),
  );
});

test('two keys have a cause exactly when they differ', () => {
  const word = fc.constantFrom('-O1', '-O2', '-DA', '-D', 'A', '-I', '-I A', '-DTOKEN=1', '-DTOKEN=2', '');
  const key = fc.record({
    argv: fc.array(word, { maxLength: 3 }),
    variables: fc.subarray(['A=1', 'B=1']),
    unnamed: fc.boolean(),
  });
  const outline = (record) => breakdownOf(record, {}, new Redactor({}));
  fc.assert(
    fc.property(key, key, (a, b) => {
      expect(changedParts(outline(a), outline(b)).length > 0).toBe(JSON.stringify(a) !== JSON.stringify(b));
      expect(changedParts(outline(a), outline(a))).toEqual([]);
    }),
    { numRuns: 500 },
  );
  expect(changedWords(['cc', '-gencode', 'a', '-gencode', 'b'], ['c++', '-gencode', 'b'])).toEqual([
    { kind: 'tool', from: 'cc', to: 'c++' },
    { kind: 'flag', change: 'removed', from: '-gencode a' },
  ]);
});
