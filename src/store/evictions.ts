// `v1/evictions.json`: the latest period in which the size limit evicted files that were still in use.
import { readJson } from '../base/files.ts';
import type { Store } from './store.ts';

export interface Evictions {
  version: 1;
  /** The time of the period's last eviction. */
  at: number;
  /** The size limit during the period. */
  maxBytes: number;
  bytes: number;
  /** The shortest time for which an evicted file had been unused. */
  unusedMs: number;
}

/** The longest builds take a few hours, so a file used this recently is assumed to belong to the current build. */
const ONE_BUILD_MS = 4 * 3_600_000;

export function readEvictions(store: Store): Evictions | undefined {
  const note = readJson<Evictions>(`${store.root}/evictions.json`);
  const isValid = note?.version === 1 && [note.at, note.maxBytes, note.bytes, note.unusedMs].every(Number.isFinite);
  return isValid ? note : undefined;
}

export function noteEviction(store: Store, maxBytes: number, files: { bytes: number; usedAt: number }[]): void {
  const at = Date.now();
  const inUse = files.filter(({ usedAt }) => at - usedAt < ONE_BUILD_MS);
  if (inUse.length === 0) return;
  const last = readEvictions(store);
  const ongoing = last?.maxBytes === maxBytes && at - last.at < ONE_BUILD_MS ? last : undefined;
  const note: Evictions = { version: 1, at, maxBytes, bytes: ongoing?.bytes ?? 0, unusedMs: ONE_BUILD_MS };
  for (const { bytes, usedAt } of inUse) {
    note.bytes += bytes;
    note.unusedMs = Math.min(note.unusedMs, ongoing?.unusedMs ?? ONE_BUILD_MS, Math.max(0, at - usedAt));
  }
  store.writeFile(`${store.root}/evictions.json`, JSON.stringify(note));
}
