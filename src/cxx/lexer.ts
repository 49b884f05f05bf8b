// The tokens of C or C++, one at a time. The lexer sees megabytes on every miss, so it makes no strings.
import { isSystem, markerAt } from './markers.ts';

export const END = 0;
const WORD = 1;
const LITERAL = 2;
export const DIRECTIVE = 3;
export const PUNCTUATOR = 4;
export const COMMENT = 5;
/** A block comment or a raw string that the text does not close. */
export const UNCLOSED = 6;

export interface LexerOptions {
  /** The text is not preprocessed: it has comments and line splices, and its directives are taken apart. */
  isSource?: boolean;
  /** Take `==`, `!=`, `<=` and the digraphs of brackets whole, so that a lone `=` is never a comparison's. */
  pairs?: boolean;
  start?: number;
  end?: number;
}

const [NEWLINE, SPACE, QUOTE, HASH, APOSTROPHE, DOT, SLASH, COLON, BACKSLASH] = [10, 32, 34, 35, 39, 46, 47, 58, 92];
const bytesOf = (letters: RegExp): Uint8Array =>
  Uint8Array.from({ length: 256 }, (_, code) => Number(letters.test(String.fromCharCode(code))));
/** A backslash starts a universal character name in preprocessed text, and is taken for a splice in a source. */
const [IN_WORD, IN_SOURCE_WORD] = [bytesOf(/[\w$\\\x80-\xff]/), bytesOf(/[\w$\x80-\xff]/)];
const PAIR = /[=!<]=|<%|%>|<:(?!:)|:>/y;
const LINE_COMMENT = /\/\/.*(?:(?<=\\)\n.*)*/y;
const RAW_OPENER = /(?:u8|[uUL])?R"[^\s()\\]{0,16}\(/y;

/** Thirty bits, so that V8 keeps it as a small integer. */
const mix = (hash: number, code: number): number => (Math.imul(hash, 16777619) ^ code) & 0x3fffffff;

export function hashOf(word: string): number {
  let hash = 0;
  for (let at = 0; at < word.length; at++) hash = mix(hash, word.charCodeAt(at));
  return hash;
}

/** Counts by hash, with open addressing: a `Map` would take longer than the lexer does. */
export class WordCounts {
  /** A hash plus one, then its count. */
  #slots = new Int32Array(64);
  size = 0;

  of(hash: number): number {
    return this.#slots[this.#slotOf(hash) + 1] ?? 0;
  }

  add(hash: number, amount = 1): void {
    const slots = this.#slots;
    const at = this.#slotOf(hash);
    slots[at + 1] = (slots[at + 1] ?? 0) + amount;
    if (slots[at] !== 0) return;
    slots[at] = hash + 1;
    if (++this.size * 4 > slots.length) this.#grow();
  }

  #slotOf(hash: number): number {
    const slots = this.#slots;
    const mask = slots.length - 2;
    let at = (Math.imul(hash, 0x9e3779b1) >>> 7) & mask;
    while (slots[at] !== hash + 1 && slots[at] !== 0) at = (at + 2) & mask;
    return at;
  }

  #grow(): void {
    const old = this.#slots;
    this.#slots = new Int32Array(old.length * 4);
    this.size = 0;
    for (let at = 0; at < old.length; at += 2) if (old[at]) this.add((old[at] ?? 0) - 1, old[at + 1] ?? 0);
  }
}

export class Lexer {
  /** The last token: its offsets, its first byte, and the hash of a word or of a string's content. */
  start = 0;
  end: number;
  first = 0;
  hash = 0;
  /** The number of tokens so far. */
  count = 0;
  line = 1;
  /** As the line markers quote it. */
  file = '';
  inSystemHeader = false;

  readonly #until: number;
  readonly #isSource: boolean;
  readonly #pairs: boolean;

