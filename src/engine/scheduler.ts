// Admits the steps that this server runs: all within the memory that it shares with its peers, and each within its
// caller's quotas.
//
// A job waits until its quota has a core free, its expected memory fits and its request has a slot. While
// jobs run their real memory is watched; if together they outgrow a limit, the youngest is stopped and waits
// again, now with a better estimate. A job that sleeps keeps its memory but not its core, and a job always runs
// when no other is awake. Parked front ends have only the memory that jobs leave.

import { residentBytes } from '../base/machine.ts';
import { LOOK_MS, SleepWatch } from '../base/sleep-watch.ts';
import type { Slots } from './jobserver.ts';
import { type Claim, isUnused, type MemoryUse, type Peers } from './peers.ts';

export interface MachineBudget {
  jobs: number;
  /** That of the machine, and of each cgroup that has less. */
  memory: Quota[];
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
  /** The process that asked for it. */
  client?: number;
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
  readonly bytes: number;
  /** `inUse` allows ending those that a job is using. */
  shrinkTo(bytes: number, inUse: boolean): void;
}

export const NOT_AT_ONCE = new Error('the job would have to wait');

type Sleep = Pick<SleepWatch, 'look' | 'isAsleep' | 'sleepsLong'>;

/** How the scheduler sees a process group. */
export interface Probes {
  measure(group: number): number;
  watchSleep(group: number): Sleep;
}

interface Running {
  job: Job;
  admittedAt: number;
  reserved: number;
  resident: number;
  /** Known once the job's processes have started. */
  watched?: { group: number; sleep: Sleep };
  stopper: AbortController;
}

interface Waiting {
  job: Job;
  since: number;
  admit(running: Running): void;
}

/** For this long, smaller jobs may pass one that does not fit yet. */
const PATIENCE_MS = 5000;
/** Compilers grow until they finish, so a running job is taken to need more than it has. */
const GROWTH = 1.25;
const MADE_ROOM = new Error('stopped to make room');

/** The less urgent are stopped first. A job that runs only at once is a guess. */
const urgencyOf = ({ unstoppable, atOnce }: Job): number => (unstoppable ? 1 : atOnce ? -1 : 0);

const isAwake = ({ watched }: Running): boolean => !watched?.sleep.isAsleep;

const under = (claims: Claim[], limit: string): Claim[] => claims.filter(({ limits }) => limits.includes(limit));
const promised = (claims: Claim[]): number => claims.reduce((sum, { expectedBytes }) => sum + expectedBytes, 0);

function fits(bytes: number, { id, size }: Quota, claims: Claim[]): boolean {
  const sharing = under(claims, id);
  return sharing.every(({ isAsleep }) => isAsleep) || promised(sharing) + bytes <= size;
}

const PROBES: Probes = { measure: residentBytes, watchSleep: (group) => new SleepWatch(group) };

export class Scheduler {
  readonly #running: Running[] = [];
  #waiting: Waiting[] = [];
  #timer: NodeJS.Timeout | undefined;
  onMadeRoom: () => void = () => {};
  evictable: Evictable | undefined;

  constructor(
    readonly budget: MachineBudget,
    private readonly peers?: Peers,
    private readonly probes = PROBES,
  ) {}

  /** Whether a step that could run elsewhere may take one of `cores`. A quarter are kept for the steps that feed it. */
  hasCoreToSpare(cores = this.budget.jobs): boolean {
    return this.#running.filter(isAwake).length + this.#waiting.length < Math.max(1, Math.floor(cores * 0.75));
  }

