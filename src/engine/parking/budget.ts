// The main process's list of parked front ends. They are a cache in memory: it may kill any of them at any time,
// and the worker that started one then runs its next step afresh.
import { setTimeout as sleep } from 'node:timers/promises';
import { digestOfRecord } from '../../base/digest.ts';
import { availableMemoryShare, processTree, residentBytesOf } from '../../base/machine.ts';
import { runningProcess, signalIfRunning } from '../../base/processes.ts';
import type { Evictable } from '../scheduler.ts';
import type { ParkedProcess, Request } from '../types.ts';

export interface ParkedStatus extends Pick<ParkedProcess, 'pid' | 'step' | 'source'> {
  memoryBytes: number;
  idleMs: number;
  /** The steps that it has run. */
  runs: number;
}

interface Entry extends ParkedProcess {
  /** Tells it from a later process with its id. */
  startedAt: number | undefined;
  bytes: number;
  usedAt: number;
  runs: number;
}

const MAX_PARKED = 16;
const MARGIN = 1.5;
/** The budget knows nothing of other programs, such as the one that loads the kernel under work. */
const LEAST_AVAILABLE = 0.1;

export const callOf = ({ cwd, argv }: Pick<Request, 'cwd' | 'argv'>): string => digestOfRecord([cwd, argv]);

const isRunning = ({ pid, startedAt }: Entry): boolean =>
  startedAt !== undefined && runningProcess(pid)?.startedAt === startedAt;
const hasChild = ({ pid }: Entry): boolean => processTree(pid).length > 1;

export class ParkedProcesses implements Evictable {
  /** Least recently used first. */
  #entries: Entry[] = [];

  get isEmpty(): boolean {
    return this.#entries.length === 0;
  }

  /** `room` is what the running steps leave. It must hold the process, with a margin for its child to grow. */
  add(parked: ParkedProcess, room: number): boolean {
    const { pid } = parked;
    const bytes = residentBytesOf(pid);
    this.#entries = this.#entries.filter((entry) => entry.pid !== pid && isRunning(entry));
    if (MARGIN * bytes > room || availableMemoryShare() < 2 * LEAST_AVAILABLE) return false;
    this.shrinkTo(room - MARGIN * bytes, false);
    const [oldest] = this.#entries.length >= MAX_PARKED ? this.#entries.filter((entry) => !hasChild(entry)) : [];
    if (oldest) this.#end(oldest);
    this.#entries.push({ ...parked, startedAt: runningProcess(pid)?.startedAt, bytes, usedAt: Date.now(), runs: 0 });
    return true;
  }

  use(pid: number): void {
    const entry = this.#entries.find((one) => one.pid === pid);
    if (!entry) return;
    this.#entries = [...this.#entries.filter((one) => one !== entry), entry];
    entry.usedAt = Date.now();
    entry.runs += 1;
  }

  /** The worker that has a front end parked for this command line. */
  workerOf(request: Request): number | undefined {
    const call = this.isEmpty ? undefined : callOf(request);
    return this.#entries.findLast((entry) => entry.call === call)?.worker;
  }

  shrinkTo(bytes: number, inUse: boolean): void {
    const fits = (): boolean => this.#entries.reduce((sum, entry) => sum + entry.bytes, 0) <= bytes;
    if (fits()) return;
    this.#entries = this.#entries.filter(isRunning);
    const busy = this.#entries.filter(hasChild);
    for (const entry of [...this.#entries.filter((one) => !busy.includes(one)), ...(inUse ? busy : [])]) {
      if (!fits()) this.#end(entry);
    }
  }

  /** Call about once a second. */
  expire(): void {
    if (this.isEmpty) return;
    const isShort = availableMemoryShare() < LEAST_AVAILABLE;
    for (const entry of this.#entries) {
      if (hasChild(entry)) entry.usedAt = Date.now();
      else if (isShort || Date.now() - entry.usedAt > entry.timeoutMs || !isRunning(entry)) this.#end(entry);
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
