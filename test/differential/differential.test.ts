// The short form: each kind of reuse and each kind of fault once, and a few random edits. run.mjs makes the long runs.
import { expect, test } from 'vitest';
import { KILN } from '../support/paths.ts';
import { SEED } from '../support/seed.ts';
import { randomEdits, scriptedEdits } from './edits.mjs';
import { compareAfterEach } from './harness.mjs';
import { everyMutation } from './mutations.mjs';

function expectPlainResultsAndReuse(edits) {
  const report = compareAfterEach(KILN, edits);
  expect.soft(report.differences).toEqual([]);
  expect.soft(report.unexpected).toEqual([]);
  return report;
}

const WHOLE_FILE = [
  'unchanged',
  'unrelatedVariable',
  'comment',
  'unusedDefine',
  'hostEdit',
  'kernelEdit',
  'earlierState',
];
const PER_ARCHITECTURE = [...WHOLE_FILE, 'architectureAdded', 'architectureDropped'];

test.each([
  ['nvcc', PER_ARCHITECTURE],
  ['clang19', PER_ARCHITECTURE],
  ['gcc', WHOLE_FILE],
])('%s reuses the expected steps after each kind of edit', (driver, kinds) => {
  const { asserted } = expectPlainResultsAndReuse(scriptedEdits(driver, ['reuse']));
  expect(Object.keys(asserted)).toEqual(kinds);
});

test.each([
  ['macros in pragmas', 'clang19-stand-in', ['unroll-option', 'pack-define']],
  ['macros in pragmas', 'nvcc', ['unroll-define']],
  ['a device variable that only host code names', 'clang19', ['device-variable']],
  ['state left by a leading header', 'clang19-stand-in', ['counter', 'visibility', 'redefine-extname', 'section']],
  ['a recorded command line', 'clang19-stand-in', ['record-command-line']],
  ['a recorded command line', 'gcc', ['record-switches']],
  ['oddly named folders and copies of a header', 'gcc', ['locale-folder', 'zoneinfo-folder', 'once-copies']],
  ['wrappers', 'gcc', ['wrapper-script', 'wrapper-program']],
  ['wrappers', 'nvcc', ['wrapper-script', 'ccbin-program']],
])('%s: %s gives the plain result', (_, driver, faults) => {
  const { compared, rejected } = expectPlainResultsAndReuse(scriptedEdits(driver, faults));
  expect(rejected).toEqual([]);
  expect(compared).toBeGreaterThan(faults.length);
});

test.each([
  ['clang19-stand-in', ['expanded-macro', 'tab', 'doc-comment-error'], ['tab', 'doc-comment-error']],
  ['gcc', ['expanded-macro', 'tab', 'fall-through'], ['tab']],
])('%s diagnoses edits that keep the tokens', (driver, faults, errors) => {
  const { rejected } = expectPlainResultsAndReuse(scriptedEdits(driver, faults));
  expect(rejected.map((label) => label.split(':')[0])).toEqual(errors);
});

test.each([
  ['clang19', ['save']],
  ['nvcc', ['save']],
  ['gcc', ['save']],
])('%s gives the plain result once a save during a compile is undone', (driver, faults) => {
  expect(expectPlainResultsAndReuse(scriptedEdits(driver, faults)).saves).toBe(faults.length);
});

test.each([
  ['nvcc', 3],
  ['hipcc', 2],
  ['gcc', 12],
])('%s gives the plain result after each of %i random edits', (driver, count) => {
  expect(expectPlainResultsAndReuse(randomEdits(driver, SEED, count)).calm).toBeGreaterThan(0);
});

test("cicc split at its bitcode gives plain nvcc's cubin for a sample of device attributes", () => {
  const sample = everyMutation(4, 36);
  const { asserted } = expectPlainResultsAndReuse(sample);
  expect(asserted).toEqual({ splitAtBitcode: sample.length });
});
