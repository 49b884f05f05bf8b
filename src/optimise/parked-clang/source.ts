// A HIP source, rearranged so that every source with the same leading includes starts with the same bytes and has the same
// size. clang can then be parked after those includes (native/park-clang.c). docs/reuse.md has the argument.

import { isUtf8 } from 'node:buffer';
import fs from 'node:fs';
import { type Digest, digestOf } from '../../base/digest.ts';
import { under } from '../../base/files.ts';
import { asBytes, type ByteString, bytesIn } from '../../base/roots.ts';
import { COMMENT, END, Lexer } from '../../cxx/lexer.ts';
import { type Access, stateOf } from '../../inputs/trace.ts';

export interface Include {
  /** With its brackets or quotes. */
  name: string;
  line: number;
  /** The offsets of the directive. */
  start: number;
  end: number;
}

export interface Source {
  /** As the command line spells it. `folder` is empty or ends in a slash. */
  path: string;
  folder: string;
  name: string;
  text: ByteString;
  digest: Digest;
  /** The `#include` lines that come before all other code. */
  includes: Include[];
  /** Kiln's reading of it, as the tracer would report that. */
  access: Access;
}

/** A parked clang has these for the source's name and for the unit id. Only a value of the same length can take their place. */
export const NAME_PLACEHOLDER = digestOf('name').repeat(2).replace(/^./, '+');
export const UNIT_PLACEHOLDER = digestOf('unit id').slice(0, 16);

const MAX_INCLUDES = 100;
const [LEAST_SIZE, LARGEST_SOURCE] = [1 << 16, 8 << 20];
/** `#line` or `-remap-file` would take these for more than a name. */
const AWKWARD_PATH = /[\\";?\p{Cc}]|\/\//u;
/** Some warning option looks into such a comment, or a compiler may count its lines in another way. */
const ODD_COMMENT = /[\0\\?]|\r(?!\n)|^\/\*.*\/\*/s;
const ODD_SPACE = /[^ \t\r\n]|\r(?!\n)/;
const INCLUDE = /#[ \t]*include[ \t]*(<[\w./+-]{1,999}>|"[\w./+-]{1,999}")(?=[ \t]*(?:\/\/[^\0\\?\r\n]*)?\r?\n)/y;
const PAGE = 4096;

export function leadingIncludes(text: string): Include[] {
  const includes: Include[] = [];
  const lexer = new Lexer(text, { isSource: true, start: text.startsWith('\xef\xbb\xbf') ? 3 : 0 });
  for (let from = lexer.end; includes.length < MAX_INCLUDES; from = lexer.end) {
    const kind = lexer.next();
    if (kind === END || ODD_SPACE.test(text.slice(from, lexer.start))) break;
    if (kind === COMMENT && !ODD_COMMENT.test(lexer.spelling)) continue;
    INCLUDE.lastIndex = lexer.start;
    const name = INCLUDE.exec(text)?.[1];
    if (name === undefined) break;
    lexer.end = INCLUDE.lastIndex;
    includes.push({ name, line: lexer.line, start: lexer.start, end: lexer.end });
  }
  return includes;
}

/** Undefined if the source can have no stand-in. */
export function readSource(path: string, cwd: string): Source | undefined {
  const [, folder = '', name = ''] = /^(.*\/)?(.*)$/.exec(path) ?? [];
  const stats = fs.statSync(under(cwd, path), { bigint: true, throwIfNoEntry: false });
  const fits = stats?.isFile() && stats.size < LARGEST_SOURCE && asBytes(name).length <= NAME_PLACEHOLDER.length;
  if (!stats || !fits || AWKWARD_PATH.test(path)) return undefined;
  const bytes = fs.readFileSync(under(cwd, path));
  const text = bytesIn(bytes);
  const includes = leadingIncludes(text);
  // A byte order mark counts in the columns of the first line.
  if (!isUtf8(bytes) || (text.startsWith('\xef\xbb\xbf') && includes.length === 0)) return undefined;
  const access: Access = { kind: 'r', path, state: stateOf(stats) };
  return { path, folder, name, text, digest: digestOf(bytes), includes, access };
}

/** The first `count` includes, one to a line. */
export const headOf = ({ includes }: Source, count: number): ByteString =>
  asBytes(includes.slice(0, count).reduce((head, { name }) => `${head}#include ${name}\n`, ''));

/**
 * The same after an empty directive, since clang looks at a file's first token before any header. It also looks at the NUL
 * after the end, which must then start a page of its own. So this is as long as whole pages and a byte, like all the text.
 */
export const alignedHeadOf = (source: Source, count: number): string =>
  ` #\n${headOf(source, count)}`.replace(/#.*/g, (line) => line.padEnd(PAGE - 1));

/**
 * `head`, spaces, and then the source less its first `count` includes, under its own name and line numbers.
 * clang calls `read` in place of `mmap` for a small file, or one whose size is a multiple of the page size.
 */
export function withRest(head: string, source: Source, count: number): ByteString {
  const { text, includes, path } = source;
  const kept = [`\n#line 1 "${asBytes(path)}"\n`];
  let from = text.startsWith('\xef\xbb\xbf') ? 3 : 0;
  for (const { start, end } of includes.slice(0, count)) {
    kept.push(text.slice(from, start), ' '.repeat(end - start));
    from = end;
  }
  const rest = kept.join('') + text.slice(from);
  let size = LEAST_SIZE;
  while (size < head.length + rest.length) size *= 4;
  return (head.padEnd(size + 1 - rest.length) + rest) as ByteString;
}

/** A path beside the source, whose quoted includes are found and named as the source's are. */
export const beside = ({ folder }: Source, name: string): string => (folder || './') + name;

/** The source's own name, after enough slashes to be as long as the placeholder. */
export const paddedName = ({ name }: Source): string =>
  '/'.repeat(NAME_PLACEHOLDER.length - asBytes(name).length) + name;
