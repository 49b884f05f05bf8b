// Admits the steps that this server runs: all within one memory budget, and each within its caller's quotas.
//
// A job waits until its quota has a core free, its expected memory fits and its request has a slot. While
// jobs run their real memory is watched; if together they outgrow the budget or a quota, the youngest is
// stopped and waits again, now with a better estimate. A job always runs when nothing else does.
// Parked front ends have only the memory that jobs leave.

import { residentBytes } from '../base/machine.ts';
import type { Slots } from './jobserver.ts';

export interface MachineBudget {
  jobs: number;
  memory: number;
}

/** Jobs whose quotas have the same `id` share `size` cores or bytes. */
export interface Quota {
  id: string;
  size: number;
}

export interface Quotas {
  cores: Quota;
  /** Applies besides the budget, and raises the budget for these jobs if it is larger. */
  memory?: Quota | undefined;
}

export interface Job {
  /** Expected milliseconds from this job's start to the end of its request. The longest goes first. */
  path: number;
  /** Asked again at each attempt to start, since running jobs improve the estimate. */
  expectedBytes(): number;
  observedBytes(bytes: number): void;
  alone: boolean;
  /** Rejects with `NOT_AT_ONCE` rather than wait, or pass a job that waits. */
  atOnce?: boolean;
  /** A plain compiler. It is measured until it ends, and neither `signal` nor a lack of memory stops it once admitted. */
  unstoppable?: boolean;
  /** By default, the budget's cores. */
  quotas?: Quotas;
  slots: Pick<Slots, 'tryTake' | 'release'>;
  signal: AbortSignal;
}

/** `signal` stops this attempt. `watch` names the process group whose memory counts. */
export type JobWork<T> = (signal: AbortSignal, watch: (group: number) => void) => Promise<T>;

/** Processes that hold memory only to save time. */
export interface Evictable {
  readonly isEmpty: boolean;
  /** `inUse` allows ending those that a job is using. */
  shrinkTo(bytes: number, inUse: boolean): void;
}

export const NOT_AT_ONCE = new Error('the job would have to wait');

interface Running {
  job: Job;
  reserved: number;
  group: number | undefined;
  stopper: AbortController;
}

interface Waiting {
  job: Job;
  since: number;
  admit(running: Running): void;
}

const WATCH_MS = 200;
/** For this long, smaller jobs may pass one that does not fit yet. */
const PATIENCE_MS = 5000;
/** Compilers grow until they finish, so a running job is taken to need more than it has. */
const GROWTH = 1.25;
const BUDGET = 'budget';
const MADE_ROOM = new Error('stopped to make room');

/** The less urgent are stopped first. A job that runs only at once is a guess. */
const urgencyOf = ({ unstoppable, atOnce }: Job): number => (unstoppable ? 1 : atOnce ? -1 : 0);

export class Scheduler {
  readonly #running: Running[] = [];
  #waiting: Waiting[] = [];
  #timer: NodeJS.Timeout | undefined;
  onMadeRoom: () => void = () => {};
  evictable: Evictable | undefined;

  constructor(
    readonly budget: MachineBudget,
    private readonly measure = residentBytes,
  ) {}

  /** Whether a step that could run elsewhere may take one of `cores`. A quarter are kept for the steps that feed it. */
  hasCoreToSpare(cores = this.budget.jobs): boolean {
    return this.#running.length + this.#waiting.length < Math.max(1, Math.floor(cores * 0.75));
  }

