// The short form: each kind of fault once, with the cheapest compiler that shows it. reuse.test.ts has each kind of
// reuse, and run.mjs makes the long runs.
import { expect, test } from 'vitest';
import { KILN } from '../support/paths.ts';
import { SEED } from '../support/seed.ts';
import { DIAGNOSED, LOOK_ALIKES } from './declarations.mjs';
import { randomEdits, scriptedEdits } from './edits.mjs';
import { compareAfterEach } from './harness.mjs';
import { everyMutation } from './mutations.mjs';
import { resumedEdits } from './resumed.mjs';

function expectPlainResultsAndReuse(edits) {
  const report = compareAfterEach(KILN, edits);
  expect.soft(report.differences).toEqual([]);
  expect.soft(report.unexpected).toEqual([]);
  return report;
}

test.each([
  ['macros in pragmas', 'clang19-stand-in', ['unroll-option', 'pack-define']],
  ['a device variable that only host code names', 'clang19-full', ['device-variable']],
  ['state left by a leading header', 'clang19-stand-in', ['counter']],
  ['a recorded command line', 'clang19-stand-in', ['record-command-line']],
  ['the search for headers', 'gcc', ['locale-folder', 'once-copies', 'shadowed-header']],
  ['wrappers', 'gcc', ['wrapper-script', 'wrapper-program']],
  ['a wrapper as host compiler', 'nvcc', ['ccbin-program']],
])('%s: %s gives the plain result', (_, driver, faults) => {
  expect(expectPlainResultsAndReuse(scriptedEdits(driver, faults)).rejected).toEqual([]);
});

const faultsFor = (declarations) => Object.keys(declarations).map((name) => name.replaceAll(' ', '-'));

test.each([
  ['gcc', [...faultsFor(LOOK_ALIKES), 'outdented-comment', 'fall-through', 'macro-debug-info']],
  ['nvcc', ['overload']],
])('%s gives the plain result after an edit that only looks harmless', (driver, faults) => {
  expect(expectPlainResultsAndReuse(scriptedEdits(driver, faults)).rejected).toEqual([]);
});

test.each([
  ['gcc', faultsFor(DIAGNOSED)],
  ['nvcc', ['conflict-in-this-file-only']],
])('%s diagnoses each declaration that nothing names', (driver, faults) => {
  const { diagnosed } = expectPlainResultsAndReuse(scriptedEdits(driver, faults));
  // Each declaration is there for two of its four compiles.
  expect(diagnosed.map((label) => label.split(':')[0])).toEqual(faults.flatMap((fault) => [fault, fault]));
});

test('clang diagnoses edits that keep the tokens', () => {
  const errors = ['tab', 'doc-comment-error'];
  const { rejected } = expectPlainResultsAndReuse(scriptedEdits('clang19-stand-in', ['expanded-macro', ...errors]));
  expect(rejected.map((label) => label.split(':')[0])).toEqual(errors);
});

test.each([
  ['clang19-stand-in', ['late-save']],
  ['gcc', ['save', 'kept-retarget']],
])('%s gives the plain result after an input changed during a compile', (driver, faults) => {
  expect(expectPlainResultsAndReuse(scriptedEdits(driver, faults)).saves).toBe(faults.length);
});

test.each([
  ['nvcc+g+dc+openmp', { headerComment: ['cudafe', 'host'], comment: ['cicc compute_80', 'cudafe', 'host'] }],
  ['gcc+new-gcc+openmp', { headerComment: [], comment: [] }],
])('%s runs only the steps whose output a moved line changes', (driver, steps) => {
  expect(expectPlainResultsAndReuse(scriptedEdits(driver, ['lines'])).ran).toMatchObject(steps);
});

test('gcc gives the plain result after each of some random edits', () => {
  expect(expectPlainResultsAndReuse(randomEdits('gcc', SEED, 10)).compared).toBe(11);
});

test("cicc split at its bitcode gives plain nvcc's cubin for a sample of device attributes", () => {
  const sample = everyMutation(4, 54);
  const { asserted } = expectPlainResultsAndReuse(sample);
  expect(asserted).toEqual({ splitAtBitcode: sample.length });
});

test('parked front ends resume after edits below their place, and give the plain result after any', () => {
  const sample = /^(first|kernel|another module id|error|inside .*|warning in the headers .*|above the headers)$/;
  const { asserted, rejected } = expectPlainResultsAndReuse(resumedEdits().filter(({ label }) => sample.test(label)));
  expect([asserted, rejected.length]).toEqual([{ resumed: 5, afresh: 3 }, 1]);
});
