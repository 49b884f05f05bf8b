import { memoized } from './memoize.ts';

export const sum = <T>(items: readonly T[], of: (item: T) => number): number =>
  items.reduce((all, one) => all + of(one), 0);

/** `Map.groupBy`, which Node 20 lacks. No group is empty. */
export function groupBy<T, Key>(items: Iterable<T>, keyOf: (item: T) => Key): Map<Key, [T, ...T[]]> {
  const groups = new Map<Key, T[]>();
  for (const item of items) memoized(groups, keyOf(item), (): T[] => []).push(item);
  return groups as Map<Key, [T, ...T[]]>;
}
