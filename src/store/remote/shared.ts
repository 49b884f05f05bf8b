// The shared caches of a store: looks through a request's tiers in order, and sends results to them.
import pLimit from 'p-limit';
import type { Digest } from '../../base/digest.ts';
import type { Environment } from '../../base/files.ts';
import { type Settings, sharesSource } from '../../base/settings.ts';
import { addCandidate, mayHoldSource, type Portable } from '../candidates.ts';
import { signEntry, verifyEntry } from '../signature.ts';
import type { Sink } from './backend.ts';
import { locationsOf } from './configure.ts';
import { PATIENCE } from './link.ts';
import type { Location } from './location.ts';
import { type Local, Tier } from './tier.ts';

export interface Asker {
  settings: Settings;
  env: Environment;
}

export interface Search<T> {
  /** Whether the observed inputs in this blob still match. The blob is already in the local store. */
  holds(facts: Digest): Promise<boolean>;
  /** Whether to use the result. Called once its blobs are in the store or registered as lazy blobs. */
  accept(result: T): boolean;
  /** Download each blob only when something reads it. */
  lazy: boolean;
}

const MAX_TIERS = 32;
/** For one result, which may be a folder of thousands of files. */
const DOWNLOADS_AT_ONCE = 32;

function recipients(tiers: Tier[], candidate: Portable, settings: Settings): Tier[] {
  return mayHoldSource(candidate) && !sharesSource(settings) ? [] : tiers.filter(({ link }) => link.writable);
}

export class SharedCaches {
  readonly #tiers = new Map<string, Tier>();
  #finishing: Promise<number> | undefined;

  constructor(private readonly local: Local) {}

  get pendingUploads(): number {
    return [...this.#tiers.values()].reduce((sum, { uploads }) => sum + uploads.pending, 0);
  }

  get uploadsUnderWay(): number {
    return [...this.#tiers.values()].reduce((sum, { uploads }) => sum + uploads.underWay, 0);
  }

  /** Loads the back ends and connects, so that the first compile does not wait for that. */
  connect(asker: Asker): void {
    for (const { link } of this.#tiersOf(asker)) void link.check(PATIENCE.lookup, false);
  }

  /** A hit is copied to the store and to the nearer tiers. */
  async find<T>(asker: Asker, key: Digest, search: Search<T>): Promise<Portable<T> | undefined> {
    const { store, counters } = this.local;
    const tiers = this.#tiersOf(asker);
    for (const [at, tier] of tiers.entries()) {
      const hit = await this.#findIn(tier, key, search, asker.settings.team_key);
      if (!hit) continue;
      counters.add('remote hits');
      if (asker.settings.readonly) return hit.candidate;
      try {
        addCandidate(store, key, hit.candidate);
      } catch {
        counters.add('store errors');
      }
      // Nearer tiers get the candidate's line unchanged, with its original signature or none.
      for (const { uploads } of recipients(tiers.slice(0, at), hit.candidate, asker.settings))
        uploads.add({ key, ...hit, replace: false });
      return hit.candidate;
    }
    if (tiers.length > 0) counters.add('remote misses');
    return undefined;
  }

  /** Queues the uploads and returns at once. */
  share(asker: Asker, key: Digest, candidate: Portable): void {
    const { team_key, recache } = asker.settings;
    const tiers = recipients(this.#tiersOf(asker), candidate, asker.settings);
    const line = tiers.length > 0 ? signEntry(key, candidate, team_key) : '';
    for (const { uploads } of tiers) uploads.add({ key, candidate, line, replace: recache });
  }

  /** Waits for pending uploads. Resolves to the number that were dropped during the wait. */
  finishUploads(withinMs: number): Promise<number> {
    const finish = ({ uploads }: Tier): Promise<number> => uploads.finish(Date.now() + withinMs);
    this.#finishing ??= Promise.all([...this.#tiers.values()].map(finish)).then((counts) => {
      this.#finishing = undefined;
      return counts.reduce((sum, count) => sum + count, 0);
    });
    return this.#finishing;
  }

  async close(): Promise<void> {
    await Promise.all([...this.#tiers.values()].map(({ link }) => link.close()));
    this.#tiers.clear();
  }

  async #findIn<T>(
    tier: Tier,
    key: Digest,
    search: Search<T>,
    teamKey: string | undefined,
  ): Promise<{ candidate: Portable<T>; line: string } | undefined> {
    const { store } = this.local;
    const entry = await tier.entry(key);
    if (!entry) return undefined;
    const offers = entry.lines.flatMap((line) => {
      const candidate = verifyEntry(key, line, teamKey);
      if (typeof candidate !== 'string') return [{ candidate: candidate as Portable<T>, line }];
      tier.report({ kind: candidate, message: `a result in entry ${key}` });
      return [];
    });
    const [newest] = offers;
    if (newest && newest.line === entry.lines[0] && entry.facts.length > 0 && !store.holds(newest.candidate.facts)) {
      // If the attached copy is damaged, the blob is downloaded below.
      const attached = (sink: Sink): boolean => {
        sink(entry.facts);
        return true;
      };
      await store.receive(newest.candidate.facts, attached).catch(() => {});
    }
    for (const [at, offer] of offers.entries()) {
      const { facts, blobs, result } = offer.candidate;
      // The newest candidate did not match. Fetch the input lists of all the older ones in one round trip.
      if (at === 1) for (const { candidate } of offers.slice(2)) void tier.download(candidate.facts);
      if (!(await tier.download(facts)) || !(await search.holds(facts))) continue;
      if (await this.#takes(tier, blobs, search.lazy, () => search.accept(result))) return offer;
    }
    return undefined;
  }

  /** Registers the result's missing blobs as lazy blobs and asks `accept`. A rejected result downloads nothing. */
  async #takes(tier: Tier, blobs: Digest[], lazy: boolean, accept: () => boolean): Promise<boolean> {
    const { store } = this.local;
    const missing = blobs.filter((digest) => !store.holds(digest));
    // If one lazy blob fails to download, the request restarts and must not rely on the other lazy blobs.
    const fetch = async (digest: Digest): Promise<boolean> => {
      const arrived = await tier.download(digest);
      if (!arrived) store.forgetLazyBlobs();
      return arrived;
    };
    const fresh = missing.filter((digest) => !store.touch(digest));
    for (const digest of fresh) store.registerLazyBlob(digest, () => fetch(digest));
    if (!accept()) {
      store.forgetLazyBlobs(fresh);
      return false;
    }
    return (lazy && !tier.wary) || (await pLimit(DOWNLOADS_AT_ONCE).map(missing, fetch)).every(Boolean);
  }

  #tiersOf({ settings, env }: Asker): Tier[] {
    return locationsOf(settings, env).map((location) => this.#tierAt(location, env, settings.remote_timeout));
  }

  /** Requests share a connection only if they would use the same credentials. */
  #tierAt(location: Location, env: Environment, timeoutMs: number): Tier {
    const aws = location.kind === 's3' ? Object.entries(env).filter(([name]) => /^(AWS_|HOME$)/.test(name)) : [];
    const identity = JSON.stringify([location, aws.sort(), timeoutMs]);
    const tier = this.#tiers.get(identity) ?? new Tier(this.local, location, env, timeoutMs);
    this.#tiers.delete(identity);
    this.#tiers.set(identity, tier);
    // Each new token makes another tier, so close the least recently used idle ones.
    for (const [other, { link, uploads }] of this.#tiers) {
      if (this.#tiers.size <= MAX_TIERS) break;
      if (uploads.pending > 0 || other === identity) continue;
      this.#tiers.delete(other);
      void link.close();
    }
    return tier;
  }
}
