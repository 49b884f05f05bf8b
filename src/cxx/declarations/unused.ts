// Finds the declarations in a project's headers that a translation unit does not use, and takes them out of its text.

import { digestOf } from '../../base/digest.ts';
import { memoized } from '../../base/memoize.ts';
import type { Roots } from '../../base/roots.ts';
import type { Outline } from '../../engine/types.ts';
import { END, hashOf, Lexer, PUNCTUATOR, tokensIn, WordCounts } from '../lexer.ts';
import { markerAt } from '../markers.ts';
import { type Partition, Piece, type SourceFile } from '../pieces.ts';
import { KNOWN_TO_COMPILERS } from './known-names.ts';
import { hasPlainForm, inStd, type Meaning, Meanings } from './meaning.ts';
import { allOf } from './pragmas.ts';
import type { Declaration, Segment } from './split.ts';
import { Unit } from './unit.ts';
import { mayDefineUnnamedType } from './unnamed.ts';

export interface Declarations {
  /** Identifies each plain declaration in the project's headers, with all that its messages could depend on. */
  plain: string[];
  /** Those of them that are unused. */
  unused: string[];
  outline: Outline;
}

export interface Reduced {
  /** Without the unused declarations, but with their lines and line markers. */
  pieces: Piece[];
  declarations: Declarations;
  /** The lines that hold only unused declarations, by file name. */
  unusedLines: Map<string, Set<number>>;
}

/** The source lines of a declaration, for a compiler that reads those. */
export type SourceOf = (file: string, firstLine: number, lastLine: number) => string;

interface Candidate {
  declaration: Declaration;
  meaning: Meaning;
  id: string;
}

const ID_LENGTH = 20;
const SMALL_SHARE = 0.05;
const words = new WeakMap<Declaration, number[]>();

const idOf = (parts: string[]): string => digestOf(parts.join('\n')).slice(0, ID_LENGTH);

/** A marker that names a file keeps only its flags. Any other directive stays whole. */
function withoutPlace(directive: string): string {
  const marker = markerAt(directive, 0);
  return marker?.file === undefined ? directive : `#${marker.flags}`;
}

