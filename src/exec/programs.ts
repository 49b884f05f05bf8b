// The traced processes' programs, and the few whose way of asking about a file that they then replace is known to be harmless.
//
// A command that asks whether its output exists may skip work, so the answer is an input. But `cp`, `as` and the like ask
// and then write the same bytes whatever the answer. Were that an input, the first call after a clean build would never hit.
import path from 'node:path';
import { DIST } from '../base/install.ts';
import { EVENT, type WatchEvent } from '../inputs/watch-report.ts';

export interface Program {
  name: string;
  args: string[];
}

export interface ProgramEvent extends WatchEvent {
  program: Program;
}

const COMPILER = /^(.*-)?(as|ld(\.\w+)?|lld|collect2|gcc|g\+\+|cc1(plus)?|clang|nvcc)(-\d+)?$/;
const KEEPS_TARGET = /^(-[a-zA-Z]*[nuibC]|--(no-cl|u|int|b|comp))/;

const hasOption = ({ args }: Program, letters: string, long: string): boolean =>
  args.some((arg) => arg === long || new RegExp(`^-[a-zA-Z]*[${letters}]`).test(arg));

export const isPython = ({ name }: Program): boolean => /^(python|pypy)[\d.]*t?$/.test(name);
export const makesParents = (program: Program): boolean =>
  program.name === 'install' || (program.name === 'mkdir' && hasOption(program, 'p', '--parents'));

/** Undefined unless the program is an `rm -f` with the file among its operands. */
export function forcedRemovalOf(program: Program, file: string): { recursive: boolean } | undefined {
  if (program.name !== 'rm' || !hasOption(program, 'f', '--force') || hasOption(program, 'iId', '--dir')) return;
  const isOperand = program.args.slice(1).some((arg) => path.basename(arg) === path.basename(file));
  return isOperand ? { recursive: hasOption(program, 'rR', '--recursive') } : undefined;
}

/** What a program's questions and writes are matched within. A compiler's driver asks, and its assembler writes. */
export function overwriterOf(program: Program): Program | 'compiler' | undefined {
  if (COMPILER.test(program.name)) return 'compiler';
  if (program.name === 'ln') return hasOption(program, 'f', '--force') ? program : undefined;
  const copies = /^(cp|mv|install)$/.test(program.name) && !program.args.some((arg) => KEEPS_TARGET.test(arg));
  return copies ? program : undefined;
}

/** These look at inputs and outputs only to cache them, and the server reports what their hits depend on. */
const isCachingClient = ({ args }: Program): boolean =>
  (args[1] === `${DIST}/cli.js` && (args[2] === 'exec' || args[2] === '_python-step')) ||
  (args[0] === `${DIST}/native/client` && args[4] === 'start');

/** The events from `from` on of process `root` and its descendants, each with the program that made it. */
export function eventsOfFamily(events: readonly WatchEvent[], root: number, from: number): ProgramEvent[] {
  const programs = new Map<number, Program>();
  const family = new Set([root]);
  const unknown = { name: '', args: [] };
  const kept: ProgramEvent[] = [];
  for (const [at, event] of events.entries()) {
    const { kind, pid } = event;
    if (kind === EVENT.fork) {
      const parent = Number(event.path);
      programs.set(pid, programs.get(parent) ?? unknown);
      if (family.has(parent)) family.add(pid);
      else if (pid !== root) family.delete(pid);
    } else if (kind === EVENT.argument) {
      programs.get(pid)?.args.push(event.path);
    } else {
      if (kind === EVENT.start) programs.set(pid, { name: path.basename(event.path), args: [] });
      // The server's records have the negated id of its client.
      const program = programs.get(pid) ?? unknown;
      const isWanted = pid === 0 || (family.has(Math.abs(pid)) && !isCachingClient(program));
      if (at >= from && isWanted) kept.push({ ...event, program });
    }
  }
  return kept;
}
