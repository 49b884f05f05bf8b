// What an action depended on, kept as blobs so that a build can refer to it by digest.
import type { Digest } from '../../base/digest.ts';
import { statOf } from '../../base/files.ts';
import { isInstalled } from '../../base/roots.ts';
import type { CallResult } from '../../engine/call.ts';
import { tryStoring } from '../../engine/results.ts';
import type { Context } from '../../engine/types.ts';
import { withoutProcSelf } from '../../inputs/exempt.ts';
import { type Fact, isOfRoot } from '../../inputs/facts.ts';
import type { Candidate } from '../../store/candidates.ts';
import { type Store, TOUCH_AFTER_MS } from '../../store/store.ts';
import type { ActionRecord } from '../rpc.ts';

/** The facts about the system and the toolchain, which many actions have in common, then the rest. */
export function commonAndOwn(facts: Iterable<Fact>): [Fact[], Fact[]] {
  const lists: [Fact[], Fact[]] = [[], []];
  for (const fact of facts) {
    const [kind, subject] = fact;
    // These say where else a result may be used, and an up-to-date record is used only where it was made.
    if (kind === 'given' || isOfRoot(kind) || kind === 'env') continue;
    lists[isInstalled(subject) ? 0 : 1].push(fact);
  }
  return lists;
}

/** Undefined unless the action made one output, and its result may be stored. */
export async function recordAction(
  { engine, resolver, settings }: Context,
  key: Digest,
  { facts, outputs: [made, another], stamps: held = [] }: CallResult,
): Promise<ActionRecord | undefined> {
  const digest = made?.digest;
  if (!facts || !digest || another || settings.readonly) return undefined;
  // A restored result gets its sources' present times, but an output that is up to date is left as it is.
  const stamps = held.map(([file]): Fact => {
    const subject = resolver.mask(withoutProcSelf(resolver.roots.text.expand(file)));
    return ['stamp', subject, resolver.valueOf('stamp', subject)];
  });
  // Sorted, so that actions with the same facts share a blob.
  const sorted = resolver.inThisEnvironment([...facts, ...stamps]).sort((a, b) => (a[0] + a[1] < b[0] + b[1] ? -1 : 1));
  return tryStoring(engine, async () => ({
    roots: Object.fromEntries(resolver.roots.list),
    facts: await Promise.all(
      commonAndOwn(sorted).map((list) => engine.store.putBytes(Buffer.from(JSON.stringify(list)))),
    ),
    output: made.path,
    digest,
    key,
  }));
}

type Use = [key: Digest, output: Digest];

/**
 * Returns a blob that lists the steps' results. An up-to-date record spares a build from looking them up, but they must
 * still count as used: `kiln cache export` writes what was used, and eviction removes what was not.
 */
export function listUses(store: Store, actionRecords: readonly ActionRecord[]): Promise<Digest> {
  const uses = actionRecords.map(({ key, digest }): Use => [key, digest]);
  return store.putBytes(Buffer.from(JSON.stringify(uses)));
}

/** The list's own time of last use says whether this is due, so most builds pay one `stat`. */
export async function markUsed(store: Store, list: Digest): Promise<void> {
  const usedAt = statOf(store.fileOf('blobs', list))?.mtimeMs ?? 0;
  if (usedAt >= store.markedAt && Date.now() - usedAt < TOUCH_AFTER_MS) return;
  const uses: Use[] = JSON.parse((await store.readBytes(list))?.toString() ?? '[]');
  for (const [key, output] of uses) {
    for (const { facts, blobs = [] } of store.readEntry<Candidate[]>(key) ?? []) {
      if (blobs.includes(output)) for (const digest of [facts, ...blobs]) store.touch(digest);
    }
  }
}
