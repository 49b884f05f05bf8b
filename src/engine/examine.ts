// Turns a finished run into a step's result: its outputs, and the facts under which they are right.

import fs from 'node:fs';
import { fileHolds } from '../base/files.ts';
import { asText } from '../base/roots.ts';
import { artifactOf } from './artifact.ts';
import { Bypass, Redo } from './bypass.ts';
import type { Facts, World } from './facts.ts';
import type { Executed } from './local.ts';
import { INPUT_CHANGED, observe } from './observe.ts';
import type { Context } from './session.ts';
import type { Review, Step, StepResult } from './step.ts';
import { givensOf } from './step-key.ts';
import type { Access, Finished } from './trace.ts';
import { delegationOf } from './wrappers.ts';

/**
 * A dry run shows what a wrapper makes of these, so they need not hold where the result is used. They
 * would cost hits: Python lists its script's folder, and its compiled modules hold file times.
 */
function dropWrappersOwn(world: World, facts: Facts, run: Finished, until: number): void {
  const own = ({ kind, path }: Access): boolean => kind === 'd' || path.endsWith('.pyc');
  const later = new Set(run.accesses.slice(until).map(({ path }) => path));
  for (const { kind, path } of run.accesses.slice(0, until).filter(own)) {
    if (!later.has(path)) facts.delete(`${kind === 'd' ? 'list' : 'file'}:${world.roots.text.mask(path)}`);
  }
}

export async function examine<Notes>(
  context: Context,
  step: Step<Notes>,
  { run, here }: Executed,
): Promise<StepResult<Notes>> {
  const { world } = context;
  const { key, outputs = [], writes = [] } = step;
  const { status, stdout, stderr, cpuMs } = run;
  if (status !== 0 && !step.mayFail)
    throw new Bypass('the compile failed', `${step.name}: ${asText(stderr).slice(0, 300)}`);
  const { wrapped, compilers } = delegationOf(run);
  const compilerFrom = compilers.at(-1)?.from;
  const { facts, strays, ...observed } = observe(world, run, {
    outputs: [...writes, ...(step.ignores ?? [])],
    stamps: Boolean(step.stamps),
    existenceFrom: step.statsForExistence ? compilerFrom : undefined,
  });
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
  if (wrapped && step.explainsWrappers?.(run)) dropWrappersOwn(world, facts, run, compilerFrom ?? 0);
  else if (wrapped) world.note(facts, 'environment', '');
  // The key may describe another version of a file than the one that this run read.
  const differsFromKey = [...(key?.covered ?? [])].some(([name, value]) => (facts.get(name) ?? value) !== value);
  const changed = differsFromKey || observed.changedSince() ? INPUT_CHANGED : undefined;
  const unstable = observed.unstable ?? review.unstable ?? (stray ? 'writes extra files' : changed);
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
  return { ...record, status, facts, shifted: Boolean(key?.shifted), unstable, reused: false };
}
