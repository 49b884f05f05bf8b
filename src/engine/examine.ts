// Turns a finished run into a step's result: its outputs, and the facts under which they are right.

import fs from 'node:fs';
import { statOf, under } from '../base/files.ts';
import { memoized } from '../base/memoize.ts';
import type { MaskedPath } from '../base/roots.ts';
import { type OpenCounts, openCounts, readAsData } from '../inputs/data-reads.ts';
import { addFact, type Facts, factName, type InputResolver } from '../inputs/facts.ts';
import { INPUT_CHANGED, observe, USES_CLOCK } from '../inputs/observe.ts';
import { noteSearchPath } from '../inputs/search-path.ts';
import { streamUsedBy, USES_STREAM } from '../inputs/streams.ts';
import { todayIn } from '../inputs/today.ts';
import { type Access, type Finished, KEEPS_CONTENT } from '../inputs/trace.ts';
import { delegationOf } from '../inputs/wrappers.ts';
import { Bypass, Restart, StepFailed } from './bypass.ts';
import { type Inspection, outputNames, type Step, type StepResult } from './step.ts';
import { StepFile } from './step-file.ts';
import { conditionalInputsOf } from './step-key.ts';
import type { Executed, StepContext } from './types.ts';

/**
 * Drops the folder listings and compiled Python modules that only a wrapper read, before access `until`. A dry run shows
 * their effect, and as facts they would cost hits: Python lists its script's folder, and its modules hold file times.
 */
function dropWrappersOwn(resolver: InputResolver, facts: Facts, run: Finished, until: number): void {
  const own = ({ kind, path }: Access): boolean => kind === 'd' || path.endsWith('.pyc');
  const later = new Set(run.accesses.slice(until).map(({ path }) => path));
  for (const { kind, path } of run.accesses.slice(0, until).filter(own)) {
    if (!later.has(path)) facts.delete(factName(kind === 'd' ? 'list' : 'file', resolver.mask(path)));
  }
}

/** Whether it is a regular file that the run wrote from its start, without reading or keeping what was there. */
function isRewritten({ accesses }: Finished, file: string, cwd: string): boolean {
  const first = accesses.find(({ kind, path }) => path === file && (kind === 'w' || kind === 'r'));
  return first?.kind === 'w' && first.state !== KEEPS_CONTENT && statOf(under(cwd, file), false)?.isFile() === true;
}

/**
 * Makes each file that the step read as data count by all its bytes. Returns whether the step's key falls short of them:
 * it may leave out a source's comments, and how a file is searched for.
 */
function noteData(
  context: StepContext,
  step: Step<unknown>,
  run: Finished,
  facts: Facts,
  sources: OpenCounts,
): boolean {
  const { resolver, optionFiles } = context;
  const { argv, key, readsOptions } = step;
  if (readsOptions) for (const file of openCounts(resolver, run, facts).keys()) optionFiles.add(file);
  for (const arg of argv) if (arg[0] === '@') optionFiles.add(resolver.mask(arg.slice(1)));
  const data = [...readAsData(resolver, run, facts, { sources, optionFiles, searchPath: key?.searchPath ?? [] })];
  for (const file of data) resolver.noteRootsIn(facts, file);
  const named = [...argv, ...run.accesses.flatMap(({ kind, path }) => (kind === 'x' ? path : []))];
  const isFixedByKey = (file: MaskedPath): boolean =>
    !sources.has(file) && named.some((name) => resolver.mask(name) === file);
  return key?.covered !== undefined && !data.every(isFixedByKey);
}

/**
 * False unless the dates are today's, in a time zone that the request shows. The call must have begun today as well, since
 * a compile may have read the clock before the preprocessor that found these dates.
 */
function noteToday(resolver: InputResolver, { programs }: Finished, facts: Facts, dates: readonly string[]): boolean {
  const today = todayIn(resolver.env);
  const isInZone = programs.every(({ env }) => env.TZ === resolver.env.TZ);
  if (!today || today !== todayIn(resolver.env, resolver.createdAt)) return false;
  if (!isInZone || !dates.every((date) => today.startsWith(date))) return false;
  return addFact(facts, ['today', '' as MaskedPath, today]);
}