  /** The memory that the running jobs are not expected to need, within the budget and the quotas. */
  room(quotas?: Quotas): number {
    const limits = [{ quotas }, ...this.#running.map(({ job }) => job)].flatMap((one) => this.#memoryLimits(one));
    return Math.min(...limits.map(({ id, size }) => size - this.#promised(this.#sharing(id))));
  }

  async run<T>(job: Job, work: JobWork<T>): Promise<T> {
    for (;;) {
      const running = await this.#admission(job);
      const stop = (): void => running.stopper.abort(job.signal.reason);
      if (!job.unstoppable) job.signal.addEventListener('abort', stop);
      try {
        job.signal.throwIfAborted();
        return await work(running.stopper.signal, (group) => {
          running.group = group;
        });
      } catch (error) {
        if (error !== MADE_ROOM) throw error;
      } finally {
        job.signal.removeEventListener('abort', stop);
        this.#running.splice(this.#running.indexOf(running), 1);
        job.slots.release();
        this.#admit();
      }
    }
  }

  #admission(job: Job): Promise<Running> {
    return new Promise((resolve, reject) => {
      job.signal.throwIfAborted();
      const withdraw = (reason: unknown): void => {
        job.signal.removeEventListener('abort', onAbort);
        this.#waiting = this.#waiting.filter((waiting) => waiting.job !== job);
        reject(reason);
      };
      const onAbort = (): void => withdraw(job.signal.reason);
      job.signal.addEventListener('abort', onAbort);
      const admit = (running: Running): void => {
        job.signal.removeEventListener('abort', onAbort);
        resolve(running);
      };
      if (!job.atOnce || this.#waiting.length === 0) this.#waiting.push({ job, since: Date.now(), admit });
      this.#admit();
      if (job.atOnce && !this.#running.some((running) => running.job === job)) withdraw(NOT_AT_ONCE);
    });
  }

  #hasFreeCore({ quotas }: Job): boolean {
    const sharing = this.#running.filter(({ job }) => job.quotas?.cores.id === quotas?.cores.id);
    return sharing.length < (quotas?.cores.size ?? this.budget.jobs);
  }

  /** The limits on a job's memory: its own quota if it has one, then the budget. */
  #memoryLimits({ quotas }: { quotas?: Quotas | undefined }): Quota[] {
    const budget = { id: BUDGET, size: Math.max(this.budget.memory, quotas?.memory?.size ?? 0) };
    return quotas?.memory ? [quotas.memory, budget] : [budget];
  }

  #sharing(limit: string): Running[] {
    return this.#running.filter(({ job }) => limit === BUDGET || job.quotas?.memory?.id === limit);
  }

  #promised(jobs: Running[]): number {
    return jobs.reduce((sum, { reserved, job }) => sum + Math.max(reserved, job.expectedBytes()), 0);
  }

  #fits(bytes: number, { id, size }: Quota): boolean {
    const sharing = this.#sharing(id);
    return sharing.length === 0 || this.#promised(sharing) + bytes <= size;
  }

  /** Call when a process has become evictable. */
  reconsider(): void {
    this.#admit();
  }

  #admit(): void {
    // The memory limits on which an overdue job waits, so that no later job may take from them.
    const held = new Set<string>();
    for (const waiting of this.#waiting.toSorted(
      (a, b) => Number(b.job.alone) - Number(a.job.alone) || b.job.path - a.job.path,
    )) {
      const { job } = waiting;
      const others = this.#running;
      if (others.length > 0 && (job.alone || others[0]?.job.alone)) break;
      const limits = this.#memoryLimits(job);
      if (!this.#hasFreeCore(job) || limits.some(({ id }) => held.has(id))) continue;
      const reserved = job.expectedBytes();
      const exceeded = limits.find((limit) => !this.#fits(reserved, limit));
      if (exceeded) {
        if (Date.now() - waiting.since > PATIENCE_MS) held.add(exceeded.id);
      } else if (job.slots.tryTake()) {
        const running = { job, reserved, group: undefined, stopper: new AbortController() };
        this.#waiting.splice(this.#waiting.indexOf(waiting), 1);
        others.push(running);
        waiting.admit(running);
      }
    }
    const mayEvict = this.#running.length > 0 && this.evictable?.isEmpty === false;
    if (mayEvict) this.evictable?.shrinkTo(this.#running[0]?.job.alone ? 0 : this.room(), false);
    // The tracer reports a lone step's peak, but nothing else measures a plain compiler.
    if (this.#running.length + this.#waiting.length > 1 || this.#running[0]?.job.unstoppable || mayEvict) {
      this.#timer ??= setInterval(() => this.#watch(), WATCH_MS);
    } else {
      clearInterval(this.#timer);
      this.#timer = undefined;
    }
  }

  #watch(): void {
    const live = this.#running
      .filter(({ stopper }) => !stopper.signal.aborted)
      .sort((a, b) => urgencyOf(b.job) - urgencyOf(a.job));
    const totals = new Map<string, number>();
    let unused = Number.POSITIVE_INFINITY;
    for (const running of live) {
      const { job, group } = running;
      const bytes = group === undefined ? 0 : this.measure(group);
      running.reserved = Math.max(running.reserved, bytes * GROWTH);
      job.observedBytes(bytes);
      const limits = this.#memoryLimits(job).map(({ id, size }) => ({ id, size, used: totals.get(id) ?? 0 }));
      if (job.unstoppable || bytes === 0 || limits.every(({ size, used }) => used === 0 || used + bytes <= size)) {
        for (const { id, used } of limits) totals.set(id, used + bytes);
        unused = Math.min(unused, ...limits.map(({ size, used }) => size - used - bytes));
      } else {
        running.stopper.abort(MADE_ROOM);
        this.onMadeRoom();
      }
    }
    this.evictable?.shrinkTo(unused, true);
    this.#admit();
  }
}
