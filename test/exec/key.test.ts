import path from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { staysWithin } from '../../src/exec/effect.ts';
import { execKey, rootsOf } from '../../src/exec/key.ts';

const word = fc.constantFrom('', 'a', 'b', 'ab', 'a b');
const words = fc.array(word, { maxLength: 2 });
const FIELDS = {
  command: words,
  inputs: fc.array(fc.tuple(word, word), { maxLength: 2 }),
  outputs: words,
  tools: words,
  variables: fc.array(fc.tuple(word, fc.option(word, { nil: undefined })), { maxLength: 1 }),
  texts: words,
  extraFiles: words,
};
const parts = fc.record(FIELDS, { noNullPrototype: true });

test('two calls share a key exactly when every part is the same', () => {
  const roots = rootsOf(['/work']);
  fc.assert(
    fc.property(parts, parts, fc.subarray(Object.keys(FIELDS), { maxLength: 2 }), (a, other, taken) => {
      const b = { ...a, ...Object.fromEntries(taken.map((field) => [field, other[field]])) };
      expect(execKey(a, roots) === execKey(b, roots)).toBe(isDeepStrictEqual(a, b));
    }),
    { numRuns: 1000 },
  );
});

test('the working folder is left out, but not a folder whose name only starts like it', () => {
  const folder = fc.stringMatching(/^\/[a-zé ]{1,6}\/[a-z.]{0,5}x$/);
  fc.assert(
    fc.property(parts, folder, folder, (rest, one, other) => {
      const keyIn = (cwd, suffix) =>
        execKey({ ...rest, command: [`-I${cwd}${suffix}`], variables: [['P', `/x:${cwd}${suffix}`]] }, rootsOf([cwd]));
      expect(keyIn(one, '/include')).toBe(keyIn(other, '/include'));
      expect(keyIn(one, '2/include') === keyIn(other, '2/include')).toBe(one === other);
    }),
  );
});

test('a stored effect is accepted only if no entry leaves it or passes through a link', () => {
  const name = fc.array(fc.constantFrom('/a', '/b', '/..', '/.', '/', 'c'), { maxLength: 2 });
  const entry = fc.record({ name: name.map((names) => names.join('')), kind: fc.constantFrom('folder', 'link') });
  let accepted = 0;
  fc.assert(
    fc.property(fc.array(entry, { minLength: 1, maxLength: 3 }), (entries) => {
      const written = entries.map(({ name, kind }) => ({ name: `out${name}`, kind }));
      if (!staysWithin(['out'], { removed: [], written })) return;
      accepted += 1;
      for (const { name } of entries) {
        expect(`${path.resolve(`/out${name}`)}/`.startsWith('/out/')).toBe(true);
        expect(entries.some((link) => link.kind === 'link' && name.startsWith(`${link.name}/`))).toBe(false);
      }
    }),
    { numRuns: 3000 },
  );
  expect(accepted).toBeGreaterThan(50);
});
