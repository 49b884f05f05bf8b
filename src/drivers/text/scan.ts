// All that Kiln learns from one preprocessed text.
import { type Digest, digestOf } from '../../base/digest.ts';
import { type ByteString, bytesIn, type Roots } from '../../base/roots.ts';
import { type Header, headersOf, type TokenOptions, type Tokens, tokensOf } from './tokens.ts';
import { computesWithNames } from './unnamed-types.ts';

export interface ScanOptions extends TokenOptions {
  /** The text is clang's, which names types by position. */
  clang?: boolean;
  /** Asks for `expansion`: the last line of the source's leading includes. */
  leadingLines?: number;
  /** Asks for `digest`. */
  digest?: boolean;
}

export interface Scanned {
  tokens: Tokens;
  /** The main file and its headers. Only for a text that is fresh from the preprocessor. */
  main: ByteString;
  headers: Header[];
  computesWithNames: boolean;
  expansion: string;
  digest: Digest;
}

/** Identifies what the leading headers expand to, whichever file includes them. */
export function expansionOf(preprocessed: string, lastLine: number): string {
  const main = /^# \d+ (".*")/.exec(preprocessed)?.[1];
  const returns = [...preprocessed.matchAll(/^# (\d+) (".*") 2$/gm)].filter(
    ([, line, file]) => file === main && Number(line) <= lastLine + 1,
  );
  const head = preprocessed.slice(0, returns.at(-1)?.index ?? 0);
  return digestOf(head.replace(/^(?:# \d+ .*|\s*)\n/gm, ''));
}

export function scanText(roots: Roots, bytes: Buffer, options: ScanOptions): Scanned {
  const text = bytesIn(bytes);
  return {
    tokens: tokensOf(text, roots, options),
    main: (/^# \d+ "(.*)"/.exec(bytes.toString('latin1', 0, 1 << 16))?.[1] ?? '') as ByteString,
    headers: options.startedAt === undefined ? [] : [...headersOf(text)],
    computesWithNames: Boolean(options.clang) && computesWithNames(text),
    expansion: options.leadingLines === undefined ? '' : expansionOf(text, options.leadingLines),
    digest: options.digest ? digestOf(bytes) : '',
  };
}
