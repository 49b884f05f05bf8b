// One budget of cores and memory for every step that this server runs.
//
// A job waits until a core is free, its expected memory fits and its request has a slot. While
// jobs run their real memory is watched; if together they outgrow the budget, the youngest is
// stopped and waits again, now with a better estimate. A job always runs when nothing else does.
import type { Slots } from './jobserver.ts';
import { residentBytes } from './machine.ts';

export interface Budget {
  jobs: number;
  memory: number;
}

export interface Job {
  /** Expected milliseconds from this job's start to the end of its request. The longest goes first. */
  path: number;
  /** Asked again at each attempt to start, since siblings teach as they run. */
  expectedBytes(): number;
  observedBytes(bytes: number): void;
  alone: boolean;
  slots: Pick<Slots, 'tryTake' | 'release'>;
  signal: AbortSignal;
}

/** `signal` stops this attempt. `watch` names the process group whose memory counts. */
export type Work<T> = (signal: AbortSignal, watch: (group: number) => void) => Promise<T>;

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
const MADE_ROOM = new Error('stopped to make room');

export class Scheduler {
  readonly #running: Running[] = [];
  #waiting: Waiting[] = [];
  #timer: NodeJS.Timeout | undefined;
  onMadeRoom: () => void = () => {};

  constructor(
    public budget: Budget,
    private readonly measure = residentBytes,
  ) {}

  /** Whether a step that could run elsewhere may take a core. A quarter are kept for the steps that feed it. */
  get hasCoreToSpare(): boolean {
    return this.#running.length + this.#waiting.length < Math.max(1, Math.floor(this.budget.jobs * 0.75));
  }

  async run<T>(job: Job, work: Work<T>): Promise<T> {
    for (;;) {
      const running = await this.#admission(job);
      const stop = (): void => running.stopper.abort(job.signal.reason);
      job.signal.addEventListener('abort', stop);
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
      const withdraw = (): void => {
        this.#waiting = this.#waiting.filter((waiting) => waiting.job !== job);
        reject(job.signal.reason);
      };
      job.signal.addEventListener('abort', withdraw);
      const admit = (running: Running): void => {
        job.signal.removeEventListener('abort', withdraw);
        resolve(running);
      };
      this.#waiting.push({ job, since: Date.now(), admit });
      this.#admit();
    });
  }

  #admit(): void {
    for (const waiting of this.#waiting.toSorted(
      (a, b) => Number(b.job.alone) - Number(a.job.alone) || b.job.path - a.job.path,
    )) {
      const { job } = waiting;
      const others = this.#running;
      if (others.length >= this.budget.jobs || (others.length > 0 && (job.alone || others[0]?.job.alone))) break;
      const reserved = job.expectedBytes();
      const promised = others.reduce((sum, other) => sum + Math.max(other.reserved, other.job.expectedBytes()), 0);
      if (others.length > 0 && promised + reserved > this.budget.memory) {
        if (Date.now() - waiting.since > PATIENCE_MS) break;
      } else if (job.slots.tryTake()) {
        const running = { job, reserved, group: undefined, stopper: new AbortController() };
        this.#waiting.splice(this.#waiting.indexOf(waiting), 1);
        others.push(running);
        waiting.admit(running);
      }
    }
    if (this.budget.jobs > 1 && this.#running.length + this.#waiting.length > 1) {
      this.#timer ??= setInterval(() => this.#watch(), WATCH_MS);
    } else {
      clearInterval(this.#timer);
      this.#timer = undefined;
    }
  }

  #watch(): void {
    const live = this.#running.filter(({ stopper }) => !stopper.signal.aborted);
    let total = 0;
    for (const running of live) {
      const bytes = running.group === undefined ? 0 : this.measure(running.group);
      running.reserved = Math.max(running.reserved, bytes * GROWTH);
      running.job.observedBytes(bytes);
      const fits = total === 0 || bytes === 0 || total + bytes <= this.budget.memory;
      if (fits) {
        total += bytes;
      } else {
        running.stopper.abort(MADE_ROOM);
        this.onMadeRoom();
      }
    }
    this.#admit();
  }
}
