// The results that wait to go to one shared cache. Their content stays in the store until it is sent.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Digest } from '../../base/digest.ts';
import type { Portable } from '../candidates.ts';
import type { Counter } from '../counters.ts';
import { Fault } from './backend.ts';
import { type Link, PATIENCE } from './link.ts';

export interface Upload {
  key: Digest;
  candidate: Portable;
  /** The candidate as `signEntry` encodes it. */
  line: string;
  /** Send the blobs even if the cache claims to have them. */
  replace: boolean;
}

const AT_ONCE = 8;
const MAX_WAITING = 20_000;
const MAX_ATTEMPTS = 3;
const RETRY_PAUSE_MS = 200;
const POLL_MS = 10;

export class Uploads {
  /** The total number of uploads that were abandoned. */
  #dropped = 0;
  #lastTimedOut = false;
  readonly #waiting: { upload: Upload; attempts: number }[] = [];
  /** An entry is read, changed and written back, so only one upload works on a key at a time. */
  readonly #sending = new Map<Digest, Upload>();

  /** `send` resolves to false for a failure that a retry cannot fix. */
  constructor(
    private readonly link: Link,
    private readonly counters: Counter,
    private readonly send: (upload: Upload) => Promise<boolean>,
  ) {
    link.onRecovery = (): void => this.#advance();
  }

  get pending(): number {
    return this.#waiting.length + this.#sending.size;
  }

  /** The pending uploads, if they are worth waiting for: none while the cache is down or leaves uploads unanswered. */
  get underWay(): number {
    return this.link.breaker.open || this.#lastTimedOut ? 0 : this.pending;
  }

  add(upload: Upload): void {
    if (this.#waiting.push({ upload, attempts: 0 }) > MAX_WAITING) this.#drop(this.#waiting.splice(0, 1).length);
    // Deferred, so that the reply to the compile is sent first.
    setImmediate(() => this.#advance());
  }

  /** Waits until all are sent, the cache proves to be down, or the deadline passes. Drops the rest. Counts those dropped meanwhile. */
  async finish(deadline: number): Promise<number> {
    const { link } = this;
    const before = this.#dropped;
    while (this.pending > 0 && Date.now() < deadline) {
      if (link.breaker.open) {
        if (await link.check(PATIENCE.lookup, false)) break;
        link.breaker.close();
      }
      await sleep(POLL_MS);
    }
    this.#drop(this.pending);
    this.#waiting.length = 0;
    this.#sending.clear();
    return this.#dropped - before;
  }

  #drop(count: number): void {
    this.#dropped += count;
    if (count > 0) this.counters.add('remote uploads dropped', count);
  }

  #advance(): void {
    while (this.#sending.size < AT_ONCE && !this.link.breaker.open) {
      const at = this.#waiting.findIndex(({ upload }) => !this.#sending.has(upload.key));
      const [next] = at < 0 ? [] : this.#waiting.splice(at, 1);
      if (!next) return;
      void this.#attempt(next.upload, next.attempts + 1);
    }
  }

  async #attempt(upload: Upload, attempts: number): Promise<void> {
    this.#sending.set(upload.key, upload);
    const outcome = await this.send(upload).catch((error: unknown) => error);
    this.#lastTimedOut = outcome instanceof Fault && outcome.kind === 'timeout';
    const again = outcome instanceof Fault && !/denied|full/.test(outcome.kind) && attempts < MAX_ATTEMPTS;
    // The jitter keeps the machines that a server has throttled from all trying again at once.
    if (again) await sleep(RETRY_PAUSE_MS * attempts * (1 + Math.random()));
    // `finish` has already dropped and counted this upload.
    if (this.#sending.get(upload.key) !== upload) return;
    this.#sending.delete(upload.key);
    if (outcome === true) this.counters.add('remote uploads');
    else if (again) this.#waiting.unshift({ upload, attempts });
    else this.#drop(1);
    this.#advance();
  }
}
