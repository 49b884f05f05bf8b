import { createHash } from 'node:crypto';
import fs from 'node:fs';
import os from 'node:os';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { InputError } from '../../src/base/errors.ts';
import { BlobUploads } from '../../src/farm/blob-uploads.ts';
import { InputRoot } from '../../src/farm/input-root.ts';
import { actionOf } from '../../src/farm/messages.ts';
import { race } from '../../src/farm/race.ts';
import { parsePlatform } from '../../src/farm/settings.ts';
import { batchesOf, blobOf } from '../../src/store/remote/reapi/cas.ts';
import { REPOSITORY } from '../support/paths.ts';
import { Project } from '../support/project.ts';
import { decoded, encoded } from './specification.mjs';

const attempt = (action) => {
  try {
    return action();
  } catch {
    return undefined;
  }
};

test('a mirror follows paths as the kernel does, and a copy of it answers as it says', () => {
  const name = fc.constantFrom('a', 'b', 'c');
  const spelling = fc.array(fc.oneof(name, name, fc.constantFrom('..', '.', '')), { minLength: 1, maxLength: 4 });
  const relative = spelling.map((parts) => `./${parts.join('/')}`);
  const place = fc.array(name, { minLength: 1, maxLength: 3 }).map((parts) => parts.join('/'));
  const tree = fc.array(fc.tuple(place, fc.oneof(fc.constantFrom('folder', 'file'), relative)), {
    minLength: 6,
    maxLength: 14,
  });
  fc.assert(
    fc.property(
      tree,
      fc.array(relative, { maxLength: 5 }),
      fc.array(relative, { minLength: 8 }),
      (entries, given, asked) => {
        const base = fs.realpathSync(fs.mkdtempSync(`${os.tmpdir()}/kiln-test-`));
        // Deep enough that no chain of `..` leaves the temporary folder unnoticed.
        const cwd = `${base}/real${'/d'.repeat(24)}`;
        try {
          fs.mkdirSync(cwd, { recursive: true });
          for (const [file, what] of entries) {
            const path = `${cwd}/${file}`;
            if (what === 'folder') attempt(() => fs.mkdirSync(path, { recursive: true }));
            else
              attempt(() =>
                what === 'file' ? fs.writeFileSync(path, '', { flag: 'wx' }) : fs.symlinkSync(what, path),
              );
          }
          const inputRoot = new InputRoot(cwd);
          for (const file of given) inputRoot.add(file, 'look');
          for (const { path, kind, target } of inputRoot.entries.keys()) {
            const copy = `${base}/copy${path}`;
            if (kind === 'folder') fs.mkdirSync(copy, { recursive: true });
            else if (kind === 'link') fs.symlinkSync(target, copy);
            else fs.writeFileSync(copy, '');
          }
          for (const file of [...given, ...asked]) {
            const real = (root) =>
              attempt(
                () =>
                  fs.statSync(`${root}${cwd}/${file}`) &&
                  fs.realpathSync.native(`${root}${cwd}/${file}`).slice(root.length),
              );
            const { end, same } = inputRoot.compare(file, 'look');
            expect(end?.path).toBe(real(''));
            expect(same).toBe(real(`${base}/copy`) === real(''));
            if (given.includes(file)) expect(same).toBe(true);
          }
        } finally {
          fs.rmSync(base, { recursive: true });
        }
      },
    ),
    { numRuns: 60 },
  );
});

test('an action is canonical by the specification, whatever the order of its parts', () => {
  const word = fc.string({ unit: fc.constantFrom('a', 'B', '-', 'é', '\uffee', '😀'), minLength: 1, maxLength: 3 });
  const files = fc.uniqueArray(fc.tuple(fc.constantFrom('', 'in/', 'in/deep/'), word, fc.string(), fc.boolean()), {
    selector: ([folder, name]) => folder + name,
  });
  const properties = fc.array(fc.record({ name: word, value: fc.string() }));
  const ascending = (names) =>
    names.every((name, at) => at === 0 || Buffer.compare(Buffer.from(names[at - 1]), Buffer.from(name)) <= 0);
  fc.assert(
    fc.property(files, properties, fc.array(fc.string()), fc.nat(3), (inputs, platform, argv, minor) => {
      const entries = inputs.map(([folder, name, text, executable]) => [
        folder + name,
        { blob: blobOf(Buffer.from(text)), executable },
      ]);
      const outputs = new Map(Array.from({ length: 11 }, (_, at) => [`out/${at}`, '']));
      const { id, blobs } = actionOf({ argv, files: new Map(entries), outputs }, platform, minor);
      expect(
        actionOf({ argv, files: new Map(entries.toReversed()), outputs }, platform.toReversed(), minor).id,
      ).toEqual(id);
      const read = (type, { hash }) => {
        const blob = blobs.find((candidate) => candidate.id.hash === hash);
        const bytes = blob.read(0, blob.id.sizeBytes);
        expect(createHash('sha256').update(bytes).digest('hex')).toBe(hash);
        expect(encoded(type, decoded(type, bytes))).toEqual(bytes);
        return decoded(type, bytes);
      };
      const listed = (digest, prefix) => {
        const { files: here, directories } = read('Directory', digest);
        expect(ascending(here.map(({ name }) => name))).toBe(true);
        const own = here.map(({ name, isExecutable = false }) => [prefix + name, isExecutable]);
        return [...own, ...directories.flatMap(({ name, digest: inner }) => listed(inner, `${prefix}${name}/`))];
      };
      const action = read('Action', id);
      expect(new Map(listed(action.inputRootDigest, ''))).toEqual(
        new Map(entries.map(([name, file]) => [name, file.executable])),
      );
      const command = read('Command', action.commandDigest);
      const [used, unused] =
        minor === 0 ? [command.outputFiles, command.outputPaths] : [command.outputPaths, command.outputFiles];
      expect([command.arguments, used.length, ascending(used), unused]).toEqual([argv, 12, true, []]);
      expect(ascending((command.platform?.properties ?? []).map(({ name }) => name))).toBe(true);
      expect(action.platform).toEqual(minor >= 2 ? command.platform : undefined);
    }),
  );
});

