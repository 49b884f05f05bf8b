// A build's steps in Chrome's trace event format, which Perfetto opens.
import type { BuildStep } from './api.ts';

/** Steps that overlap in time get different rows. */
export function traceOf(steps: readonly BuildStep[]): unknown {
  const busyUntil: number[] = [];
  const traceEvents = steps
    .toSorted((a, b) => a.startMs - b.startMs || a.ms - b.ms)
    .map(({ kind, label, command, state, startMs, ms }) => {
      const free = busyUntil.findIndex((end) => end <= startMs);
      const row = free < 0 ? busyUntil.length : free;
      busyUntil[row] = startMs + ms;
      const place = { ph: 'X', pid: 1, tid: row + 1, ts: startMs * 1000, dur: ms * 1000 };
      return { name: `${kind} ${label}`, cat: kind, ...place, args: { state, command } };
    });
  return { traceEvents, displayTimeUnit: 'ms' };
}
