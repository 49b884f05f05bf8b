// The memory of the parked processes. They are a cache: the main process may kill any of them at any time. A child that
// is already running goes on, and the next step runs afresh.
import { setTimeout as sleep } from 'node:timers/promises';
import { availableMemoryShare, processTree, residentBytesOf } from '../../base/machine.ts';
import { readProc, runningProcess, signalIfRunning } from '../../base/processes.ts';
import type { Evictable } from '../scheduler.ts';
import type { Loan, Stopped } from './lender.ts';

export interface ParkedStatus extends Pick<Entry, 'pid' | 'step' | 'source' | 'runs'> {
  memoryBytes: number;
  idleMs: number;
}

export interface Entry extends Stopped, Pick<Loan, 'key' | 'step' | 'source' | 'slot'> {
  /** Tells it from a later process with its id. */
  startedAt: number | undefined;
  bytes: number;
  usedAt: number;
  /** The steps that have used it. */
  runs: number;
  /** The steps that are using it. */
  borrowers: number;
  /** It is lent no more, and ends when its last borrower has. */
  isRetired?: boolean;
  /** A later call than the one that started it has used it. */
  wasResumed?: boolean;
}

const MAX_PARKED = 48;
/** The share of its parent's pages that a child is expected to copy. */
const COPIED = 0.5;
/** The budget knows nothing of other programs, such as the one that loads the kernel under work. */
const LEAST_AVAILABLE = 0.1;

const isRunning = ({ pid, startedAt }: Entry): boolean =>
  startedAt !== undefined && runningProcess(pid)?.startedAt === startedAt;

/** A running step is charged for all its pages, so a parent counts only for those that none of its children shares. */
function unsharedBytes({ pid, bytes, borrowers }: Entry): number {
  if (borrowers === 0) return bytes;
  if (processTree(pid).length === 1) return 0;
  return Number(/^Private_Dirty:\s*(\d+)/m.exec(readProc(pid, 'smaps_rollup'))?.[1] ?? bytes / 1024) * 1024;
}

export class Budget implements Evictable {
  /** Least recently used first. */
  #entries: Entry[] = [];

  /** Those that may be lent, least recently used first. */
  get available(): Entry[] {
    return this.#entries.filter((entry) => !entry.isRetired && isRunning(entry));
  }

  get bytes(): number {
    return this.#entries.reduce((sum, entry) => sum + entry.bytes, 0);
  }

  /** `room` is what the running steps leave, the one that uses this process among them. */
  add(stopped: Stopped, { key, step, source, slot }: Loan, room: number): Entry | undefined {
    const bytes = residentBytesOf(stopped.pid);
    this.#entries = this.#entries.filter(isRunning);
    if (COPIED * bytes > room || availableMemoryShare() < 2 * LEAST_AVAILABLE) return undefined;
    this.shrinkTo(room - COPIED * bytes, false);
    const [oldest] = this.#entries.length >= MAX_PARKED ? this.#entries.filter(({ borrowers }) => borrowers === 0) : [];
    if (oldest) this.#end(oldest);
    const { startedAt } = runningProcess(stopped.pid) ?? {};
    const entry = { ...stopped, key, step, source, slot, startedAt, bytes, usedAt: Date.now(), runs: 0, borrowers: 0 };
    this.#entries.push(entry);
    return entry;
  }

  /** Call when a step starts to use it, and when that step ends. */
  countBorrower(entry: Entry, change: 1 | -1): void {
    entry.borrowers += change;
    entry.runs += Number(change > 0);
    entry.usedAt = Date.now();
    this.#entries.sort((a, b) => a.usedAt - b.usedAt);
    if (entry.isRetired) this.retire(entry);
  }

  retire(entry: Entry): void {
    entry.isRetired = true;
    if (entry.borrowers === 0) this.#end(entry);
  }

  shrinkTo(bytes: number, inUse: boolean): void {
    if (this.bytes <= bytes) return;
    this.#entries = this.#entries.filter(isRunning);
    const idleFirst = this.#entries.toSorted((a, b) => a.borrowers - b.borrowers);
    const sizes = idleFirst.map(unsharedBytes);
    let total = sizes.reduce((sum, size) => sum + size, 0);
    for (const [at, entry] of idleFirst.entries()) {
      if (total <= bytes || (entry.borrowers > 0 && (!inUse || !sizes[at]))) continue;
      total -= sizes[at] ?? 0;
      this.#end(entry);
    }
  }

  /** Call about once a second. */
  expire(): void {
    if (this.#entries.length === 0) return;
    const isShort = availableMemoryShare() < LEAST_AVAILABLE;
    for (const entry of this.#entries) {
      const isDue = isShort || Date.now() - entry.usedAt > entry.timeoutMs;
      if ((isDue && entry.borrowers === 0) || !isRunning(entry)) this.#end(entry);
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
