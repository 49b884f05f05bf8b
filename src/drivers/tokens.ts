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

const MARKER_OR_BLANK = /^(?:#(?:line)? \d+(?: "(.*)"((?: \d)*))?[ \t]*|[ \t]*)\n/gm;
const ENTERED = /^# \d+ "(.*)" 1((?: \d)*)$/gm;
const RAW_STRING = /R"([^\s()\\]{0,16})\(/g;
const SEES_POSITIONS = /__builtin_(?:LINE|COLUMN|FILE|source_location)/;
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
  for (const [, minute, second, year] of text.matchAll(/\d:(\d\d):(\d\d)(?:( \d{4})|\\*")/g)) {
    // With a year it is __TIMESTAMP__, a file's time. Time zones differ by quarters of an hour.
    const sinceStart = (((Number(minute) * 60 + Number(second) - Math.floor(from / 1000)) % 900) + 900) % 900;
    if (year || sinceStart <= (until - from) / 1000 + 1) return true;
  }
  const DAY = 86_400_000;
  return [from - DAY, from, until, until + DAY].some((time) => {
    const [, day, month, year] = new Date(time).toUTCString().split(' ');
    return text.includes(`"${month} ${day?.replace(/^0/, ' ')} ${year}`);
  });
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
  const numbers = new Map<string, string>();
  let [file, flags] = ['', ''];
  const marker = (_: string, name: string | undefined, given: string | undefined): string => {
    // Warnings depend on whether a token is in a system header.
    const system = given?.includes('3') ? '3' : '';
    if (name === undefined || (name === file && system === flags)) return '';
    [file, flags] = [name, system];
    if (!numbers.has(name)) numbers.set(name, String(numbers.size));
    return `#${numbers.get(name)} ${system}\n`;
  };
  for (const [piece, raw] of aroundRawStrings(text)) {
    let code = raw ? piece : piece.replace(MARKER_OR_BLANK, marker);
    if (!raw && options.dropSwitchedOff) code = code.replace(SWITCHED_OFF, '');
    for (const name of roots.within(code)) found.add(name);
    hash.update(code, 'latin1');
  }
  hash.update(roots.bytes.mask(`\0${[...numbers.keys()].join('\n')}`), 'latin1');
  const positional = SEES_POSITIONS.test(text);
  return {
    digest: hash.digest('hex'),
    roots: positional ? roots.names : [...found],
    positional,
    clock: options.startedAt !== undefined && holdsClock(text, options.startedAt, Date.now()),
  };
}

/** The files that were included, in order and with repeats. */
export function* headersOf(text: string): Generator<Header> {
  for (const [, quoted = '', flags = ''] of text.matchAll(ENTERED)) {
    const file = quoted.replace(
      /\\(?:([0-7]{3})|(.))/g,
      (_, octal, plain) => plain ?? String.fromCharCode(Number.parseInt(octal, 8)),
    );
    if (!/^<(built-in|command[ -]line)>$/.test(file)) yield { file, system: flags.includes('3') };
  }
}
