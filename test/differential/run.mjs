// The long differential runs, by hand:
//   node test/differential/run.mjs DRIVER SEED COUNT        random edits; drivers.mjs lists each DRIVER and its variants
//   node test/differential/run.mjs DRIVER script [PART…]    scripted edits; a PART is `reuse`, `lines` or a key of FAULTS
//   node test/differential/run.mjs mutations [PART PARTS]   every device attribute
//   node test/differential/run.mjs libraries [CUTLASS]      CUB, CUTLASS (its include folder), targets and options
//   node test/differential/run.mjs resumed                  edits around the place where front ends are parked
//   node test/differential/run.mjs replay FILE              the edits that led to a finding
// KILN_TEST_DIST chooses the build of Kiln. KILN_TEST_NVCC chooses the nvcc and KILN_TEST_GXX the g++ of `+new-gcc`, by absolute paths.
// Findings and progress go to standard error as they come, and a summary to standard output.
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { randomEdits, scriptedEdits } from './edits.mjs';
import { compareAfterEach } from './harness.mjs';
import { librariesAndOptions } from './libraries.mjs';
import { everyMutation } from './mutations.mjs';
import { resumedEdits } from './resumed.mjs';

const PROGRESS_EVERY = 20;

function editsOf([what, ...rest]) {
  if (what === 'mutations') return everyMutation(...rest.map(Number));
  if (what === 'libraries') return librariesAndOptions(...rest);
  if (what === 'resumed') return resumedEdits();
  if (what === 'replay' && rest.length === 1) return JSON.parse(fs.readFileSync(rest[0], 'utf8'));
  if (rest[0] === 'script') return scriptedEdits(what, rest.length > 1 ? rest.slice(1) : undefined);
  if (rest.length === 2 && rest.every((word) => /^\d+$/.test(word))) return randomEdits(what, ...rest.map(Number));
  console.error(
    'usage: run.mjs DRIVER SEED COUNT | DRIVER script [PART…] | mutations [PART PARTS] | libraries [CUTLASS] | resumed | replay FILE',
  );
  process.exit(2);
}

const args = process.argv.slice(2);
const kiln = path.resolve(import.meta.dirname, '../..', process.env.KILN_TEST_DIST ?? 'dist', 'kiln');
let replays;
const { differences, unexpected, stats, ran, diagnosed, ...counts } = compareAfterEach(kiln, editsOf(args), {
  onFinding(list, finding, lastEdits) {
    replays ??= fs.mkdtempSync(path.join(os.tmpdir(), 'kiln-findings-'));
    const replay = path.join(replays, `${finding.edit}.json`);
    fs.writeFileSync(replay, JSON.stringify(lastEdits));
    console.error(`${list}: ${JSON.stringify({ ...finding, replay })}`);
  },
  onEdit({ compared, differences, unexpected }) {
    if (compared % PROGRESS_EVERY !== 0) return;
    const seconds = Math.round(process.uptime());
    console.error(
      `${compared} edits, ${differences.length} differences, ${unexpected.length} unexpected, ${seconds} s`,
    );
  },
});
const { hits, partialHits, misses, steps, bypasses, notStored, events, farm } = stats;
console.log(
  JSON.stringify({
    args,
    differences: differences.length,
    unexpected: unexpected.length,
    ...counts,
    kiln: { hits, partialHits, misses, steps, bypasses, notStored, events, farm },
  }),
);
process.exitCode = differences.length + unexpected.length > 0 ? 1 : 0;
