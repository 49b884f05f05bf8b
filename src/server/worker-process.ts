// One worker, as the main process sees it. Whatever the worker holds is released when it exits.
import { type ChildProcess, fork } from 'node:child_process';
import type { BirpcReturn } from 'birpc';
import { WORK_ENDED } from '../base/aborts.ts';
import { DIST } from '../base/install.ts';
import { childrenOf, cpuTimesOf, readProc, signalIfRunning, statFields } from '../base/processes.ts';
import { Silence } from '../base/silence.ts';
import type { Work } from './protocol.ts';
import type { MainServices } from './wiring.ts';
import { connectTo, type Outcome, type ToMain, type ToWorker, type WorkRequest } from './worker-rpc.ts';

const SAMPLE_MS = 2000;
const PING_MS = 1000;
/** The CPU time that a worker may use without answering: before it gets no new requests, and before it is killed. */
const [STALLED_CPU_MS, HUNG_CPU_MS] = [3000, 30_000];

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
  /** The signals of the requests that it has not yet answered. */
  readonly #unanswered = new Set<AbortSignal>();
  /** Set while a ping has no answer. */
  #silence: Silence | undefined;
  #lastId = 0;
  #sample = { at: Date.now(), ranMs: 0, share: 0 };

  constructor(
    private readonly services: MainServices,
    onExit: () => void,
  ) {
    this.#child = fork(`${DIST}/worker.js`, [services.store.dir], {
      stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
      serialization: 'advanced',
    });
    this.rpc = connectTo<ToWorker, ToMain>(this.#child, this.#functions(), ['abort', 'stopStep', 'connect']);
    const watch = setInterval(() => this.#watch(), PING_MS);
    this.exited = new Promise<void>((resolve) => this.#child.on('exit', resolve).on('error', resolve)).then(() => {
      clearInterval(watch);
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

  /** It has computed for some time without a pause. */
  get isStalled(): boolean {
    return (this.#silence?.cpuMs ?? 0) >= STALLED_CPU_MS;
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
  serve(work: Work, { signal, ...message }: WorkRequest): { answer: Promise<Outcome>; done: Promise<void> } {
    const id = ++this.#lastId;
    const done = new Promise<void>((resolve) => this.#requests.set(id, resolve));
    const abort = (): void => void this.rpc.abort(id).catch(() => {});
    signal.addEventListener('abort', abort);
    this.#unanswered.add(signal);
    const answer = this.rpc.serve(id, work, message, this.services.store.markedAt).finally(() => {
      signal.removeEventListener('abort', abort);
      this.#unanswered.delete(signal);
    });
    return { answer, done };
  }

  stop(): Promise<void> {
    if (this.#child.connected) this.#child.disconnect();
    return this.exited;
  }

  /** Resumes a worker that was suspended, and kills one that hangs or computes only for clients that have gone. */
  #watch(): void {
    if (this.load > 0) this.#resumeTracers();
    const silence = this.#silence;
    if (!silence) {
      this.#silence = new Silence();
      this.#silence.look(this.pid, 0);
      const answered = (): void => {
        this.#silence = undefined;
      };
      this.rpc.ping().then(answered, () => {});
      return;
    }
    silence.look(this.pid, PING_MS);
    const isInVain = this.#unanswered.size > 0 && [...this.#unanswered].every(({ aborted }) => aborted);
    if (silence.isHung(isInVain ? STALLED_CPU_MS : HUNG_CPU_MS)) this.#child.kill('SIGKILL');
    else if (silence.suspendedMs > 0) this.#child.kill('SIGCONT');
  }

  /** The worker's children are spawners, and theirs are tracers. A tracer itself resumes a suspended compiler. */
  #resumeTracers(): void {
    for (const pid of childrenOf(this.pid).flatMap((spawner) => [spawner, ...childrenOf(spawner)]))
      if (statFields(pid)[0] === 'T') signalIfRunning(Number(pid), 'SIGCONT');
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
    const { parked } = coordinator;
    return {
      lock: async (id, key, client) => {
        const signal = this.#hold(id);
        const release = await coordinator.lock(key, signal, client).catch(() => () => {});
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
        this.#held.get(id)?.abort(WORK_ENDED);
        this.#held.delete(id);
      },
      hasCoreToSpare: (jobs) => coordinator.hasCoreToSpare(jobs),
      expectedCost: (unit, step) => coordinator.expectedCost(unit, step),
      recordCost: (unit, step, cost) => coordinator.recordCost(unit, step, cost),
      saveCosts: (unit) => coordinator.saveCosts(unit),
      parentsFor: (loan) => parked.parentsFor(loan),
      borrow: (loan, token, withHistory) => parked.borrow(loan, token, withHistory),
      choosePrefix: (loan, wish) => parked.choosePrefix(loan, wish),
      keep: (loan, stopped) => parked.keep(loan, stopped),
      giveBack: (loan, fault) => parked.giveBack(loan, fault),
      count: (name, amount) => counters.add(name, amount),
      ...records,
      add: ({ call, ...finished }) =>
        records.add({ ...finished, call: { ...call, savedMs: Math.round(call.savedMs - overhead.take()) } }),
      done: (id, addedBytes) => {
        store.added += addedBytes;
        this.#requests.get(id)?.();
        this.#requests.delete(id);
      },
    };
  }
}
