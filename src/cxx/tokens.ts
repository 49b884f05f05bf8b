// What preprocessed text says once its line numbers and blank lines are taken away. Every scan here is linear.

import { createHash } from 'node:crypto';
import { type Digest, digestOf } from '../base/digest.ts';
import { memoized } from '../base/memoize.ts';
import { type ByteString, type RootName, type Roots, withoutIncludeOrder } from '../base/roots.ts';
import { spelledDate } from '../inputs/today.ts';
import { describe, type PrefixMaps, rootsInName } from './file-names.ts';
import { extensionsIn } from './harmless.ts';
import { type Marker, markerAt } from './markers.ts';
import type { Piece } from './pieces.ts';
import { UNREAD } from './positions.ts';

/** A field that names a construct has it from `describe`, so it must be expanded with `roots.text` before it is shown. */
export interface Tokens {
  /** A digest of the tokens, their layout within lines, and the file that each comes from. */
  digest: Digest;
  /** Roots that reach the program, as through `__FILE__`. */
  roots: RootName[];
  /** The text has a builtin that gives a position, outside an `assert`. */
  asksForPositions: boolean;
  /** Names what lets the program see its own line numbers and file names, or is not known not to. */
  positional: string | undefined;
  /** A digest of the exact text, less what cudafe++ switched off. Only with `dropSwitchedOff`. */
  lines?: Digest;
  /** Names an extension that is not known to be harmless. */
  unlisted: string | undefined;
  /** Names a pragma that turns on a warning which is not listed. */
  unlistedWarning: string | undefined;
  /** Names a pragma with an operand that may be a macro. */
  namesInPragmas: string | undefined;
  /** The text holds the present time, or a file's. */
  clock: boolean;
  /** The dates in the text that are the present one in some time zone. */
  presentDates: string[];
  /** The text holds something like a date or a time. */
  hasDate: boolean;
}

const [NEWLINE, SPACE, HASH] = [10, 32, 35];
const RAW_OPENER = /R"([^\s()\\]{0,16})\(/g;
const RAW_CLOSER = /\)[^\s()\\]{0,16}"/g;
/** Since glibc 2.38, `assert` asks for its own position this way; any other use may be asking for a caller's. */
const SEES_POSITIONS =
  /__builtin_(?:(FILE ?\(\), __builtin_LINE ?\(\), __extension__ __PRETTY_FUNCTION__)|LINE|COLUMN|FILE|source_location)/g;
