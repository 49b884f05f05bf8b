import type { RecordedCall } from '../record/format.ts';

export function cacheInFrontWarnings(calls: readonly RecordedCall[]): string[] {
  const caches = new Set(calls.flatMap(({ origin }) => origin.cacheInFront ?? []));
  return [...caches].map(
    (cache) =>
      `${cache} runs in front of Kiln, and returns stale objects after a change of compiler; ` +
      'use all the lines that `kiln doctor` prints for your build tool',
  );
}
