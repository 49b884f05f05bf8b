// Why a call found no whole result. Files are compared before anything runs, and the causes are chosen afterwards.
import type { Lookup, Results } from '../engine/results.ts';
import type { CallKey, Context, KeyBreakdown } from '../engine/types.ts';
import type { Facts } from '../inputs/facts.ts';
import { type Comparison, causesOf, compare } from './changes.ts';
import type { Cause } from './format.ts';
import { changedParts } from './key-breakdown.ts';
import type { EarlierCall } from './key-history.ts';
import type { Records } from './records.ts';

export interface Keyed extends CallKey {
  context: Context;
}

export interface Evidence {
  earlierCall?: EarlierCall | undefined;
  /** The earlier call made another output of the same source. */
  borrowed: boolean;
  keyChanges: Cause[];
  comparison?: Comparison | undefined;
  lost: boolean;
}

/** These follow from a change of output or options, and add nothing to it. */
const FOLLOWS = /^(unit|architectures)$/;
const NAMES_OUTPUT = /^(-o|-M[FTQ]|--output-file)\b/;

function nearest(relatives: EarlierCall[], outline: KeyBreakdown): EarlierCall | undefined {
  const distances = relatives.map((one) => ({ one, distance: changedParts(one.outline, outline).length }));
  return distances.sort((a, b) => a.distance - b.distance)[0]?.one;
}

export async function gather(
  { records, results }: { records: Records; results: Results },
  keyed: Keyed,
  slot: string,
  origin: string | undefined,
  { rejected, lost }: Lookup,
): Promise<Evidence> {
  const { resolver, conditionalInputs } = keyed.context;
  const own = await records.latest(slot);
  const outline = keyed.breakdown();
  // Variants of one source that a build makes side by side are not earlier versions of each other.
  const relatives = own || rejected.length > 0 || lost ? [] : await records.relatives(keyed.family());
  const earlierCall =
    own ??
    nearest(
      relatives.filter((one) => one.origin !== origin),
      outline,
    );
  const facts = earlierCall?.facts && (await results.factsOf(earlierCall.facts));
  return {
    earlierCall,
    borrowed: earlierCall !== own,
    keyChanges: earlierCall && earlierCall.key !== keyed.key ? changedParts(earlierCall.outline, outline) : [],
    comparison: compare(resolver, conditionalInputs, facts ? [facts] : earlierCall?.facts ? [] : rejected.slice(0, 4)),
    lost,
  };
}

/** `fresh` are the facts of the run, and `ofSteps` the changed files that its steps met. */
export function judge({ context }: Keyed, evidence: Evidence, fresh: Facts | undefined, ofSteps: Cause[]): Cause[] {
  const { earlierCall, borrowed, keyChanges, comparison, lost } = evidence;
  const ofFacts = comparison ? causesOf(context.resolver, comparison, fresh) : [];
  const all = [
    ...keyChanges,
    ...ofFacts.filter(({ kind }) => keyChanges.length === 0 || !FOLLOWS.test(kind)),
    ...(earlierCall?.facts || (earlierCall && borrowed) ? [] : ofSteps),
  ];
  const telling = all.filter(({ kind, from, to }) => kind !== 'flag' || !NAMES_OUTPUT.test(to ?? from ?? ''));
  const causes = telling.length > 0 ? telling : all;
  if (earlierCall?.notStored && !borrowed && keyChanges.length === 0)
    causes.push({ kind: 'unstored', subject: earlierCall.notStored });
  if (causes.length > 0) return causes;
  return [{ kind: lost || (earlierCall && !earlierCall.notStored) ? 'evicted' : 'new' }];
}
