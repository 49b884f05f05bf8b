// The store on disk. Under `v1/`:
//   blobs/XX/DIGEST    content, named by its SHA-256 (blob-format.ts)
//   entries/XX/KEY     what a key led to: the SHA-256 of the key and the text, a newline, then JSON text
//   tmp/               files being written
//   mark               its time is the start of the present build, for `kiln cache export`
// Every file is published by rename, so any number of writers may share a store. A file's
// modification time is its last use. Damage reads as absence, and the damaged file is removed.
import fs from 'node:fs';
import path from 'node:path';
import { LRUCache } from 'lru-cache';
import { type Digest, digestOf, isDigest } from '../base/digest.ts';
import { attempt } from '../base/errors.ts';
import { makeFolder, piecesOf, readIfPresent, statOf, writeAtomically } from '../base/files.ts';
import { closeDefaultStore, makeStoreFolder } from '../base/store-folder.ts';
import { temporaryIn } from '../base/temporary.ts';
import { PIECE_BYTES, readBlob, writeBlob } from './blob-format.ts';
import { type Fill, receiveBlob } from './receive.ts';
import { Writes } from './writes.ts';

export type Area = 'blobs' | 'entries';

export interface StoredFile {
  area: Area;
  name: string;
  bytes: number;
  usedAt: number;
}

export const TOUCH_AFTER_MS = 60_000;
const MAX_LAZY_BLOBS = 50_000;
const JUST_RECEIVED_BYTES = 8 << 20;

function markUsed(file: string, { mtimeMs }: fs.Stats, markedAt: number): void {
  if (Math.abs(Date.now() - mtimeMs) < TOUCH_AFTER_MS && mtimeMs >= markedAt) return;
  // A store that is read-only, or another user's file, is still worth reading.
  attempt(() => fs.utimesSync(file, new Date(), new Date()));
}

/** Does nothing if another reader got there first, or the store is read-only. */
const discard = (file: string): void => attempt(() => fs.unlinkSync(file));

function* slices(data: Uint8Array): Generator<Uint8Array> {
  for (let start = 0; start < data.length; start += PIECE_BYTES) yield data.subarray(start, start + PIECE_BYTES);
}

