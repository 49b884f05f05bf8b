// Writes down a blob that arrives from outside, and checks it.
import fs from 'node:fs';
import type { Digest } from '../base/digest.ts';
import { readBlob } from './blob-format.ts';

export type Fill = (sink: (piece: Uint8Array) => void) => Promise<boolean> | boolean;

export interface Received {
  /** As stored. */
  bytes: number;
  contentBytes: number;
  /** Unless it is large. */
  content: Uint8Array[] | undefined;
}

const LARGEST_KEPT = 4 << 20;

async function writeDown(file: string, fill: Fill): Promise<boolean> {
  const descriptor = fs.openSync(file, 'wx');
  let open = true;
  let failure: unknown;
  try {
    const found = await fill((piece) => {
      try {
        // A transfer that was given up on may still deliver, when the number means another file.
        if (open && !failure) fs.writeFileSync(descriptor, piece);
      } catch (error) {
        // Thrown from here, a full disk would be blamed on the sender.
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

async function check(file: string, digest: Digest): Promise<Received | 'damaged'> {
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

/** `file` is removed if it turns out to be of no use. */
export async function receiveBlob(file: string, digest: Digest, fill: Fill): Promise<Received | 'absent' | 'damaged'> {
  const received = (await writeDown(file, fill)) ? await check(file, digest) : 'absent';
  if (typeof received === 'string') fs.rmSync(file, { force: true });
  return received;
}
