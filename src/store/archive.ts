// The file that `kiln cache export` writes: the line "KILN-EXPORT 1", then records.
//
//   KIND (1 byte)  NAME (32 bytes)  LENGTH (6 bytes, little-endian)  BODY
//
//   b  a blob as the store keeps it (blob-format.ts), named by its digest
//   r  a signed candidate (signature.ts), named by its key; its blobs come before it
//   z  the end, so that a file cut between two records is noticed
import fs from 'node:fs';
import type { Digest } from '../base/digest.ts';
import { InputError } from '../base/errors.ts';
import { readRange } from '../base/files.ts';

export type RecordKind = 'b' | 'r' | 'z';

export interface ArchiveRecord {
  kind: RecordKind;
  name: Digest;
  /** Where the record starts. */
  offset: number;
  length: number;
  pieces(): Iterable<Buffer>;
}

const TITLE = 'KILN-EXPORT ';
export const MAGIC = Buffer.from(`${TITLE}1\n`);
const HEAD_BYTES = 39;
const PIECE_BYTES = 1 << 20;

export function recordHead(kind: RecordKind, name: Digest, length: number): Buffer {
  const head = Buffer.alloc(HEAD_BYTES);
  head.write(kind);
  head.write(name, 1, 32, 'hex');
  head.writeUIntLE(length, 33, 6);
  return head;
}

export function* rangeOf(descriptor: number, start: number, length: number): Generator<Buffer> {
  for (let done = 0; done < length; done += PIECE_BYTES)
    yield readRange(descriptor, start + done, Math.min(PIECE_BYTES, length - done));
}

export function damageAt(file: string, offset: number, what: string): InputError {
  return new InputError(
    `${file}: byte ${offset}: ${what}; copy the file again or make it again with kiln cache export`,
  );
}

/** Yields every record except the end marker. `file` is for error messages. */
export function* recordsOf(descriptor: number, file: string): Generator<ArchiveRecord> {
  const { size } = fs.fstatSync(descriptor);
  const magic = readRange(descriptor, 0, MAGIC.length);
  if (!magic.equals(MAGIC)) {
    if (magic.length < MAGIC.length || !magic.toString().startsWith(TITLE)) throw damageAt(file, 0, 'not an export');
    throw new InputError(`${file}: byte ${TITLE.length}: made in a format that this version cannot read; upgrade Kiln`);
  }
  for (let offset = MAGIC.length; ; ) {
    const head = readRange(descriptor, offset, HEAD_BYTES);
    const start = offset + HEAD_BYTES;
    const length = head.length < HEAD_BYTES ? 0 : head.readUIntLE(33, 6);
    if (start + length > size) throw damageAt(file, offset, 'the file is cut short');
    const kind = head.toString('latin1', 0, 1);
    if (kind === 'z' && start === size) return;
    if (kind !== 'b' && kind !== 'r') throw damageAt(file, offset, 'not the start of a record');
    yield { kind, name: head.toString('hex', 1, 33), offset, length, pieces: () => rangeOf(descriptor, start, length) };
    offset = start + length;
  }
}