export class Store {
  readonly root: string;
  /** Disk space that this process has added since it started. */
  added = 0;
  /** When `kiln stats --zero` last ran, or 0. Every file that has been used since has a later modification time. */
  markedAt: number;
  /** Blobs in a shared cache that count as present, and how to fetch each. */
  readonly #lazyBlobs = new LRUCache<Digest, () => Promise<boolean>>({
    maxSize: MAX_LAZY_BLOBS,
    sizeCalculation: () => 1,
  });
  /** Content that was unpacked to check it, and is about to be read. */
  readonly #justReceived = new LRUCache<Digest, Uint8Array[]>({ maxSize: JUST_RECEIVED_BYTES });
  readonly writes = new Writes();

  constructor(readonly dir: string) {
    closeDefaultStore(dir, process.env);
    this.root = path.join(dir, 'v1');
    this.markedAt = this.#readMark();
  }

  /** Starts a new build, whose results `kiln cache export` will write. */
  mark(): void {
    // A read-only store takes no mark, but records no uses either.
    attempt(() => this.writeFile(`${this.root}/mark`, ''));
    this.markedAt = this.#readMark();
  }

  /** Publishes a file of the store that is neither a blob nor an entry. */
  writeFile(file: string, text: string): void {
    makeStoreFolder(this.dir);
    writeAtomically(file, text);
  }

  fileOf(area: Area, name: Digest): string {
    if (!isDigest(name)) throw new Error(`"${name}" is not a digest`);
    return `${this.root}/${area}/${name.slice(0, 2)}/${name}`;
  }

  /** `use: false` leaves the time of last use alone. */
  readEntry<T>(key: Digest, use = true): T | undefined {
    const file = this.fileOf('entries', key);
    const stats = statOf(file);
    // One that cannot be read is not damaged: it may be another user's.
    const bytes = stats?.isFile() && readIfPresent(file);
    if (!stats || !bytes) return undefined;
    const content = attempt(() => bytes.toString()) ?? '';
    const text = content.slice(65);
    const entry = content.startsWith(`${digestOf(key + text)}\n`) ? attempt((): T => JSON.parse(text)) : undefined;
    if (entry === undefined) discard(file);
    else if (use) markUsed(file, stats, this.markedAt);
    return entry;
  }

  writeEntry(key: Digest, value: unknown): void {
    const text = JSON.stringify(value);
    writeAtomically(this.fileOf('entries', key), `${digestOf(key + text)}\n${text}`, this.temporary());
    this.added += diskSpace(text.length + 65);
  }

  /** Marks a blob as used. False when it is neither there nor registered as lazy. */
  touch(digest: Digest): boolean {
    return this.holds(digest) || this.#lazyBlobs.get(digest) !== undefined;
  }

  /** Like `touch`, for a blob that is on disk. */
  holds(digest: Digest): boolean {
    const file = this.fileOf('blobs', digest);
    const stats = statOf(file);
    if (stats) markUsed(file, stats, this.markedAt);
    return stats !== undefined;
  }

  /** `fetch` is called if the blob is read before it is here. */
  registerLazyBlob(digest: Digest, fetch: () => Promise<boolean>): void {
    this.#lazyBlobs.set(digest, fetch);
  }

  /** Without `digests`, forgets every lazy blob. */
  forgetLazyBlobs(digests?: readonly Digest[]): void {
    if (!digests) this.#lazyBlobs.clear();
    for (const digest of digests ?? []) this.#lazyBlobs.delete(digest);
  }

  /** A descriptor for a blob as it is stored, which the caller closes. */
  open(digest: Digest): number | undefined {
    const file = this.fileOf('blobs', digest);
    return attempt(() => fs.openSync(file, 'r'));
  }

  /** Stores a compressed blob from a shared cache or archive, if it matches its digest. `fill` gives false if the source lacks it. */
  async receive(digest: Digest, fill: Fill): Promise<'stored' | 'absent' | 'damaged'> {
    const temporary = this.temporary();
    try {
      const received = await this.writes.track(() => receiveBlob(temporary, digest, fill));
      if (typeof received === 'string') return received;
      const file = this.fileOf('blobs', digest);
      makeFolder(path.dirname(file));
      fs.renameSync(temporary, file);
      this.added += diskSpace(received.bytes);
      this.#lazyBlobs.delete(digest);
      if (received.content)
        this.#justReceived.set(digest, received.content, { size: diskSpace(received.contentBytes + 1) });
      return 'stored';
    } finally {
      // It is still there unless the blob was stored.
      discard(temporary);
    }
  }

  putFile(digest: Digest, file: string): Promise<void> {
    return this.writes.track(() => this.#put(digest, piecesOf(file, PIECE_BYTES)));
  }

  async putBytes(data: Uint8Array): Promise<Digest> {
    const digest = digestOf(data);
    await this.writes.track(() => this.#put(digest, slices(data)));
    return digest;
  }

  /** Streams a blob to `sink`. False when it is missing or damaged. */
  async read(digest: Digest, sink: (piece: Uint8Array) => void, use = true): Promise<boolean> {
    const file = this.fileOf('blobs', digest);
    const fetch = this.#lazyBlobs.get(digest);
    if (fetch && !this.holds(digest) && !(await fetch())) return false;
    const content = this.#justReceived.get(digest);
    if (content && use && this.holds(digest)) {
      this.#justReceived.delete(digest);
      for (const piece of content) sink(piece);
      return true;
    }
    const descriptor = this.open(digest);
    if (descriptor === undefined) return false;
    try {
      const whole = await readBlob(descriptor, digest, sink);
      if (!whole) discard(file);
      else if (use) markUsed(file, fs.fstatSync(descriptor), this.markedAt);
      return whole;
    } finally {
      fs.closeSync(descriptor);
    }
  }

  async readBytes(digest: Digest): Promise<Buffer | undefined> {
    const pieces: Uint8Array[] = [];
    return (await this.read(digest, (piece) => pieces.push(piece))) ? Buffer.concat(pieces) : undefined;
  }

  async #put(digest: Digest, pieces: Iterable<Uint8Array>): Promise<void> {
    // Reading the copy that is there costs less than packing, and a damaged one is replaced.
    if (this.holds(digest) && (await this.read(digest, () => {}))) return;
    const file = this.fileOf('blobs', digest);
    const temporary = this.temporary();
    const descriptor = fs.openSync(temporary, 'wx');
    try {
      await writeBlob(descriptor, pieces);
      makeFolder(path.dirname(file));
      fs.renameSync(temporary, file);
      this.added += diskSpace(fs.fstatSync(descriptor).size);
    } catch (error) {
      discard(temporary);
      throw error;
    } finally {
      fs.closeSync(descriptor);
    }
  }

  /** Files are touched with whole milliseconds. */
  #readMark(): number {
    return Math.floor(statOf(`${this.root}/mark`)?.mtimeMs ?? 0);
  }

  /** A fresh name in `tmp/`. */
  temporary(): string {
    makeStoreFolder(this.dir);
    makeFolder(`${this.root}/tmp`);
    return temporaryIn(`${this.root}/tmp`);
  }
}

/** File systems hand out space in blocks, which matters for a store of many small files. */
export function diskSpace(bytes: number): number {
  return Math.ceil(bytes / 4096) * 4096;
}
