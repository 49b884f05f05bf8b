// Takes out of a trace what Python's import system does for its own speed: it lists each folder on its path, and keeps
// compiled modules in __pycache__. What an import depends on is the modules that a folder offers, and their sources.
import path from 'node:path';
import { statOf } from '../base/files.ts';
import { memoized } from '../base/memoize.ts';
import { BYTECODE_FOLDER } from '../inputs/command-facts.ts';
import { EVENT, isFileState } from '../inputs/watch-report.ts';
import { LIBRARY } from './places.ts';
import { isPython, type Program, type ProgramEvent } from './programs.ts';

const IN_BYTECODE_FOLDER = new RegExp(`/${BYTECODE_FOLDER}(/|$)`);
const BYTECODE = new RegExp(`^(.*)/${BYTECODE_FOLDER}/([^/.]+)\\.[^/]+\\.pyc$`);
const MODULE_IN_FOLDER = /^\/[^/]+(\.(py|pyc|so)|\/__init__\.[^/]+)$/;

/** The folders in which a process is known to look for modules. */
function moduleFolders(events: readonly ProgramEvent[]): Set<string> {
  const folders = new Set(process.env.PYTHONPATH?.split(':').map((folder) => path.resolve(folder)));
  for (const { kind, path: file, origin, program } of events) {
    if (kind === EVENT.findModules) folders.add(file);
    if (kind === EVENT.read && file.endsWith('.py')) folders.add(path.dirname(file));
    if (kind === EVENT.read) folders.add(BYTECODE.exec(file)?.[1] ?? '');
    if (origin && program.args.some((arg) => /^-\w*[cm]$|^-$/.test(arg))) folders.add(origin);
  }
  return folders;
}

/**
 * The listings that are the import system's. It passes the folder's absolute name to `stat`, at least twice the first time,
 * lists it again only if its time has changed, and goes on to a module in it or to the next folder on its path. A listing
 * that differs in any of this counts whole.
 */
function importListings(events: readonly ProgramEvent[], cwd: string): ProgramEvent[] {
  const folders = moduleFolders(events).add(cwd);
  const timesListed = new Map<string, string>();
  return events.filter(({ kind, path: folder }, at) => {
    if (kind === EVENT.findModules) timesListed.set(folder, '');
    if (kind !== EVENT.list || !folders.has(folder)) return false;
    const isStat = (back: number): boolean => {
      const event = events[at - back];
      return event?.kind === EVENT.stat && event.path === folder && !event.origin;
    };
    const time = events[at - 2]?.state ?? '';
    const isDue = timesListed.has(folder) ? timesListed.get(folder) !== time : isStat(3);
    const { kind: nextKind, path: next = '' } = events[at + 1] ?? {};
    const goesOn = next.startsWith(`${folder}/`) && MODULE_IN_FOLDER.test(next.slice(folder.length));
    const isImport = isStat(2) && isDue && nextKind === EVENT.stat;
    if (isImport) timesListed.set(folder, time);
    return isImport && (goesOn || (next !== folder && (folders.has(next) || LIBRARY.test(next))));
  });
}

/** Python takes a compiled module for current by its source's size and time in seconds, so it may be of an older text. */
export function mayBeStale(bytecode: string, source: string): boolean {
  return (statOf(source)?.ctimeMs ?? 0) > (statOf(bytecode)?.mtimeMs ?? 0) && !LIBRARY.test(source);
}

/** `isOutput` keeps the writes of a command whose job is to compile modules. */
export function withoutImportCaches(
  events: readonly ProgramEvent[],
  cwd: string,
  isOutput: (file: string) => boolean,
): ProgramEvent[] {
  const byProcess = new Map<number, ProgramEvent[]>();
  const stated = new Map<Program, Map<string, ProgramEvent>>();
  for (const event of events) {
    if (!isPython(event.program) || event.kind === EVENT.pass) continue;
    memoized(byProcess, event.pid, (): ProgramEvent[] => []).push(event);
    if (event.kind !== EVENT.stat || !event.path.endsWith('.py')) continue;
    stated.set(event.program, (stated.get(event.program) ?? new Map()).set(event.path, event));
  }
  const listings = new Set([...byProcess.values()].flatMap((own) => importListings(own, cwd)));
  return events.flatMap((event): ProgramEvent | ProgramEvent[] => {
    const { kind, path: file, state, program } = event;
    if (listings.has(event)) return { ...event, kind: EVENT.findModules };
    if (!IN_BYTECODE_FOLDER.test(file)) return event;
    const [, folder, name] = BYTECODE.exec(file) ?? [];
    const source = stated.get(program)?.get(`${folder}/${name}.py`);
    if (kind !== EVENT.read || !isFileState(state)) return kind !== EVENT.read && isOutput(file) ? event : [];
    if (!source) return event;
    return [{ ...source, kind: EVENT.read }, ...(mayBeStale(file, source.path) ? [event] : [])];
  });
}