const TIME = /:(\d\d):(\d\d)(?:( \d{4})|\\*")/g;
const DATE = /[A-Z][a-z][a-z] [ \d]\d \d{4}/g;
const CONDITIONAL = /^#[ \t]*(?:if|el|endif).*\n/gm;

/** The offsets of everything that could close a raw string, last first, by delimiter. */
function rawClosers(text: string): Map<string, number[]> {
  const closers = new Map<string, number[]>();
  for (const { 0: longest, index } of text.matchAll(RAW_CLOSER)) {
    // A delimiter may hold a quote itself.
    for (let quote = longest.indexOf('"'); quote > 0; quote = longest.indexOf('"', quote + 1)) {
      const delimiter = longest.slice(1, quote);
      const offsets = closers.get(delimiter) ?? [];
      closers.set(delimiter, offsets);
      offsets.push(index);
    }
  }
  for (const offsets of closers.values()) offsets.reverse();
  return closers;
}

/** Whether a raw string may start in the text and not end there. */
export function endsInRawString(text: string): boolean {
  let closers: Map<string, number[]> | undefined;
  for (const { 1: delimiter = '', index } of text.matchAll(RAW_OPENER)) {
    closers ??= rawClosers(text);
    if ((closers.get(delimiter)?.[0] ?? 0) <= index) return true;
  }
  return false;
}

/** Splits text into code, raw string, code, … Lines inside a raw string are content, whatever they look like. */
function* aroundRawStrings(text: string): Generator<[piece: string, raw: boolean]> {
  let closers: Map<string, number[]> | undefined;
  let from = 0;
  let until = 0;
  for (const { 1: delimiter = '', index } of text.matchAll(RAW_OPENER)) {
    // An opener inside another string, as in `"XOR",(`, is false. One that has a closer protects its lines all the same.
    closers ??= rawClosers(text);
    const offsets = closers.get(delimiter) ?? [];
    while ((offsets.at(-1) ?? index) < index) offsets.pop();
    const end = offsets.at(-1);
    if (end === undefined || end < until) continue;
    if (index >= until) {
      const lineStart = text.lastIndexOf('\n', index) + 1;
      yield [text.slice(from, until), true];
      yield [text.slice(until, lineStart), false];
      from = lineStart;
    }
    until = text.indexOf('\n', end) + 1 || text.length;
  }
  yield [text.slice(from, until), true];
  yield [text.slice(until), false];
}

/** cudafe++ leaves device code in the host's text, between `#if 0` and `#endif`. A block with a conditional in it stays. */
function withoutSwitchedOff(code: string, replace: (block: string, end: number) => string = () => ''): string {
  const kept: string[] = [];
  let from = 0;
  let opened: number | undefined;
  for (const { 0: directive, index } of code.matchAll(CONDITIONAL)) {
    if (opened !== undefined && directive === '#endif\n') {
      const end = index + directive.length;
      kept.push(code.slice(from, opened), replace(code.slice(opened, end), end));
      from = end;
    }
    opened = directive === '#if 0\n' ? index : undefined;
  }
  return kept.join('') + code.slice(from);
}

/** The text with every line that is compiled at its number. A switched-off block keeps its length unless a marker follows. */
export function compiledLines(text: string): string {
  const parts = [...aroundRawStrings(text)].map(([part, raw]) => {
    const blank = (block: string, end: number): string => (markerAt(part, end) ? '' : block.replace(/[^\n]+/g, ''));
    return raw ? part : withoutSwitchedOff(part, blank);
  });
  return parts.join('');
}

/** Of the lines with a raw string only the words stay, each as a call of what cannot be read. */
export function withoutRawStrings(text: string): string {
  const reduced = (part: string): string => part && ` ${part} `.replace(/[^\w$\x80-\xff]+/g, `(${UNREAD}\n`);
  return [...aroundRawStrings(text)].map(([part, raw]) => (raw ? reduced(part) : part)).join('');
}

/** Whether a string in the text spells a moment between two times, in any time zone. */
function holdsClock(text: string, from: number, until: number): boolean {
  for (const [, minute, second, year] of text.matchAll(TIME)) {
    // With a year it is __TIMESTAMP__, a file's time. Time zones differ by quarters of an hour.
    const sinceStart = (((Number(minute) * 60 + Number(second) - Math.floor(from / 1000)) % 900) + 900) % 900;
    if (year || sinceStart <= (until - from) / 1000 + 1) return true;
  }
  return false;
}

function presentDatesIn(text: string, from: number, until: number): string[] {
  const DAY = 86_400_000;
  return [...new Set([from - DAY, from, until, until + DAY].map(spelledDate))].filter((date) => text.includes(date));
}

/**
 * Drops blank lines and line numbers. What stays of a marker is its file and flags; and where it makes a
 * line's number no greater than the last one's, that stays too, since warnings ask what is on one line.
 */
class LineRemover {
  readonly files = new Map<string, number>();
  /** The present file's number, and its marker without the flag that entered it. */
  #file = -1;
  #current = '';
  /** A marker that enters or leaves no file is written only once code follows it. */
  #written = '';
  #line = 1;
  /** The number of the last line with code in the present file. */
  #lastCode = 0;

  /** This loop sees megabytes on every miss. */
  remove(text: string): string {
    const kept: string[] = [];
    let from = 0;
    for (let start = 0, end = text.indexOf('\n'); end >= 0; start = end + 1, end = text.indexOf('\n', start)) {
      let first = start;
      while (text.charCodeAt(first) === SPACE) first += 1;
      const letter = text.charCodeAt(first);
      const line = this.#line++;
      const marker = letter === HASH ? markerAt(text, start) : undefined;
      if (marker || letter === NEWLINE) {
        const replacement = marker && this.#follow(marker);
        if (from < start) kept.push(text.slice(from, start));
        if (replacement) kept.push(replacement);
        from = end + 1;
        continue;
      }
      const order = letter === HASH || line > this.#lastCode ? '' : line < this.#lastCode ? '\0<' : '\0=';
      if (order || this.#written !== this.#current) {
        kept.push(text.slice(from, start), this.#unwritten(), order);
        from = start;
      }
      if (letter !== HASH) this.#lastCode = line;
    }
    return kept.join('') + this.#unwritten() + text.slice(from);
  }

  #unwritten(): string {
    const marker = this.#written === this.#current ? '' : this.#current;
    this.#written = this.#current;
    return marker;
  }

  /** Counts lines that are kept as they are. */
  pass(text: string): void {
    for (let end = text.indexOf('\n'); end >= 0; end = text.indexOf('\n', end + 1)) this.#lastCode = this.#line++;
  }

  /** Gives what must be written for the marker at once. */
  #follow({ line, file, flags }: Marker): string {
    this.#line = line;
    if (file === undefined) return '';
    const number = memoized(this.files, file, () => this.files.size);
    // Warnings depend on whether a token is in a system header, and on how deeply it is included.
    const lasting = flags.replace(/ [12]/, '');
    if (lasting !== flags || number !== this.#file) this.#lastCode = 0;
    this.#file = number;
    this.#current = `#${number} ${lasting}\n`;
    if (lasting === flags) return '';
    this.#written = this.#current;
    return `#${number} ${flags}\n`;
  }
}

/** The line and file that the markers give to each offset, which must rise. A marker may leave the file out. */
function* placesOf(text: string, offsets: readonly number[]): Generator<[line: number, file: string]> {
  let [start, line, file, given] = [0, 1, '', ''];
  for (let at = 0, end = text.indexOf('\n'); at < offsets.length; ) {
    if (end < 0 || (offsets[at] ?? 0) < end) {
      // A name is given only when it changes, so that the output is no longer than the text.
      yield [line, file === given ? '' : file];
      given = file;
      at += 1;
      continue;
    }
    const marker = text.charCodeAt(start) === HASH ? markerAt(text, start) : undefined;
    [line, file] = [marker?.line ?? line + 1, marker?.file ?? file];
    start = end + 1;
    end = text.indexOf('\n', start);
  }
}

export interface TokenOptions {
  /** When the preprocessor started, if the text is fresh from one. */
  startedAt?: number;
  dropSwitchedOff?: boolean;
  prefixMaps?: PrefixMaps;
}

/** `times` is all in the text that looks like a date or a time, and `asserting` the files whose `assert` asks for their name. */
function scanPiece(
  text: ByteString,
  roots: Roots,
  dropSwitchedOff: boolean,
): Omit<Tokens, 'clock' | 'presentDates' | 'hasDate'> & { times: string; asserting: string[] } {
  const hash = createHash('sha256');
  const found = new Set<RootName>();
  const remover = new LineRemover();
  const add = (code: string): void => {
    for (const name of roots.within(code)) found.add(name);
    hash.update(code, 'latin1');
  };
  for (const [part, raw] of aroundRawStrings(text)) {
    if (raw) remover.pass(part);
    const code = raw ? part : remover.remove(part);
    add(!raw && dropSwitchedOff ? withoutSwitchedOff(code) : code);
  }
  hash.update(`\0${withoutIncludeOrder(roots.bytes.mask([...remover.files.keys()].join('\n')))}`, 'latin1');
  const asks = [...text.matchAll(SEES_POSITIONS)];
  const direct = asks.find(([, assertion]) => assertion === undefined);
  // It is as if __FILE__ and __LINE__ had been expanded in each assertion.
  const places = [...placesOf(text, direct ? [] : asks.map(({ index }) => index))];
  for (const [line, file] of places) hash.update(`\0${line} ${file}`, 'latin1');
  const { unlisted, unlistedWarning, usesPaths, namesInPragmas } = extensionsIn(text);
  return {
    digest: hash.digest('hex'),
    roots: usesPaths ? roots.names : [...found],
    asksForPositions: direct !== undefined,
    asserting: places.flatMap(([, file]) => file || []),
    positional: describe(unlisted ?? (direct && [direct[0], direct.index]), text, roots),
    unlisted: describe(unlisted, text, roots),
    unlistedWarning: describe(unlistedWarning, text, roots),
    namesInPragmas: describe(namesInPragmas, text, roots),
    times: dropSwitchedOff ? '' : [TIME, DATE].flatMap((pattern) => text.match(pattern) ?? []).join('\n'),
  };
}

/** Each piece must start at a line marker that names its file, outside any raw string. */
export function tokensOf(
  pieces: readonly Piece[],
  roots: Roots,
  { startedAt, dropSwitchedOff = false, prefixMaps }: TokenOptions,
): Tokens {
  const scans = pieces.map((piece) =>
    piece.derive(`tokens ${dropSwitchedOff} ${roots.id}`, (text) => scanPiece(text, roots, dropSwitchedOff)),
  );
  const any = (property: 'positional' | 'unlisted' | 'unlistedWarning' | 'namesInPragmas'): string | undefined =>
    scans.find((scan) => scan[property])?.[property];
  const reached = scans.flatMap((scan) => [
    ...scan.roots,
    ...scan.asserting.flatMap((file) => rootsInName(file, roots, prefixMaps)),
  ]);
  const allTimes = scans.map(({ times }) => times).join('\n');
  return {
    digest: digestOf(scans.map(({ digest }) => digest).join()),
    roots: roots.names.filter((name) => reached.includes(name)),
    asksForPositions: scans.some((scan) => scan.asksForPositions),
    positional: any('positional'),
    unlisted: any('unlisted'),
    unlistedWarning: any('unlistedWarning'),
    namesInPragmas: any('namesInPragmas'),
    hasDate: scans.some(({ times }) => times !== ''),
    clock: startedAt !== undefined && holdsClock(allTimes, startedAt, Date.now()),
    presentDates: startedAt === undefined ? [] : presentDatesIn(allTimes, startedAt, Date.now()),
  };
}
