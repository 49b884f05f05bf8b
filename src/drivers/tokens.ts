// What preprocessed text says once its line numbers and blank lines are taken away.
import { createHash } from 'node:crypto';
import type { Digest } from '../base/digest.ts';
import type { RootName, Roots } from '../base/roots.ts';

export interface Tokens {
  /** Of the tokens, their layout within lines, and the file that each comes from. */
  digest: Digest;
  /** Roots that reach the program, as through `__FILE__`. */
  roots: RootName[];
  /** The program can see its own line numbers and file names. */
  positional: boolean;
  /** It holds the present date or time. */
  clock: boolean;
}

export interface Header {
  /** A byte string. */
  file: string;
  system: boolean;
}

const MARKER = /^#(?:line)? \d+(?: "(.*)"((?: \d)*))?[ \t]*$/;
const NUMBERED = /#(?:line)? \d+/y;
const ENTERED = /\n# \d+ "(.*)" 1((?: \d)*)(?=\n)/g;
const [NEWLINE, SPACE, HASH] = [10, 32, 35];
const RAW_STRING = /R"([^\s()\\]{0,16})\(/g;
/** Since glibc 2.38, `assert` asks for its own position this way; any other use may be asking for a caller's. */
const SEES_POSITIONS =
  /__builtin_(?:(FILE ?\(\), __builtin_LINE ?\(\), __extension__ __PRETTY_FUNCTION__)|LINE|COLUMN|FILE|source_location)/g;
/** cudafe++ leaves device code in the host's text, switched off. */
const SWITCHED_OFF = /^#if 0\n(?:(?!#\s*(?:if|el|endif)).*\n)*#endif\n/gm;

/** Splits text into code, raw string, code, … Lines inside a raw string are content, whatever they look like. */
function* aroundRawStrings(text: string): Generator<[piece: string, raw: boolean]> {
  let from = 0;
  let until = 0;
  for (const opener of text.matchAll(RAW_STRING)) {
    // An opener inside another string may be false, so every one protects as far as it would reach.
    const end = text.indexOf(`)${opener[1]}"`, opener.index);
    const lineEnd = end < 0 ? -1 : text.indexOf('\n', end);
    if (opener.index >= until) {
      const lineStart = text.lastIndexOf('\n', opener.index) + 1;
      yield [text.slice(from, until), true];
      yield [text.slice(until, lineStart), false];
      from = lineStart;
    }
    until = Math.max(until, lineEnd < 0 ? text.length : lineEnd + 1);
  }
  yield [text.slice(from, until), true];
  yield [text.slice(until), false];
}

