// What a file's content is, leaving out where its project or toolchain happens to be installed.
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { type Digest, digestOf, digestOfRecord } from '../base/digest.ts';
import { fileHolds, piecesOf } from '../base/files.ts';
import type { Roots } from '../base/roots.ts';

const PIECE_BYTES = 1 << 20;
const LARGEST_TEXT = 4 << 20;
/** AMD's releases carry their tag, build number and commit in the version line. */
const ROCM_RELEASE = /roc-\d+\.\d+\.\d+ \d+ [0-9a-f]{40}(?=\))/;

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
 * place and pad them with NULs, so the folder and the padding are left out. ROCm links the folder
 * in, which moves everything after it; its release stamp identifies the build instead.
 */
function relocatedBinaryId(file: string, roots: Roots): Digest {
  const hash = createHash('sha256').update('relocated');
  for (const text of stringAlignedPieces(file)) {
    const release = ROCM_RELEASE.exec(text)?.[0];
    if (release) return digestOfRecord([release, path.basename(fs.realpathSync(file))]);
    const masked = roots.bytes.mask(text.replaceAll('\0', '\0\0'));
    hash.update(masked.replace(/(\0T[^\0]*(?:\0T[^\0]*)*)(?:\0\0)+/g, '$1\0\0'), 'latin1');
  }
  return hash.digest('hex');
}

/** `roots` are those that the file's own path lies under, or none. */
export function contentId(file: string, size: number, roots: Roots | undefined): Digest {
  if (!roots) return digestOfFile(file);
  if (size <= LARGEST_TEXT) {
    const bytes = fs.readFileSync(file);
    if (!bytes.includes(0)) return digestOf(Buffer.from(roots.bytes.mask(bytes.toString('latin1')), 'latin1'));
  }
  const toolchain = roots.folder('T');
  const relocated = toolchain && file.startsWith(`${toolchain}/`) && fileHolds(file, [toolchain]);
  return relocated ? relocatedBinaryId(file, roots) : digestOfFile(file);
}
