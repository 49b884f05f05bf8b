// Everything that requests on one store share.
import { settledOrAborted } from '../base/aborts.ts';
import type { Digest } from '../base/digest.ts';
import type { NativeFinder } from '../base/install.ts';
import { affinityOf, allowedCores, allowedMemory } from '../base/machine.ts';
import { type Settings, usesFarm } from '../base/settings.ts';
import type { Dispatcher } from '../farm/dispatch.ts';
import { FileCache } from '../inputs/file-cache.ts';
import { Journal } from '../record/journal.ts';
import { Origins } from '../record/processes.ts';
import { Redactor } from '../record/redactor.ts';
import { Counters } from '../store/counters.ts';
import { appendToLog } from '../store/log.ts';
import { Store } from '../store/store.ts';
import { History } from './history.ts';
import { Results } from './results.ts';
import { type Quotas, Scheduler } from './scheduler.ts';

/** The rest is left for the server, the build tool, links and the delay in noticing growth. */
const MEMORY_SHARE = 0.8;

export class Engine {
  readonly store: Store;
  readonly files: FileCache;
  readonly results: Results;
  readonly history: History;
  readonly counters: Counters;
  readonly journal: Journal;
  readonly scheduler: Scheduler;
  readonly #cgroupCores = allowedCores(undefined, Number.POSITIVE_INFINITY);
  readonly #builds = new Origins();
  readonly #inFlight = new Map<Digest, Promise<unknown>>();
  #dispatcher: Promise<Dispatcher> | undefined;

  constructor(
    dir: string,
    readonly native: NativeFinder,
  ) {
    this.store = new Store(dir);
    this.files = new FileCache(this.store);
    this.history = new History(this.store);
    this.counters = new Counters(this.store);
    this.journal = new Journal(dir);
    this.results = new Results(this);
    this.scheduler = new Scheduler({ jobs: allowedCores(), memory: allowedMemory() * MEMORY_SHARE });
    this.scheduler.onMadeRoom = (): void => this.counters.add('steps stopped for memory');
  }

  /** KILN_JOBS and KILN_MEMORY bound the build of process `pid` alone. Without them, callers on the same cores share those. */
  quotasOf(pid: number, { jobs, memory }: Settings): Quotas {
    const ofBuild = (size: number): Quotas['cores'] => ({ id: `${this.#builds.of(pid).id} ${size}`, size });
    const ofAffinity = (): Quotas['cores'] => {
      const { mask, count } = affinityOf(pid);
      return { id: mask, size: Math.min(count, this.#cgroupCores) };
    };
    return { cores: jobs ? ofBuild(jobs) : ofAffinity(), memory: memory ? ofBuild(memory) : undefined };
  }

  /** Whether a step that can go to a farm would, as things stand. */
  prefersFarm(settings: Settings): boolean {
    return (
      usesFarm(settings) && (settings.executor_mode === 'remote-first' || !this.scheduler.hasCoreToSpare(settings.jobs))
    );
  }

  /** Loaded, with its libraries, only when a request names a build farm. */
  dispatcher(): Promise<Dispatcher> {
    this.#dispatcher ??= import('../farm/dispatch.ts').then(({ Dispatcher }) => new Dispatcher(this));
    return this.#dispatcher;
  }

  /** Looks `key` up, and makes it on a miss. Whoever arrives meanwhile waits, then looks again. */
  async once<T>(
    key: Digest,
    signal: AbortSignal,
    find: () => Promise<T | undefined>,
    make: () => Promise<T>,
  ): Promise<T> {
    let waited = false;
    for (;;) {
      const earlier = this.#inFlight.get(key);
      if (earlier && !waited) {
        await settledOrAborted(earlier, signal);
        waited = true;
      }
      const found = await find();
      if (found) return found;
      // After one wait the results evidently differ, so queueing further would only serialise them.
      if (waited || !this.#inFlight.has(key)) break;
    }
    const making = make();
    this.#inFlight.set(key, making);
    try {
      return await making;
    } finally {
      if (this.#inFlight.get(key) === making) this.#inFlight.delete(key);
    }
  }

  /** Notes why a call was not cached. Text from a request must already have passed that request's `Redactor`. */
  log(text: string): void {
    appendToLog(this.store.dir, new Redactor(process.env).text(text));
  }

  /** Stores what it can. A full or read-only store must not fail a build. */
  async tryStoring(write: () => unknown): Promise<void> {
    try {
      await write();
    } catch {
      this.counters.add('store errors');
    }
  }
}
