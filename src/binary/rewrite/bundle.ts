// A clang offload bundle holds no path itself, but its code objects may change their size. ../bundle.ts has the layout.
import { createHash } from 'node:crypto';
import { BUNDLE_MAGIC, COMPRESSED_BUNDLE_MAGIC } from '../bundle.ts';
import { alignUp, startsWith, u64 } from '../source.ts';
import { pack, unpack } from './compress.ts';
import { setU64 } from './elf-layout.ts';
import { check } from './move.ts';

/** HIP's, and the bundler's own default. */
const ALIGNMENTS = [4096, 1];
const ENTRY = { bytes: 24, size: 8, idSize: 16 };
const HASH_BYTES = 8;
/** By version: the bytes in each of the two sizes of a compressed bundle's header. */
const SIZE_BYTES: Record<number, number> = { 2: 4, 3: 8 };
const METHODS = ['zlib', 'zstd'] as const;

export const isBundle = (bytes: Buffer): boolean =>
  startsWith(bytes, BUNDLE_MAGIC) || startsWith(bytes, COMPRESSED_BUNDLE_MAGIC);

function offsetsOf(sizes: readonly number[], from: number, alignment: number): number[] {
  let end = from;
  return sizes.map((size) => {
    const offset = alignUp(end, alignment);
    end = offset + size;
    return offset;
  });
}

function mapPlain(bundle: Buffer, map: (code: Buffer) => Buffer): Buffer {
  check(startsWith(bundle, BUNDLE_MAGIC), 'the device code is no bundle');
  const entries: { at: number; offset: number; size: number }[] = [];
  let headerSize = BUNDLE_MAGIC.length + 8;
  while (entries.length < u64(bundle, BUNDLE_MAGIC.length)) {
    entries.push({ at: headerSize, offset: u64(bundle, headerSize), size: u64(bundle, headerSize + ENTRY.size) });
    headerSize += ENTRY.bytes + u64(bundle, headerSize + ENTRY.idSize);
  }
  const sizes = entries.map(({ size }) => size);
  const alignment = ALIGNMENTS.find((one) =>
    offsetsOf(sizes, headerSize, one).every((offset, at) => offset === entries[at]?.offset),
  );
  const last = entries.at(-1);
  const rest = bundle.subarray(last ? last.offset + last.size : 0);
  check(alignment && rest.every((byte) => byte === 0), 'a bundle has an unknown form');
  const codes = entries.map(({ offset, size }) =>
    size ? map(bundle.subarray(offset, offset + size)) : Buffer.alloc(0),
  );
  const offsets = offsetsOf(
    codes.map(({ length }) => length),
    headerSize,
    alignment,
  );
  const output = Buffer.alloc((offsets.at(-1) ?? 0) + (codes.at(-1)?.length ?? 0) + rest.length);
  bundle.copy(output, 0, 0, headerSize);
  for (const [index, { at }] of entries.entries()) {
    setU64(output, at, offsets[index] ?? 0);
    setU64(output, at + ENTRY.size, codes[index]?.copy(output, offsets[index]) ?? 0);
  }
  return output;
}

/** Replaces each code object. */
export function mapBundle(bundle: Buffer, map: (code: Buffer) => Buffer): Buffer {
  if (!startsWith(bundle, COMPRESSED_BUNDLE_MAGIC)) return mapPlain(bundle, map);
  const [sizeBytes, method] = [SIZE_BYTES[bundle.readUInt16LE(4)], METHODS[bundle.readUInt16LE(6)]];
  check(sizeBytes && method, 'a compressed bundle has an unknown form');
  const [totalAt, fullAt, hashAt] = [8, 8 + sizeBytes, 8 + 2 * sizeBytes];
  const header = Buffer.from(bundle.subarray(0, hashAt + HASH_BYTES));
  const total = header.readUInt32LE(totalAt);
  const rest = bundle.subarray(total);
  check(
    rest.every((byte) => byte === 0),
    'a compressed bundle has an unknown form',
  );
  const old = unpack(bundle.subarray(header.length, total), method, header.readUInt32LE(fullAt));
  const plain = mapPlain(old, map);
  if (plain.equals(old)) return bundle;
  const packed = pack(plain, method);
  header.writeUInt32LE(header.length + packed.length, totalAt);
  header.writeUInt32LE(plain.length, fullAt);
  createHash('md5').update(plain).digest().copy(header, hashAt, 0, HASH_BYTES);
  return Buffer.concat([header, packed, rest]);
}
