// Writes a blob received from a shared cache or an import to a file, and verifies its digest.
import fs from 'node:fs';
import type { Digest } from '../base/digest.ts';
import { readBlob } from './blob-format.ts';

export type Fill = (sink: (piece: Uint8Array) => void) => Promise<boolean> | boolean;

export interface Received {
  /** The compressed size, as stored. */
  bytes: number;
  contentBytes: number;
  /** The uncompressed content, unless it exceeds `LARGEST_KEPT`. */
  content: Uint8Array[] | undefined;
}

const LARGEST_KEPT = 4 << 20;

async function writeReceived(file: string, fill: Fill): Promise<boolean> {
  const descriptor = fs.openSync(file, 'wx');
  let open = true;
  let failure: unknown;
  try {
    const found = await fill((piece) => {
      try {
        // An abandoned transfer may still deliver data after the descriptor has been closed and reused.
        if (open && !failure) fs.writeFileSync(descriptor, piece);
      } catch (error) {
        // Rethrown below. Thrown inside the sender's callback, a full disk would count as a fault of the sender.
        failure = error;
      }
    });
    if (failure) throw failure;
    return found;
  } finally {
    open = false;
    fs.closeSync(descriptor);
  }
}

export async function receiveBlob(file: string, digest: Digest, fill: Fill): Promise<Received | 'absent' | 'damaged'> {
  if (!(await writeReceived(file, fill))) return 'absent';
  const descriptor = fs.openSync(file, 'r');
  try {
    const received: Received = { bytes: fs.fstatSync(descriptor).size, contentBytes: 0, content: [] };
    const whole = await readBlob(descriptor, digest, (piece) => {
      received.contentBytes += piece.length;
      if (received.contentBytes > LARGEST_KEPT) received.content = undefined;
      received.content?.push(piece);
    });
    return whole ? received : 'damaged';
  } finally {
    fs.closeSync(descriptor);
  }
}