/** Whether a string in the text spells a moment between two times, in any time zone. */
function holdsClock(text: string, from: number, until: number): boolean {
  for (const [, minute, second, year] of text.matchAll(/:(\d\d):(\d\d)(?:( \d{4})|\\*")/g)) {
    // With a year it is __TIMESTAMP__, a file's time. Time zones differ by quarters of an hour.
    const sinceStart = (((Number(minute) * 60 + Number(second) - Math.floor(from / 1000)) % 900) + 900) % 900;
    if (year || sinceStart <= (until - from) / 1000 + 1) return true;
  }
  const DAY = 86_400_000;
  const dates = [from - DAY, from, until, until + DAY].map((time) => {
    const [, day, month, year] = new Date(time).toUTCString().split(' ');
    return `${month} ${day?.replace(/^0/, ' ')} ${year}`;
  });
  return new RegExp(dates.join('|')).test(text);
}

/** Drops blank lines, and replaces each line that `marker` recognises. This loop sees megabytes on every miss. */
function withoutPositions(text: string, marker: (line: string) => string | undefined): string {
  const kept: string[] = [];
  let from = 0;
  for (let start = 0, end = text.indexOf('\n'); end >= 0; start = end + 1, end = text.indexOf('\n', start)) {
    let first = start;
    while (text.charCodeAt(first) === SPACE) first += 1;
    const letter = text.charCodeAt(first);
    const replacement = letter === NEWLINE ? '' : letter === HASH ? marker(text.slice(start, end)) : undefined;
    if (replacement === undefined) continue;
    if (from < start) kept.push(text.slice(from, start));
    if (replacement) kept.push(replacement);
    from = end + 1;
  }
  return kept.join('') + text.slice(from);
}

/** The line and file that the markers give to an offset. A marker may leave the file out. */
function placeOf(text: string, offset: number): string {
  let line: number | undefined;
  for (let end = offset, passed = -1; end > 0; passed++) {
    const start = text.lastIndexOf('\n', end - 1) + 1;
    const [whole, name] = text.charCodeAt(start) === HASH ? (MARKER.exec(text.slice(start, end)) ?? []) : [];
    if (whole !== undefined) line ??= Number(/\d+/.exec(whole)) + passed;
    if (name !== undefined) return `${line} ${name}`;
    end = start - 1;
  }
  return `offset ${offset}`;
}

export interface TokenOptions {
  /** When the preprocessor started, if the text is fresh from one. */
  startedAt?: number;
  dropSwitchedOff?: boolean;
}

/** `text` is a byte string. */
export function tokensOf(text: string, roots: Roots, options: TokenOptions = {}): Tokens {
  const hash = createHash('sha256');
  const found = new Set<RootName>();
  const files = new Map<string, number>();
  /** What a marker says, by the text after its line number. Most recur thousands of times. */
  const meanings = new Map<string, string>();
  let current = '';
  const marker = (line: string): string | undefined => {
    NUMBERED.lastIndex = 0;
    if (!NUMBERED.test(line)) return undefined;
    const rest = line.slice(NUMBERED.lastIndex);
    let meaning = meanings.get(rest);
    if (meaning === undefined) {
      const [whole, name, flags] = MARKER.exec(line) ?? [];
      if (whole === undefined) return undefined;
      if (name !== undefined && !files.has(name)) files.set(name, files.size);
      // Warnings depend on whether a token is in a system header.
      meaning = name === undefined ? '' : `#${files.get(name)} ${flags?.includes('3') ? '3' : ''}\n`;
      meanings.set(rest, meaning);
    }
    if (meaning === '' || meaning === current) return '';
    current = meaning;
    return meaning;
  };
  for (const [piece, raw] of aroundRawStrings(text)) {
    let code = raw ? piece : withoutPositions(piece, marker);
    if (!raw && options.dropSwitchedOff) code = code.replace(SWITCHED_OFF, '');
    for (const name of roots.within(code)) found.add(name);
    hash.update(code, 'latin1');
  }
  hash.update(roots.bytes.mask(`\0${[...files.keys()].join('\n')}`), 'latin1');
  let positional = false;
  for (const { 1: assertion, index } of text.matchAll(SEES_POSITIONS)) {
    positional = assertion === undefined;
    if (positional) break;
    // It is as if __FILE__ and __LINE__ had been expanded here.
    const place = placeOf(text, index);
    for (const name of roots.within(place)) found.add(name);
    hash.update(`\0${place}`, 'latin1');
  }
  return {
    digest: hash.digest('hex'),
    roots: positional ? roots.names : [...found],
    positional,
    clock: options.startedAt !== undefined && holdsClock(text, options.startedAt, Date.now()),
  };
}

/** The files that were included, in order. */
export function* headersOf(text: string): Generator<Header> {
  const seen = new Set<string>();
  for (const [, quoted = '', flags = ''] of text.matchAll(ENTERED)) {
    if (seen.has(quoted + flags)) continue;
    seen.add(quoted + flags);
    const file = quoted.replace(
      /\\(?:([0-7]{3})|(.))/g,
      (_, octal, plain) => plain ?? String.fromCharCode(Number.parseInt(octal, 8)),
    );
    // A copy, because a slice would keep the whole text in memory.
    const own = Buffer.from(file, 'latin1').toString('latin1');
    if (!/^<(built-in|command[ -]line)>$/.test(file)) yield { file: own, system: flags.includes('3') };
  }
}