  constructor(
    private readonly text: string,
    { isSource = false, pairs = false, start = 0, end = text.length }: LexerOptions = {},
  ) {
    [this.end, this.#until, this.#isSource, this.#pairs] = [start, end, isSource, pairs];
  }

  get spelling(): string {
    return this.text.slice(this.start, this.end);
  }

  /** Line markers are no tokens. `::` is one, and other punctuators are taken a byte at a time, but for `pairs`. */
  next(): number {
    const { text } = this;
    let startsLine = this.count === 0;
    for (let at = this.end; at < this.#until; at++) {
      const code = text.charCodeAt(at);
      if (code === NEWLINE) {
        this.line += 1;
        startsLine = true;
      }
      if (code <= SPACE || (code === BACKSLASH && this.#isSource)) continue;
      if (code === HASH && startsLine && this.#readMarker(at)) {
        at = this.end;
        continue;
      }
      this.start = at;
      this.first = code;
      this.count += 1;
      if (IN_WORD[code]) return this.#word(at);
      if (code === QUOTE || code === APOSTROPHE) return this.#quoted(at + 1);
      if (code === SLASH && this.#isSource) return this.#slash(at);
      if (code === HASH && startsLine && !this.#isSource) {
        this.end = (text.indexOf('\n', at) + 1 || this.#until + 1) - 1;
        return DIRECTIVE;
      }
      const isPair = (code === COLON && text.charCodeAt(at + 1) === COLON) || (this.#pairs && this.#sees(PAIR, at));
      this.end = at + (isPair ? 2 : 1);
      return PUNCTUATOR;
    }
    this.end = this.#until;
    return END;
  }

  #sees(pattern: RegExp, at: number): boolean {
    pattern.lastIndex = at;
    return pattern.test(this.text);
  }

  #readMarker(at: number): boolean {
    const marker = markerAt(this.text, at);
    // In a source, a comment may start between two quotes.
    if (!marker || (this.#isSource && marker.file?.includes('"'))) return false;
    this.end = marker.end;
    this.line = marker.line;
    if (marker.file === undefined) return true;
    if (marker.file !== this.file) this.file = marker.file;
    this.inSystemHeader = isSystem(marker);
    return true;
  }

  #word(from: number): number {
    const { text } = this;
    const inWord = this.#isSource ? IN_SOURCE_WORD : IN_WORD;
    const isNumber = this.first >= 48 && this.first <= 57;
    let at = from;
    let hash = 0;
    let code = this.first;
    while (inWord[code] || (isNumber && (code === DOT || (code === APOSTROPHE && inWord[text.charCodeAt(at + 1)])))) {
      hash = mix(hash, code);
      code = ++at < text.length ? text.charCodeAt(at) : 0;
    }
    this.hash = hash;
    this.end = at;
    if (isNumber) return LITERAL;
    if (code !== QUOTE || !this.#sees(RAW_OPENER, from)) return WORD;
    return this.#readThrough(`)${text.slice(at + 1, RAW_OPENER.lastIndex - 1)}"`, RAW_OPENER.lastIndex, LITERAL);
  }

  #slash(at: number): number {
    if (this.text[at + 1] === '*') return this.#readThrough('*/', at + 2, COMMENT);
    if (this.#sees(LINE_COMMENT, at)) return this.#readThrough('', LINE_COMMENT.lastIndex, COMMENT);
    this.end = at + 1;
    return PUNCTUATOR;
  }

  /** Ends a token that may span lines after the next `closer`. */
  #readThrough(closer: string, from: number, kind: number): number {
    const found = this.text.indexOf(closer, from);
    this.end = found < 0 ? this.#until : found + closer.length;
    for (let at = this.start; at < this.end; at++) if (this.text.charCodeAt(at) === NEWLINE) this.line += 1;
    return found < 0 ? UNCLOSED : kind;
  }

  /** A line's end closes a literal too. */
  #quoted(from: number): number {
    const { text, first } = this;
    let at = from;
    let hash = 0;
    for (let code = 0; at < this.#until && code !== first && text.charCodeAt(at) !== NEWLINE; at++) {
      code = text.charCodeAt(at);
      if (code === BACKSLASH) at += 1;
      else if (code !== first) hash = mix(hash, code);
    }
    this.hash = hash;
    this.end = at;
    return LITERAL;
  }
}

/** The spellings of all tokens but comments. */
export function tokensIn(text: string, options: LexerOptions): string[] {
  const lexer = new Lexer(text, options);
  const tokens: string[] = [];
  for (let kind = lexer.next(); kind !== END; kind = lexer.next()) if (kind !== COMMENT) tokens.push(lexer.spelling);
  return tokens;
}
