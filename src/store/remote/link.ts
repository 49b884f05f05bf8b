// The connection to one shared cache: its back end, wrapped in deadlines and a circuit breaker.
import type { Environment } from '../../base/files.ts';
import { type Backend, Fault, payloadOf, type Watch } from './backend.ts';
import { Breaker } from './breaker.ts';
import { redactedFault } from './configure.ts';
import { withDeadline } from './deadline.ts';
import type { Kind, Location } from './location.ts';

/** How long each kind of operation may go without progress, as a multiple of the configured timeout. */
export const PATIENCE = { lookup: 1, download: 5, probe: 5, upload: 30 } as const;
/** The time allowed for loading the back end's library and finding credentials. */
const OPENING_MS = 10_000;
/**
 * The object that health checks read. It is written only to S3, where a missing object can look like a forbidden one.
 */
const MARKER = 'v1/marker';

/** A back end and its libraries are loaded only when a cache of its kind is used. */
const OPENERS: Record<Kind, (location: Location, env: Environment) => Promise<Backend>> = {
  redis: async (location) => new (await import('./redis.ts')).RedisBackend(location),
  s3: async (location, env) => (await import('./s3.ts')).S3Backend.open(location, env),
  http: async (location) => new (await import('./http.ts')).HttpBackend(location),
  reapi: async (location) => new (await import('./reapi/backend.ts')).ReapiBackend(location),
  folder: async (location) => new (await import('./folder.ts')).FolderBackend(location),
};

export function leaveMarker(backend: Backend, watch: Watch): Promise<void> {
  return backend.put(MARKER, payloadOf(Buffer.from('kiln\n')), watch);
}

/** Treats a denial that may only mean "not found" as a miss. Rethrows any other error. */
export function absentIfHidden(error: unknown): false {
  if (!(error instanceof Fault && error.mayBeAbsent)) throw error;
  return false;
}

export class Link {
  readonly breaker: Breaker;
  onRecovery = (): void => {};
  #backend: Promise<Backend> | undefined;
  #closed = false;

  constructor(
    readonly location: Location,
    private readonly env: Environment,
    private readonly timeoutMs: number,
    private readonly report: (fault: Fault) => void,
  ) {
    const probe = async (): Promise<boolean> => this.#closed || !(await this.check(PATIENCE.probe, false));
    this.breaker = new Breaker(timeoutMs, probe, () => this.#closed || this.onRecovery());
  }

  get writable(): boolean {
    return !this.location.options.readonly && !this.location.options.anonymous;
  }

  /** On failure, reports the `Fault` (which counts it) and then throws it. */
  async run<T>(kind: keyof typeof PATIENCE, work: (backend: Backend, watch: Watch) => Promise<T>): Promise<T> {
    const startedAt = performance.now();
    try {
      const result = await this.#attempt(PATIENCE[kind], work);
      if (kind !== 'upload') this.breaker.succeeded();
      return result;
    } catch (error) {
      const fault = error as Fault;
      this.report(fault);
      // A cache that is full, or takes no writes from this user, is still worth reading.
      const down = kind === 'upload' ? /unreachable|timeout/.test(fault.kind) : fault.kind !== 'damaged';
      if (down) this.breaker.failed(fault.kind === 'timeout' ? this.timeoutMs : performance.now() - startedAt);
      throw fault;
    }
  }

  /**
   * A health check: returns the fault, if any. With `strict`, a denial that may only mean "not found" does not pass.
   */
  async check(patience: number, strict: boolean): Promise<Fault | undefined> {
    const readMarker = async (backend: Backend, watch: Watch): Promise<undefined> => {
      const read = (): Promise<boolean> => backend.get(MARKER, () => {}, { ...watch, moved: () => {} });
      await read().catch(async (error) => {
        absentIfHidden(error);
        if (!strict) return;
        if (this.writable) await leaveMarker(backend, watch);
        await read();
      });
    };
    return this.#attempt(patience, readMarker).catch((fault: Fault) => fault);
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.breaker.close();
    const opened = this.#backend?.then((backend) => backend.close()).catch(() => {});
    // Do not wait for a back end that is still looking up its credentials.
    await Promise.race([opened, new Promise(setImmediate)]);
  }

  async #attempt<T>(patience: number, work: (backend: Backend, watch: Watch) => Promise<T>): Promise<T> {
    try {
      this.#backend ??= withDeadline(OPENING_MS, () => OPENERS[this.location.kind](this.location, this.env)).catch(
        (error) => {
          this.#backend = undefined;
          throw error;
        },
      );
      const backend = await this.#backend;
      if (this.#closed) throw new Fault('unreachable', 'the connection was closed');
      return await withDeadline(this.timeoutMs * patience, (watch) => work(backend, watch));
    } catch (error) {
      throw redactedFault(error, this.location, 200);
    }
  }
}
