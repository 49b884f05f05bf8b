// A blob file is "KLB1", then pieces: a little-endian u32 length and one zstd frame of at most 1 MiB of content. Pieces
// bound memory use and let other requests run between them.
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import type { Digest } from '../base/digest.ts';
import { attempt } from '../base/errors.ts';
import { loadZstd } from '../base/zstd.ts';

export const PIECE_BYTES = 1 << 20;
const frames = Buffer.allocUnsafeSlow(2 * PIECE_BYTES);
const MAGIC = Buffer.from('KLB1');

export async function writeBlob(descriptor: number, pieces: Iterable<Uint8Array>): Promise<void> {
  const zstd = await loadZstd();
  const length = Buffer.alloc(4);
  fs.writeFileSync(descriptor, MAGIC);
  for (const piece of pieces) {
    const frame = zstd.compress(piece);
    length.writeUInt32LE(frame.length);
    fs.writeFileSync(descriptor, length);
    fs.writeFileSync(descriptor, frame);
    if (piece.length === PIECE_BYTES) await yieldToEventLoop();
  }
}

/** Hands the content to `sink`. False means damage, and what `sink` received must be thrown away. */
export async function readBlob(
  descriptor: number,
  digest: Digest,
  sink: (piece: Uint8Array) => void,
): Promise<boolean> {
  const zstd = await loadZstd();
  const hash = createHash('sha256');
  const word = Buffer.alloc(4);
  if (fs.readSync(descriptor, word) !== 4 || !word.equals(MAGIC)) return false;
  // No buffer is held across a yield to the event loop, so many readers need no more memory than one.
  const nextPiece = (): number | undefined => {
    const got = fs.readSync(descriptor, word);
    if (got === 0) return 0;
    const frame = frames.subarray(0, word.readUInt32LE());
    if (got < 4 || fs.readSync(descriptor, frame) !== word.readUInt32LE()) return undefined;
    const piece = attempt(() => zstd.decompress(frame, PIECE_BYTES));
    if (!piece) return undefined;
    hash.update(piece);
    sink(piece);
    return piece.length || undefined;
  };
  for (;;) {
    const length = nextPiece();
    if (!length) return length === 0 && hash.digest('hex') === digest;
    if (length === PIECE_BYTES) await yieldToEventLoop();
  }
}
