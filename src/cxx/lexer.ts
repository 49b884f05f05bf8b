// The tokens of preprocessed C or C++, one at a time. It sees megabytes on every miss, so it makes no strings.
import { isSystem, markerAt } from './markers.ts';

export const END = 0;
const WORD = 1;
const LITERAL = 2;
export const DIRECTIVE = 3;
export const PUNCTUATOR = 4;

const [NEWLINE, SPACE, QUOTE, HASH, APOSTROPHE, DOT, COLON, BACKSLASH] = [10, 32, 34, 35, 39, 46, 58, 92];
const IN_WORD = Uint8Array.from({ length: 256 }, (_, code) =>
  Number(/[\w$\\\x80-\xff]/.test(String.fromCharCode(code))),
);
const RAW_OPENER = /(?:u8|[uUL])?R"([^\s()\\]{0,16})\(/y;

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

  constructor(
    private readonly text: string,
    from = 0,
    private readonly until = text.length,
  ) {
    this.end = from;
  }

  get spelling(): string {
    return this.text.slice(this.start, this.end);
  }

  /** Line markers are no tokens. `::` is one, and every other punctuator is taken a byte at a time. */
  next(): number {
    const { text, until } = this;
    for (let at = this.end; at < until; at++) {
      const code = text.charCodeAt(at);
      if (code === NEWLINE) this.line += 1;
      if (code <= SPACE) continue;
      if (code === HASH && this.#readMarker(at)) {
        at = this.end;
        continue;
      }
      this.start = at;
      this.first = code;
      this.count += 1;
      if (IN_WORD[code]) return this.#word(at);
      if (code === QUOTE || code === APOSTROPHE) return this.#quoted(at + 1);
      if (code === HASH) this.end = (text.indexOf('\n', at) + 1 || until + 1) - 1;
      else this.end = at + (code === COLON && text.charCodeAt(at + 1) === COLON ? 2 : 1);
      return code === HASH ? DIRECTIVE : PUNCTUATOR;
    }
    this.end = until;
    return END;
  }

  #readMarker(at: number): boolean {
    const marker = markerAt(this.text, at);
    if (!marker) return false;
    this.end = marker.end;
    this.line = marker.line;
    if (marker.file === undefined) return true;
    if (marker.file !== this.file) this.file = marker.file;
    this.inSystemHeader = isSystem(marker);
    return true;
  }

  #word(from: number): number {
    const { text } = this;
    const isNumber = this.first >= 48 && this.first <= 57;
    let at = from;
    let hash = 0;
    let code = this.first;
    while (IN_WORD[code] || (isNumber && (code === DOT || (code === APOSTROPHE && IN_WORD[text.charCodeAt(at + 1)])))) {
      hash = mix(hash, code);
      code = ++at < text.length ? text.charCodeAt(at) : 0;
    }
    this.hash = hash;
    this.end = at;
    return isNumber || (code === QUOTE && this.#readRawString(from)) ? LITERAL : WORD;
  }

  #readRawString(from: number): boolean {
    RAW_OPENER.lastIndex = from;
    const delimiter = RAW_OPENER.exec(this.text)?.[1];
    if (delimiter === undefined) return false;
    const closer = this.text.indexOf(`)${delimiter}"`, RAW_OPENER.lastIndex);
    this.end = closer < 0 ? this.until : closer + delimiter.length + 2;
    for (let at = from; at < this.end; at++) if (this.text.charCodeAt(at) === NEWLINE) this.line += 1;
    return true;
  }

  #quoted(from: number): number {
    const { text, first, until } = this;
    let at = from;
    let hash = 0;
    for (let code = 0; at < until && code !== first && text.charCodeAt(at) !== NEWLINE; at++) {
      code = text.charCodeAt(at);
      if (code === BACKSLASH) at += 1;
      else if (code !== first) hash = mix(hash, code);
    }
    this.hash = hash;
    this.end = at;
    return LITERAL;
  }
}

export function tokensIn(text: string, from: number, until: number): string[] {
  const lexer = new Lexer(text, from, until);
  const tokens: string[] = [];
  while (lexer.next() !== END) tokens.push(lexer.spelling);
  return tokens;
}
