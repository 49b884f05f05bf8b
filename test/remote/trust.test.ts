// What someone who can write to a shared cache cannot do.
import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { makesOnly } from '../../src/engine/step.ts';
import { decodeEntry, encodeEntry } from '../../src/store/remote/entry-format.ts';
import { signEntry, verifyEntry } from '../../src/store/signature.ts';
import { COMPILE, filesUnder, Machine, serversForThisTest, sources } from './machine.ts';

/** Rewrites the newest result in an entry, with a right checksum and no signature. */
function forge(file, change) {
  const key = path.basename(file);
  const entry = decodeEntry(fs.readFileSync(file));
  const candidate = verifyEntry(key, entry.lines[0], undefined);
  change(candidate.result);
  fs.writeFileSync(file, encodeEntry({ ...entry, lines: [signEntry(key, candidate, undefined)] }));
}

test('an entry cannot write outside the outputs of the request, or read a local file', async () => {
  const shared = serversForThisTest().fresh();
  const files = sources();
  const wholeOnly = { KILN_TOKEN_KEYS: '0' };
  await new Machine(files, { ...wholeOnly, KILN_REMOTE: shared }).builds();
  const [entry] = filesUnder(`${shared}/kiln/v1/entries`);
  const sound = fs.readFileSync(entry);
  const machine = new Machine(files, { ...wholeOnly, KILN_REMOTE: `${shared}?readonly`, KILN_READONLY: '1' });
  const alsoWrites = (target) => (result) => result.outputs.push({ ...result.outputs[0], path: target });
  const forgeries = [
    ...['../escaped', `${machine.base}/escaped`, 'k.c', 'k.d', '\0B/k.h'].map(alsoWrites),
    (result) => Object.assign(result.outputs[0].artifact, { file: machine.path('k.h') }),
    (result) => Object.assign(result, { outputs: 7 }),
  ];
  for (const change of forgeries) {
    forge(entry, change);
    await machine.compiles();
    fs.writeFileSync(entry, sound);
  }
  expect(fs.existsSync(`${machine.base}/escaped`)).toBe(false);
  expect([machine.read('k.c'), machine.read('k.h')]).toEqual(Object.values(files));
  forge(entry, () => {});
  expect(await machine.builds()).toMatchObject({
    hits: 1,
    misses: forgeries.length,
    events: { 'results refused for their outputs': forgeries.length - 1 },
  });
});

test("a step's result must have exactly the step's outputs", () => {
  const digest = 'a'.repeat(64);
  const allows = (outputs) => makesOnly({ outputs }, ['k.ptx']);
  expect(allows({ 'k.ptx': { digest } })).toBe(true);
  for (const outputs of [
    {},
    { '../k.ptx': { digest } },
    { 'k.ptx': { digest }, more: { digest } },
    { 'k.ptx': { digest, file: '/some/file' } },
    { 'k.ptx': { digest: '../x' } },
  ]) {
    expect(allows(outputs), JSON.stringify(outputs)).toBe(false);
  }
});

test('with a team key, only what it signed is used', async () => {
  const shared = serversForThisTest().fresh();
  const machine = new Machine(sources(), { KILN_REMOTE: shared });
  const afresh = (env) => {
    fs.rmSync(`${machine.store}/v1`, { recursive: true, force: true });
    return machine.builds(COMPILE, { env });
  };
  const team = { KILN_TEAM_KEY: 'our team key' };
  await afresh({});
  expect(await afresh(team)).toMatchObject({ hits: 0, remote: { errors: { unsigned: 2 } } });
  expect((await afresh({ KILN_TEAM_KEY: 'another', KILN_READONLY: '1' })).hits).toBe(0);
  expect((await afresh({})).hits).toBe(1);
  // An unsigned upload does not push the signed result out.
  await afresh({ KILN_RECACHE: '1' });
  expect((await afresh(team)).hits).toBe(1);
  for (const file of [...filesUnder(shared), ...filesUnder(`${machine.store}/v1`)])
    expect(fs.readFileSync(file, 'latin1')).not.toContain(team.KILN_TEAM_KEY);
});

test('a checked-out kiln.toml cannot name a cache or a key', async () => {
  const machine = new Machine({});
  for (const name of ['remote', 'remote_password', 'remote_token', 'team_key']) {
    machine.write({ 'kiln.toml': `${name} = "/somewhere"\n` });
    const { status, stderr } = await machine.kiln('server start');
    expect([status, stderr]).toEqual([2, expect.stringContaining(`kiln.toml:1: ${name} cannot be set by a project`)]);
  }
});
