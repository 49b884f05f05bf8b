// Which declarations changed between two compiles of an output. Their outlines are large, so they are kept
// in the store, under the identity of the result that each belongs to.
import path from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { type Digest, digestOfRecord } from '../base/digest.ts';
import { attempt } from '../base/errors.ts';
import { memoized } from '../base/memoize.ts';
import { asText, type ByteString, type MaskedPath } from '../base/roots.ts';
import type { Outline } from '../engine/types.ts';
import type { InputResolver } from '../inputs/facts.ts';
import type { Store } from '../store/store.ts';
import type { ChangedDeclaration } from './format.ts';
import type { EarlierCall } from './key-history.ts';

const MAX_NAMED = 10;
const MAX_NAME = 200;
const MAX_FILES = 50;

type StoredResult = Pick<EarlierCall, 'key' | 'facts'>;

const keyOf = ({ key, facts }: StoredResult): Digest => digestOfRecord(['outline', 1, key, facts]);

interface Checksums {
  unused: boolean;
  /** Each distinct one that it has in any pass. */
  values: Set<string>;
}

function declarationsIn(outline: Outline, wanted: string): Map<string, Checksums> {
  const declarations = new Map<string, Checksums>();
  for (const line of outline.flatMap(([file, lines]) => (file === wanted ? lines.split('\n') : []))) {
    const [, mark, checksum = '', name = ''] = /^(\?)?(\w+) (.*)/.exec(line) ?? [];
    const known = memoized(declarations, name, () => ({ unused: true, values: new Set<string>() }));
    known.unused &&= mark !== undefined;
    known.values.add(checksum);
  }
  return declarations;
}

/** The outlines of all of a call's passes. */
export class CallOutline {
  readonly #parts = new Map<string, Outline[number]>();

  add(outline: Outline): void {
    for (const part of outline) this.#parts.set(part.join('\0'), part);
  }

  save(store: Store, result: StoredResult): void {
    // If this fails, the next miss of this output names no declaration.
    if (this.#parts.size > 0) attempt(() => store.writeEntry(keyOf(result), [...this.#parts.values()]));
  }

  /** Those in `changedFiles` come first. An unused declaration counts only if it is new and was `checked`. */
  changesSince(
    store: Store,
    earlier: StoredResult,
    resolver: InputResolver,
    changedFiles: string[],
    checked: boolean,
  ): ChangedDeclaration[] {
    const before = this.#parts.size > 0 && store.readEntry<Outline>(keyOf(earlier));
    if (!before) return [];
    const now = [...this.#parts.values()];
    const known = new Set(before.map((part) => part.join('\0')));
    const differing = [
      ...now.filter((part) => !known.has(part.join('\0'))),
      ...before.filter((part) => !this.#parts.has(part.join('\0'))),
    ];
    const changes = [...new Set(differing.map(([file]) => file))].slice(0, MAX_FILES).flatMap((masked) => {
      const [olds, news] = [declarationsIn(before, masked), declarationsIn(now, masked)];
      const file = path.resolve(resolver.locate(asText(masked as ByteString) as MaskedPath));
      return [...new Set([...news.keys(), ...olds.keys()])].flatMap((title): ChangedDeclaration | [] => {
        const [old, present] = [olds.get(title), news.get(title)];
        const unused = (old?.unused ?? true) && (present?.unused ?? true);
        if (isDeepStrictEqual(old?.values, present?.values) || (unused && !(checked && present))) return [];
        const name = asText(title.slice(0, MAX_NAME) as ByteString);
        return { name, file, change: !old ? 'added' : present ? 'changed' : 'removed', ...(unused && { unused }) };
      });
    });
    const rank = ({ file, unused }: ChangedDeclaration): number =>
      Number(!changedFiles.includes(file)) + (unused ? 2 : 0);
    return changes.sort((a, b) => rank(a) - rank(b)).slice(0, MAX_NAMED);
  }
}
