// Finds secrets in text by their syntax: the value after a secret's name, and the user part of a URL.
// Every scan moves forward only, and each pattern that looks ahead is bounded, so time is linear in the text.
import { SECRET_NAME } from '../store/remote/variables.ts';

export type Span = [start: number, end: number];

/** Names that hold secrets less often than `SECRET_NAME`'s. Kernels use some for sizes, as in -DTOKEN_BLOCK=64. */
const LIKELY_NAME =
  /secret|passw(or)?d|passphrase|credential|(api|access|private|license|auth|signing)[-_]?key|token(?![a-z])|(^-D|^|[-_])(key|auth|pass|pat|sig|signature|authorization|cookie|bearer)\d{0,3}$|[-_]pwd?$/i;
const SMALL_NUMBER = /^\d{1,6}(?![^\s,'"])/;

/** `NAME=`, `NAME = ` and CMake's `NAME:TYPE=`. */
const EQUALS = /(?::[A-Z]{1,16})?=(?!=)| {1,8}= {1,8}/y;
/** A JSON member or an HTTP header, with the header's scheme. */
const COLON = /(?:\\?["'])?:(?!:) {0,8}(?:(?:Bearer|Basic|Token)(?: |%20))?/iy;
/** Between an option and its value: in a command line, a JSON array, or a list such as -Wl's. */
const GAP = /["']?[ \t,]{1,8}/y;
/** curl's and wget's `--user NAME:PASSWORD`. */
const LOGIN = /["']?[ \t,=]{1,8}(?=[^\s:]{1,200}:)/y;
const LOGIN_OPTION = /^(-u|--(proxy-)?user)$/;

export function isSecretName(name: string, value: string): boolean {
  return SECRET_NAME.test(name) || (LIKELY_NAME.test(name) && !SMALL_NUMBER.test(value));
}

/** Whether the name is an option that may take the next argument. One with a joined macro or path does not. */
const isOption = (name: string): boolean => /^(--|-[a-z])[\w-]+$/.test(name) && !/^-[lfW]/.test(name);

/** Whether `value`, the argument after `option`, is a secret. */
export function isSecretArgument(option: string, value: string): boolean {
  return LOGIN_OPTION.test(option) ? value.includes(':') : isOption(option) && isSecretName(option, value);
}

/** Where the value of the name between `start` and `end` begins, if it has one and that is a secret. */
function valueStart(text: string, name: string, start: number, end: number): number | undefined {
  const after = (separator: RegExp): number | undefined => {
    separator.lastIndex = end;
    return separator.test(text) ? separator.lastIndex : undefined;
  };
  if (LOGIN_OPTION.test(name)) return after(LOGIN);
  if (!isSecretName(name, '')) return undefined;
  // Compilers write "unexpected token: x", so a lone word before a colon counts only in quotes.
  const isField = /[-_]|^(authorization|cookie|password)$/i.test(name) || /["']/.test(text[end] ?? '');
  const takesNext = isOption(name) || name === 'Bearer' || text.endsWith('#define ', start);
  const at = after(EQUALS) ?? (isField ? after(COLON) : undefined) ?? (takesNext ? after(GAP) : undefined);
  return at !== undefined && isSecretName(name, text.slice(at, at + 8)) ? at : undefined;
}

/** The end of the shell word at `start`, or of the quotation that is `open` there. One that is never closed ends with its line. */
function valueEnd(text: string, start: number, open: string | undefined): number {
  let quote = open;
  let escapedQuotes = 0;
  for (let at = start; at < text.length; at++) {
    const char = text[at] ?? '';
    if (char === '\n' || (!quote && escapedQuotes % 2 === 0 && (char === ' ' || char === '\t'))) return at;
    if (char === '\\') escapedQuotes += Number(text[++at] === '"');
    else if (char === open) return at;
    else if (char === quote) quote = undefined;
    else if (char === '"' || char === "'") quote ??= char;
  }
  return text.length;
}

export function namedSecrets(text: string): Span[] {
  const spans: Span[] = [];
  const names = /[\w-]+/g;
  for (let match = names.exec(text); match; match = names.exec(text)) {
    const start = valueStart(text, match[0], match.index, names.lastIndex);
    if (start === undefined) continue;
    const before = text[match.index - 1] ?? '';
    const quotesBoth = /["']/.test(before) && !text.slice(names.lastIndex, start).includes(before);
    const end = valueEnd(text, start, quotesBoth ? before : undefined);
    if (end > start) spans.push([start, end]);
    names.lastIndex = end;
  }
  return spans;
}

/** A password may hold `/` and `@`. Text that was cut short may end before the `@`. */
export function urlLogins(text: string): Span[] {
  const spans: Span[] = [];
  const ends = /\s|:\/\/|$/g;
  for (let scheme = text.indexOf('://'); scheme >= 0; ) {
    const start = scheme + 3;
    ends.lastIndex = start;
    const end = ends.exec(text)?.index ?? text.length;
    const rest = text.slice(start, end);
    const [authority = ''] = rest.split('/', 1);
    const hasPassword = /^[^:[]*:(?!\d{1,5}(?!\w))/.test(authority);
    const sign = (hasPassword ? rest : authority).lastIndexOf('@');
    if (sign > 0) spans.push([start, start + sign]);
    else if (hasPassword && end === text.length) spans.push([start, end]);
    scheme = text.indexOf('://', end);
  }
  return spans;
}
