// One shared cache, in terms of entries and blobs. Reading never throws: a fault is counted, and is a miss.
import fs from 'node:fs';
import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import type { Digest } from '../../base/digest.ts';
import { type Environment, readRange } from '../../base/files.ts';
import { throttledLog } from '../../base/throttled-log.ts';
import type { Portable } from '../candidates.ts';
import type { Counter } from '../counters.ts';
import { isSigned, verifyEntry } from '../signature.ts';
import type { Store } from '../store.ts';
import { type Backend, Fault, type Payload, payloadOf, type Watch } from './backend.ts';
import {
  blobName,
  decodeEntry,
  encodeEntry,
  entryName,
  MAX_ATTACHED_BYTES,
  MAX_ENTRY_BYTES,
  type SharedEntry,
} from './entry-format.ts';
import { absentIfHidden, Link, leaveMarker } from './link.ts';
import type { Location } from './location.ts';
import { type Upload, Uploads } from './uploads.ts';

export interface Local {
  store: Store;
  counters: Counter;
  log(text: string): void;
}

const MAX_BLOB_BYTES = 16 * 2 ** 30;
/** Several results may name one bad blob. Later, another machine may have repaired it. */
const ASK_AGAIN_MS = 10_000;
const BLOBS_AT_ONCE = 4;
const WARY_FOR_MS = 600_000;

async function readEntry(backend: Backend, key: Digest, watch: Watch): Promise<SharedEntry | undefined> {
  const pieces: Uint8Array[] = [];
  let size = 0;
  const sink = (piece: Uint8Array): void => {
    size += piece.length;
    if (size > MAX_ENTRY_BYTES) throw new Fault('damaged', `entry ${key} is larger than 16 MiB`);
    pieces.push(piece);
  };
  if (!(await backend.get(entryName(key), sink, watch).catch(absentIfHidden))) return undefined;
  const entry = decodeEntry(Buffer.concat(pieces));
  if (!entry) throw new Fault('damaged', `entry ${key} is not one that Kiln wrote`);
  return entry;
}

export class Tier {
  readonly link: Link;
  readonly uploads: Uploads;
  /** Blobs that this cache lacks or holds wrong, which an upload must send whatever the cache says; and since when. */
  readonly #bad = new LRUCache<Digest, number>({ maxSize: 10_000, sizeCalculation: () => 1 });
  readonly #downloads = new Map<Digest, Promise<boolean>>();
  readonly #log = throttledLog((text) => this.local.log(text));
  #failedAt = Number.NEGATIVE_INFINITY;
  #marked = false;

