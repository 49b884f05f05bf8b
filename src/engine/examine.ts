// Turns a finished run into a step's result: its outputs, and the facts under which they are right.
import fs from 'node:fs';
import { fileHolds } from '../base/files.ts';
import { artifactOf } from './artifact.ts';
import { Bypass, Redo } from './bypass.ts';
import type { Executed } from './local.ts';
import { observe } from './observe.ts';
import type { Context } from './session.ts';
import type { Review, Step, StepResult } from './step.ts';
import { givensOf } from './step-key.ts';

/** `unstable` says why the result must not be stored, if it must not. */
export async function examine<Notes>(
  context: Context,
  step: Step<Notes>,
  { run, here }: Executed,
): Promise<{ result: StepResult<Notes>; unstable: string | undefined }> {
  const { world } = context;
  const { key, outputs = [], writes = [] } = step;
  const { status, stdout, stderr, cpuMs } = run;
  if (status !== 0 && !step.mayFail) throw new Bypass('the compile failed', `${step.name}: ${stderr.slice(0, 300)}`);
  const { facts, strays, ...observed } = observe(world, run, [...writes, ...(step.ignores ?? [])], step.stamps);
  const known = new Set([...Object.keys(step.inputs ?? {}), ...outputs, ...(step.scrap ?? [])]);
  const stray = strays[0] ?? fs.readdirSync(here).find((name) => !known.has(name));
  if (stray && !step.writes) throw new Bypass('writes extra files', `${step.name} wrote ${stray}`);

  const file = (name: string): string => `${here}/${name}`;
  const made = status === 0 ? outputs : [];
  const review = (status === 0 && (await step.review?.(file, run, facts))) || ({} as Review<Notes>);
  const spoke = !step.quiet && stdout + stderr !== '';
  const positional = Boolean(key?.positional || review.positional || (spoke && key?.positions));
  if (positional && key?.shifted) throw new Redo(true);

  const visible = [...made.filter((name) => !step.marked?.includes(name)).map(file), ...writes.slice(0, 1)];
  for (const [name, folder] of world.roots.list) {
    const reached =
      review.roots?.includes(name) || visible.some((path) => fs.existsSync(path) && fileHolds(path, [folder]));
    if (reached) world.note(facts, 'root', name);
  }
  for (const name of [...(review.uses ?? []), ...(spoke ? ['display'] : [])]) {
    world.note(facts, 'given', name, givensOf(context, step));
  }
  const unstable = observed.unstable ?? review.unstable ?? (stray && 'writes extra files');
  const artifacts = Object.fromEntries(made.map((name) => [name, artifactOf(file(name))]));
  const record = {
    outputs: artifacts,
    stdout,
    stderr,
    notes: review.notes,
    cpuMs,
    positions: key?.positions,
    positional,
  };
  return { result: { ...record, status, facts, shifted: Boolean(key?.shifted) }, unstable };
}
