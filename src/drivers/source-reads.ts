// Which opens of a compile read source text. A root's path in a source is harmless unless it reaches the tokens,
// so only a source's digest may leave that path out.
import fs from 'node:fs';
import { asText, type ByteString, type MaskedPath } from '../base/roots.ts';
import type { OpenCounts } from '../inputs/data-reads.ts';
import { filesIn, type InputResolver, type ReadonlyFacts } from '../inputs/facts.ts';

/** No macro can make a directive, so its name stands after a `#`, in some spelling, or after a comment. */
const EMBED = /(#|%:|\?\?=|\*\/)[ \t\f\v]*embed\b/;

export const hasEmbedDirective = (source: string): boolean =>
  EMBED.test(source.replace(/(?:\\|\?\?\/)[ \t]*(?:\r\n?|\n)/g, ''));

const anyNumberOf = (files: readonly MaskedPath[]): OpenCounts =>
  new Map(files.map((file) => [file, Number.POSITIVE_INFINITY]));

/**
 * For a preprocessor, given the names in its line markers. It may `#embed` a file that it has also entered, and clang
 * opens such a file once. So where any source has that directive, all count as data.
 */
export function enteredSources(resolver: InputResolver, names: readonly ByteString[]): OpenCounts {
  const sources = names.map((name) => resolver.mask(asText(name)));
  const embeds = (source: MaskedPath): boolean => {
    const file = resolver.locate(source);
    return (
      resolver.files.derive(file, 'embeds', () => String(hasEmbedDirective(fs.readFileSync(file, 'latin1')))) === 'true'
    );
  };
  const areData = sources.some((source) => resolver.rootsMaskedIn(source).length > 0) && sources.some(embeds);
  return anyNumberOf(areData ? [] : sources);
}

/** For a compiler whose key leaves no search path out, given the facts of its preprocessors. */
export const preprocessedFiles = (facts: ReadonlyFacts): OpenCounts => anyNumberOf(filesIn(facts));

export interface Opened {
  facts: ReadonlyFacts;
  /** `reopened` has the files that it opened more than once. */
  notes: { reopened: Record<string, number> };
}

/** For a compiler that opens what these preprocessors did, as often as they did. */
export function opensOf(passes: readonly Opened[]): OpenCounts {
  const counts = new Map<MaskedPath, number>();
  for (const { facts, notes } of passes) {
    const reopened = new Map(Object.entries(notes.reopened));
    for (const file of filesIn(facts)) counts.set(file, (counts.get(file) ?? 0) + (reopened.get(file) ?? 1));
  }
  return counts;
}