/** `sourceReads` are the step's, once they are known. */
export function examine<Notes>(
  context: StepContext,
  step: Step<Notes>,
  { run, here, parentsInputs }: Executed,
  sourceReads: OpenCounts = new Map(),
): StepResult<Notes> {
  const { resolver } = context;
  const { key, outputs = [], writes = [], copies } = step;
  const { status, stdout, stderr, resumed } = run;
  const cpuMs = run.cpuMs + (resumed?.skippedMs ?? 0);
  const reused = Boolean(resumed?.fromEarlierCall);
  const stream = streamUsedBy(resolver, run);
  if (stream) throw new Bypass(USES_STREAM, stream);
  // Its input may hold a declaration that the source no longer has.
  if (status !== 0 && key?.hasStaleLineInfo) throw new Restart(true);
  if (status !== 0 && !step.mayFail) throw new StepFailed(step, { status, stdout, stderr, cpuMs, reused });
  const { wrapped, compilers } = delegationOf(run);
  const compilerFrom = compilers.at(-1)?.from;
  const { strays, ...observed } = observe(
    resolver,
    { ...run, accesses: [...run.accesses, ...(step.alsoRead ?? [])] },
    {
      outputs: [...writes, ...(step.ignores ?? [])],
      stamps: Boolean(step.stamps),
      existenceFrom: step.statsForExistence ? compilerFrom : undefined,
      start: parentsInputs,
    },
  );
  if (step.followsSearchPath) noteSearchPath(resolver, observed.facts, run, step.argv);
  const known = new Set([...Object.keys(step.inputs ?? {}), ...outputs, ...(step.ignoredOutputs ?? [])]);
  const areOutputs = step.allowsSideOutputs && strays.every((name) => isRewritten(run, name, resolver.cwd));
  const sideOutputs = areOutputs ? [...new Set(strays.map((name) => under(resolver.cwd, name)))] : [];
  const stray = (areOutputs ? undefined : strays[0]) ?? fs.readdirSync(here).find((name) => !known.has(name));
  if (stray && !step.writes) throw new Bypass('writes extra files', `${step.name} wrote ${stray}`);

  const files = new Map<string, StepFile>();
  const file = (name: string): StepFile => memoized(files, name, () => new StepFile(under(here, name)));
  const made = status === 0 ? outputNames(step) : [];
  for (const [name, written] of Object.entries((status === 0 && copies) || {}))
    fs.copyFileSync(written, under(here, name), fs.constants.COPYFILE_FICLONE);
  const inspection = (status === 0 && step.inspectOutputs?.(file, run, observed.facts)) || ({} as Inspection<Notes>);
  const facts = inspection.facts ?? observed.facts;
  const exceedsKey = noteData(context, step, run, facts, inspection.sourceReads ?? sourceReads);
  const hasDiagnostics = !step.quiet && stdout + stderr !== '';
  const positional = Boolean(key?.positional || inspection.positional || (hasDiagnostics && key?.positions));
  if (positional && key?.hasStaleLineInfo) throw new Restart(true);

  const inPlace = copies ? [] : writes.slice(0, 1).filter(fs.existsSync);
  const visible = [...made, ...inPlace].filter((name) => !step.outputsWithLineMarkers?.includes(name));
  // Such messages have each file's real path, which follows the links in and above its root.
  const hasRealPaths = hasDiagnostics && run.programs.some(({ argv }) => argv.includes('-fdiagnostics-absolute-paths'));
  for (const [name, folder] of resolver.roots.list) {
    if (hasRealPaths) resolver.note(facts, 'canonical', resolver.mask(folder));
    if (hasRealPaths || inspection.roots?.includes(name)) resolver.note(facts, 'root', name);
    else if (inspection.mentions?.includes(name) || visible.some((output) => file(output).holds([folder])))
      resolver.note(facts, 'mention', name);
  }
  for (const name of [...(inspection.uses ?? []), ...(hasDiagnostics ? ['display'] : [])]) {
    resolver.note(facts, 'given', name, conditionalInputsOf(context, step));
  }
  for (const name of inspection.variables ?? []) resolver.note(facts, 'variable', name);
  if (wrapped && step.explainsWrappers?.(run)) dropWrappersOwn(resolver, facts, run, compilerFrom ?? 0);
  else if (wrapped) resolver.note(facts, 'environment', '');
  // The key may describe another version of a file than the one that this run read.
  const differsFromKey = [...(key?.covered ?? [])].some(([name, value]) => (facts.get(name) ?? value) !== value);
  const changed = differsFromKey || observed.changedSince() ? INPUT_CHANGED : undefined;
  const besidesDate =
    observed.uncacheableReason ?? inspection.uncacheableReason ?? (stray ? 'writes extra files' : changed);
  const { presentDates = [] } = inspection;
  const uncacheableReason = besidesDate ?? (presentDates.length > 0 ? USES_CLOCK : undefined);
  const lastsOneDay = !besidesDate && presentDates.length > 0 && noteToday(resolver, run, facts, presentDates);
  const artifacts = Object.fromEntries(made.map((name) => [name, file(name).artifact()]));
  const record = {
    outputs: artifacts,
    stdout,
    stderr,
    notes: inspection.notes,
    cpuMs,
    positions: key?.positions,
    positional,
    omitted: key?.omitted?.digest,
  };
  return {
    ...record,
    status,
    facts,
    sideOutputs,
    exceedsKey,
    lastsOneDay,
    hasStaleLineInfo: Boolean(key?.hasStaleLineInfo),
    uncacheableReason,
    reused,
  };
}
