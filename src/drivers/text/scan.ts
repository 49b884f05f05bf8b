// All that Kiln learns from one preprocessed text. This is also the file that the scanning threads load.
import fs from 'node:fs';
import { type Digest, digestOf } from '../../base/digest.ts';
import { type RootFolders, Roots } from '../../base/roots.ts';
import { expansionOf } from '../clang/pch.ts';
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
  /** The main file, as a byte string, and its headers. Only for a text that is fresh from the preprocessor. */
  main: string;
  headers: Header[];
  computesWithNames: boolean;
  expansion: string;
  digest: Digest;
}

export default function scan({
  file,
  folders,
  ...options
}: ScanOptions & { file: string; folders: RootFolders }): Scanned {
  const bytes = fs.readFileSync(file);
  const text = bytes.toString('latin1');
  return {
    tokens: tokensOf(text, new Roots(folders), options),
    main: /^# \d+ "(.*)"/.exec(bytes.toString('latin1', 0, 1 << 16))?.[1] ?? '',
    headers: options.startedAt === undefined ? [] : [...headersOf(text)],
    computesWithNames: Boolean(options.clang) && computesWithNames(text),
    expansion: options.leadingLines === undefined ? '' : expansionOf(text, options.leadingLines),
    digest: options.digest ? digestOf(bytes) : '',
  };
}
