// Makes the result to store from the trace of a run.
import fs from 'node:fs';
import path from 'node:path';
import { fileHolds, isInside, statOf, under } from '../base/files.ts';
import { Bypass } from '../engine/bypass.ts';
import type { Effect } from './effect.ts';
import { Footprint } from './footprint.ts';
import { FootprintFacts } from './footprint-facts.ts';
import type { ExecJob } from './job.ts';
import { Outputs, type Snapshot, takeSnapshot } from './outputs.ts';
import { Places } from './places.ts';
import type { ProgramEvent } from './programs.ts';
import { withoutImportCaches } from './python-imports.ts';
import { INPUT_CHANGED } from './rpc.ts';
import { outermost } from './tree.ts';

export interface Traced {
  events: ProgramEvent[];
  /** The same process did other work meanwhile, whose events are among these. */
  isShared?: boolean | undefined;
}

/** The folders outside the working folder that relative names reach by `..` or links. */
function foldersOutside({ cwd, spellings }: ExecJob, places: Places, names: readonly string[]): string[] {
  const folders = new Set(places.outside);
  for (const name of names.filter((given) => !given.startsWith('/'))) {
    const [up] = /^(\.\.\/)+/.exec(path.normalize(name)) ?? [];
    if (up) for (const spelling of spellings) folders.add(path.resolve(spelling, up));
    const file = under(cwd, name);
    if (statOf(file)) folders.add(path.dirname(fs.realpathSync.native(file)));
  }
  return outermost([...folders].filter((folder) => !isInside(cwd, folder)));
}

function namesAny(cwd: string, { written }: Effect, folders: readonly string[]): boolean {
  return written.some((entry) =>
    entry.kind === 'link'
      ? folders.some((folder) => entry.target.includes(folder))
      : entry.kind === 'file' && fileHolds(under(cwd, entry.name), folders),
  );
}

/** `inputs` are those that the user named. Throws `Bypass` if the result may not be stored. */
export function draftFrom(job: ExecJob, traced: Traced, inputs: readonly string[], oldOutputs: Snapshot) {
  const places = new Places(job);
  const outputs = new Outputs(job, oldOutputs, takeSnapshot(job));
  const events = withoutImportCaches(traced.events, job.cwd, (file) => outputs.has(file));
  const footprint = new Footprint(events, places, (file) => outputs.isPlain(file));
  const passed = traced.isShared && [...footprint.readBack].find((file) => statOf(file) && !outputs.has(file));
  if (passed) throw new Bypass(INPUT_CHANGED, passed);
  const facts = new FootprintFacts(job, footprint, places, outputs).gather(events);
  const effect = outputs.effect(footprint);
  const outside = foldersOutside(job, places, [...inputs, ...job.outputs, ...effect.written.map(({ name }) => name)]);
  return { effect, facts, outside, namesFolder: namesAny(job.cwd, effect, [...job.spellings, ...outside]) };
}
