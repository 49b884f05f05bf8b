// Telling whether a process still runs, when numbers are used again and a container's first process reaps nothing.
import fs from 'node:fs';

export interface RunningProcess {
  pid: number;
  parent: number;
  /** In clock ticks since the machine started. */
  startedAt: number;
}

/** Undefined once it has ended, even if nobody has collected its status. */
export function runningProcess(pid: number | 'self'): RunningProcess | undefined {
  try {
    const stat = fs.readFileSync(`/proc/${pid}/stat`, 'latin1');
    const fields = stat.slice(stat.lastIndexOf(') ') + 2).split(' ');
    if (fields[0] === 'Z' || fields[0] === 'X') return undefined;
    return { pid: Number.parseInt(stat, 10), parent: Number(fields[1]), startedAt: Number(fields[19]) };
  } catch {
    return undefined;
  }
}

/** Paths and process numbers mean the same only to processes for which this is the same. */
export function namespaces(): string {
  return ['mnt', 'pid'].map((name) => fs.readlinkSync(`/proc/self/ns/${name}`)).join('');
}
