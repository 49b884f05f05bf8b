// How long each step took and how much memory it needed, for scheduling the next build.

import { LRUCache } from 'lru-cache';
import { digestOfRecord } from '../base/digest.ts';
import { memoized } from '../base/memoize.ts';
import type { Store } from '../store/store.ts';

export interface Cost {
  ms: number;
  bytes: number;
}

type Costs = Record<string, Cost>;

const UNSEEN: Cost = { ms: 1000, bytes: 256 << 20 };
/** How fast the memory expected of a role falls when its steps turn out smaller. */
const DECAY = 0.8;

/** A step's name is its role, then perhaps a space and an architecture. */
export function roleOf(step: string): string {
  return step.split(' ')[0] ?? step;
}

export class History {
  readonly #units = new LRUCache<string, Costs>({ max: 4096 });
  readonly #roles = new Map<string, Cost>();

  constructor(private readonly store: Store) {}

  /** The step's own record, else that of the same file for another architecture, else of any file. */
  estimate(unit: string, step: string): Cost {
    const costs = this.#costsOf(unit);
    const role = roleOf(step);
    const sibling = (): Cost | undefined => Object.entries(costs).find(([name]) => roleOf(name) === role)?.[1];
    return costs[step] ?? sibling() ?? this.#roles.get(role) ?? UNSEEN;
  }

  /** A step that is still running has reached this much. */
  reached(unit: string, step: string, bytes: number): void {
    const known = this.#costsOf(unit)[step];
    if (known) known.bytes = Math.max(known.bytes, bytes);
    const role = this.#roles.get(roleOf(step)) ?? UNSEEN;
    if (bytes > role.bytes) this.#roles.set(roleOf(step), { ms: role.ms, bytes });
  }

  record(unit: string, step: string, cost: Cost): void {
    this.#costsOf(unit)[step] = cost;
    const before = this.#roles.get(roleOf(step)) ?? cost;
    this.#roles.set(roleOf(step), { ms: (before.ms + cost.ms) / 2, bytes: Math.max(cost.bytes, before.bytes * DECAY) });
  }

  save(unit: string): void {
    this.store.writeEntry(digestOfRecord(['history', unit]), this.#costsOf(unit));
  }

  #costsOf(unit: string): Costs {
    return memoized(this.#units, unit, () => this.store.readEntry(digestOfRecord(['history', unit])) ?? {});
  }
}
