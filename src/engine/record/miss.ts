// Why a call found no whole result. The evidence is taken before anything runs, and judged afterwards.
import type { Digest } from '../../base/digest.ts';
import type { Facts } from '../facts.ts';
import type { Lookup } from '../results.ts';
import type { Context } from '../session.ts';
import { type Comparison, causesOf, compare } from './changes.ts';
import type { Cause } from './format.ts';
import { changedParts, type Outline } from './outline.ts';
import type { Precedent } from './precedents.ts';

/** A call's key, and what the call is compared by. */
export interface Keyed {
  context: Pick<Context, 'world' | 'givens' | 'settings'>;
  key: Digest;
  outline(): Outline;
  /** Names the source, alike in every checkout of its project. */
  family(): string;
}

export interface Evidence {
  precedent?: Precedent | undefined;
  /** The precedent is that of another output. */
  borrowed: boolean;
  keyChanges: Cause[];
  comparison?: Comparison | undefined;
  lost: boolean;
}

/** These follow from a change of output or options, and add nothing to it. */
const FOLLOWS = /^(unit|architectures)$/;
const NAMES_OUTPUT = /^(-o|-M[FTQ]|--output-file)\b/;

function nearest(relatives: Precedent[], outline: Outline): Precedent | undefined {
  const distances = relatives.map((one) => ({ one, distance: changedParts(one.outline, outline).length }));
  return distances.sort((a, b) => a.distance - b.distance)[0]?.one;
}

export async function gather(
  { journal, results }: Context['engine'],
  keyed: Keyed,
  slot: string,
  origin: string | undefined,
  { rejected, lost }: Lookup,
): Promise<Evidence> {
  const { world, givens } = keyed.context;
  const own = journal.precedents.latest(slot);
  const outline = keyed.outline();
  // Variants of one source that a build makes side by side are not earlier versions of each other.
  const relatives = (): Precedent[] =>
    journal.precedents.relatives(keyed.family()).filter((one) => one.origin !== origin);
  const precedent = own ?? (rejected.length > 0 || lost ? undefined : nearest(relatives(), outline));
  const facts = precedent?.facts && (await results.factsOf(precedent.facts));
  return {
    precedent,
    borrowed: precedent !== own,
    keyChanges: precedent && precedent.key !== keyed.key ? changedParts(precedent.outline, outline) : [],
    comparison: compare(world, givens, facts ? [facts] : precedent?.facts ? [] : rejected.slice(0, 4)),
    lost,
  };
}

/** `fresh` are the facts of the run, and `ofSteps` the changed files that its steps met. */
export function judge({ context }: Keyed, evidence: Evidence, fresh: Facts | undefined, ofSteps: Cause[]): Cause[] {
  const { precedent, borrowed, keyChanges, comparison, lost } = evidence;
  const ofFacts = comparison ? causesOf(context.world, comparison, fresh) : [];
  const all = [
    ...keyChanges,
    ...ofFacts.filter(({ kind }) => keyChanges.length === 0 || !FOLLOWS.test(kind)),
    ...(precedent?.facts || (precedent && borrowed) ? [] : ofSteps),
  ];
  const telling = all.filter(({ kind, from, to }) => kind !== 'flag' || !NAMES_OUTPUT.test(to ?? from ?? ''));
  const causes = telling.length > 0 ? telling : all;
  if (precedent?.notStored && !borrowed && keyChanges.length === 0)
    causes.push({ kind: 'unstored', subject: precedent.notStored });
  if (causes.length > 0) return causes;
  return [{ kind: lost || (precedent && !precedent.notStored) ? 'evicted' : 'new' }];
}
