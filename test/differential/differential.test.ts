// The short form. run.mjs makes the long runs.
import { expect, test } from 'vitest';
import { KILN } from '../support/paths.ts';
import { SEED } from '../support/seed.ts';
import { compareAfterEach, everyMutation, randomEdits } from './harness.mjs';

test.each([
  ['nvcc', 6],
  ['clang19', 12],
  ['hipcc', 6],
])('%s gives the plain result after each of %i random edits', (driver, count) => {
  const { differences, stats } = compareAfterEach(KILN, randomEdits(driver, SEED, count));
  expect(differences).toEqual([]);
  expect(stats.bypasses).toEqual({});
  expect(stats.steps.reused).toBeGreaterThan(0);
});

test("nvcc's cut-off notices a sample of device attributes", () => {
  const { differences, rejected } = compareAfterEach(KILN, everyMutation(4, 36));
  expect([differences, rejected]).toEqual([[], []]);
});
