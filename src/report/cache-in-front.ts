// Warns of another compiler cache that started Kiln. It takes `kiln` for the compiler, so it does not notice
// when the real compiler changes, and its hits never reach Kiln.
import * as v from 'valibot';
import type { RecordedCall } from '../record/format.ts';

const BEHIND_A_CACHE = v.object({ cacheInFront: v.string() });

export function cacheInFrontWarnings(calls: readonly RecordedCall[]): string[] {
  const caches = new Set(calls.flatMap(({ origin }) => (v.is(BEHIND_A_CACHE, origin) ? origin.cacheInFront : [])));
  return [...caches].map(
    (cache) =>
      `${cache} runs in front of Kiln, and returns stale objects after a change of compiler; ` +
      'use all the lines that `kiln doctor` prints for your build tool',
  );
}