/** Null if the declaration must stay in the key even where it is never named. */
function candidateOf(declaration: Declaration, meanings: Meanings): Candidate | null {
  const meaning = !inStd(declaration) && meanings.of(declaration);
  if (!meaning || meaning.declaresInPassing) return null;
  const { segment, start, end, scope, pragmas, startsInSystemHeader } = declaration;
  // Compilers keep quiet about the tokens that a line marker gives to a system header.
  const markers = segment.text.slice(start, end).replace(/^#.*/gm, withoutPlace);
  const parts = [meaning.digest, scope.openers, allOf(pragmas), `${startsInSystemHeader} ${markers}`];
  if ([...meaning.entities.keys()].some((name) => KNOWN_TO_COMPILERS.test(name))) return null;
  for (const name of [...meaning.entities.keys(), ...meaning.innerNames]) {
    // An earlier declaration of the same name, in any namespace, may conflict with this one or be shadowed by it.
    const earlier = meanings.declarersBefore(declaration, name);
    if (!earlier) return null;
    parts.push(...earlier.map((one) => one.scope.openers + meanings.digestOf(one)));
  }
  return { declaration, meaning, id: idOf(parts) };
}

/** Hashes of the declaration's identifiers and literals. */
function wordsOf(declaration: Declaration): number[] {
  return memoized(words, declaration, () => {
    const hashes: number[] = [];
    const lexer = new Lexer(declaration.segment.text, declaration);
    for (let kind = lexer.next(); kind !== END; kind = lexer.next()) if (kind !== PUNCTUATOR) hashes.push(lexer.hash);
    return hashes;
  });
}

/** A candidate is used if one of its names is mentioned by any text but that of unused candidates. */
function unusedAmong(candidates: readonly Candidate[], unit: Unit): Candidate[] {
  const byName = new Map<number, Candidate[]>();
  const inCandidates = new WordCounts();
  for (const candidate of candidates) {
    for (const word of wordsOf(candidate.declaration)) inCandidates.add(word);
    for (const name of candidate.meaning.entities.keys())
      memoized(byName, hashOf(name), (): Candidate[] => []).push(candidate);
  }
  const unused = new Set(candidates);
  const mentioned = new Set([...byName.keys()].filter((hash) => unit.mentionsOf(hash) !== inCandidates.of(hash)));
  for (const hash of mentioned) {
    for (const candidate of byName.get(hash) ?? []) {
      if (unused.delete(candidate)) for (const word of wordsOf(candidate.declaration)) mentioned.add(word);
    }
  }
  return [...unused];
}

/** g++ numbers unnamed types, and mangles one at namespace scope by its number. So a mark stays for each that comes before one. */
function without(unit: Unit, unused: readonly Candidate[], lastUnnamed: Declaration | undefined): Piece[] {
  const bySegment = new Map<Segment, Candidate[]>();
  for (const one of unused) memoized(bySegment, one.declaration.segment, (): Candidate[] => []).push(one);
  return unit.segments.flatMap((segment, at) => {
    const omitted = bySegment.get(segment) ?? [];
    let [offset, next] = [0, 0];
    // The cuts stay as they were, also where a segment has several pieces. Offsets are the segment's.
    return (unit.pieces[at] ?? []).map((piece) => {
      const [first, end] = [offset, offset + piece.text.length];
      const parts: string[] = [];
      let from = first;
      for (let one = omitted[next]; one && one.declaration.start < end; one = omitted[++next]) {
        const { declaration, meaning } = one;
        const isMarked = declaration.start >= first && lastUnnamed && unit.precedes(declaration, lastUnnamed);
        const [start, until] = [Math.max(first, declaration.start), Math.min(end, declaration.end)];
        const lines = segment.text.slice(start, until).replace(/^[^#\n].*/gm, '');
        parts.push(segment.text.slice(from, start), isMarked ? '@'.repeat(meaning.unnamedTypes) : '', lines);
        from = until;
        if (declaration.end > end) break;
      }
      offset = end;
      return parts.length === 0 ? piece : Piece.of(parts.join('') + segment.text.slice(from, end));
    });
  });
}

function linesOf(unused: readonly Declaration[], files: ReadonlyMap<string, SourceFile>): Map<string, Set<number>> {
  const lines = new Map<string, Set<number>>();
  const shared: [Set<number>, number][] = [];
  const adjoin = (first?: Declaration, second?: Declaration): boolean =>
    first?.segment === second?.segment && first?.lastToken === (second?.firstToken ?? 0) - 1;
  for (const [at, one] of unused.entries()) {
    const { file = '', firstLine, lastLine } = one;
    // One line of a header that is included twice may be used the other time.
    if (files.get(file)?.inclusions !== 1) continue;
    const ofFile = memoized(lines, file, () => new Set<number>());
    for (let line = firstLine; line <= Math.min(lastLine, firstLine + one.end - one.start); line++) ofFile.add(line);
    if (one.sharesFirstLine && !adjoin(unused[at - 1], one)) shared.push([ofFile, firstLine]);
    if (one.sharesLastLine && !adjoin(one, unused[at + 1])) shared.push([ofFile, lastLine]);
  }
  for (const [ofFile, line] of shared) ofFile.delete(line);
  return lines;
}

function outlineOf(own: readonly Declaration[], unused: ReadonlySet<Declaration>, roots: Roots): Outline {
  const files = new Map<string, Map<string, [checksum: number, isUnused: boolean]>>();
  for (const declaration of own) {
    const { file = '', scope, head, checksum } = declaration;
    if (!head.title || /^_?static_assert$/i.test(head.title)) continue;
    const titles = memoized(files, file, () => new Map());
    const name = scope.path ? head.title.replace(/^(\w+ )?/, (key) => `${key}${scope.path.slice(2)}::`) : head.title;
    // Overloads and redeclarations share a title.
    titles.set(name, [((titles.get(name)?.[0] ?? 0) + checksum) >>> 0, unused.has(declaration)]);
  }
  return [...files].map(([file, titles]) => [
    roots.bytes.mask(file),
    [...titles]
      .map(([name, [checksum, isUnused]]) => `${isUnused ? '?' : ''}${checksum.toString(36)} ${name}`)
      .join('\n'),
  ]);
}

const declarationsOf = ({ segments }: Unit): Declaration[] =>
  ([] as Declaration[]).concat(...segments.map(({ declarations }) => declarations));

const sizeOf = (pieces: readonly Piece[]): number => pieces.reduce((sum, { text }) => sum + text.length, 0);

/** Undefined for a text that cannot be split into declarations. The first of `files` is the main file. */
export function reduce(
  { pieces, ownPieces, files }: Pick<Partition, 'pieces' | 'ownPieces' | 'files'>,
  roots: Roots,
  { omitsUnused, sourceOf }: { omitsUnused?: boolean | undefined; sourceOf?: SourceOf },
): Reduced | undefined {
  const [main] = files.keys();
  const ownFiles = new Set<string | undefined>([...files.keys()].filter((name) => files.get(name)?.own));
  // The project's own pieces give the outline, and may show that the rest need not be split.
  const ownUnit = !omitsUnused || sizeOf(ownPieces) < SMALL_SHARE * sizeOf(pieces) ? Unit.of(ownPieces) : undefined;
  const few = ownUnit && declarationsOf(ownUnit).filter(({ file }) => ownFiles.has(file));
  if (few?.every((one) => one.file === main || !omitsUnused || !hasPlainForm(one))) {
    const declarations = { plain: [], unused: [], outline: outlineOf(few, new Set(), roots) };
    return { pieces: [...pieces], declarations, unusedLines: new Map() };
  }
  const unit = Unit.of(pieces);
  if (!unit) return undefined;
  const all = declarationsOf(unit);
  const own = all.filter(({ file }) => ownFiles.has(file));
  const meanings = new Meanings(unit);
  const inHeaders = [...new Set(omitsUnused ? own : [])].filter(({ file }) => file !== main);
  const candidates = inHeaders.flatMap((declaration): Candidate | [] => {
    const { file = '', firstLine, lastLine } = declaration;
    const candidate = unit.derive(declaration, 'candidate', () => candidateOf(declaration, meanings));
    if (!candidate || !sourceOf) return candidate ?? [];
    return { declaration, meaning: candidate.meaning, id: idOf([candidate.id, sourceOf(file, firstLine, lastLine)]) };
  });
  let unused = unusedAmong(candidates, unit);
  // ISO C forbids an empty translation unit.
  if (unused.length === all.length) unused = [];
  const omitted = new Set(unused.map(({ declaration }) => declaration));
  const idsOf = (some: Candidate[]): string[] => some.map(({ id }) => id);
  const lastUnnamed = unused.some(({ meaning }) => meaning.unnamedTypes > 0)
    ? all.findLast((one) => !omitted.has(one) && mayDefineUnnamedType(tokensIn(one.segment.text, one)))
    : undefined;
  return {
    pieces: without(unit, unused, lastUnnamed),
    declarations: { plain: idsOf(candidates), unused: idsOf(unused), outline: outlineOf(own, omitted, roots) },
    unusedLines: sourceOf ? linesOf([...omitted], files) : new Map(),
  };
}
