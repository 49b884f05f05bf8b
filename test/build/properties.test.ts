import fc from 'fast-check';
import { expect, test } from 'vitest';
import { codeObjectName } from '../../src/build/architectures.ts';
import { assignBatches } from '../../src/build/batches.ts';
import { excerpt, readErrors } from '../../src/build/diagnostics.ts';

const weighed = fc
  .array(fc.integer({ min: 1, max: 1000 }), { minLength: 2, maxLength: 40 })
  .map((weights) => weights.map((weight, n) => ({ file: `f${n}`, weight })));
const cores = fc.integer({ min: 1, max: 8 });

test('batches hold every file once, and differ by no more than the heaviest file', () => {
  fc.assert(
    fc.property(weighed, cores, (files, count) => {
      const batches = assignBatches(files, count, []);
      expect(batches).toHaveLength(Math.min(count, files.length));
      expect(batches.flat().sort()).toEqual(files.map(({ file }) => file).sort());
      const loads = batches.map((batch) => batch.reduce((sum, file) => sum + files[Number(file.slice(1))].weight, 0));
      expect(Math.max(...loads) - Math.min(...loads)).toBeLessThanOrEqual(
        Math.max(...files.map(({ weight }) => weight)),
      );
    }),
  );
});

test('new weights change no batch, and one file more or fewer changes at most one', () => {
  fc.assert(
    fc.property(weighed, cores, (files, count) => {
      const before = assignBatches(files, count, []);
      const changed = (now) =>
        assignBatches(now, count, before).filter((batch) => !before.map(String).includes(String(batch)));
      expect(changed(files.map(({ file, weight }) => ({ file, weight: 1001 - weight })))).toEqual([]);
      expect(changed([...files, { file: 'new', weight: 500 }])).toHaveLength(1);
      expect(changed(files.slice(1)).length).toBeLessThanOrEqual(1);
    }),
  );
});

test('errors are read in both formats, once each, whatever surrounds them', () => {
  const file = fc.stringMatching(/^[a-zé][a-zé ()-]{0,8}\.cu$/);
  fc.assert(
    fc.property(file, fc.integer({ min: 1 }), fc.string(), (file, line, noise) => {
      const nvcc = `${file}(${line}): error: bad\n ${noise}\n`;
      const clang = `${file}:${line}:7: fatal error: worse\n`;
      expect(readErrors(nvcc + clang + nvcc + clang).errors).toEqual([
        { file, line, message: 'bad' },
        { file, line, column: 7, message: 'worse' },
      ]);
    }),
  );
});

test('only the first errors of a file are shown', () => {
  const messages = Array.from({ length: 9 }, (_, n) => `a.cu(${n + 1}): error: e\n  detail`).join('\n');
  const { errors, text } = readErrors(`${messages}\nb.cu(1): error: other`);
  expect([errors.length, text.match(/a\.cu/g)?.length, text.includes('b.cu')]).toEqual([10, 5, true]);
});

test('excerpts show each line once, in order, and mark exactly the errors', () => {
  const lines = Array.from({ length: 50 }, (_, n) => `line ${n + 1}`);
  fc.assert(
    fc.property(fc.uniqueArray(fc.integer({ min: 1, max: 50 })), (marked) => {
      const rows = excerpt(lines, marked).filter((row) => row.includes('|'));
      const numberOf = (row) => Number(/line (\d+)/.exec(row)?.[1]);
      const ascending = (numbers) => [...new Set(numbers)].sort((a, b) => a - b);
      expect(rows.map(numberOf)).toEqual(ascending(rows.map(numberOf)));
      expect(rows.filter((row) => row[0] === '>').map(numberOf)).toEqual(ascending(marked));
    }),
  );
});

test.each([
  ['Kernels', 'gfx942:sramecc+:xnack+', 'gfx942/Kernels.so-000-gfx942-xnack+.hsaco'],
  ['TensileLibrary_fallback', 'gfx90a:xnack-', 'gfx90a/TensileLibrary_fallback_gfx90a-xnack-.hsaco'],
  ['TensileLibrary_gfx90a', 'gfx90a:xnack-', 'gfx90a/TensileLibrary_gfx90a-xnack-.hsaco'],
  ['TensileLibrary_gfx90a', 'gfx942', undefined],
])("Tensile's name for %s on %s", (stem, arch, name) => {
  expect(codeObjectName(stem, arch, true)).toBe(name);
});
