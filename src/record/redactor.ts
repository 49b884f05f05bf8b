// Keeps credentials out of records, logs and traces. Variables are recorded by name alone; this is for
// arguments and messages. A secret is known by its syntax, or by a value that was seen as a secret elsewhere.
import type { Environment } from '../base/files.ts';
import { CREDENTIAL_VARIABLE } from '../store/remote/variables.ts';
import { isSecretArgument, isSecretName, namedSecrets, type Span, urlLogins } from './secret-syntax.ts';

const HIDDEN = '<hidden>';
/** A shorter value, such as `1` or `true`, would match innocent text. */
const SHORTEST_SECRET = 6;
/** A secret that is cut off by the end of a message is still recognised if this many characters remain. */
const SHORTEST_PREFIX = 4;
/**
 * Only this many leading characters of at most `MAX_VALUES` secrets are searched for, so time is linear in the text.
 */
const SEARCHED_LENGTH = 64;
const MAX_VALUES = 512;
const LONGEST_LOGGED_COMMAND = 500;
const LONGEST_LOGGED_DETAIL = 4000;
/** These hold URLs and plain settings, of which only some parts are secret. */
const CACHE_VARIABLE = /^(KILN_(REMOTE|EXECUTOR)|S?CCACHE_)/;

function hide(text: string, spans: Span[]): string {
  let result = '';
  let copied = 0;
  for (const [start, end] of spans.sort((a, b) => a[0] - b[0])) {
    if (start > copied || result === '') result += text.slice(copied, start) + HIDDEN;
    copied = Math.max(copied, end);
  }
  return result + text.slice(copied);
}

/** Each occurrence of the first `SEARCHED_LENGTH` characters of `value`, extended as far as the rest matches. */
function copiesOf(value: string, text: string): Span[] {
  const spans: Span[] = [];
  const head = value.slice(0, SEARCHED_LENGTH);
  for (let start = text.indexOf(head); start >= 0; ) {
    let length = head.length;
    while (length < value.length && text[start + length] === value[length]) length++;
    spans.push([start, start + length]);
    start = text.indexOf(head, start + length);
  }
  return spans;
}

/** The start of `value`, if the text ends with it. */
function cutCopyOf(value: string, text: string): Span[] {
  for (let length = Math.min(value.length, SEARCHED_LENGTH); length >= SHORTEST_PREFIX; length--) {
    if (text.endsWith(value.slice(0, length))) return [[text.length - length, text.length]];
  }
  return [];
}

export class Redactor {
  readonly #values = new Set<string>();

  /** The secrets in `env` and `args` are hidden wherever they appear. */
  constructor(env: Environment, args: readonly string[] = []) {
    for (const [name, value = ''] of Object.entries(env)) {
      if (isSecretName(name, value) || (CREDENTIAL_VARIABLE.test(name) && !CACHE_VARIABLE.test(name))) this.#add(value);
      else if (value.includes('://') || /FLAGS$/.test(name)) this.#learn(value);
    }
    this.#learnWords(args);
  }

  /** Redacts a message, which may have been truncated. */
  text(text: string): string {
    const known = [...this.#values].flatMap((value) => [...copiesOf(value, text), ...cutCopyOf(value, text)]);
    return hide(text, [...known, ...namedSecrets(text), ...urlLogins(text)]);
  }

  /** Redacts a command's arguments, and remembers their secrets for later messages, since compilers repeat them. */
  words(words: readonly string[]): string[] {
    const found = this.#learnWords(words);
    const values = [...this.#values];
    return words.map((word, at) => hide(word, [...(found[at] ?? []), ...values.flatMap((one) => copiesOf(one, word))]));
  }

  /** A command and what went wrong with it, for the log. */
  call(argv: readonly string[], detail: string): string {
    const command = this.words(argv).join(' ').slice(0, LONGEST_LOGGED_COMMAND);
    return `${command}\n  ${this.text(detail.slice(0, LONGEST_LOGGED_DETAIL))}`;
  }

  /** Like `#learn`, for each argument of a command. */
  #learnWords(words: readonly string[]): Span[][] {
    return words.map((word, at): Span[] => {
      if (isSecretArgument(words[at - 1] ?? '', word)) {
        this.#addSpelled(word);
        return [[0, word.length]];
      }
      const spans = this.#learn(word);
      // In a shell script a value ends with its word. A plain NAME=VALUE argument is not split, so hide it to its end.
      const [start] = namedSecrets(word.split(/\s/, 1)[0] ?? '')[0] ?? [];
      if (start === undefined) return spans;
      this.#addSpelled(word.slice(start));
      return [...spans, [start, word.length]];
    });
  }

  /** Finds the secrets in `text` by their syntax, and remembers their values. */
  #learn(text: string): Span[] {
    const [named, logins] = [namedSecrets(text), urlLogins(text)];
    for (const span of named) this.#addSpelled(text.slice(...span));
    for (const span of logins) this.#add(text.slice(...span).replace(/^[^:]*:/, ''));
    return [...named, ...logins];
  }

  /** A value as a command spells it may be quoted, and may be followed by the other items of a list. */
  #addSpelled(spelled: string): void {
    const value = spelled.replace(/\\?["']/g, '');
    this.#add(value);
    this.#add(value.split(/[\s,&|]/, 1)[0] ?? '');
  }

  #add(value: string): void {
    if (value.length >= SHORTEST_SECRET && value !== HIDDEN && this.#values.size < MAX_VALUES) this.#values.add(value);
  }
}
