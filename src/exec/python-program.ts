// The code of a Python program with a `Step`. It was loaded before the tracer started, so the module describes it.
import path from 'node:path';
import { statOf } from '../base/files.ts';
import { Bypass } from '../engine/bypass.ts';
import { VariableFinder } from '../inputs/command-facts.ts';
import { EVENT, EventList } from '../inputs/watch-report.ts';
import type { ExecJob } from './job.ts';
import { Places } from './places.ts';
import type { ProgramEvent } from './programs.ts';
import { mayBeStale } from './python-imports.ts';
import { INPUT_CHANGED, UNWATCHED } from './rpc.ts';

/** See python/kernelkiln/_program.py. Paths are absolute. */
export interface PythonProgram {
  pid: number;
  startedAt: number;
  interpreter: string;
  cwd: string;
  /** The files of the main module and of the callers of `restore`. */
  callers: string[];
  /** The constants, names and bytecode of callers that have no file. Null in an interactive session. */
  inline: string | null;
  modules: string[];
  /** Each is a module's source, and the file that holds it compiled. */
  compiled: [source: string, bytecode: string][];
  searchPath: string[];
}

/**
 * The part of the key that tells one program from another. Its other modules are facts, since which of them are loaded
 * by now depends on whether earlier steps hit.
 */
export function identityOf(job: ExecJob, { interpreter, cwd, callers, inline, searchPath }: PythonProgram): unknown {
  if (inline === null) throw new Bypass(UNWATCHED, 'its code was typed into an interactive session');
  const places = new Places(job);
  const nameOf = (file: string): string => (places.isInstalled(file) ? file : path.relative(job.cwd, file));
  const others = (files: string[]): string[] => files.filter((file) => !places.isKilns(file));
  return [
    job.files.content(interpreter),
    others(callers)
      .map((file) => [nameOf(file), job.files.content(file)])
      .sort(),
    path.relative(job.cwd, cwd),
    others(searchPath).map(nameOf),
    [inline, new VariableFinder(process.env).inText(inline).map((name) => [name, process.env[name]])],
  ];
}

/** What the tracer would have seen of the program's start. */
export function startingEvents(job: ExecJob, program: PythonProgram): ProgramEvent[] {
  const places = new Places(job);
  const list = new EventList(program.pid, job.cwd);
  // The key has the relative names of these, so the files under them are found the same way in every checkout.
  const spelled = (file: string): string => (places.isInstalled(file) ? file : path.relative(job.cwd, file) || '.');
  for (const folder of program.searchPath) list.add(EVENT.findModules, spelled(folder));
  for (const file of program.callers) list.add(EVENT.read, spelled(file));
  for (const file of [...program.callers, ...program.modules]) {
    // The process may be running an earlier text.
    if ((statOf(file)?.ctimeMs ?? 0) > program.startedAt && !places.isKilns(file))
      throw new Bypass(INPUT_CHANGED, file);
    list.add(EVENT.read, file);
  }
  for (const [source, bytecode] of program.compiled) if (mayBeStale(bytecode, source)) list.add(EVENT.read, bytecode);
  const packages = program.modules.filter((file) => path.basename(file) === '__init__.py' && places.isProjects(file));
  for (const file of packages) list.add(EVENT.findModules, path.dirname(file));
  return list.events.map((event) => ({ ...event, program: { name: 'python', args: [] } }));
}
