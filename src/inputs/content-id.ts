// What a file's content is, leaving out where its project or toolchain happens to be installed.
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { type Digest, digestOf } from '../base/digest.ts';
import { fileHolds, piecesOf } from '../base/files.ts';
import type { RootName, Roots } from '../base/roots.ts';

const PIECE_BYTES = 1 << 20;
const LARGEST_TEXT = 4 << 20;
/** Changes whenever a remembered identity could differ from the one that this version works out. */
export const CONTENT_ID_VERSION = 2;

export function digestOfFile(file: string): Digest {
  const hash = createHash('sha256');
  for (const piece of piecesOf(file, PIECE_BYTES)) hash.update(piece);
  return hash.digest('hex');
}

/** Pieces as byte strings, each cut where a C string starts, so that no string spans two. */
function* stringAlignedPieces(file: string): Generator<string> {
  let carried = '';
  for (const piece of piecesOf(file, PIECE_BYTES)) {
    const text = carried + piece.toString('latin1');
    let cut = text.length - 1;
    while (cut > 0 && (text[cut] === '\0' || text[cut - 1] !== '\0')) cut -= 1;
    if (cut === 0 && text.length > 4 * PIECE_BYTES) cut = text.length;
    yield text.slice(0, cut);
    carried = text.slice(cut);
  }
  yield carried;
}

/**
 * A binary that embeds its own installation folder. Package managers rewrite such strings in
 * place and pad them with NULs, so the folder and the padding are left out. Every other byte counts.
 */
function relocatedBinaryId(file: string, roots: Roots): Digest {
  const hash = createHash('sha256').update('relocated');
  for (const text of stringAlignedPieces(file)) {
    const masked = roots.bytes.mask(text.replaceAll('\0', '\0\0'));
    hash.update(masked.replace(/(\0T[^\0]*(?:\0T[^\0]*)*)(?:\0\0)+/g, '$1\0\0'), 'latin1');
  }
  return hash.digest('hex');
}

/** Undefined for a binary or large file, whose digest has no masks. */
export function maskableText(file: string, size: number): string | undefined {
  const bytes = size <= LARGEST_TEXT ? fs.readFileSync(file) : undefined;
  return bytes && !bytes.includes(0) ? bytes.toString('latin1') : undefined;
}

/** The roots whose paths a project's file holds, and its `contentId` leaves out. */
export function rootsMaskedIn(file: string, roots: Roots): RootName[] {
  const masked = roots.bytes.mask(maskableText(file, fs.statSync(file).size) ?? '');
  return roots.names.filter((name) => masked.includes(`\0${name}`) || masked.includes(`\0${name.toLowerCase()}`));
}

/** The toolchain's folder, if the path is in it. A `contentId` depends on nothing else of the path. */
export function toolchainHolding(file: string, roots: Roots | undefined): string | undefined {
  const toolchain = roots?.folder('T');
  return toolchain && file.startsWith(`${toolchain}/`) ? toolchain : undefined;
}

/** `roots` are those that the file's own path lies under, or none. */
export function contentId(file: string, size: number, roots: Roots | undefined): Digest {
  if (!roots) return digestOfFile(file);
  const text = maskableText(file, size);
  if (text !== undefined) return digestOf(Buffer.from(roots.bytes.mask(text), 'latin1'));
  const toolchain = toolchainHolding(file, roots);
  const relocated = toolchain && fileHolds(file, [toolchain]);
  return relocated ? relocatedBinaryId(file, roots) : digestOfFile(file);
}
