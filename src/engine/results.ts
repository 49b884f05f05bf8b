// What a key leads to: a short list of results, each with the facts under which it is right.
import type { Digest } from '../base/digest.ts';
import { Lru } from '../base/lru.ts';
import type { Store } from '../store/store.ts';
import { eachFact, type Fact, type Facts, type Givens, type World } from './facts.ts';

interface Candidate<T> {
  /** A blob holding the facts as JSON. */
  facts: Digest;
  /** Tells apart results that have the same facts. */
  variant: string;
  result: T;
}

export interface Found<T> {
  result: T;
  facts: readonly Fact[];
}

const MAX_CANDIDATES = 12;
const REMEMBERED_FACTS = 100_000;

export class Results {
  readonly #parsed = new Lru<Digest, readonly Fact[]>(REMEMBERED_FACTS);

  constructor(private readonly store: Store) {}

  /** The newest result that `accept` allows and whose facts hold. */
  async find<T>(
    key: Digest,
    world: World,
    givens: Givens,
    accept: (result: T) => boolean,
  ): Promise<Found<T> | undefined> {
    for (const candidate of this.store.readEntry<Candidate<T>[]>(key) ?? []) {
      const facts = await this.#facts(candidate.facts);
      if (facts && !world.firstChange(facts, givens) && accept(candidate.result))
        return { result: candidate.result, facts };
    }
    return undefined;
  }

  /** Writers that race may drop each other's candidate, which costs a miss and nothing else. */
  async save<T>(key: Digest, facts: Facts, result: T, variant = ''): Promise<void> {
    const sorted = [...eachFact(facts)].sort((a, b) => (a[0] + a[1] < b[0] + b[1] ? -1 : 1));
    const digest = await this.store.putBytes(Buffer.from(JSON.stringify(sorted)));
    const others = (this.store.readEntry<Candidate<T>[]>(key) ?? []).filter(
      (other) => other.facts !== digest || other.variant !== variant,
    );
    this.store.writeEntry(key, [{ facts: digest, variant, result }, ...others].slice(0, MAX_CANDIDATES));
  }

  async #facts(digest: Digest): Promise<readonly Fact[] | undefined> {
    const known = this.#parsed.get(digest);
    if (known) return this.store.keep(digest) ? known : undefined;
    const bytes = await this.store.readBytes(digest);
    if (!bytes) return undefined;
    const facts = JSON.parse(bytes.toString()) as Fact[];
    return this.#parsed.set(digest, facts, facts.length);
  }
}
