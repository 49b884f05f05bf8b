// The main process's list of parked front ends. They are a cache in memory: it may kill any of them at any time,
// and the worker that started one then runs its next step afresh.
import { setTimeout as sleep } from 'node:timers/promises';
import { digestOfRecord } from '../../base/digest.ts';
import { availableMemoryShare, processTree, residentBytesOf } from '../../base/machine.ts';
import { readProc, runningProcess, signalIfRunning } from '../../base/processes.ts';
import type { Evictable } from '../scheduler.ts';
import type { ParkedProcess, Request } from '../types.ts';

export interface ParkedStatus extends Pick<ParkedProcess, 'pid' | 'step' | 'source'> {
  memoryBytes: number;
  idleMs: number;
  /** The steps that have used it. */
  runs: number;
}

interface Entry extends ParkedProcess {
  /** Tells it from a later process with its id. */
  startedAt: number | undefined;
  bytes: number;
  usedAt: number;
  runs: number;
  isBusy: boolean;
}

const MAX_PARKED = 48;
/** The share of its parent's pages that a child is expected to copy. */
const COPIED = 0.5;
/** The budget knows nothing of other programs, such as the one that loads the kernel under work. */
const LEAST_AVAILABLE = 0.1;

export const callOf = ({ cwd, argv }: Pick<Request, 'cwd' | 'argv'>): string => digestOfRecord([cwd, argv]);

const isRunning = ({ pid, startedAt }: Entry): boolean =>
  startedAt !== undefined && runningProcess(pid)?.startedAt === startedAt;

/** A running step is charged for all its pages, so its parent counts only for those that it no longer shares. */
function unsharedBytes({ pid, bytes, isBusy }: Entry): number {
  if (!isBusy) return bytes;
  if (processTree(pid).length === 1) return 0;
  return Number(/^Private_Dirty:\s*(\d+)/m.exec(readProc(pid, 'smaps_rollup'))?.[1] ?? bytes / 1024) * 1024;
}

export class ParkedProcesses implements Evictable {
  /** Least recently used first. */
  #entries: Entry[] = [];

  get isEmpty(): boolean {
    return this.#entries.length === 0;
  }

  get bytes(): number {
    return this.#entries.reduce((sum, entry) => sum + entry.bytes, 0);
  }

  /** `room` is what the running steps leave, the one that uses this process among them. */
  add(parked: ParkedProcess, room: number): boolean {
    const { pid } = parked;
    const bytes = residentBytesOf(pid);
    this.#entries = this.#entries.filter((entry) => entry.pid !== pid && isRunning(entry));
    if (COPIED * bytes > room || availableMemoryShare() < 2 * LEAST_AVAILABLE) return false;
    this.shrinkTo(room - COPIED * bytes, false);
    const [oldest] = this.#entries.length >= MAX_PARKED ? this.#entries.filter(({ isBusy }) => !isBusy) : [];
    if (oldest) this.#end(oldest);
    const { startedAt } = runningProcess(pid) ?? {};
    this.#entries.push({ ...parked, startedAt, bytes, usedAt: Date.now(), runs: 1, isBusy: true });
    return true;
  }

  setBusy(pid: number, isBusy: boolean): void {
    const entry = this.#entries.find((one) => one.pid === pid);
    if (!entry) return;
    this.#entries = [...this.#entries.filter((one) => one !== entry), entry];
    Object.assign(entry, { isBusy, usedAt: Date.now(), runs: entry.runs + Number(isBusy) });
  }

  /** The worker that has a front end parked for this command line. */
  workerOf(request: Request): number | undefined {
    const call = this.isEmpty ? undefined : callOf(request);
    return this.#entries.findLast((entry) => entry.call === call)?.worker;
  }

  shrinkTo(bytes: number, inUse: boolean): void {
    if (this.bytes <= bytes) return;
    this.#entries = this.#entries.filter(isRunning);
    const idleFirst = this.#entries.toSorted((a, b) => Number(a.isBusy) - Number(b.isBusy));
    const sizes = idleFirst.map(unsharedBytes);
    let total = sizes.reduce((sum, size) => sum + size, 0);
    for (const [at, entry] of idleFirst.entries()) {
      if (total <= bytes || (entry.isBusy && (!inUse || !sizes[at]))) continue;
      total -= sizes[at] ?? 0;
      this.#end(entry);
    }
  }

  /** Call about once a second. */
  expire(): void {
    if (this.isEmpty) return;
    const isShort = availableMemoryShare() < LEAST_AVAILABLE;
    for (const entry of this.#entries) {
      const isDue = isShort || Date.now() - entry.usedAt > entry.timeoutMs;
      if ((isDue && !entry.isBusy) || !isRunning(entry)) this.#end(entry);
    }
  }

  /** Resolves when their memory is free. */
  async endAll(): Promise<void> {
    const entries = this.#entries;
    for (const entry of entries) this.#end(entry);
    while (entries.some(isRunning)) await sleep(5);
  }

  list(): ParkedStatus[] {
    return this.#entries.filter(isRunning).map(({ pid, step, source, usedAt, runs }) => {
      return { pid, step, source, memoryBytes: residentBytesOf(pid), idleMs: Date.now() - usedAt, runs };
    });
  }

  #end(entry: Entry): void {
    this.#entries = this.#entries.filter((one) => one !== entry);
    if (isRunning(entry)) signalIfRunning(entry.pid, 'SIGKILL');
  }
}
