// Decides whether a worker's run is the run that this machine would have made. It is, if every path
// that the tools looked at was there as it is here: a compiler knows nothing else of its machine.
import path from 'node:path';
import { listIfPresent } from '../base/files.ts';
import type { Step } from '../engine/step.ts';
import type { StepContext } from '../engine/types.ts';
import { isExempt } from '../inputs/exempt.ts';
import { ABSENT } from '../inputs/file-cache.ts';
import { asksForProcessor } from '../inputs/observe.ts';
import type { Access, Trace } from '../inputs/trace.ts';
import { elfKindOf } from './elf-kind.ts';
import { type Entry, type InputRoot, isOfTheKernel } from './input-root.ts';
import { SCRATCH } from './remote-action.ts';
import { needOf, WITHHELD } from './tool-closure.ts';

/** The step is to run on this machine. The reason is counted; the detail explains this one case. */
export class MustRunLocally extends Error {
  override readonly name = 'StaysHere';

  constructor(
    readonly reason: string,
    detail = '',
  ) {
    super(detail ? `${reason}: ${detail}` : reason);
  }
}

export const LACKED_A_FILE = 'it needed a file that was not sent';
export const CANNOT_MOVE = 'it does something that cannot be moved';

function stateHere(kind: Access['kind'], end: Entry | undefined): string {
  if (kind === 'l') return end?.kind === 'link' ? `>${end.target}` : ABSENT;
  if (!end) return ABSENT;
  return kind === 'd' ? ['', ...listIfPresent(end.path)].join('/') : end.state;
}

/** Gives the trace as it would read had the step run here. */
export function validateRemoteTrace(
  { request, engine }: StepContext,
  step: Step<unknown>,
  inputRoot: InputRoot,
  trace: Trace,
): Trace {
  const normal = (file: string): string => path.resolve(request.cwd, file);
  const written = new Set(trace.accesses.filter(({ kind }) => kind === 'w').map((access) => normal(access.path)));
  for (const file of step.writes ?? []) written.add(normal(file));
  const accesses: Access[] = [];
  const readByState = new Map<string, string>();
  for (const access of trace.accesses) {
    const { kind, path: file, state } = access;
    if (kind === 'u') throw new MustRunLocally(CANNOT_MOVE, file);
    // A file that is reached through /proc or /dev would be the worker's.
    if (isOfTheKernel(file) && !isExempt(access)) throw new MustRunLocally(CANNOT_MOVE, file);
    if (isOfTheKernel(file)) accesses.push(access);
    if (isOfTheKernel(file) || file.startsWith(SCRATCH) || WITHHELD.test(file)) continue;
    if (written.size > 0 && written.has(normal(file))) {
      const overwritten = kind === 'w' && !step.writes?.some((output) => normal(output) === normal(file));
      if (overwritten && inputRoot.compare(file, 'look').end)
        throw new MustRunLocally(CANNOT_MOVE, `it changes ${file}`);
      continue;
    }
    const { end, same } = inputRoot.compare(file, needOf(access), kind !== 'l');
    if (!same || (kind !== 'l' && (state === ABSENT) !== !end)) throw new MustRunLocally(LACKED_A_FILE, file);
    // The worker's copy of a program differs in the loader that it names, and a script has the worker's interpreter.
    const isProgram = end && (kind === 'r' || kind === 'x') && elfKindOf(engine.files, end.path) === 'program';
    if (end?.kind === 'file' && (isProgram ? kind === 'r' : kind === 'x')) throw new MustRunLocally(CANNOT_MOVE, file);
    if (end?.kind === 'file' && kind === 'r') {
      if (asksForProcessor(engine.files, end.path))
        throw new MustRunLocally(CANNOT_MOVE, `${file} asks for this processor`);
      // Hard links arrive as two files, and clang's `#pragma once` would tell.
      const twin = readByState.get(end.state) ?? end.path;
      if (twin !== end.path) throw new MustRunLocally(CANNOT_MOVE, `${file} and ${twin} are one file`);
      readByState.set(end.state, end.path);
    }
    accesses.push({ ...access, state: stateHere(kind, end) });
  }
  if (trace.status !== 0) throw new MustRunLocally('it failed there', `exit status ${trace.status}`);
  if (trace.unknowns.length > 0) throw new MustRunLocally(CANNOT_MOVE, trace.unknowns[0]);
  return { ...trace, accesses };
}
