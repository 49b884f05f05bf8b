// One sequence of edits for each kind of compiler. After each edit the shipped command must give the plain compiler's
// result, and run the steps named here and no others.
import { expect, test } from 'vitest';
import { KILN } from '../support/paths.ts';
import { scriptedEdits } from './edits.mjs';
import { compareAfterEach } from './harness.mjs';

const NO_STEPS = {
  unchanged: [],
  unrelatedVariable: [],
  comment: [],
  headerComment: [],
  unusedDefine: [],
  unusedDeclaration: [],
  earlierState: [],
};
const WHOLE_FILE = { ...NO_STEPS, first: ['compile'], hostEdit: ['compile'], kernelEdit: ['compile'] };
const NVCC = {
  ...NO_STEPS,
  first: ['cicc compute_80', 'cudafe', 'host', 'nvvm compute_80', 'ptxas sm_80'],
  hostEdit: ['cicc compute_80', 'cudafe', 'host'],
  kernelEdit: ['cicc compute_80', 'cudafe', 'nvvm compute_80', 'ptxas sm_80'],
  architectureAdded: ['cicc compute_90', 'nvvm compute_90', 'ptxas sm_90'],
  architectureDropped: [],
};
const HIP = {
  ...NO_STEPS,
  first: ['back gfx906', 'back host', 'front gfx906', 'front host', 'lld gfx906'],
  hostEdit: ['back host', 'front gfx906', 'front host'],
  kernelEdit: ['back gfx906', 'front gfx906', 'front host', 'lld gfx906'],
  architectureAdded: ['back gfx90a', 'front gfx90a', 'lld gfx90a'],
  architectureDropped: [],
};

test.each([
  ['nvcc', NVCC],
  ['clang19', HIP],
  ['gcc', WHOLE_FILE],
  ['clang19-host', WHOLE_FILE],
])('%s runs only the steps that each kind of edit calls for', (driver, steps) => {
  const { differences, unexpected, ran } = compareAfterEach(KILN, scriptedEdits(driver, ['reuse']));
  expect({ differences, unexpected, ran }).toEqual({ differences: [], unexpected: [], ran: steps });
});
