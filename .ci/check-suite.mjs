// Fails unless every case of the launcher suite ran, and every repeat in it was a hit.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';

const [suite, ...files] = process.argv.slice(2);
const listed = execFileSync(process.execPath, [suite, '--list'], { encoding: 'utf8' }).trim().split('\n');
const results = files.flatMap((file) => JSON.parse(fs.readFileSync(file, 'utf8')));
const faults = listed.flatMap((line) => {
  const name = line.split(/\s+/)[1];
  const [run] = results.find((result) => result.name === name)?.runs ?? [];
  if (!run) return [`${name} did not run`];
  return Number(run.afterCase) >= run.hits.length ? [] : [`${name} did not hit`];
});
console.log(
  faults.length === 0 ? `launcher suite: all ${listed.length} cases ran and every repeat hit` : faults.join('\n'),
);
process.exitCode = faults.length === 0 ? 0 : 1;
