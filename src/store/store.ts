// The store on disk. Under `v1/`:
//   blobs/XX/DIGEST    content, named by its SHA-256 (blob-format.ts)
//   entries/XX/KEY     what a key led to: the SHA-256 of the key and the text, a newline, then JSON text
//   tmp/               files being written
// Every file is published by rename, so any number of writers may share a store. A file's
// modification time is its last use. Damage reads as absence, and the damaged file is removed.
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { type Digest, digestOf, isDigest } from '../base/digest.ts';
import { piecesOf, statOf, writeAtomically } from '../base/files.ts';
import { PIECE_BYTES, readBlob, writeBlob } from './blob-format.ts';

export type Area = 'blobs' | 'entries';

const TOUCH_AFTER_MS = 60_000;

function touch(file: string, { mtimeMs }: fs.Stats): void {
  if (Date.now() - mtimeMs < TOUCH_AFTER_MS) return;
  try {
    fs.utimesSync(file, new Date(), new Date());
  } catch {
    // A store that is read-only, or another user's file, is still worth reading.
  }
}

function discard(file: string): void {
  try {
    fs.unlinkSync(file);
  } catch {
    // Another reader got there first, or the store is read-only.
  }
}

function* slices(data: Uint8Array): Generator<Uint8Array> {
  for (let start = 0; start < data.length; start += PIECE_BYTES) yield data.subarray(start, start + PIECE_BYTES);
}

export class Store {
  readonly root: string;
  /** Disk space that this process has added since it started. */
  added = 0;

  constructor(readonly dir: string) {
    this.root = path.join(dir, 'v1');
  }

  fileOf(area: Area, name: Digest): string {
    if (!isDigest(name)) throw new Error(`"${name}" is not a digest`);
    return `${this.root}/${area}/${name.slice(0, 2)}/${name}`;
  }

  /** `use: false` leaves the time of last use alone. */
  readEntry<T>(key: Digest, use = true): T | undefined {
    const file = this.fileOf('entries', key);
    const stats = statOf(file);
    if (!stats) return undefined;
    try {
      const content = fs.readFileSync(file, 'utf8');
      const text = content.slice(65);
      if (!content.startsWith(`${digestOf(key + text)}\n`)) throw new Error('wrong checksum');
      if (use) touch(file, stats);
      return JSON.parse(text) as T;
    } catch {
      discard(file);
      return undefined;
    }
  }

  writeEntry(key: Digest, value: unknown): void {
    const text = JSON.stringify(value);
    writeAtomically(this.fileOf('entries', key), `${digestOf(key + text)}\n${text}`, this.#temporary());
    this.added += diskSpace(text.length + 65);
  }

  /** Marks a blob as used. False when it is not there. */
  keep(digest: Digest): boolean {
    const file = this.fileOf('blobs', digest);
    const stats = statOf(file);
    if (stats) touch(file, stats);
    return stats !== undefined;
  }

  putFile(digest: Digest, file: string): Promise<void> {
    return this.#put(digest, piecesOf(file, PIECE_BYTES));
  }

  async putBytes(data: Uint8Array): Promise<Digest> {
    const digest = digestOf(data);
    await this.#put(digest, slices(data));
    return digest;
  }

  /** Streams a blob to `sink`. False when it is missing or damaged. */
  async read(digest: Digest, sink: (piece: Uint8Array) => void, use = true): Promise<boolean> {
    const file = this.fileOf('blobs', digest);
    let descriptor: number;
    try {
      descriptor = fs.openSync(file, 'r');
    } catch {
      return false;
    }
    try {
      const whole = await readBlob(descriptor, digest, sink);
      if (!whole) discard(file);
      else if (use) touch(file, fs.fstatSync(descriptor));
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
    if (await this.read(digest, () => {})) return;
    const file = this.fileOf('blobs', digest);
    const temporary = this.#temporary();
    const descriptor = fs.openSync(temporary, 'wx');
    try {
      await writeBlob(descriptor, pieces);
      fs.mkdirSync(path.dirname(file), { recursive: true });
      fs.renameSync(temporary, file);
      this.added += diskSpace(fs.fstatSync(descriptor).size);
    } catch (error) {
      discard(temporary);
      throw error;
    } finally {
      fs.closeSync(descriptor);
    }
  }

  #temporary(): string {
    fs.mkdirSync(`${this.root}/tmp`, { recursive: true });
    return `${this.root}/tmp/${randomUUID()}`;
  }
}

/** File systems hand out space in blocks, which matters for a store of many small files. */
export function diskSpace(bytes: number): number {
  return Math.ceil(bytes / 4096) * 4096;
}
