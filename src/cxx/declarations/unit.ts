// The declarations of a whole translation unit, put together from those of its pieces.
import { memoized } from '../../base/memoize.ts';
import type { WordCounts } from '../lexer.ts';
import { joined, type Piece } from '../pieces.ts';
import { type Declaration, type Segment, START, split } from './split.ts';

/** A sequence of segments that some unit starts with. */
class Prefix {
  readonly longer = new WeakMap<Segment, Prefix>();
  /** By topic, what has been worked out for the declarations of the last segment. */
  readonly learnt = new Map<string, Map<Declaration, unknown>>();

  constructor(readonly length: number) {}
}

const EMPTY = new Prefix(0);

export class Unit {
  /** For each segment that declares something, those up to its first occurrence. */
  readonly #prefixes = new Map<Segment, Prefix>();
  readonly #declarers = new Map<string, Declaration[]>();
  readonly #declarersBySegment: Segment['declarers'][];
  readonly #mentions: WordCounts[];

  /** `pieces` has those of each segment. A piece that recurs in the same state has the same segment. */
  private constructor(
    readonly pieces: readonly (readonly Piece[])[],
    readonly segments: readonly Segment[],
  ) {
    let prefix = EMPTY;
    for (const segment of new Set(segments)) {
      if (segment.declarations.length + segment.declarers.size === 0) continue;
      const { longer, length } = prefix;
      prefix = memoized(longer, segment, () => new Prefix(length + 1));
      this.#prefixes.set(segment, prefix);
    }
    this.#declarersBySegment = [...this.#prefixes.keys()].map(({ declarers }) => declarers);
    this.#mentions = segments.map(({ mentions }) => mentions).filter(({ size }) => size > 0);
  }

  /** Undefined if the text cannot be split into declarations. */
  static of(all: readonly Piece[]): Unit | undefined {
    const pieces: Piece[][] = [];
    const segments: Segment[] = [];
    // An `#include` inside a declaration cuts it in two. Ever more of the next pieces are then joined to it.
    for (let [at, count] = [0, 1]; at < all.length; ) {
      const before = segments.at(-1)?.after ?? START;
      const some = all.slice(at, at + count);
      const piece = count === 1 ? (all[at] as Piece) : joined(some);
      const segment = piece.derive(JSON.stringify(before), (text) => split(text, before));
      if (segment) {
        pieces.push(some);
        segments.push(segment);
        [at, count] = [at + count, 1];
      } else if (at + count >= all.length) return undefined;
      else count *= 2;
    }
    return segments.at(-1)?.after.scopes.length === 1 ? new Unit(pieces, segments) : undefined;
  }

  precedes(first: Declaration, second: Declaration): boolean {
    if (first.segment === second.segment) return first.start < second.start;
    return (this.#prefixes.get(first.segment)?.length ?? 0) < (this.#prefixes.get(second.segment)?.length ?? 0);
  }

  /** For what depends only on a declaration and those before it. Units that start alike share the answer. */
  derive<T>(declaration: Declaration, topic: string, learn: () => T): T {
    const { learnt } = this.#prefixes.get(declaration.segment) as Prefix;
    return memoized(
      memoized(learnt, topic, () => new Map()),
      declaration,
      learn,
    );
  }

  /** In order. A namespace is declared where it is first opened. */
  declarersOf(name: string): Declaration[] {
    return memoized(this.#declarers, name, () => {
      const opened = new Set<string>();
      const isNew = ({ isNamespace, scope }: Declaration): boolean =>
        !isNamespace || opened.size < opened.add(scope.path).size;
      const found: Declaration[] = [];
      for (const declarers of this.#declarersBySegment) {
        const some = declarers.get(name);
        if (some) for (const one of some) if (isNew(one)) found.push(one);
      }
      return found;
    });
  }

  mentionsOf(hash: number): number {
    return this.#mentions.reduce((sum, counts) => sum + counts.of(hash), 0);
  }
}