  constructor(
    private readonly local: Local,
    readonly location: Location,
    env: Environment,
    timeoutMs: number,
  ) {
    this.link = new Link(location, env, timeoutMs, (fault) => this.report(fault));
    this.uploads = new Uploads(this.link, local.counters, (upload) => this.#send(upload));
  }

  /** A download has failed lately, so blobs are fetched before their result is used, not lazily. */
  get wary(): boolean {
    return Date.now() - this.#failedAt < WARY_FOR_MS;
  }

  report({ kind, message }: Pick<Fault, 'kind' | 'message'>): void {
    this.local.counters.add(`remote error: ${kind}`);
    this.#log(kind, `shared cache ${this.location.label}: ${kind}: ${message}`);
  }

  async entry(key: Digest): Promise<SharedEntry | undefined> {
    if (this.link.breaker.open) return void this.local.counters.add('remote lookups skipped');
    const entry = await this.link.run('lookup', (backend, watch) => readEntry(backend, key, watch)).catch(() => {});
    if (entry) this.local.counters.add('remote bytes down', entry.lines.join().length + entry.facts.length);
    return entry ?? undefined;
  }

  /** Brings a blob into the store, unless it is there. */
  download(digest: Digest): Promise<boolean> {
    if (this.local.store.holds(digest)) return Promise.resolve(true);
    if (Date.now() - (this.#bad.get(digest) ?? 0) < ASK_AGAIN_MS) return Promise.resolve(false);
    const running = this.#downloads.get(digest) ?? this.#download(digest).finally(() => this.#downloads.delete(digest));
    this.#downloads.set(digest, running);
    return running;
  }

  async #download(digest: Digest): Promise<boolean> {
    const { store, counters } = this.local;
    let size = 0;
    try {
      if (this.link.breaker.open) throw new Fault('unreachable', 'set aside');
      const outcome = await store.receive(digest, (sink) =>
        this.link.run('download', (backend, watch) => {
          const counted = (piece: Uint8Array): void => {
            size += piece.length;
            if (size > MAX_BLOB_BYTES) throw new Fault('damaged', `blob ${digest} is larger than 16 GiB`);
            sink(piece);
          };
          return backend.get(blobName(digest), counted, watch).catch(absentIfHidden);
        }),
      );
      counters.add('remote bytes down', size);
      if (outcome === 'stored') return true;
      this.#bad.set(digest, Date.now());
      this.report({ kind: outcome === 'absent' ? 'evicted' : 'damaged', message: `blob ${digest}` });
    } catch (error) {
      if (!(error instanceof Fault)) counters.add('store errors');
      else if (error.kind === 'damaged') this.#bad.set(digest, Date.now());
    }
    this.#failedAt = Date.now();
    return false;
  }

  /** Blobs first, so that an entry never names what has not arrived. False when the store has lost one. */
  async #send({ key, candidate, line, replace }: Upload): Promise<boolean> {
    if (this.location.kind === 's3' && !this.#marked) {
      await this.link.run('upload', leaveMarker);
      this.#marked = true;
    }
    const attached = await this.#sendBlob(candidate.facts, replace, (facts) =>
      facts.read(0, facts.size <= MAX_ATTACHED_BYTES ? facts.size : 0),
    );
    if (!attached) return false;
    const limit = pLimit(BLOBS_AT_ONCE);
    const sent = limit.map(candidate.blobs, (digest) => this.#sendBlob(digest, replace, () => true));
    if (!(await sent.finally(() => limit.clearQueue())).every(Boolean)) return false;
    await this.link.run('upload', async (backend, watch) => {
      const old = await readEntry(backend, key, watch).catch((error) => {
        if (!(error instanceof Fault && error.kind === 'damaged')) throw error;
      });
      const lines = [line, ...(old?.lines ?? []).filter((other) => outlives(key, other, candidate, line))];
      const bytes = encodeEntry({ lines, facts: attached });
      await backend.put(entryName(key), payloadOf(bytes), watch);
      this.local.counters.add('remote bytes up', bytes.length);
    });
    return true;
  }

  /** Sends a blob unless the cache has it, then passes it to `use`. */
  async #sendBlob<T>(digest: Digest, replace: boolean, use: (blob: Payload) => T): Promise<T | undefined> {
    const { store, counters } = this.local;
    const name = blobName(digest);
    const suspect = replace || this.#bad.get(digest);
    const there = !suspect && (await this.link.run('upload', (backend, watch) => backend.has(name, watch)));
    // Reading the blob fetches it if it is lazy, and checks its digest, so that a damaged one is not uploaded.
    if (!there && !(await store.read(digest, () => {}, false))) return undefined;
    let descriptor = store.open(digest);
    if (descriptor === undefined) return there ? use(payloadOf(Buffer.alloc(0))) : undefined;
    const read = (start: number, end: number): Buffer => {
      // A transfer that timed out may still read after the descriptor has been closed and its number reused.
      const piece = descriptor === undefined ? undefined : readRange(descriptor, start, end - start);
      if (piece?.length !== end - start) throw new Fault('failed', `blob ${digest} could not be read from the store`);
      return piece;
    };
    try {
      const blob = { size: fs.fstatSync(descriptor).size, read };
      if (there) return use(blob);
      if (blob.size > MAX_BLOB_BYTES) return undefined;
      await this.link.run('upload', (backend, watch) => backend.put(name, blob, watch));
      counters.add('remote bytes up', blob.size);
      this.#bad.delete(digest);
      return use(blob);
    } finally {
      fs.closeSync(descriptor);
      descriptor = undefined;
    }
  }
}

/** A new line replaces the old one for the same facts, but an unsigned line never replaces a signed one. */
function outlives(key: Digest, old: string, { facts, variant }: Portable, line: string): boolean {
  const other = verifyEntry(key, old, undefined);
  if (typeof other === 'string') return false;
  return other.facts !== facts || other.variant !== variant || (isSigned(old) && !isSigned(line));
}
