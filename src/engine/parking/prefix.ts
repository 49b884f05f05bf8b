// Where in a preprocessed text to park. Any offset gives the plain result; a good one comes before the next edit.
import { createHash } from 'node:crypto';
import { type Digest, digestOf } from '../../base/digest.ts';

export interface Prefix {
  length: number;
  digest: Digest;
}

const RETURN_MARKER = /\n# \d+ ".*" 2(?: \d)*(?=\n)/g;
const MAX_PREFIXES = 100;

/** The prefixes that end where a header does, shortest first. One of less than half the text would not pay. */
export function prefixesOf(text: Buffer): Prefix[] {
  const half = text.length >> 1;
  const ends = [...text.toString('latin1', half).matchAll(RETURN_MARKER)].map(({ index }) => half + index + 1);
  const hash = createHash('sha256');
  return ends.slice(-MAX_PREFIXES).map((length, at, kept) => {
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
