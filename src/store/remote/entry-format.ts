// An entry in a shared cache: "KLE1", a little-endian u32 length, that many bytes of signed candidates
// (../signature.ts), a line each and newest first, then optionally the `facts` blob (observed inputs) of the first.
// With that blob attached, the usual hit takes two round trips: this entry, then its outputs.
import type { Digest } from '../../base/digest.ts';
import { MAX_CANDIDATES } from '../candidates.ts';

export interface SharedEntry {
  lines: string[];
  /** The first candidate's `facts` blob, or empty if it is not attached. */
  facts: Buffer;
}

export const MAX_ENTRY_BYTES = 16 << 20;
export const MAX_ATTACHED_BYTES = 512 << 10;
const MAGIC = 'KLE1';
const HEAD_BYTES = 8;

export const entryName = (key: Digest): string => `v1/entries/${key.slice(0, 2)}/${key}`;
export const blobName = (digest: Digest): string => `v1/blobs/${digest.slice(0, 2)}/${digest}`;

/** The oldest lines are left out if there is no room. */
export function encodeEntry({ lines, facts }: SharedEntry): Buffer {
  let room = MAX_ENTRY_BYTES - HEAD_BYTES - facts.length;
  const kept = lines.slice(0, MAX_CANDIDATES).filter((line) => {
    room -= Buffer.byteLength(line) + 1;
    return room >= 0;
  });
  const text = Buffer.from(kept.join('\n'));
  const head = Buffer.alloc(HEAD_BYTES, MAGIC);
  head.writeUInt32LE(text.length, MAGIC.length);
  return Buffer.concat([head, text, facts]);
}

export function decodeEntry(bytes: Buffer): SharedEntry | undefined {
  if (bytes.length < HEAD_BYTES || bytes.toString('latin1', 0, MAGIC.length) !== MAGIC) return undefined;
  const end = HEAD_BYTES + bytes.readUInt32LE(MAGIC.length);
  if (end > bytes.length) return undefined;
  const lines = bytes.toString('utf8', HEAD_BYTES, end).split('\n', MAX_CANDIDATES).filter(Boolean);
  return { lines, facts: bytes.subarray(end) };
}
