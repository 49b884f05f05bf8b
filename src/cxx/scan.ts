// All that Kiln learns from one preprocessed text.

import { type Digest, digestOf } from '../base/digest.ts';
import { type ByteString, bytesIn, type RootName, type Roots } from '../base/roots.ts';
import { type Reduced, reduce, type SourceOf } from './declarations/unused.ts';
import { describe, filesByRoot } from './file-names.ts';
import { pragmaThatChangesMacros } from './harmless.ts';
import { type Leading, leadingOf } from './leading.ts';
import { unquoted } from './markers.ts';
import { type Header, joined, partition, splitByFile } from './pieces.ts';
import { positionsAreSeen } from './positions.ts';
import {
  compiledLines,
  endsInRawString,
  type TokenOptions,
  type Tokens,
  tokensOf,
  withoutRawStrings,
} from './tokens.ts';
import { computesWithNames } from './unnamed-types.ts';

export interface ScanOptions extends TokenOptions {
  /** The text is clang's, which names types by position. */
  clang?: boolean | undefined;
  /** The folder of nvcc's own headers. */
  toolkit?: ByteString;
  /** Asks for `leading`, and identifies the content of a header. */
  contentOf?: ((file: ByteString) => string | undefined) | undefined;
  /** Asks for `digest`. */
  digest?: boolean;
  /** Leave the unused declarations out of `tokens`. */
  omitsUnused?: boolean | undefined;
  /** The compiler reads this text, so its lines are all that it can see. */
  readsThisText?: boolean;
  /** Set if the compiler reads the source, not this text. */
  sourceOf?: SourceOf;
}

export interface Scanned {
  tokens: Tokens;
  main: ByteString;
  headers: Header[];
  /** Names what computes with clang's names for unnamed types. */
  computesWithNames: string | undefined;
  /** The roots in its files' names. */
  nameRoots: RootName[];
  leading: Leading | undefined;
  digest: Digest;
  /** Only for a text that is fresh from the preprocessor, and has a header of the project's. */
  reduced: Omit<Reduced, 'pieces'> | undefined;
}

const digestOfBytes = (text: string): Digest => digestOf(Buffer.from(text, 'latin1'));

/** What looks like a marker may be part of a raw string. */
const isSeen = ([chosen, rest]: [string, string]): boolean =>
  endsInRawString(chosen) || endsInRawString(rest) || positionsAreSeen(chosen, withoutRawStrings(rest));

/** If the text sees only its headers' positions, those go into the digest, and the main file's may still move. */
function withHeaderPositions(tokens: Tokens, compiled: string): Tokens {
  const [main, headers] = splitByFile(compiled);
  if (isSeen([main, headers])) return tokens;
  return { ...tokens, positional: undefined, digest: digestOfBytes(tokens.digest + headers) };
}

export function scanText(roots: Roots, bytes: Buffer, options: ScanOptions = {}): Scanned {
  const text = bytesIn(bytes);
  const parts = partition(text, options.toolkit);
  const { files, headers, pieces: cut } = parts;
  // What looks like a line marker may be part of a raw string.
  const pieces = cut.some((piece) => piece.derive('raw', endsInRawString)) ? [joined(cut)] : cut;
  const [main = ''] = files.keys();
  const hasOwnHeader =
    options.startedAt !== undefined && [...files.values()].some((one) => one.own && one.inclusions > 0);
  const reduced = hasOwnHeader
    ? reduce({ pieces, ownPieces: pieces === cut ? parts.ownPieces : pieces, files }, roots, options)
    : undefined;
  let tokens = tokensOf(reduced?.pieces ?? pieces, roots, options);
  const compiled = options.dropSwitchedOff ? compiledLines(text) : text;
  if (options.dropSwitchedOff) tokens.lines = digestOfBytes(compiled);
  // clang's `source_location` also names the function, and so the main file's lambdas by their lines.
  const seesOnlyLines = options.readsThisText || (options.sourceOf && !options.clang);
  if (seesOnlyLines && tokens.positional && !tokens.unlisted) tokens = withHeaderPositions(tokens, compiled);
  for (const piece of options.sourceOf && !options.clang ? pieces : [])
    tokens.unlisted ??= describe(piece.derive('macros', pragmaThatChangesMacros), piece.text, roots);
  let computes: string | undefined;
  for (const piece of options.clang ? pieces : [])
    computes ??= describe(piece.derive('names', computesWithNames), piece.text, roots);
  // clang applies no map to an unnamed type within some other names, such as that of a pointer to a member.
  const nameRoots = [...filesByRoot(files.keys(), roots).keys()];
  if (computes) tokens.roots = [...new Set([...tokens.roots, ...nameRoots])];
  const asks = tokens.asksForPositions && options.startedAt !== undefined;
  for (const [root, names] of asks ? filesByRoot(files.keys(), roots, options.prefixMaps) : [])
    if (!tokens.roots.includes(root) && (tokens.unlisted || isSeen(splitByFile(text, names)))) tokens.roots.push(root);
  return {
    tokens,
    main: unquoted(main),
    headers,
    computesWithNames: computes,
    nameRoots,
    leading: options.contentOf && leadingOf(text, parts, options.contentOf),
    digest: options.digest ? digestOf(cut.map((piece) => piece.derive('digest', digestOfBytes)).join()) : '',
    reduced: reduced && { declarations: reduced.declarations, unusedLines: reduced.unusedLines },
  };
}
