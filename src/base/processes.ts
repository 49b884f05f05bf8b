// Reads process state from /proc, allowing for reused process ids and for zombies that a container never reaps.
import fs from 'node:fs';
import { attempt } from './errors.ts';

type Pid = number | string;

export interface RunningProcess {
  pid: number;
  name: string;
  parent: number;
  session: number;
  /** In clock ticks since the machine started. */
  startedAt: number;
  cpuMs: number;
  /** Stopped by a signal or a debugger. */
  isSuspended: boolean;
}

/** A byte string. Empty when the process has ended or may not be inspected. */
export function readProc(pid: Pid, file: string): string {
  return attempt(() => fs.readFileSync(`/proc/${pid}/${file}`, 'latin1')) ?? '';
}

/** Empty in the same cases. */
export const readProcLink = (pid: Pid, link: string): string =>
  attempt(() => fs.readlinkSync(`/proc/${pid}/${link}`)) ?? '';

const fieldsOf = (stat: string): string[] => stat.slice(stat.lastIndexOf(') ') + 2).split(' ');

/** The fields of /proc/PID/stat from the third, the state, on. */
export const statFields = (pid: Pid): string[] => fieldsOf(readProc(pid, 'stat'));

/** The CPU time of a process, and that of its children that have ended, and of theirs. Zero if it is gone. */
export function cpuTimesOf(pid: Pid): { ownMs: number; childrenMs: number } {
  const [user = 0, system = 0, childrenUser = 0, childrenSystem = 0] = statFields(pid).slice(11, 15).map(Number);
  return { ownMs: (user + system) * 10, childrenMs: (childrenUser + childrenSystem) * 10 };
}

/** Undefined once the process has ended, even if it is still a zombie. */
export function runningProcess(pid: number | 'self'): RunningProcess | undefined {
  const stat = readProc(pid, 'stat');
  const fields = fieldsOf(stat);
  const [state] = fields;
  if (!stat || state === 'Z' || state === 'X') return undefined;
  return {
    pid: Number.parseInt(stat, 10),
    name: stat.slice(stat.indexOf('(') + 1, stat.lastIndexOf(') ')),
    parent: Number(fields[1]),
    session: Number(fields[3]),
    startedAt: Number(fields[19]),
    cpuMs: (Number(fields[11]) + Number(fields[12])) * 10,
    isSuspended: state === 'T' || state === 't',
  };
}

const threadsOf = (pid: Pid): string[] => attempt(() => fs.readdirSync(`/proc/${pid}/task`)) ?? [];

/** The kernel lists each child under the thread that started it. */
export const childrenOf = (pid: Pid): string[] =>
  threadsOf(pid).flatMap((thread) => readProc(pid, `task/${thread}/children`).match(/\d+/g) ?? []);

/** The state of each thread: R runs or waits for a core, D waits for a disk, S sleeps. */
export const threadStates = (pid: Pid): string[] =>
  threadsOf(pid).map((thread) => statFields(`${pid}/task/${thread}`)[0] ?? '');

/**
 * Whether a thread of the process, or of a descendant in its session, is running, or waits for a core or a disk.
 * This holds for a process that is slow on a loaded machine, and not for one that hangs.
 */
export function isRunnable(pid: Pid): boolean {
  if (threadStates(pid).some((state) => state === 'R' || state === 'D')) return true;
  const session = statFields(pid)[3];
  return childrenOf(pid).some((child) => statFields(child)[3] === session && isRunnable(child));
}

/** `isKilns` is set for the tracer of native/watch.c, which lets a server go. */
export function tracerOf(traced: Pid): { pid: number; isKilns: boolean } | undefined {
  const pid = Number(/^TracerPid:\s*(\d+)/m.exec(readProc(traced, 'status'))?.[1]);
  return pid ? { pid, isKilns: readProc(pid, 'comm') === 'kiln-watch\n' } : undefined;
}

/** A negative `pid` names a process group. */
export function signalIfRunning(pid: number, signal: NodeJS.Signals): void {
  attempt(() => process.kill(pid, signal));
}

/** The names of a process's namespaces. Empty if it may not be inspected. */
export function namespacesOf(pid: Pid, kinds = ['mnt', 'pid', 'user', 'net']): string {
  return kinds.map((kind) => readProcLink(pid, `ns/${kind}`)).join('');
}

/** Differs between mount namespaces, and between chroots, since a process sees only the mounts below its root folder. */
export const firstMountId = (pid: Pid): number => Number.parseInt(readProc(pid, 'mountinfo'), 10) || 0;

/** Identifies the mount and PID namespaces. Paths and process ids are comparable only where these are equal. */
export const namespaces = (): string => namespacesOf('self', ['mnt', 'pid']);
