// Finds the results that would not fit even in an empty store. They are the newest files, so LRU eviction would first
// remove every other result to make room for them, and then remove them too.
import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import type { Digest } from '../base/digest.ts';
import { type Candidate, digestsIn, isPortable } from './candidates.ts';
import type { Store, StoredFile } from './store.ts';

/**
 * Blobs that no entry names but were used this recently count as one result: a read-only hit, or an interrupted save.
 */
const RECENT_MS = 600_000;
const ENTRIES_PER_YIELD = 256;

export const bytesOf = (files: readonly StoredFile[]): number => files.reduce((sum, { bytes }) => sum + bytes, 0);

/**
 * An entry is a list of results, or a single record. For each, returns every digest in it and the blobs it requires.
 */
function resultsIn(entry: unknown): { digests: Set<Digest>; required: Digest[] }[] {
  return [entry].flat().map((result) => {
    const required = isPortable(result) ? result.blobs : [];
    const facts = (result as Partial<Candidate> | undefined)?.facts ?? [];
    return { digests: digestsIn(result, new Set(required.concat(facts))), required };
  });
}

/**
 * `oversize`: files larger than `room`, and the blobs that only results larger than `room` need.
 * `unfinished`: blobs of results that this process was still writing after `startedAt`, whose size is not yet known.
 */
export async function findOversize(
  store: Store,
  files: readonly StoredFile[],
  room: number,
  startedAt: number,
): Promise<{ oversize: Set<StoredFile>; unfinished: Set<StoredFile> }> {
  const blobs = new Map(files.filter(({ area }) => area === 'blobs').map((file) => [file.name, file]));
  const unnamed = new Set(blobs.values());
  const oversize = new Set<StoredFile>();
  const needed = new Set<StoredFile>();
  for (const [at, entry] of files.filter(({ area }) => area === 'entries').entries()) {
    if (at % ENTRIES_PER_YIELD === 0) await yieldToEventLoop();
    for (const { digests, required } of resultsIn(store.readEntry(entry.name, false))) {
      const own = [...digests].flatMap((digest) => blobs.get(digest) ?? []);
      const fits = entry.bytes + bytesOf(own) <= room;
      // A partly evicted result may look small enough to fit. It must not mark its remaining blobs as needed.
      if (fits && !required.every((digest) => blobs.has(digest))) continue;
      for (const file of own) {
        unnamed.delete(file);
        (fits ? needed : oversize).add(file);
      }
    }
  }
  for (const file of needed) oversize.delete(file);

  const seriesStart = store.writes.seriesStart(startedAt);
  const unfinished = new Set([...unnamed].filter(({ usedAt }) => usedAt >= seriesStart));
  for (const file of files) if (file.bytes > room && !unfinished.has(file)) oversize.add(file);
  const recent = [...unnamed].filter(
    (file) => Date.now() - file.usedAt < RECENT_MS && !unfinished.has(file) && !oversize.has(file),
  );
  if (bytesOf(recent) > room) for (const file of recent) oversize.add(file);
  return { oversize, unfinished };
}
