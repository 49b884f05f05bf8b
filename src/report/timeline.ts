// Assigns steps to timeline rows, and finds a build's critical path.
import { memoized } from '../base/memoize.ts';

export interface Timed {
  startMs: number;
  ms: number;
}

const endOf = ({ startMs, ms }: Timed): number => startMs + ms;

/** Gives each item the first row of its group that is free, so that items which overlap get different ones. */
export function rowsOf<T extends Timed>(items: readonly T[], groupOf: (item: T) => string): Map<T, number> {
  const groups = new Map<string, number[]>();
  const rows = new Map<T, number>();
  for (const item of items.toSorted((a, b) => a.startMs - b.startMs || a.ms - b.ms)) {
    const busyUntil = memoized(groups, groupOf(item), (): number[] => []);
    const free = busyUntil.findIndex((end) => end <= item.startMs);
    const row = free < 0 ? busyUntil.length : free;
    busyUntil[row] = endOf(item);
    rows.set(item, row);
  }
  return rows;
}

export interface Linked extends Timed {
  call: number;
  /** The indexes of the steps whose outputs this step read. */
  after: number[];
}

/**
 * Walks back from the step that ended last. Within a call it follows the input that came last. A build
 * tool does not tell what a call waited for, so that is taken to be the last call that ended before it began.
 */
export function criticalPath(steps: readonly Linked[], calls: readonly Timed[]): number[] {
  const end = (at: number): number => endOf(steps[at] as Timed);
  const lastOfCall = new Map<number, number>();
  for (const [at, { call }] of steps.entries())
    if (end(at) >= end(lastOfCall.get(call) ?? at)) lastOfCall.set(call, at);
  const endings = [...lastOfCall.values()].sort((a, b) => end(a) - end(b));
  const chain: number[] = [];
  for (let at = endings.pop(); at !== undefined; ) {
    chain.push(at);
    const { after, call, startMs } = steps[at] as Linked;
    const position = at;
    [at] = after.filter((other) => other < position && end(other) <= startMs).sort((a, b) => end(b) - end(a));
    if (at !== undefined) continue;
    const began = Math.min(startMs, calls[call]?.startMs ?? 0);
    do at = endings.pop();
    while (at !== undefined && end(at) > began);
  }
  return chain.reverse();
}
