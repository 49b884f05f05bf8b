// The entry of a result's key: a short list of candidates, newest first.
import { type Digest, isDigest } from '../base/digest.ts';
import type { Store } from './store.ts';

export interface Candidate<T = unknown> {
  /** The digest of a JSON blob that lists the observed inputs under which the result is valid. */
  facts: Digest;
  /** Distinguishes results that have the same observed inputs. */
  variant: string;
  result: T;
  /** The blobs that the result names. Absent from a result that must not leave this machine. */
  blobs?: Digest[];
  /** The candidate came from a shared cache or an import, so the file names in it are untrusted. */
  foreign?: boolean;
}

export type Portable<T = unknown> = Candidate<T> & { blobs: Digest[] };

export const MAX_CANDIDATES = 12;

export function isPortable(value: unknown): value is Portable {
  const { facts, variant, blobs } = (value ?? {}) as Partial<Candidate>;
  return isDigest(facts) && typeof variant === 'string' && Array.isArray(blobs) && blobs.every(isDigest);
}

/**
 * Whether it is a step's result (engine/step.ts; only those have `positional`) that is not marked as generated code.
 * Earlier releases marked none.
 */
export function mayHoldSource({ result }: Candidate): boolean {
  const { positional, isCode } = (result ?? {}) as { positional?: boolean; isCode?: boolean };
  return positional !== undefined && isCode !== true;
}

/** Every `digest` field, at any depth. Not all of them name blobs. */
export function digestsIn(value: unknown, found = new Set<Digest>()): Set<Digest> {
  if (typeof value !== 'object' || value === null) return found;
  for (const [name, inner] of Object.entries(value)) {
    if (name === 'digest' && isDigest(inner)) found.add(inner);
    else digestsIn(inner, found);
  }
  return found;
}

/** Writers that race may drop each other's candidate, which costs a miss and nothing else. */
export function addCandidate(store: Store, key: Digest, candidate: Candidate): void {
  const others = (store.readEntry<Candidate[]>(key) ?? []).filter(
    (other) => other.facts !== candidate.facts || other.variant !== candidate.variant,
  );
  store.writeEntry(key, [candidate, ...others].slice(0, MAX_CANDIDATES));
}
