// What gcc and clang read besides the tokens that `-E` prints. They expand macros in pragmas, and their warnings
// depend on indentation and on which tokens came from macros. So their keys hold the source text itself, less
// only the comments that end a line, unused declarations and blank lines (docs/reuse.md has the argument).

import fs from 'node:fs';
import { type Digest, digestOf, digestOfRecord } from '../base/digest.ts';
import { escapeRegExp } from '../base/patterns.ts';
import { type ByteString, bytesIn, isInstalled, type MaskedPath, withoutIncludeOrder } from '../base/roots.ts';
import { contentIn, type InputResolver, type ReadonlyFacts } from '../inputs/facts.ts';
import { COMMENT, END, Lexer, UNCLOSED } from './lexer.ts';

const REST_OF_LINE = /[ \t]*(?:\n|$)/y;
/** Trigraphs, old line ends and line splices with spaces, or inside a comment's delimiter, are not worth lexing. */
const UNUSUAL = /\?\?\/|\r|\\[ \t]+\n|[/*]\\\n/;

/** gcc takes some comments for `[[fallthrough]]`. It warns of others, but `gcc -E` ignores a pragma that asks it to. */
const READ_BY_GCC = /fall|thr(u|ough)|.\/\*|\?\?|\\\n/is;
const RENUMBERS = /^[ \t]*#[ \t]*(line\b|\d)/m;

export interface Omissions {
  /** Line numbers reach the output. */
  keepsLines?: boolean | undefined;
  /** They do if the file has a `#line`. */
  keepsRenumbered?: boolean;
  forGcc?: boolean | undefined;
  /** The numbers of the lines that hold only unused declarations. */
  unusedLines?: ReadonlySet<number> | undefined;
}

function trimmed(line: string): string {
  let length = line.length;
  while (line[length - 1] === ' ' || line[length - 1] === '\t') length -= 1;
  return line[length - 1] === '\\' ? line : line.slice(0, length);
}

/** Each line up to its last token. Undefined if a comment or a raw string does not end. */
function codeLines(text: string, forGcc: boolean | undefined): string[] | undefined {
  const kept: string[] = [];
  let from = 0;
  const lexer = new Lexer(text, { isSource: true });
  for (let kind = lexer.next(); kind !== END; kind = lexer.next()) {
    if (kind === UNCLOSED) return undefined;
    if (kind !== COMMENT) continue;
    REST_OF_LINE.lastIndex = lexer.end;
    if (!REST_OF_LINE.test(text) || (forGcc && READ_BY_GCC.test(lexer.spelling))) continue;
    kept.push(text.slice(from, lexer.start), lexer.spelling.replace(/[^\n]+/g, ''));
    from = lexer.end;
  }
  return (kept.join('') + text.slice(from)).split('\n').map(trimmed);
}

/** gcc does not call indentation misleading if a line between the two statements, even a comment, is indented less. */
function markOutdentedComments(lines: string[], original: readonly string[]): void {
  const indentOf = (line = ''): string => /^[ \t]*/.exec(line)?.[0] ?? '';
  for (let at = lines.length - 1, next = ''; at >= 0; at--) {
    const indent = indentOf(original[at]);
    if (lines[at] !== '') next = indent;
    else if (indent !== original[at] && !indent.startsWith(next)) lines[at] = `${indent}//`;
  }
}

export function withoutComments(
  source: ByteString,
  { keepsLines, keepsRenumbered, forGcc, unusedLines }: Omissions = {},
): string {
  const text = source.replaceAll('\r\n', '\n');
  const lines = UNUSUAL.test(text) ? undefined : codeLines(text, forGcc);
  if (!lines) return source;
  if (forGcc) markOutdentedComments(lines, text.split('\n'));
  if (keepsLines || (keepsRenumbered && RENUMBERS.test(text))) return lines.join('\n');
  const unused = unusedLines && !RENUMBERS.test(text) ? unusedLines : undefined;
  // A blank line after a splice ends a macro. Those in raw strings show in the preprocessed text.
  const stays = (line: string, at: number): boolean =>
    lines[at - 1]?.endsWith('\\') || (line !== '' && (!unused?.has(at + 1) || /#|%:|\\$/.test(line)));
  return lines.filter(stays).join('\n');
}

/** The `-D` and `-U` options of a front-end job, each as one word. */
export function macroOptions(job: readonly string[]): string[] {
  return job.flatMap((arg, at) => (/^-[DU]$/.test(arg) ? arg + job[at + 1] : /^-[DU]./.test(arg) ? arg : []));
}

/** clang's driver defines the list of CUDA architectures, and only headers read it. */
const IS_OPTIONAL = /^(?!NULL$)[A-Za-z]|^__CUDA_ARCH_LIST__$/;

export const macroName = (option: string): string => /^-[DU](\w*)/.exec(option)?.[1] ?? '';

/**
 * The macros of a job's `-D` and `-U` options that no source and no other option mentions, less those whose name the
 * compiler may know.
 */
export function unusedMacros(resolver: InputResolver, job: readonly string[], sources: Iterable<MaskedPath>): string[] {
  const options = macroOptions(job);
  const optional = [...new Set(options.map(macroName))].filter((name) => IS_OPTIONAL.test(name));
  if (optional.length === 0) return [];
  const pattern = new RegExp(`\\b(?:${optional.map(escapeRegExp).join('|')})\\b`, 'g');
  const mentionsIn = (text: string): string => [...new Set(text.match(pattern))].join(' ');
  const mentions = [...sources].map((name) => {
    const file = resolver.locate(name);
    const read = (): string => bytesIn(fs.readFileSync(file)).replace(/\\\r?\n/g, '');
    return resolver.files.derive(file, `mentions ${optional}`, () => mentionsIn(read()));
  });
  const inOptions = mentionsIn(options.map((option) => option.replace(/^-[DU]\w*/, '')).join(' '));
  const mentioned = new Set([inOptions, ...mentions].join(' ').split(' '));
  return optional.filter((name) => !mentioned.has(name));
}

/** These stand for the sources of a pass and the macro options that they use, and for its headers alone. */
export function digestOfSources(
  resolver: InputResolver,
  macros: readonly string[],
  facts: ReadonlyFacts,
  sources: ReadonlyMap<MaskedPath, Omissions & { system: boolean }>,
): { code: Digest; codeOfHeaders: Digest } {
  const { files, roots } = resolver;
  const texts = [...sources].map(([name, { system, ...omissions }]) => {
    const file = resolver.locate(name);
    const code = (): string =>
      digestOf(Buffer.from(roots.bytes.mask(withoutComments(bytesIn(fs.readFileSync(file)), omissions)), 'latin1'));
    // Headers outside the project are seldom edited, and many.
    if (system && isInstalled(name)) return [withoutIncludeOrder(name), contentIn(facts, name)];
    return [
      withoutIncludeOrder(name),
      omissions.unusedLines ? code() : files.derive(file, `code ${JSON.stringify(omissions)} ${roots.id}`, code),
    ];
  });
  const codeOfHeaders = digestOfRecord(texts.slice(1));
  return {
    code: digestOfRecord([texts[0], codeOfHeaders, macros.map((option) => roots.text.mask(option))]),
    codeOfHeaders,
  };
}
