// Named counters, kept in `v1/stats/` as JSON files whose values add up. A writer takes over the
// files that it finds by renaming them, so no lock is needed and no count is added twice.
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { listIfPresent, readJson, temporaryBeside } from '../base/files.ts';
import type { Store } from './store.ts';

export type Counts = Map<string, number>;

function addFile(counts: Counts, file: string): void {
  // Damaged statistics are not worth failing for.
  for (const [name, value] of Object.entries(readJson<object>(file) ?? {})) {
    if (typeof value === 'number') counts.set(name, (counts.get(name) ?? 0) + value);
  }
}

export type Counter = Pick<Counters, 'add'>;

export class Counters {
  readonly #folder: string;
  #pending: Counts = new Map();

  constructor(private readonly store: Store) {
    this.#folder = `${store.root}/stats`;
  }

  add(name: string, amount = 1): void {
    this.#pending.set(name, (this.#pending.get(name) ?? 0) + amount);
  }

  /** If the write fails, as on a full disk, no count is lost: the files are renamed back. */
  flush(): void {
    if (this.#pending.size === 0) return;
    const counts = new Map(this.#pending);
    const taken = new Map<string, string>();
    for (const file of this.#files()) {
      const aside = temporaryBeside(file);
      try {
        fs.accessSync(file, fs.constants.R_OK);
        fs.renameSync(file, aside);
      } catch {
        continue;
      }
      taken.set(aside, file);
      addFile(counts, aside);
    }
    try {
      this.store.writeFile(`${this.#folder}/${randomUUID()}.json`, JSON.stringify(Object.fromEntries(counts)));
    } catch (error) {
      for (const [aside, file] of taken) fs.renameSync(aside, file);
      throw error;
    }
    this.#pending.clear();
    for (const aside of taken.keys()) fs.rmSync(aside, { force: true });
  }

  read(): Counts {
    const counts = new Map(this.#pending);
    for (const file of this.#files()) addFile(counts, file);
    return counts;
  }

  /** Also moves the store's mark, so that `kiln cache export` covers the same period as the counters. */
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
