// The long differential runs, by hand:
//   node test/differential/run.mjs DRIVER SEED COUNT    random edits; DRIVER is a key of DRIVERS
//   node test/differential/run.mjs mutations [PART PARTS]    every device attribute, with the nvcc on PATH
import path from 'node:path';
import { compareAfterEach, everyMutation, randomEdits } from './harness.mjs';

const [what, ...numbers] = process.argv.slice(2);
const kiln = path.resolve(import.meta.dirname, '../..', process.env.KILN_TEST_DIST ?? 'dist', 'kiln');
const edits = what === 'mutations' ? everyMutation(...numbers.map(Number)) : randomEdits(what, ...numbers.map(Number));
const { compared, rejected, differences, stats } = compareAfterEach(kiln, edits);
for (const difference of differences) console.error(JSON.stringify(difference));
const { hits, partialHits, misses, steps, bypasses, events, farm } = stats;
console.log(
  JSON.stringify({
    what,
    numbers,
    compared,
    differences: differences.length,
    rejected,
    hits,
    partialHits,
    misses,
    steps,
    bypasses,
    events,
    farm,
  }),
);
process.exitCode = differences.length > 0 || Object.keys(bypasses).length > 0 ? 1 : 0;
