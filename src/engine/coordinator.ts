// The main process's side of the coordinator: the locks on keys, the scheduler, and the history that guides it.
import { settledOrAborted } from '../base/aborts.ts';
import type { Digest } from '../base/digest.ts';
import { affinityOf, allowedCores, memoryLimits } from '../base/machine.ts';
import type { Settings } from '../base/settings.ts';
import { LOOK_MS } from '../base/sleep-watch.ts';
import { type Cost, History } from './history.ts';
import { jobserverPipe, Slots } from './jobserver.ts';
import { Pool } from './parking/pool.ts';
import type { Peers } from './peers.ts';
import { type Job, type JobWork, NOT_AT_ONCE, type Quotas, Scheduler } from './scheduler.ts';
import type { Coordinator, Engine, StepJob } from './types.ts';

/** The rest is left for the server, the build tool, links and the delay in noticing growth. */
const MEMORY_SHARE = 0.8;

export class MainCoordinator implements Coordinator {
  readonly scheduler: Scheduler;
  readonly history: History;
  readonly parked = new Pool(
    (caller) => this.scheduler.room(this.quotasOf(caller.pid, caller)),
    () => this.scheduler.reconsider(),
  );
  readonly #cgroupCores = allowedCores(undefined, Number.POSITIVE_INFINITY);
  readonly #holders = new Map<Digest, { client: number; released: Promise<void> }>();
  /** The requests that have a step waiting or running. */
  readonly #callers = new Map<string, { slots: Slots; quotas: Quotas; steps: number }>();

  /** `buildOf` names the build that a process belongs to. */
  constructor(
    private readonly services: Pick<Engine, 'store' | 'counters'>,
    private readonly buildOf: (pid: number) => string,
    peers?: Peers,
  ) {
    const memory = memoryLimits().map(({ id, size }) => ({ id, size: size * MEMORY_SHARE }));
    this.scheduler = new Scheduler({ jobs: allowedCores(), memory }, peers);
    this.history = new History(services.store);
    this.scheduler.evictable = this.parked.budget;
    this.scheduler.onMadeRoom = (): void => services.counters.add('steps stopped for memory');
  }

  async released(key: Digest, signal: AbortSignal): Promise<void> {
    const holder = this.#holders.get(key);
    if (!holder || this.scheduler.sleepsLong(holder.client)) return;
    let watch: NodeJS.Timeout | undefined;
    const stuck = new Promise<void>((resolve) => {
      watch = setInterval(() => this.scheduler.sleepsLong(holder.client) && resolve(), LOOK_MS);
    });
    await settledOrAborted(Promise.race([holder.released, stuck]), signal).finally(() => clearInterval(watch));
  }

  /** `client` is the process that the lock is held for. Nobody waits for the lock while a step of that process sleeps long. */
  async lock(key: Digest, signal: AbortSignal, client = process.pid): Promise<() => void> {
    if (this.#holders.has(key)) await this.released(key, signal);
    if (this.#holders.has(key)) return () => {};
    let resolve = (): void => {};
    const released = new Promise<void>((settle) => {
      resolve = settle;
    });
    this.#holders.set(key, { client, released });
    return () => {
      this.#holders.delete(key);
      resolve();
    };
  }

  /** KILN_JOBS and KILN_MEMORY bound the build of process `pid` alone. Without them, callers on the same cores share those. */
  quotasOf(pid: number, { jobs, memory }: Pick<Settings, 'jobs' | 'memory'>): Quotas {
    const ofBuild = (size: number): Quotas['cores'] => ({ id: `${this.buildOf(pid)} ${size}`, size });
    const ofAffinity = (): Quotas['cores'] => {
      const { mask, count } = affinityOf(pid);
      return { id: mask, size: Math.min(count, this.#cgroupCores) };
    };
    return { cores: jobs ? ofBuild(jobs) : ofAffinity(), memory: memory ? ofBuild(memory) : undefined };
  }

  /** The scheduler's view of a step's memory: the history's estimate, or what this run has reached if that is more. */
  memoryOf(unit: string, step: string): Pick<Job, 'expectedBytes' | 'observedBytes'> & { peakBytes(): number } {
    let peak = 0;
    return {
      peakBytes: () => peak,
      expectedBytes: () => Math.max(peak, this.history.estimate(unit, step).bytes),
      observedBytes: (bytes) => {
        peak = Math.max(peak, bytes);
        this.history.reached(unit, step, bytes);
      },
    };
  }

  async schedule<T>(step: StepJob, signal: AbortSignal, work: JobWork<T>): Promise<T | undefined> {
    const { unit, name, before, alone, caller, only } = step;
    if (only === 'on a spare core' && !this.scheduler.hasCoreToSpare(caller.jobs)) return undefined;
    const shared = this.#callers.get(caller.id) ?? {
      slots: new Slots(jobserverPipe(caller.makeflags, caller.pid)),
      quotas: this.quotasOf(caller.pid, caller),
      steps: 0,
    };
    this.#callers.set(caller.id, shared);
    shared.steps += 1;
    const path = [name, ...before].reduce((sum, one) => sum + this.history.estimate(unit, one).ms, 0);
    try {
      const { slots, quotas } = shared;
      const job = { path, alone, client: caller.pid, atOnce: only === 'at once', slots, quotas, signal };
      return await this.scheduler.run({ ...this.memoryOf(unit, name), ...job }, work);
    } catch (error) {
      if (error === NOT_AT_ONCE) return undefined;
      throw error;
    } finally {
      if (--shared.steps === 0) {
        shared.slots.close();
        this.#callers.delete(caller.id);
      }
    }
  }

  async hasCoreToSpare(jobs: Settings['jobs']): Promise<boolean> {
    return this.scheduler.hasCoreToSpare(jobs);
  }

  async expectedCost(unit: string, step: string): Promise<Cost> {
    return this.history.estimate(unit, step);
  }

  recordCost(unit: string, step: string, cost: Cost): void {
    this.history.record(unit, step, cost);
  }

  saveCosts(unit: string): void {
    try {
      this.history.save(unit);
    } catch {
      this.services.counters.add('store errors');
    }
  }
}