test('batches hold every item once and stay within the limit', () => {
  fc.assert(
    fc.property(fc.array(fc.nat(3000)), fc.integer({ min: 200, max: 4000 }), (sizes, limit) => {
      const { batches, large } = batchesOf(sizes, (size) => size, limit);
      expect([...batches.flat(), ...large].sort()).toEqual(sizes.toSorted());
      for (const batch of batches) expect(batch.reduce((sum, size) => sum + size + 100, 0)).toBeLessThan(limit);
    }),
  );
});

test('steps that need the same blobs send each once, unless a shipment fails', async () => {
  const steps = fc.array(fc.record({ needs: fc.array(fc.nat(5)), fails: fc.boolean() }), { maxLength: 6 });
  await fc.assert(
    fc.asyncProperty(steps, fc.scheduler(), async (wanted, scheduler) => {
      const [uploads, arrived] = [new BlobUploads(), []];
      const all = wanted.map(async ({ needs, fails }) => {
        await scheduler.schedule(Promise.resolve());
        const blobs = needs.map((number) => blobOf(Buffer.from([number])));
        const send = async (some) => {
          await scheduler.schedule(Promise.resolve());
          if (fails) throw new Error('lost');
          arrived.push(...some.map(({ id }) => id.hash));
        };
        const sent = await uploads.ensure(blobs, send, new AbortController().signal).then(
          () => true,
          () => false,
        );
        expect(sent || fails).toBe(true);
        if (sent) for (const { id } of blobs) expect(arrived).toContain(id.hash);
      });
      await scheduler.waitFor(Promise.all(all));
      expect(arrived).toEqual([...new Set(arrived)]);
    }),
  );
});

test('a local run that has started goes on when the farm then fails', async () => {
  const failures = [];
  let started = () => {};
  const outcome = await race({
    remote: () =>
      new Promise((_, reject) => {
        started = () => reject('lost');
      }),
    async local(signal) {
      started();
      await new Promise(setImmediate);
      return signal.aborted ? 'stopped' : 'done';
    },
    startsLocal: () => true,
    onRemoteFailure: (error) => failures.push(error),
    signal: new AbortController().signal,
  });
  expect([await outcome.local, failures]).toEqual(['done', ['lost']]);
});

test('on a worker whose build folder forgets file times, the files go elsewhere, or nothing runs', async () => {
  const p = new Project({ source: 'text' });
  fs.copyFileSync(`${REPOSITORY}/dist/native/relocate`, p.path('relocate'));
  const rows = [
    ['c', '/', '/step', 0o022, -1],
    ['d', '/step'],
    ['p', '/tool', 'relocate', 0o755, 0],
    ['f', '/step/made', 'source', 0o644, 1e18],
    ['o', '/step/made', 'out/0'],
    ...['/tool', 'sum', '/step/made'].map((word) => ['a', word]),
  ];
  p.write({ plan: rows.map((row) => Array.from({ length: 6 }, (_, at) => `${row[at] ?? ''}\0`).join('')).join('') });
  // These calls succeed and do nothing. Another file system also keeps the output from being renamed.
  const forgetting = (when) =>
    p.run(`strace -o /dev/null -e inject=utimensat:retval=0:when=${when} -e inject=rename:error=EXDEV ./relocate run`);
  for (const when of ['1+', '2+']) {
    expect(await forgetting(when)).toMatchObject({ status: 125, stdout: '' });
    fs.rmSync(p.path('out'), { recursive: true });
  }
  expect(await forgetting('1')).toMatchObject({ status: 0, stdout: expect.stringMatching(/^4-/) });
  expect([p.read('out/0'), fs.readdirSync(p.path('out')), fs.readdirSync(p.tmp)]).toEqual([
    'text',
    ['0', 'report'],
    [],
  ]);
});

test('platform properties are read back, and anything else is a clear error', () => {
  const property = fc.record({
    name: fc.stringMatching(/^[\w.:-]{1,8}$/),
    value: fc.stringMatching(/^([\w:/@=.]{1,8})?$/),
  });
  fc.assert(
    fc.property(fc.array(property), fc.constantFrom(',', ', '), fc.string(), (properties, comma, any) => {
      expect(parsePlatform(properties.map(({ name, value }) => `${name}=${value}`).join(comma))).toEqual(properties);
      try {
        parsePlatform(any);
      } catch (error) {
        expect(error).toBeInstanceOf(InputError);
      }
    }),
  );
  expect(parsePlatform('gpus=a,b,pool=c,')).toEqual([
    { name: 'gpus', value: 'a,b' },
    { name: 'pool', value: 'c' },
  ]);
});
