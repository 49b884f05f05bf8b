// Adds the results in an exported file (archive.ts) to a store.
import fs from 'node:fs';
import type { Digest } from '../base/digest.ts';
import { errorCode, InputError } from '../base/errors.ts';
import { statOf } from '../base/files.ts';
import { type ArchiveRecord, damageAt, recordsOf } from './archive.ts';
import { addCandidate, type Portable } from './candidates.ts';
import { verifyEntry } from './signature.ts';
import type { Store } from './store.ts';

export interface Imported {
  results: number;
  blobs: number;
  /** Results left out because the team key did not sign them. */
  unsigned: number;
}

const MAX_RESULT_BYTES = 16 << 20;

function openArchive(file: string): number {
  const cure = 'name a file made by kiln cache export';
  if (statOf(file)?.isFile() === false) throw new InputError(`${file} is not a regular file; ${cure}`);
  try {
    return fs.openSync(file, 'r');
  } catch (error) {
    throw new InputError(`${file} cannot be read (${errorCode(error)}); ${cure}`);
  }
}

function candidateIn(record: ArchiveRecord, file: string, teamKey?: string): Portable | 'unsigned' {
  if (record.length > MAX_RESULT_BYTES) throw damageAt(file, record.offset, 'a result is larger than 16 MiB');
  const line = Buffer.concat([...record.pieces()]).toString();
  const candidate = verifyEntry(record.name, line, teamKey);
  if (candidate === 'damaged') throw damageAt(file, record.offset, 'a result has the wrong checksum');
  return candidate;
}

/** Adds no result unless every accepted result and all its blobs are intact. */
export async function importResults(store: Store, file: string, teamKey?: string): Promise<Imported> {
  const descriptor = openArchive(file);
  try {
    const results: [Digest, Portable][] = [];
    const blobs = new Map<Digest, ArchiveRecord>();
    const wanted = new Set<ArchiveRecord>();
    let unsigned = 0;
    for (const record of recordsOf(descriptor, file)) {
      if (record.kind === 'b') {
        blobs.set(record.name, record);
        continue;
      }
      const candidate = candidateIn(record, file, teamKey);
      if (candidate === 'unsigned') {
        unsigned += 1;
        continue;
      }
      for (const digest of [candidate.facts, ...candidate.blobs]) {
        const blob = blobs.get(digest);
        if (!blob) throw damageAt(file, record.offset, 'a result names a blob that is not in the file');
        wanted.add(blob);
      }
      results.push([record.name, candidate]);
    }
    for (const blob of wanted) {
      const received = await store.receive(blob.name, (sink) => {
        for (const piece of blob.pieces()) sink(piece);
        return true;
      });
      if (received !== 'stored') throw damageAt(file, blob.offset, 'a blob has the wrong digest');
    }
    for (const [key, candidate] of results) addCandidate(store, key, candidate);
    return { results: results.length, blobs: wanted.size, unsigned };
  } finally {
    fs.closeSync(descriptor);
  }
}
