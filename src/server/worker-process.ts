// One worker, as the main process sees it. Whatever the worker holds is released when it exits.
import { type ChildProcess, fork } from 'node:child_process';
import type { BirpcReturn } from 'birpc';
import { DIST } from '../base/install.ts';
import { cpuTimesOf, readProc } from '../base/processes.ts';
import type { Declined, Reply, Request } from '../engine/types.ts';
import type { Work } from './protocol.ts';
import type { MainServices } from './wiring.ts';
import { connectTo, type ToMain, type ToWorker } from './worker-rpc.ts';

const SAMPLE_MS = 2000;

export class WorkerDied extends Error {}

export class WorkerProcess {
  readonly rpc: BirpcReturn<ToWorker, ToMain>;
  readonly exited: Promise<void>;
  readonly #child: ChildProcess;
  /** Each resolves the `done` of a request. */
  readonly #requests = new Map<number, () => void>();
  /** The worker's locks and steps, held or awaited. */
  readonly #held = new Map<number, AbortController>();
  readonly #watchers = new Map<number, (group: number) => void>();
  #lastId = 0;
  #sample = { at: Date.now(), ranMs: 0, share: 0 };

  /** `args` are those of worker.ts. */
  constructor(
    private readonly services: MainServices,
    args: string[],
    onExit: () => void,
  ) {
    this.#child = fork(`${DIST}/worker.js`, args, {
      stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
      serialization: 'advanced',
    });
    this.rpc = connectTo<ToWorker, ToMain>(this.#child, this.#functions(), ['abort', 'stopStep', 'connect']);
    this.exited = new Promise<void>((resolve) => this.#child.on('exit', resolve).on('error', resolve)).then(() => {
      onExit();
      this.rpc.$close(new WorkerDied('a worker process died'));
      for (const held of this.#held.values()) held.abort();
      for (const done of this.#requests.values()) done();
    });
  }

  get pid(): number {
    return this.#child.pid ?? 0;
  }

  /** The requests that it has not yet answered, stored and recorded. */
  get load(): number {
    return this.#requests.size;
  }

  /** The share of the time that its thread ran, between the last two questions that were far enough apart. */
  busyShare(): number {
    const at = Date.now();
    if (at - this.#sample.at >= SAMPLE_MS) {
      const ranMs = Number.parseInt(readProc(this.pid, 'schedstat'), 10) / 1e6 || cpuTimesOf(this.pid).ownMs;
      this.#sample = { at, ranMs, share: (ranMs - this.#sample.ranMs) / (at - this.#sample.at) };
    }
    return this.#sample.share;
  }

  /** `answer` rejects with `WorkerDied` if the worker exits first. `done` never rejects. */
  serve(work: Work, { signal, ...message }: Request): { answer: Promise<Reply | Declined>; done: Promise<void> } {
    const id = ++this.#lastId;
    const done = new Promise<void>((resolve) => this.#requests.set(id, resolve));
    const abort = (): void => void this.rpc.abort(id).catch(() => {});
    signal.addEventListener('abort', abort);
    const answer = this.rpc
      .serve(id, work, message, this.services.store.markedAt)
      .finally(() => signal.removeEventListener('abort', abort));
    return { answer, done };
  }

  stop(): Promise<void> {
    if (this.#child.connected) this.#child.disconnect();
    return this.exited;
  }

  #hold(id: number): AbortSignal {
    const held = new AbortController();
    // A worker's last messages may arrive after its exit.
    if (this.rpc.$closed) held.abort();
    else this.#held.set(id, held);
    return held.signal;
  }

  #functions(): ToMain {
    const { coordinator, counters, records, overhead, store } = this.services;
    return {
      lock: async (id, key) => {
        const signal = this.#hold(id);
        const release = await coordinator.lock(key, signal).catch(() => () => {});
        if (signal.aborted) release();
        else signal.addEventListener('abort', release);
      },
      schedule: async (id, job) => {
        const attempt = async (signal: AbortSignal, watch: (group: number) => void): Promise<void> => {
          this.#watchers.set(id, watch);
          signal.addEventListener('abort', () => void this.rpc.stopStep(id).catch(() => {}));
          await this.rpc.runStep(id);
          // If the step was stopped to make room, this makes the scheduler admit it again.
          signal.throwIfAborted();
        };
        await coordinator.schedule(job, this.#hold(id), attempt).catch(() => {});
        this.#held.delete(id);
        this.#watchers.delete(id);
      },
      stepStarted: (id, group) => this.#watchers.get(id)?.(group),
      release: (id) => {
        this.#held.get(id)?.abort();
        this.#held.delete(id);
      },
      hasCoreToSpare: (jobs) => coordinator.hasCoreToSpare(jobs),
      expectedCost: (unit, step) => coordinator.expectedCost(unit, step),
      recordCost: (unit, step, cost) => coordinator.recordCost(unit, step, cost),
      saveCosts: (unit) => coordinator.saveCosts(unit),
      keepParked: (parked, caller) => coordinator.keepParked({ ...parked, worker: this.pid }, caller),
      setParkedBusy: (pid, isBusy) => coordinator.setParkedBusy(pid, isBusy),
      count: (name, amount) => counters.add(name, amount),
      originOf: records.originOf,
      latest: records.latest,
      relatives: records.relatives,
      record: ({ call, ...finished }, keyUse) => {
        const savedMs = Math.round(call.savedMs - overhead.take());
        records.add({
          ...finished,
          call: { ...call, savedMs },
          keyUse: keyUse && { ...keyUse, describe: () => keyUse },
        });
      },
      done: (id, addedBytes) => {
        store.added += addedBytes;
        this.#requests.get(id)?.();
        this.#requests.delete(id);
      },
    };
  }
}
