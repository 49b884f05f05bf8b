// After how many of a source's leading includes to park clang. Any number gives the plain result.
import { LRUCache } from 'lru-cache';
import { type Digest, digestOfRecord } from '../../base/digest.ts';

/** By a command and some includes: how many sources have had them, and which did last. */
const seen = new LRUCache<Digest, { sources: number; last: string }>({ max: 1 << 14 });

export interface Choice {
  count: number;
  /** An earlier compile had these includes too. */
  wasSeenBefore: boolean;
}

/**
 * `prefixes` identify the first 0, 1, 2, … includes. It takes the most that this source had last time or that several
 * others had, failing that the most that one other had, and failing that all.
 */
export function chooseIncludes(command: readonly string[], source: string, prefixes: readonly string[]): Choice {
  const ofCommand = digestOfRecord(command);
  const earlier = prefixes.map((prefix) => {
    const { sources, last } = seen.get(ofCommand + prefix) ?? { sources: 0 };
    seen.set(ofCommand + prefix, { sources: sources + Number(last !== source), last: source });
    return { sources, isOwn: last === source };
  });
  const common = earlier.findLastIndex(({ sources, isOwn }) => isOwn || sources > 1);
  const count = common >= 0 ? common : earlier.findLastIndex(({ sources }) => sources > 0);
  return { count: count >= 0 ? count : prefixes.length - 1, wasSeenBefore: count >= 0 };
}
