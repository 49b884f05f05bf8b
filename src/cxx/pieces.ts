// Preprocessed text, cut wherever it passes between the project's files and those of the system or the toolkit, and
// before some headers. Most pieces are the same bytes in every pass and every source of a project, so what is learnt
// from each is remembered. A digest of tokens depends on the cuts, so no comment, path or unused declaration may move one.

import { LRUCache } from 'lru-cache';
import { memoized } from '../base/memoize.ts';
import { type ByteString, bytesIn } from '../base/roots.ts';
import { hashOf } from './lexer.ts';
import { isSystem, mainFileOf, namedMarkers, unquoted } from './markers.ts';
import { UNREAD } from './positions.ts';

export interface Header {
  file: ByteString;
  system: boolean;
}

export interface SourceFile {
  /** The file is neither a system header, nor the toolkit's, nor a Python package's. */
  own: boolean;
  inclusions: number;
}

export interface Partition {
  pieces: Piece[];
  /** Those of the project's own files. */
  ownPieces: Piece[];
  /** By name, as the line markers quote it. The first is the main file. */
  files: Map<string, SourceFile>;
  /** The files that were included, in order. */
  headers: Header[];
  /** Each return to the main file, and the number of headers before it. */
  returns: { line: number; offset: number; headerCount: number }[];
}

const REMEMBERED_BYTES = 24 << 20;
const MAX_TOPICS = 8;
const MAX_PIECES = 4096;
/** One header in so many starts a piece. */
const HEADERS_PER_PIECE = 6;
/** setup.py names PyTorch's thousands of headers with `-I`. */
const OF_A_PACKAGE = /\/(site|dist)-packages\//;

export class Piece {
  static readonly #known = new LRUCache<string, Piece>({
    maxSize: REMEMBERED_BYTES,
    sizeCalculation: ({ text }) => text.length + 1024,
  });
  readonly #learnt = new Map<string, unknown>();

  private constructor(readonly text: ByteString) {}

  static of(text: string): Piece {
    const known = Piece.#known.get(text);
    if (known) return known;
    // A slice would keep the whole text in memory.
    const piece = new Piece(bytesIn(Buffer.from(text, 'latin1')));
    Piece.#known.set(piece.text, piece);
    return piece;
  }

  /** `topic` must stand for all that `learn` depends on, besides the text. */
  derive<T>(topic: string, learn: (text: ByteString) => T): T {
    if (this.#learnt.size > MAX_TOPICS) this.#learnt.clear();
    return memoized(this.#learnt as Map<string, T>, topic, () => learn(this.text));
  }
}

export const joined = (pieces: readonly Piece[]): Piece => Piece.of(pieces.map(({ text }) => text).join(''));

/**
 * The own text of some files, by default the main file, and all the rest, each with its markers. `UNREAD` stands for
 * those files' code in the rest.
 */
export function splitByFile(text: string, files = new Set([mainFileOf(text)])): [chosen: string, rest: string] {
  const cuts = files.has(mainFileOf(text)) ? [0] : [0, 0];
  for (const { file, start } of namedMarkers(text)) if (files.has(file) !== (cuts.length % 2 === 1)) cuts.push(start);
  const parts = cuts.map((start, at) => text.slice(start, cuts[at + 1]));
  const inPlaceOf = (part: string): string => (/^[ \t]*[^#\s]/m.test(part) ? `${UNREAD}\n` : '');
  return [
    parts.filter((_, at) => at % 2 === 0).join(''),
    parts.map((part, at) => (at % 2 === 0 ? inPlaceOf(part) : part)).join(''),
  ];
}

const startsPiece = (file: string): boolean => hashOf(file.slice(file.lastIndexOf('/') + 1)) % HEADERS_PER_PIECE === 0;

/** Tells whether the code before a line, if any, ends in `;` or a brace, which no attribute spans. The offsets must rise. */
function statementEnds(text: string): (lineStart: number) => boolean {
  let [searched, answer] = [0, true];
  return (lineStart) => {
    for (let end = lineStart - 1; end > searched; ) {
      const start = text.lastIndexOf('\n', end - 1) + 1;
      const line = text.slice(start, end).trim();
      if (line !== '' && line[0] !== '#') {
        answer = ';{}'.includes(line.slice(-1));
        break;
      }
      end = start - 1;
    }
    searched = lineStart;
    return answer;
  };
}

/** `toolkit` is the start of the names of headers that are not the project's, though they are no system headers. */
export function partition(text: ByteString, toolkit?: string): Partition {
  const main = mainFileOf(text);
  const files = new Map<string, SourceFile>([[main, { own: true, inclusions: 0 }]]);
  const headers = new Map<string, Header>();
  const cuts = [{ start: 0, own: true }];
  const followsStatement = statementEnds(text);
  const returns: Partition['returns'] = [];
  let inOwn = true;
  for (const marker of namedMarkers(text)) {
    const { line, file: name, flags, start } = marker;
    const system = isSystem(marker);
    let file = files.get(name);
    if (!file) {
      const isInstalled = system || OF_A_PACKAGE.test(name) || Boolean(toolkit && name.startsWith(toolkit));
      file = { own: !isInstalled && name[0] !== '<', inclusions: 0 };
      files.set(name, file);
    }
    const mayCut = flags.startsWith(' 1') && cuts.length < MAX_PIECES / 2 && startsPiece(name);
    if (file.own !== inOwn || (mayCut && followsStatement(start))) cuts.push({ start, own: file.own });
    inOwn = file.own;
    if (flags === ' 2' && name === main) returns.push({ line, offset: start - 1, headerCount: headers.size });
    if (!flags.startsWith(' 1') || /^<(built-in|command[ -]line)>$/.test(name)) continue;
    file.inclusions += 1;
    if (!headers.has(name + flags)) headers.set(name + flags, { file: unquoted(name), system });
  }
  if (cuts.length > MAX_PIECES) cuts.length = 1;
  const pieces = cuts.map(({ start }, at) => Piece.of(text.slice(start, cuts[at + 1]?.start)));
  return { pieces, ownPieces: pieces.filter((_, at) => cuts[at]?.own), files, headers: [...headers.values()], returns };
}
