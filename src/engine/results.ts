// What a key leads to: a short list of results, each with the facts under which it is right.
// They are looked for in the store, then in the shared caches that the request's settings name.

import { LRUCache } from 'lru-cache';
import type { Digest } from '../base/digest.ts';
import type { Environment } from '../base/files.ts';
import type { Settings } from '../base/settings.ts';
import { type ConditionalInputs, eachFact, type Fact, type Facts, type InputResolver } from '../inputs/facts.ts';
import { UNREADABLE } from '../inputs/file-cache.ts';
import { addCandidate, type Candidate, digestsIn } from '../store/candidates.ts';
import type { Asker, SharedCaches } from '../store/remote/shared.ts';
import type { Local } from '../store/remote/tier.ts';
import { CREDENTIAL_VARIABLE, maySetRemote, SECRET_NAME } from '../store/remote/variables.ts';
import type { Store } from '../store/store.ts';
import { Bypass } from './bypass.ts';

export interface Found<T> {
  result: T;
  facts: readonly Fact[];
}

/**
 * A `foreign` result came from a shared cache or an import. Its digests are checked; whatever else
 * in it is used as a path must be checked here, against the request.
 */
export type Accept<T> = (result: T, foreign: boolean) => boolean;

/**
 * How the blobs of a result from a shared cache arrive: together before `find` returns (`eager`), or
 * each when the store is asked to read it (`lazy`). `local` asks no shared cache.
 */
export type Reach = 'eager' | 'lazy' | 'local';

/** What a look-up met on its way, for the record of the call. */
export interface Lookup {
  /** The facts of the results that do not hold here, newest first. */
  rejected: (readonly Fact[])[];
  /** A result is listed, but its files are gone. */
  lost: boolean;
  /** The blob of the facts of the result that was found. */
  facts?: Digest;
  /** Set when the result came from a shared cache: its blobs that were not in the store. */
  fetched?: Digest[];
}

export const newLookup = (): Lookup => ({ rejected: [], lost: false });

export interface LookupScope {
  settings: Settings;
  resolver: InputResolver;
  conditionalInputs: ConditionalInputs;
}

export interface FindOptions<T> {
  accept?: Accept<T>;
  /** The store's results for which this holds are tried first. */
  prefer?: Accept<T>;
  /** Gives what is recorded of one of the store's results whose facts do not hold. By default, those facts. */
  explain?(result: T, facts: readonly Fact[]): readonly Fact[];
  reach?: Reach;
  lookup?: Lookup;
}

/** Stores what it can. A full or read-only store must not fail a build. */
export async function tryStoring<T>(
  { counters }: Pick<Local, 'counters'>,
  write: () => T,
): Promise<Awaited<T> | undefined> {
  try {
    return await write();
  } catch {
    return void counters.add('store errors');
  }
}

const REMEMBERED_FACTS = 100_000;

/** A result with such a fact is only good at these very paths, or holds the digest of a secret. */
function isLocalOnly([kind, subject]: Fact): boolean {
  if (kind === 'env' || kind === 'variable') return CREDENTIAL_VARIABLE.test(subject) || SECRET_NAME.test(subject);
  return kind === 'environment' || (kind === 'given' && subject === 'roots');
}

function parseFacts(bytes: Buffer): Fact[] | undefined {
  const isFact = (fact: unknown): boolean =>
    Array.isArray(fact) && typeof fact[1] === 'string' && typeof fact[2] === 'string';
  try {
    const facts: Fact[] = JSON.parse(bytes.toString());
    const names = (subject: string): boolean => JSON.parse(subject).every((one: unknown) => typeof one === 'string');
    return facts.every((fact) => isFact(fact) && (!/^(copies|folders)$/.test(fact[0]) || names(fact[1])))
      ? facts
      : undefined;
  } catch {
    return undefined;
  }
}

function accepts<T>(accept: Accept<T>, result: T, foreign = false): boolean {
  try {
    return accept(result, foreign);
  } catch (error) {
    // A result from elsewhere may have any shape.
    if (foreign) return false;
    throw error;
  }
}

export class Results {
  readonly #parsed = new LRUCache<Digest, readonly Fact[]>({ maxSize: REMEMBERED_FACTS });
  readonly #store: Store;
  #shared: SharedCaches | undefined;

  constructor(
    private readonly local: Local,
    private readonly usesSharedCaches = true,
  ) {
    this.#store = local.store;
  }

  get pendingUploads(): number {
    return this.#shared?.pendingUploads ?? 0;
  }

  get uploadsUnderWay(): number {
    return this.#shared?.uploadsUnderWay ?? 0;
  }

