// Answers that are costly to find out, such as what a wrapper runs, kept in the store with the facts that they rest on.
import type { Digest } from '../base/digest.ts';
import type { Facts } from '../inputs/facts.ts';
import { type Found, type LookupScope, tryStoring } from './results.ts';
import type { Call } from './types.ts';

type Scope = Pick<Call, 'engine'> & LookupScope;

export function recall<T>(scope: Scope, key: Digest): Promise<Found<T> | undefined> {
  return scope.engine.results.find<T>(scope, key, { reach: 'local' });
}

/** The answer is neither shared nor exported. */
export async function remember(scope: Scope, key: Digest, facts: Facts, answer: unknown): Promise<void> {
  const { engine, settings } = scope;
  if (!settings.readonly)
    await tryStoring(engine, () => engine.results.save(scope, key, facts, answer, { local: true }));
}
