// Finds the declarations in a project's headers that a translation unit does not use, and takes them out of its text.
import { digestOf } from '../../base/digest.ts';
import type { ByteString, Roots } from '../../base/roots.ts';
import type { Outline } from '../../engine/types.ts';
import { KNOWN_TO_COMPILERS } from './known-names.ts';
import { END, hashOf, Lexer, PUNCTUATOR, type SourceFile } from './lexer.ts';
import { inStd, type Meaning, Meanings } from './meaning.ts';
import { type Declaration, splitUnit, type Unit } from './split.ts';

export interface Declarations {
  /** Identifies each plain declaration in the project's headers, with all that its messages could depend on. */
  plain: string[];
  /** Those of them that are unused. */
  unused: string[];
  outline: Outline;
}

export interface Reduced {
  /** Without the unused declarations, but with their lines and line markers. */
  text: ByteString;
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
  /** The hashes of its words. */
  words: number[];
}

const ID_LENGTH = 20;

function wordsOf(text: string, { start, end }: Declaration): number[] {
  const words: number[] = [];
  const lexer = new Lexer(text, start, end);
  for (let kind = lexer.next(); kind !== END; kind = lexer.next()) if (kind !== PUNCTUATOR) words.push(lexer.hash);
  return words;
}

/** A candidate is used if one of its names is mentioned by any text but that of unused candidates. */
function unusedAmong(candidates: readonly Candidate[], { mentions }: Unit): Candidate[] {
  const byName = new Map<number, Candidate[]>();
  for (const candidate of candidates) {
    for (const word of candidate.words) mentions.add(word, -1);
    for (const hash of [...candidate.meaning.entities.keys()].map(hashOf)) {
      if (!byName.get(hash)?.push(candidate)) byName.set(hash, [candidate]);
    }
  }
  const unused = new Set(candidates);
  const mentioned = new Set([...byName.keys()].filter((hash) => mentions.add(hash, 0) !== 0));
  for (const hash of mentioned) {
    for (const candidate of byName.get(hash) ?? []) {
      if (unused.delete(candidate)) for (const word of candidate.words) mentioned.add(word);
    }
  }
  return [...unused];
}

/** g++ numbers unnamed types, and mangles one at namespace scope by its number. So a mark stays for each that comes before one. */
function without(text: string, unused: readonly Candidate[], lastUnnamed: number): ByteString {
  const pieces: string[] = [];
  let from = 0;
  for (const { declaration, meaning } of unused) {
    const { start, end } = declaration;
    const lines = text.slice(start, end).replace(/^[^#\n].*/gm, '');
    pieces.push(text.slice(from, start), start < lastUnnamed ? '@'.repeat(meaning.unnamedTypes) : '', lines);
    from = end;
  }
  return (pieces.join('') + text.slice(from)) as ByteString;
}

function linesOf(unused: readonly Declaration[]): Map<string, Set<number>> {
  const lines = new Map<string, Set<number>>();
  const shared: [Set<number>, number][] = [];
  for (const [at, one] of unused.entries()) {
    // One line of a header that is included twice may be used the other time.
    if (one.file?.inclusions !== 1) continue;
    const ofFile = lines.get(one.file.name) ?? new Set();
    lines.set(one.file.name, ofFile);
    for (let line = one.firstLine; line <= Math.min(one.lastLine, one.firstLine + one.end - one.start); line++)
      ofFile.add(line);
    if (one.sharesFirstLine && unused[at - 1]?.lastToken !== one.firstToken - 1) shared.push([ofFile, one.firstLine]);
    if (one.sharesLastLine && unused[at + 1]?.firstToken !== one.lastToken + 1) shared.push([ofFile, one.lastLine]);
  }
  for (const [ofFile, line] of shared) ofFile.delete(line);
  return lines;
}

function outlineOf(
  own: readonly Declaration[],
  unused: ReadonlySet<Declaration>,
  nameOf: (file: SourceFile) => string,
): Outline {
  const files = new Map<string, Map<string, string>>();
  for (const declaration of own) {
    const { file, scope, checksum } = declaration;
    const { title } = declaration.head;
    if (!file || !title || /^_?static_assert$/i.test(title)) continue;
    const titles = files.get(nameOf(file)) ?? new Map<string, string>();
    files.set(nameOf(file), titles);
    // Overloads and redeclarations share a title.
    const name = title.replace(/^((?:struct|class|union|enum) )?/, (key) => key + `${scope.path}::`.slice(2));
    const earlier = Number.parseInt(titles.get(name)?.replace('?', '') ?? '0', 36);
    titles.set(name, (unused.has(declaration) ? '?' : '') + ((earlier + checksum) >>> 0).toString(36));
  }
  return Object.fromEntries([...files].map(([name, titles]) => [name, Object.fromEntries(titles)]));
}

/** Undefined for a text that cannot be split into declarations. With `omits` false, all of them count as used. */
export function reduce(text: ByteString, roots: Roots, omits: boolean, sourceOf?: SourceOf): Reduced | undefined {
  const unit = splitUnit(text);
  if (!unit) return undefined;
  const names = new Map<SourceFile, string>();
  const nameOf = (file: SourceFile): string =>
    names.get(file) ?? (names.set(file, roots.bytes.mask(file.name)).get(file) as string);
  const own = unit.declarations.filter(({ file }) => file && !file.system && !/^(\0T|<)/.test(nameOf(file)));
  const meanings = new Meanings(text, unit);
  const candidates = (omits ? own : []).flatMap((declaration): Candidate | [] => {
    const { file, scope, pragmas, firstLine, lastLine } = declaration;
    const meaning = file?.name !== unit.main.name && !inStd(declaration) && meanings.of(declaration);
    if (!file || !meaning || meaning.declaresInPassing) return [];
    const declared = [...meaning.entities.keys()];
    // An earlier declaration of the same name, in any namespace, may conflict with this one.
    const earlier = declared.flatMap((name) => meanings.declarersBefore(declaration, name) ?? [undefined]);
    if (declared.some((name) => KNOWN_TO_COMPILERS.test(name)) || earlier.includes(undefined)) return [];
    const context = [nameOf(file), scope.openers, pragmas.all, sourceOf?.(file.name, firstLine, lastLine)];
    const parts = [
      meaning.digest,
      ...context,
      ...earlier.map((one) => one && one.scope.openers + meanings.digestOf(one)),
    ];
    return {
      declaration,
      meaning,
      id: digestOf(parts.join('\n')).slice(0, ID_LENGTH),
      words: wordsOf(text, declaration),
    };
  });
  let unused = unusedAmong(candidates, unit);
  // ISO C forbids an empty translation unit.
  if (unused.length === unit.declarations.length) unused = [];
  const omitted = new Set(unused.map(({ declaration }) => declaration));
  const lastUnnamed = unit.declarations.findLast((one) => one.head.unnamed && !omitted.has(one));
  const idsOf = (some: Candidate[]): string[] => some.map(({ id }) => id);
  return {
    text: unused.length > 0 ? without(text, unused, lastUnnamed?.start ?? 0) : text,
    declarations: { plain: idsOf(candidates), unused: idsOf(unused), outline: outlineOf(own, omitted, nameOf) },
    unusedLines: linesOf([...omitted]),
  };
}