  /** The newest result that `accept` allows and whose facts hold. */
  async find<T>(
    { settings, resolver, conditionalInputs }: LookupScope,
    key: Digest,
    { accept = (): boolean => true, prefer, explain, reach = 'eager', lookup = newLookup() }: FindOptions<T> = {},
  ): Promise<Found<T> | undefined> {
    const holding = async (digest: Digest, own?: T): Promise<readonly Fact[] | undefined> => {
      const facts = await this.factsOf(digest);
      if (facts && !(await resolver.holds(facts, conditionalInputs)))
        return void lookup.rejected.push((own && explain?.(own, facts)) || facts);
      // This matters only if the search fails, which then means that the result's blobs are gone.
      lookup.lost = true;
      lookup.facts = digest;
      return facts;
    };
    const listed = this.#store.readEntry<Candidate<T>[]>(key) ?? [];
    const rank = ({ result, foreign }: Candidate<T>): number => Number(!prefer || !accepts(prefer, result, foreign));
    for (const { facts: digest, result, foreign, blobs } of listed.toSorted((a, b) => rank(a) - rank(b))) {
      const facts = await holding(digest, foreign ? undefined : result);
      // One whose blobs were evicted or never fetched may still be whole in a shared cache.
      const whole = (): boolean => (blobs ?? []).every((blob) => this.#store.touch(blob));
      if (facts && accepts(accept, result, foreign) && whole()) return { result, facts };
    }
    const asker = reach === 'local' || 'roots' in conditionalInputs ? undefined : this.#asker(settings, resolver.env);
    if (!asker) return undefined;
    let facts: readonly Fact[] | undefined;
    const holds = async (digest: Digest): Promise<boolean> => {
      facts = await holding(digest);
      return facts !== undefined;
    };
    let absent: Digest[] = [];
    const acceptShared = (result: T): boolean => {
      absent = [...digestsIn(result)].filter((digest) => !this.#store.holds(digest));
      return accepts(accept, result, true);
    };
    const search = { holds, accept: acceptShared, lazy: reach === 'lazy' };
    const found = await (await this.#open()).find(asker, key, search);
    if (found) lookup.fetched = absent;
    return found && facts && { result: found.result, facts };
  }

  /**
   * The result's blobs must be in the store, each named by a `digest` field. It goes, in the background,
   * to the request's shared caches; a `local` one is neither shared nor exported.
   * Gives the digest of the facts.
   */
  async save<T>(
    { settings, resolver }: Omit<LookupScope, 'conditionalInputs'>,
    key: Digest,
    facts: Facts,
    result: T,
    { variant = '', local = false }: { variant?: string | undefined; local?: boolean } = {},
  ): Promise<Digest> {
    const store = this.#store;
    const sorted = [...eachFact(facts)].sort((a, b) => ((a[0] === b[0] ? a[1] < b[1] : a[0] < b[0]) ? -1 : 1));
    const unreadable = sorted.find(([, , value]) => value === UNREADABLE);
    if (unreadable) throw new Bypass('a file cannot be read', unreadable[1]);
    const candidate = { facts: await store.putBytes(Buffer.from(JSON.stringify(sorted))), variant, result };
    if (local || sorted.some(isLocalOnly)) {
      addCandidate(store, key, candidate);
      return candidate.facts;
    }
    const portable = { ...candidate, blobs: [...digestsIn(result)].filter((digest) => store.touch(digest)) };
    addCandidate(store, key, portable);
    const asker = this.#asker(settings, resolver.env);
    if (asker) (await this.#open()).share(asker, key, portable);
    return candidate.facts;
  }

  /** Connects to the shared caches ahead of the first look-up. */
  async connect(settings: Settings, env: Environment): Promise<void> {
    try {
      const asker = this.#asker(settings, env);
      if (asker) (await this.#open()).connect(asker);
    } catch {
      // The first look-up reports it.
    }
  }

  /** Resolves to the number of uploads that had to be given up. */
  async finishUploads(withinMs: number): Promise<number> {
    return (await this.#shared?.finishUploads(withinMs)) ?? 0;
  }

  /** Call before the process exits. */
  async disconnect(): Promise<void> {
    await this.#shared?.close();
  }

  #asker(settings: Settings, env: Environment): Asker | undefined {
    return this.usesSharedCaches && maySetRemote(settings, env) ? { settings, env } : undefined;
  }

  async #open(): Promise<SharedCaches> {
    if (this.#shared) return this.#shared;
    const { SharedCaches } = await import('../store/remote/shared.ts');
    this.#shared ??= new SharedCaches(this.local);
    return this.#shared;
  }

  async factsOf(digest: Digest): Promise<readonly Fact[] | undefined> {
    const known = this.#parsed.get(digest);
    if (known) return this.#store.touch(digest) ? known : undefined;
    const bytes = await this.#store.readBytes(digest);
    const facts = bytes && parseFacts(bytes);
    if (facts) this.#parsed.set(digest, facts, { size: facts.length + 1 });
    return facts;
  }
}
