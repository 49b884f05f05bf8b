// Named counters, kept in `v1/stats/` as JSON files whose values add up. A writer takes over the
// files that it finds by renaming them, so no lock is needed and no count is added twice.
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { listIfPresent, readIfPresent, writeAtomically } from '../base/files.ts';
import type { Store } from './store.ts';

export type Counts = Map<string, number>;

function addFile(counts: Counts, file: string): void {
  try {
    for (const [name, value] of Object.entries(JSON.parse(String(readIfPresent(file))))) {
      if (typeof value === 'number') counts.set(name, (counts.get(name) ?? 0) + value);
    }
  } catch {
    // Damaged statistics are not worth failing for.
  }
}

export class Counters {
  readonly #folder: string;
  #pending: Counts = new Map();

  constructor(private readonly store: Store) {
    this.#folder = `${store.root}/stats`;
  }

  add(name: string, amount = 1): void {
    this.#pending.set(name, (this.#pending.get(name) ?? 0) + amount);
  }

  flush(): void {
    if (this.#pending.size === 0) return;
    const counts = this.#pending;
    this.#pending = new Map();
    const own = `${this.#folder}/${randomUUID()}.json`;
    const taken = `${own}.taken`;
    for (const file of this.#files()) {
      try {
        fs.renameSync(file, taken);
      } catch {
        continue;
      }
      addFile(counts, taken);
      fs.unlinkSync(taken);
    }
    writeAtomically(own, JSON.stringify(Object.fromEntries(counts)));
  }

  read(): Counts {
    const counts = new Map(this.#pending);
    for (const file of this.#files()) addFile(counts, file);
    return counts;
  }

  /** The counters and `kiln cache export` speak of the same build. */
  zero(): void {
    this.store.mark();
    this.#pending.clear();
    fs.rmSync(this.#folder, { recursive: true, force: true });
  }

  #files(): string[] {
    return listIfPresent(this.#folder)
      .filter((name) => name.endsWith('.json'))
      .map((name) => `${this.#folder}/${name}`);
  }
}
