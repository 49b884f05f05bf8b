// Why a call found no whole result. Files are compared before anything runs, and the causes are chosen afterwards.
import type { Digest } from '../base/digest.ts';
import { isInstalled } from '../base/roots.ts';
import type { Lookup, Results } from '../engine/results.ts';
import type { CallKey, Context, KeyBreakdown } from '../engine/types.ts';
import type { Facts } from '../inputs/facts.ts';
import { MAX_CANDIDATES } from '../store/candidates.ts';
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
  /** The cause to give if no other is found. */
  absence: Cause;
}

/** These follow from a change of output or options, and add nothing to it. */
const FOLLOWS = /^(unit|architectures)$/;
const NAMES_OUTPUT = /^(-o|-M[FTQ]|--output-file)\b/;
const ARCHITECTURE_OPTION = /^--?([a-z-]*arch|code|gencode|generate-code|gpu-\w+|mcpu|amdgpu-target)(=|$)/;
const NAMES_ARCHITECTURE = /(?<![a-z\d])((sm|compute|lto)_\d+[a-z]?|gfx\d[\da-f]{2,3})(?![a-z\d])/g;

function architecturesIn({ words }: KeyBreakdown): string {
  const options = words.filter((word, at) => [word, words[at - 1] ?? ''].some((one) => ARCHITECTURE_OPTION.test(one)));
  return [...new Set(options.join(' ').match(NAMES_ARCHITECTURE))].sort().join();
}

/** The most similar compile for the same architectures. */
function nearest(relatives: EarlierCall[], outline: KeyBreakdown): EarlierCall | undefined {
  const distances = relatives
    .filter((one) => architecturesIn(one.outline) === architecturesIn(outline))
    .map((one) => ({ one, distance: changedParts(one.outline, outline).length }));
  return distances.sort((a, b) => a.distance - b.distance)[0]?.one;
}

const differsInProject = ({ changes }: Comparison): boolean =>
  changes.some(
    ([[kind, subject]]) => /^(file|kind)$/.test(kind) && !isInstalled(subject) && !subject.startsWith('\0E'),
  );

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
  const family = keyed.family();
  const namesakes = own ? [] : await records.relatives(family);
  // Variants of one source that a build makes side by side are not earlier versions of each other.
  const ofEarlierBuilds = namesakes.filter((one) => one.family === family && one.origin !== origin);
  const earlierCall = own ?? (rejected.length > 0 || lost ? undefined : nearest(ofEarlierBuilds, outline));
  const facts = earlierCall?.facts && (await results.factsOf(earlierCall.facts));
  const others = earlierCall?.facts ? [] : rejected.slice(0, 4);
  const comparison = compare(resolver, conditionalInputs, facts ? [facts] : others);
  // Another file with this one's name and text has the same key, and its own headers.
  const hasTwin = ofEarlierBuilds.length === 0 && namesakes.some(({ key }) => key === keyed.key);
  const isOfAnotherFile = hasTwin && comparison && differsInProject(comparison);
  return {
    earlierCall,
    borrowed: earlierCall !== own,
    keyChanges: earlierCall && earlierCall.key !== keyed.key ? changedParts(earlierCall.outline, outline) : [],
    comparison: isOfAnotherFile ? undefined : comparison,
    absence: absenceOf(keyed.key, earlierCall, { rejected, lost: lost || Boolean(earlierCall?.facts && !facts) }),
  };
}

/** Why a key has no result, when nothing is seen to have changed. An eviction is blamed only if something stored is gone. */
export function absenceOf(
  key: Digest,
  earlier: Pick<EarlierCall, 'key' | 'notStored'> | undefined,
  { rejected, lost }: Lookup,
): Cause {
  if (lost) return { kind: 'evicted' };
  if (!earlier || earlier.notStored) return { kind: 'new' };
  if (earlier.key !== key) return { kind: 'key' };
  return { kind: rejected.length === 0 ? 'evicted' : rejected.length >= MAX_CANDIDATES ? 'displaced' : 'key' };
}

/** `fresh` are the facts of the run, and `ofSteps` the changed files that its steps met. */
export function judge({ context }: Keyed, evidence: Evidence, fresh: Facts | undefined, ofSteps: Cause[]): Cause[] {
  const { earlierCall, borrowed, keyChanges, comparison, absence } = evidence;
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
  return causes.length > 0 ? causes : [absence];
}
