// All that Kiln learns from one preprocessed text.
import { type Digest, digestOf } from '../../base/digest.ts';
import { type ByteString, bytesIn, type Roots } from '../../base/roots.ts';
import { type Reduced, reduce, type SourceOf } from '../declarations/unused.ts';
import { changesMacrosByPragma } from './harmless.ts';
import { type Header, headersOf, type TokenOptions, type Tokens, tokensOf } from './tokens.ts';
import { computesWithNames } from './unnamed-types.ts';

export interface ScanOptions extends TokenOptions {
  /** The text is clang's, which names types by position. */
  clang?: boolean;
  /** Asks for `expansion`: the last line of the source's leading includes. */
  leadingLines?: number;
  /** Asks for `digest`. */
  digest?: boolean;
  /** Leave the unused declarations out of `tokens`. */
  omitsUnused?: boolean | undefined;
  /** Set if the compiler reads the source, not this text. */
  sourceOf?: SourceOf;
}

export interface Scanned {
  tokens: Tokens;
  /** The main file and its headers. Only for a text that is fresh from the preprocessor. */
  main: ByteString;
  headers: Header[];
  computesWithNames: boolean;
  expansion: string;
  digest: Digest;
  /** Only for a text that is fresh from the preprocessor, and has a header of the project's. */
  reduced: Omit<Reduced, 'text'> | undefined;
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
  const headers = options.startedAt === undefined ? [] : [...headersOf(text)];
  const hasOwnHeader = headers.some(({ file, system }) => !system && !roots.bytes.mask(file).startsWith('\0T'));
  const reduced = hasOwnHeader ? reduce(text, roots, Boolean(options.omitsUnused), options.sourceOf) : undefined;
  const tokens = tokensOf(reduced?.text ?? text, roots, options);
  tokens.unlisted ||= Boolean(options.sourceOf) && !options.clang && changesMacrosByPragma(text);
  return {
    tokens,
    reduced: reduced && { declarations: reduced.declarations, unusedLines: reduced.unusedLines },
    main: (/^# \d+ "(.*)"/.exec(bytes.toString('latin1', 0, 1 << 16))?.[1] ?? '') as ByteString,
    headers,
    computesWithNames: Boolean(options.clang) && computesWithNames(text),
    expansion: options.leadingLines === undefined ? '' : expansionOf(text, options.leadingLines),
    digest: options.digest ? digestOf(bytes) : '',
  };
}