  /** The memory that is left for this server's parked front ends, within the budget and the quotas. */
  room(quotas?: Quotas, peers = this.#peers()): number {
    const claims = this.#claims(peers);
    const limits = [{ quotas }, ...this.#running.map(({ job }) => job)].flatMap((one) => this.#memoryLimits(one));
    const parkedUnder = (limit: string): number =>
      peers.reduce((sum, { parked }) => sum + (parked.limits.includes(limit) ? parked.bytes : 0), 0);
    return Math.min(...limits.map(({ id, size }) => size - promised(under(claims, id)) - parkedUnder(id)));
  }

  /** Whether a job of this client has slept for so long that its end is not worth waiting for. */
  sleepsLong(client: number): boolean {
    return this.#running.some(({ job, watched }) => job.client === client && watched?.sleep.sleepsLong);
  }

  async run<T>(job: Job, work: JobWork<T>): Promise<T> {
    for (;;) {
      const running = await this.#admission(job);
      const stop = (): void => running.stopper.abort(job.signal.reason);
      if (!job.unstoppable) job.signal.addEventListener('abort', stop);
      try {
        job.signal.throwIfAborted();
        return await work(running.stopper.signal, (group) => {
          running.watched = { group, sleep: this.probes.watchSleep(group) };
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
    const sharing = this.#running.filter((one) => one.job.quotas?.cores.id === quotas?.cores.id && isAwake(one));
    return sharing.length < (quotas?.cores.size ?? this.budget.jobs);
  }

  /** The limits on a job's memory: its own quota if it has one, then the budget. */
  #memoryLimits({ quotas }: { quotas?: Quotas | undefined }): Quota[] {
    const budget = this.budget.memory.map(({ id, size }) => ({ id, size: Math.max(size, quotas?.memory?.size ?? 0) }));
    return quotas?.memory ? [quotas.memory, ...budget] : budget;
  }

  #peers(): MemoryUse[] {
    return (this.peers?.read() ?? []).filter((use) => !isUnused(use));
  }

  #claimOf(running: Running): Claim {
    const { job, admittedAt, reserved, resident } = running;
    return {
      limits: this.#memoryLimits(job).map(({ id }) => id),
      admittedAt,
      urgency: urgencyOf(job),
      expectedBytes: Math.max(reserved, job.expectedBytes()),
      residentBytes: resident,
      isAsleep: !isAwake(running),
    };
  }

  /** Those of this server's jobs, and then of the peers'. */
  #claims(peers: MemoryUse[]): Claim[] {
    return [...this.#running.map((running) => this.#claimOf(running)), ...peers.flatMap(({ claims }) => claims)];
  }

  /** Call when a process has become evictable, and once a second, since the peers' needs change. */
  reconsider(): void {
    this.#admit();
  }

  #admit(): void {
    const parkedBytes = (): number => this.evictable?.bytes ?? 0;
    const peers = this.#waiting.length > 0 || parkedBytes() > 0 ? this.#peers() : [];
    const overdue = this.#admitWaiting(peers);
    if (parkedBytes() > 0 && this.#running.length + peers.length > 0) {
      const mustBeAlone = this.#running.some(({ job }) => job.alone);
      this.evictable?.shrinkTo(mustBeAlone ? 0 : this.room(undefined, peers), false);
    }
    const parked = { bytes: parkedBytes(), limits: this.budget.memory.map(({ id }) => id) };
    this.peers?.publish({ claims: this.#claims([]), overdue, parked });
    if (this.#running.length + this.#waiting.length > 0) this.#timer ??= setInterval(() => this.#watch(), LOOK_MS);
    else {
      clearInterval(this.#timer);
      this.#timer = undefined;
    }
  }

  /** Gives the memory limits on which an overdue job waits. No later job may take from them, here or in a peer. */
  #admitWaiting(peers: MemoryUse[]): MemoryUse['overdue'] {
    const held = new Map<string, number>();
    const heldByPeers = peers.flatMap(({ overdue }) => overdue);
    const claims = this.#claims(peers);
    for (const waiting of this.#waiting.toSorted(
      (a, b) => Number(b.job.alone) - Number(a.job.alone) || b.job.path - a.job.path,
    )) {
      const { job, since } = waiting;
      if (this.#running.some((other) => isAwake(other) && (job.alone || other.job.alone))) break;
      const limits = this.#memoryLimits(job);
      const isHeld = ({ id }: Quota): boolean =>
        held.has(id) || heldByPeers.some(([limit, earlier]) => limit === id && earlier < since);
      if (!this.#hasFreeCore(job) || limits.some(isHeld)) continue;
      const reserved = job.expectedBytes();
      const exceeded = limits.find((limit) => !fits(reserved, limit, claims));
      if (exceeded) {
        if (Date.now() - since > PATIENCE_MS) held.set(exceeded.id, since);
      } else if (job.slots.tryTake()) {
        const admittedAt = performance.timeOrigin + performance.now();
        const running = { job, admittedAt, reserved, resident: 0, stopper: new AbortController() };
        this.#waiting.splice(this.#waiting.indexOf(waiting), 1);
        this.#running.push(running);
        claims.push(this.#claimOf(running));
        waiting.admit(running);
      }
    }
    return [...held];
  }

  #watch(): void {
    const live = this.#running.filter(({ stopper }) => !stopper.signal.aborted);
    for (const running of live) {
      const { job, watched } = running;
      watched?.sleep.look();
      running.resident = watched ? this.probes.measure(watched.group) : 0;
      running.reserved = Math.max(running.reserved, running.resident * GROWTH);
      job.observedBytes(running.resident);
    }
    const unused = this.#makeRoom(live);
    this.evictable?.shrinkTo(unused, true);
    this.#admit();
  }

  /**
   * Stops the jobs that outgrow a limit, and gives the memory that the others leave. Every peer ranks all jobs in the same
   * order, and stops its own. A sleeping job is never stopped, since it may have queued for what it waits for.
   */
  #makeRoom(live: Running[]): number {
    const own = new Map(live.map((running) => [this.#claimOf(running), running]));
    const ranked = [...own.keys(), ...this.#peers().flatMap(({ claims }) => claims)].sort(
      (a, b) => Number(b.isAsleep) - Number(a.isAsleep) || b.urgency - a.urgency || a.admittedAt - b.admittedAt,
    );
    const used = new Map<string, number>();
    /** The limits that already have a job at work. */
    const taken = new Set<string>();
    let unused = Number.POSITIVE_INFINITY;
    for (const claim of ranked) {
      const [running, bytes] = [own.get(claim), claim.residentBytes];
      const limits = running ? this.#memoryLimits(running.job) : [];
      const left = ({ id, size }: Quota): number => size - (used.get(id) ?? 0) - bytes;
      const mayStop = running && !running.job.unstoppable && bytes > 0;
      if (mayStop && limits.some((limit) => taken.has(limit.id) && left(limit) < 0)) {
        running.stopper.abort(MADE_ROOM);
        this.onMadeRoom();
        continue;
      }
      unused = Math.min(unused, ...limits.map(left));
      for (const id of claim.limits) {
        used.set(id, (used.get(id) ?? 0) + bytes);
        if (bytes > 0 && !claim.isAsleep) taken.add(id);
      }
    }
    return unused;
  }
}
