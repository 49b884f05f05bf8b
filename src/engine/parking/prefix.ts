// Where in a text to park. Any offset gives the plain result; a good one comes before the next edit.
import { createHash } from 'node:crypto';
import { type Digest, digestOf } from '../../base/digest.ts';

export interface Prefix {
  length: number;
  digest: Digest;
}

const MAX_PREFIXES = 100;

/** Shortest first. */
export function prefixesOf(text: Buffer, places: readonly number[]): Prefix[] {
  const hash = createHash('sha256');
  return places.slice(-MAX_PREFIXES).map((length, at, kept) => {
    hash.update(text.subarray(kept[at - 1] ?? 0, length));
    return { length, digest: hash.copy().digest('hex') };
  });
}

/** The longest of `prefixes` that the earlier text had too. */
export function sharedPrefix(prefixes: readonly Prefix[], earlier: readonly Prefix[]): Prefix | undefined {
  const digests = new Set(earlier.map(({ digest }) => digest));
  return prefixes.findLast(({ digest }) => digests.has(digest));
}

export const startsWith = (text: Buffer, { length, digest }: Prefix): boolean =>
  digestOf(text.subarray(0, length)) === digest;
