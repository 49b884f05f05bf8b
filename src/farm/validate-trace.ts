// Decides whether a remote run is equivalent to a local one. It is if every path that the tools accessed was the same
// on the worker as it is here, since a compiler learns nothing else about its machine.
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

/** The step must run on this machine. `reason` names a counter; `detail` describes this occurrence. */
export class MustRunLocally extends Error {
  override readonly name = 'MustRunLocally';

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

/** Returns the trace as a local run would have recorded it, or throws `MustRunLocally`. */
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
    if (kind === 'u' || kind === 'p') throw new MustRunLocally(CANNOT_MOVE, file);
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
    // The worker's copy of a program names another loader, so it must not be read as data. A script must not be
    // executed, since it would get the worker's interpreter.
    const isProgram = end && (kind === 'r' || kind === 'x') && elfKindOf(engine.files, end.path) === 'program';
    if (end?.kind === 'file' && (isProgram ? kind === 'r' : kind === 'x')) throw new MustRunLocally(CANNOT_MOVE, file);
    if (end?.kind === 'file' && kind === 'r') {
      if (asksForProcessor(engine.files, end.path))
        throw new MustRunLocally(CANNOT_MOVE, `${file} asks for this processor`);
      // Two hard links to one file become separate files on the worker, which clang's `#pragma once` can detect.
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
