// Tells the files that a step read as data, as `.incbin` does, from those that it read as source text or as options.
// Keys may leave out a source's comments, its search path and the checkout's path in it. Of data they may leave out nothing.
import path from 'node:path';
import { isInside } from '../base/files.ts';
import type { MaskedPath } from '../base/roots.ts';
import { withoutProcSelf } from './exempt.ts';
import { factName, type InputResolver, type ReadonlyFacts } from './facts.ts';
import type { Access, Trace } from './trace.ts';
import { pidsOf } from './wrappers.ts';

/** How often each file was opened for reading. */
export type OpenCounts = ReadonlyMap<MaskedPath, number>;

export interface TextReads {
  /** The opens that the step's preprocessor accounts for. */
  sources: OpenCounts;
  /** What the driver read to make its plan, which shows their whole effect. */
  optionFiles: ReadonlySet<MaskedPath>;
  /** The folders that the assembler searches. */
  searchPath: readonly string[];
}

const LIBRARY = /^\/.*\.so[.\d]*$/s;
const ASSEMBLER = /^(.*-)?as$/;
const GCC_FRONT_END = /^cc1(plus)?$/;

/** The opens of the files whose content is among `facts`. */
function* opensIn(resolver: InputResolver, { accesses }: Trace, facts: ReadonlyFacts): Generator<[MaskedPath, Access]> {
  for (const access of accesses) {
    const subject = access.kind === 'r' ? resolver.mask(withoutProcSelf(access.path)) : undefined;
    if (subject && facts.has(factName('file', subject))) yield [subject, access];
  }
}

export function openCounts(resolver: InputResolver, run: Trace, facts: ReadonlyFacts): OpenCounts {
  const counts = new Map<MaskedPath, number>();
  for (const [subject] of opensIn(resolver, run, facts)) counts.set(subject, (counts.get(subject) ?? 0) + 1);
  return counts;
}

/**
 * An assembler reads no source. clang holds its assembler, and opens a source no more often than its preprocessor does.
 * gcc's front end holds none, and opens a source again only to quote a line or to measure its indentation.
 */
export function readAsData(
  resolver: InputResolver,
  run: Trace,
  facts: ReadonlyFacts,
  text: TextReads,
): Set<MaskedPath> {
  const [assemblers, gccFrontEnds] = [pidsOf(run, ASSEMBLER), pidsOf(run, GCC_FRONT_END)];
  const isLoaded = (file: string): boolean =>
    LIBRARY.test(file) &&
    !text.searchPath.some((folder) => isInside(path.resolve(resolver.cwd, folder), path.resolve(file)));
  const opensLeft = new Map(text.sources);
  const data = new Set<MaskedPath>();
  for (const [subject, { path: file, pid = 0 }] of opensIn(resolver, run, facts)) {
    const left = opensLeft.get(subject) ?? 0;
    opensLeft.set(subject, left - 1);
    const isSource = gccFrontEnds.has(pid) ? text.sources.has(subject) : left > 0;
    const isText = !assemblers.has(pid) && (isSource || text.optionFiles.has(subject));
    if (!isText && !isLoaded(file)) data.add(subject);
  }
  return data;
}
