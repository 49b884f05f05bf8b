// Starts the tracer of native/watch.c, or shares the one that already traces this process, and reads its report.
import fs from 'node:fs';
import { DIST, nativeProgram } from '../base/install.ts';
import { temporaryFolder, temporaryParent } from '../base/temporary.ts';
import { Bypass } from '../engine/bypass.ts';
import { EVENT, parseEvents, type WatchEvent, watcherOf } from '../inputs/watch-report.ts';
import { eventsOfFamily, type ProgramEvent } from './programs.ts';
import { UNWATCHED } from './rpc.ts';

export interface Watch {
  /** The words to put before the command. */
  prefix: string[];
  /** Call once the command, whose process this is, has ended. */
  events(pid: number): ProgramEvent[];
  close(): void;
}

export function watchProgram(): string {
  const tracer = nativeProgram('watch');
  if (!tracer) throw new Bypass(UNWATCHED, 'the tracer is missing');
  return tracer;
}

/** The length of the report of the tracer that traces this process. Asking for it makes the tracer write out what it holds. */
const reportedBytes = (report: string): number => fs.statSync(report).size;

/** The events of a process and its descendants, between two bytes of the report of this process's own tracer. */
export function eventsBetween(root: number, tracer: number, from: number, until?: number): ProgramEvent[] {
  const watcher = watcherOf(process.pid);
  if (watcher?.pid !== tracer) throw new Bypass(UNWATCHED, 'the tracer has left');
  const length = until ?? reportedBytes(watcher.report);
  const bytes = fs.readFileSync(watcher.report).subarray(0, length);
  const earlier = parseEvents(bytes.subarray(0, from));
  return eventsOfFamily([...earlier, ...parseEvents(bytes.subarray(from))], root, earlier.length);
}

function wholeReport(file: string): WatchEvent[] {
  const events = parseEvents(fs.readFileSync(file));
  const isLast = ({ kind, pid }: WatchEvent): boolean => pid === 0 && (kind === EVENT.end || kind === EVENT.unknown);
  if (!events.findLast(isLast)) throw new Bypass(UNWATCHED, 'the tracer was stopped');
  return events;
}

/** A process can have one tracer only, so a nested `kiln exec` takes its part of the outer one's report. */
export function startWatch(cwd: string): Watch {
  const outer = watcherOf(process.pid);
  if (outer) {
    const from = reportedBytes(outer.report);
    return { prefix: [], events: (pid) => eventsBetween(pid, outer.pid, from), close() {} };
  }
  const program = watchProgram();
  const folder = temporaryFolder(temporaryParent(process.env, cwd), 'exec');
  const report = `${folder}/report`;
  fs.writeFileSync(report, '');
  return {
    prefix: [program, report, DIST, 'run'],
    events: (pid) => eventsOfFamily(wholeReport(report), pid, 0),
    close: () => fs.rmSync(folder, { recursive: true, force: true }),
  };
}
