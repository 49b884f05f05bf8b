// The server's worker processes. They start on demand and last as long as the server.
import type { Environment } from '../base/files.ts';
import { cpuTimesOf, readProc } from '../base/processes.ts';
import type { Settings } from '../base/settings.ts';
import { maySetRemote } from '../store/remote/variables.ts';
import type { ServerStatus, Work } from './protocol.ts';
import type { MainServices } from './wiring.ts';
import { WorkerDied, WorkerProcess } from './worker-process.ts';
import type { Outcome, WorkRequest } from './worker-rpc.ts';

/** Each worker costs over 100 MB. Between these numbers of requests, another starts only if the worker is busy. */
const REQUESTS_PER_WORKER = { least: 4, most: 24 };
const BUSY_SHARE = 0.75;
const ATTEMPTS = 2;

type Usage = Pick<ServerStatus, 'cpuMs' | 'childCpuMs' | 'memoryBytes' | 'peakMemoryBytes'>;

export class Workers {
  readonly #all: WorkerProcess[] = [];
  /** Requests whose results are being stored behind their reply. */
  readonly #storing = new Set<Promise<void>>();

  constructor(private readonly services: MainServices) {}

  /** `jobs` is how many steps may run at once. A worker that dies costs a retry on another. */
  async serve(work: Work, request: WorkRequest, jobs: number): Promise<Outcome> {
    for (let attempt = 1; ; attempt++) {
      request.signal.throwIfAborted();
      const worker = this.#choose(work, jobs);
      const { answer, done } = worker.serve(work, request);
      // Eviction must not take a result's first blobs for garbage while its entry is still to come.
      void this.services.store.writes.track(() => done);
      try {
        return await answer;
      } catch (error) {
        if (!(error instanceof WorkerDied) || attempt === ATTEMPTS) throw error;
        this.services.counters.add('workers that died');
      } finally {
        this.#storing.add(done);
        void done.then(() => this.#storing.delete(done));
      }
    }
  }

  /** Waits until every request that has had its reply is stored and recorded. */
  async stored(): Promise<void> {
    await Promise.all(this.#storing);
  }

  /** Connects to the shared caches, if there are any, so that the first compile does not wait for that. */
  connect(settings: Settings, env: Environment): void {
    if (maySetRemote(settings, env)) void this.#choose('exec', 1).rpc.connect(settings, env);
  }

  /** Asks every worker, and adds up the answers. One that dies counts as 0. */
  async total(ask: (worker: WorkerProcess['rpc']) => Promise<number>): Promise<number> {
    const answers = await Promise.all(this.#all.map(({ rpc }) => ask(rpc).catch(() => 0)));
    return answers.reduce((sum, answer) => sum + answer, 0);
  }

  async stop(): Promise<void> {
    await Promise.all(this.#all.map((worker) => worker.stop()));
  }

  /** Of this process and its workers together. A worker that has exited counts among the children. */
  async usage(): Promise<Usage> {
    const childCpuMs = await this.total((worker) => worker.spawnersMs());
    const usage = { cpuMs: 0, childCpuMs, memoryBytes: 0, peakMemoryBytes: 0 };
    for (const pid of [process.pid, ...this.#all.map((worker) => worker.pid)]) {
      const status = readProc(pid, 'status');
      const bytes = (field: string): number =>
        Number(new RegExp(`^${field}:\\s*(\\d+)`, 'm').exec(status)?.[1] ?? 0) * 1024;
      const { ownMs, childrenMs } = cpuTimesOf(pid);
      usage.cpuMs += ownMs;
      usage.childCpuMs += childrenMs;
      usage.memoryBytes += bytes('VmRSS');
      usage.peakMemoryBytes += bytes('VmHWM');
    }
    return usage;
  }

  #choose(work: Work, jobs: number): WorkerProcess {
    // Both questions of a `kiln exec` must reach the same worker.
    const ready = this.#all.filter(({ isStalled }) => !isStalled);
    const [least] = work === 'exec' ? this.#all : ready.toSorted((a, b) => a.load - b.load);
    const hasRoom = (worker: WorkerProcess): boolean =>
      worker.load < REQUESTS_PER_WORKER.least ||
      (worker.load < REQUESTS_PER_WORKER.most && worker.busyShare() < BUSY_SHARE);
    if (least && (work === 'exec' || this.#all.length >= jobs / 2 || hasRoom(least))) return least;
    const worker = new WorkerProcess(this.services, () => this.#all.splice(this.#all.indexOf(worker), 1));
    this.#all.push(worker);
    return worker;
  }
}
