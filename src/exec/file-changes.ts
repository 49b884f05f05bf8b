// Checks that the inputs which the user named held still during a run.
import path from 'node:path';
import { isInside, statOf, under } from '../base/files.ts';
import { mayBeGlob } from '../base/patterns.ts';
import { stampOf } from '../base/stamp.ts';
import { Bypass } from '../engine/bypass.ts';
import { INPUT_CHANGED } from './footprint.ts';
import type { ExecJob } from './job.ts';
import { matchesAny } from './output-globs.ts';

/** The versions of files before a run, by name. */
export type Versions = [name: string, stamp: string][];

export const versionsOf = (cwd: string, inputs: readonly string[]): Versions =>
  inputs.map((name) => [name, stampOf(statOf(under(cwd, name)))]);

/** Throws `Bypass` if an input changed. `now` is what the input patterns match after the run, which may include new outputs. */
export function checkInputs({ cwd, outputs }: ExecJob, before: Versions, now: readonly string[]): void {
  const known = new Map(before);
  const isOutput = (name: string): boolean =>
    outputs.some((output) => isInside(path.resolve(cwd, output), path.resolve(cwd, name))) ||
    matchesAny(outputs.filter(mayBeGlob), name);
  const changed =
    before.find(([name, stamp]) => stampOf(statOf(under(cwd, name))) !== stamp)?.[0] ??
    now.find((name) => !known.has(name) && !isOutput(name));
  if (changed === undefined) return;
  const cure = isOutput(changed) ? `, which is also an output; leave it out with --in '!${changed}'` : '';
  throw new Bypass(INPUT_CHANGED, changed + cure);
}
