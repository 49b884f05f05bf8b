// Writes the results that have been used since some time into one file (archive.ts).
import fs from 'node:fs';
import { type Digest, isDigest } from '../base/digest.ts';
import { errorCode, InputError } from '../base/errors.ts';
import { listIfPresent, statOf, temporaryBeside } from '../base/files.ts';
import { MAGIC, rangeOf, recordHead } from './archive.ts';
import { isPortable, mayHoldSource, type Portable } from './candidates.ts';
import { signEntry } from './signature.ts';
import type { Area, Store } from './store.ts';

export interface Exported {
  results: number;
  blobs: number;
  bytes: number;
}

export interface ExportOptions {
  /** Results that were last used before this time are left out. It is in milliseconds since 1970. */
  since: number;
  /** Include the results that may hold source text. */
  withSource: boolean;
  teamKey?: string | undefined;
}

/**
 * Sorted, so that the same results make the same file. Looking a key up marks its entry as used, but
 * only the candidate that was chosen has its blobs marked too.
 */
function* usedSince(store: Store, since: number): Generator<[Digest, Portable]> {
  const used = (area: Area, name: Digest): boolean => (statOf(store.fileOf(area, name))?.mtimeMs ?? -1) >= since;
  for (const shard of listIfPresent(`${store.root}/entries`).sort()) {
    for (const key of listIfPresent(`${store.root}/entries/${shard}`).filter(isDigest).sort()) {
      const entry = used('entries', key) && store.readEntry(key, false);
      // Oldest first, which is the order in which to add them.
      for (const candidate of Array.isArray(entry) ? entry.filter(isPortable).reverse() : []) {
        if ([candidate.facts, ...candidate.blobs].every((digest) => used('blobs', digest))) yield [key, candidate];
      }
    }
  }
}

/** False when the blob is damaged or has just been evicted. */
async function copyBlob(store: Store, digest: Digest, target: number): Promise<boolean> {
  const source = (await store.read(digest, () => {}, false)) ? store.open(digest) : undefined;
  if (source === undefined) return false;
  try {
    const { size } = fs.fstatSync(source);
    fs.writeFileSync(target, recordHead('b', digest, size));
    for (const piece of rangeOf(source, 0, size)) fs.writeFileSync(target, piece);
    return true;
  } finally {
    fs.closeSync(source);
  }
}

async function writeRecords(store: Store, target: number, options: ExportOptions): Promise<Exported> {
  const { since, withSource, teamKey } = options;
  const copied = new Set<Digest>();
  let results = 0;
  fs.writeFileSync(target, MAGIC);
  for (const [key, candidate] of usedSince(store, since)) {
    if (!withSource && mayHoldSource(candidate)) continue;
    const blobs = [candidate.facts, ...candidate.blobs];
    for (const digest of blobs) if (!copied.has(digest) && (await copyBlob(store, digest, target))) copied.add(digest);
    if (!blobs.every((digest) => copied.has(digest))) continue;
    const line = Buffer.from(signEntry(key, candidate, teamKey));
    fs.writeFileSync(target, Buffer.concat([recordHead('r', key, line.length), line]));
    results += 1;
  }
  fs.writeFileSync(target, recordHead('z', '', 0));
  return { results, blobs: copied.size, bytes: fs.fstatSync(target).size };
}

/** The file appears whole or not at all. */
export async function exportResults(store: Store, file: string, options: ExportOptions): Promise<Exported> {
  if (statOf(file)?.isFile() === false) throw new InputError(`${file} is not a regular file; name a file to write`);
  const temporary = temporaryBeside(file);
  let target: number;
  try {
    target = fs.openSync(temporary, 'wx');
  } catch (error) {
    throw new InputError(`${file} cannot be written (${errorCode(error)}); name a file in a folder that you can write`);
  }
  try {
    const exported = await writeRecords(store, target, options);
    fs.renameSync(temporary, file);
    return exported;
  } finally {
    fs.closeSync(target);
    fs.rmSync(temporary, { force: true });
  }
}
