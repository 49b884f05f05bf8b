// Telling whether a process still runs, when numbers are used again and a container's first process reaps nothing.
import fs from 'node:fs';

export interface RunningProcess {
  pid: number;
  name: string;
  parent: number;
  session: number;
  /** In clock ticks since the machine started. */
  startedAt: number;
}

/** Undefined once it has ended, even if nobody has collected its status. */
export function runningProcess(pid: number | 'self'): RunningProcess | undefined {
  try {
    const stat = fs.readFileSync(`/proc/${pid}/stat`, 'latin1');
    const fields = stat.slice(stat.lastIndexOf(') ') + 2).split(' ');
    if (fields[0] === 'Z' || fields[0] === 'X') return undefined;
    const name = stat.slice(stat.indexOf('(') + 1, stat.lastIndexOf(') '));
    const [parent, session, startedAt] = [Number(fields[1]), Number(fields[3]), Number(fields[19])];
    return { pid: Number.parseInt(stat, 10), name, parent, session, startedAt };
  } catch {
    return undefined;
  }
}

/** Paths and process numbers mean the same only to processes for which this is the same. */
export function namespaces(): string {
  return ['mnt', 'pid'].map((name) => fs.readlinkSync(`/proc/self/ns/${name}`)).join('');
}
