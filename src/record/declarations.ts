// Which declarations changed between two compiles of an output. Their outlines are large, so they are kept
// in the store, under the identity of the result that each belongs to.
import path from 'node:path';
import { type Digest, digestOfRecord } from '../base/digest.ts';
import { asText, type ByteString, type MaskedPath } from '../base/roots.ts';
import type { Outline } from '../engine/types.ts';
import type { InputResolver } from '../inputs/facts.ts';
import type { Store } from '../store/store.ts';
import type { ChangedDeclaration } from './format.ts';

const MAX_NAMED = 10;
const MAX_NAME = 200;

interface StoredResult {
  key: Digest;
  facts?: Digest | undefined;
}

const keyOf = ({ key, facts }: StoredResult): Digest => digestOfRecord(['outline', 1, key, facts]);
const isUnused = (checksums: string | undefined): boolean => !checksums || /^(\?\w+ ?)+$/.test(checksums);
const contentOf = (checksums = ''): string => [...new Set(checksums.replaceAll('?', '').split(' '))].sort().join();

/** The outlines of a call's passes, joined: a declaration has each distinct checksum that it has in any pass. */
export class CallOutline {
  readonly #files = new Map<string, Map<string, string>>();

  add(outline: Outline): void {
    for (const [file, titles] of Object.entries(outline)) {
      const known = this.#files.get(file) ?? new Map<string, string>();
      this.#files.set(file, known);
      for (const [title, checksum] of Object.entries(titles)) {
        const others = known.get(title);
        if (!others?.split(' ').includes(checksum)) known.set(title, others ? `${others} ${checksum}` : checksum);
      }
    }
  }

  save(store: Store, result: StoredResult): void {
    try {
      if (this.#files.size > 0)
        store.writeEntry(
          keyOf(result),
          [...this.#files].map(([file, titles]) => [file, [...titles]]),
        );
    } catch {
      // The next miss of this output names no declaration.
    }
  }

  /** Those in `changedFiles` come first. An unused declaration counts only if it is new and was `checked`. */
  changesSince(
    store: Store,
    earlier: StoredResult,
    resolver: InputResolver,
    changedFiles: string[],
    checked: boolean,
  ): ChangedDeclaration[] {
    const stored = this.#files.size > 0 && store.readEntry<[string, [string, string][]][]>(keyOf(earlier));
    if (!stored) return [];
    const before = new Map(stored.map(([file, titles]) => [file, new Map(titles)]));
    const changes = [...new Set([...this.#files.keys(), ...before.keys()])].flatMap((masked) => {
      const [then, now] = [before.get(masked), this.#files.get(masked)];
      const file = path.resolve(resolver.locate(asText(masked as ByteString) as MaskedPath));
      return [...new Set([...(now?.keys() ?? []), ...(then?.keys() ?? [])])].flatMap(
        (title): ChangedDeclaration | [] => {
          const [old, present] = [then?.get(title), now?.get(title)];
          const unused = isUnused(old) && isUnused(present);
          if (old === present || contentOf(old) === contentOf(present) || (unused && !(checked && present))) return [];
          const name = asText(title.slice(0, MAX_NAME) as ByteString);
          return { name, file, change: !old ? 'added' : present ? 'changed' : 'removed', ...(unused && { unused }) };
        },
      );
    });
    const rank = ({ file, unused }: ChangedDeclaration): number =>
      Number(!changedFiles.includes(file)) + (unused ? 2 : 0);
    return changes.sort((a, b) => rank(a) - rank(b)).slice(0, MAX_NAMED);
  }
}
