// An up-to-date record spares a build from looking its steps up, but their results must still count as used:
// `kiln cache export` writes what was used, and eviction removes what was not.
import type { Digest } from '../../base/digest.ts';
import { statOf } from '../../base/files.ts';
import type { Candidate } from '../../store/candidates.ts';
import { type Store, TOUCH_AFTER_MS } from '../../store/store.ts';
import type { ActionRecord } from '../rpc.ts';

type Use = [key: Digest, output: Digest];

/** Returns a blob that lists the steps' results. */
export function listUses(store: Store, actionRecords: readonly ActionRecord[]): Promise<Digest> {
  const uses = actionRecords.flatMap(({ key, digest }): Use[] => (key ? [[key, digest]] : []));
  return store.putBytes(Buffer.from(JSON.stringify(uses)));
}

/** The list's own time of last use says whether this is due, so most builds pay one `stat`. */
export async function markUsed(store: Store, list: Digest): Promise<void> {
  const usedAt = statOf(store.fileOf('blobs', list))?.mtimeMs ?? 0;
  if (usedAt >= store.markedAt && Date.now() - usedAt < TOUCH_AFTER_MS) return;
  const uses: Use[] = JSON.parse((await store.readBytes(list))?.toString() ?? '[]');
  for (const [key, output] of uses) {
    for (const { facts, blobs = [] } of store.readEntry<Candidate[]>(key) ?? []) {
      if (blobs.includes(output)) for (const digest of [facts, ...blobs]) store.touch(digest);
    }
  }
}
