// Clang offload bundles, plain and compressed.
//
//   plain       magic, u64 count, then for each entry: u64 offset, u64 size, u64 ID length, ID
//   compressed  "CCOB", u16 version, u16 method, total size (v2: u32, v3: u64), unpacked size (v3: u64, else u32),
//               the first 8 bytes of the MD5 of the plain bundle, data
import { createHash } from 'node:crypto';
import { decompress } from './decompress.ts';
import { describeImage } from './image.ts';
import { LIMITS, overLimit } from './limits.ts';
import type { Image, Unit } from './model.ts';
import { type Source, startsWith, u64 } from './source.ts';

export const BUNDLE_MAGIC = '__CLANG_OFFLOAD_BUNDLE__';
export const COMPRESSED_BUNDLE_MAGIC = 'CCOB';
const METHODS = ['zlib', 'zstd'] as const;
const HEADER_BYTES: Record<number, number> = { 1: 20, 2: 24, 3: 32 };

interface Bundle {
  images: Image[];
  size: number;
}

/** The bundles that fill `source`, one for each translation unit, with zeros between them. */
export function* readBundles(source: Source): Generator<Unit> {
  for (let at = source.skipZeros(0); at < source.size; ) {
    const rest = source.slice(at, source.size - at, `bundle at ${at}`);
    const compressed = startsWith(rest.peek(0, 4), COMPRESSED_BUNDLE_MAGIC);
    const { images, size } = compressed ? readCompressed(rest) : readPlain(rest);
    yield { format: 'bundle', offset: rest.start, images };
    at = source.skipZeros(at + size);
  }
}

/** The target in an entry's ID, `kind-triple[-target]`; undefined for the host's entry. */
export function entryTarget(id: string): string | undefined {
  if (id.startsWith('host-')) return undefined;
  // The triple has three or four fields, and targets hold dashes too, so counting fields alone cannot find it.
  const known = /-((?:gfx|sm_|amdgcnspirv).*)$/s.exec(id)?.[1];
  return known ?? (id.split('-').slice(5).join('-') || id);
}

function readPlain(source: Source): Bundle {
  if (!startsWith(source.peek(0, BUNDLE_MAGIC.length), BUNDLE_MAGIC)) throw source.damaged('no bundle starts here');
  const count = u64(source.read(24, 8, 'the entry count'), 0);
  source.budget.count('bundle entries', count, source.label);
  const images: Image[] = [];
  let at = 32;
  let end = 0;
  for (let entry = 1; entry <= count; entry++) {
    const header = source.read(at, 24, `entry ${entry} of ${count}`);
    const idLength = u64(header, 16);
    if (idLength > LIMITS.nameBytes) throw overLimit(source.label, `an ID of ${idLength} bytes`, LIMITS.nameBytes);
    if (idLength === 0) throw source.damaged(`entry ${entry} of ${count} has no ID`);
    const id = source.read(at + 24, idLength, `the ID of entry ${entry}`).toString();
    const payload = source.slice(u64(header, 0), u64(header, 8), `entry ${entry}`);
    const target = entryTarget(id);
    if (target !== undefined && payload.size > 0) images.push(describeImage(payload, target));
    at += 24 + idLength;
    end = Math.max(end, u64(header, 0) + payload.size);
  }
  return { images, size: Math.max(at, end) };
}

function readCompressed(source: Source): Bundle {
  const start = source.read(0, 8, 'the header');
  const version = start.readUInt16LE(4);
  const headerSize = HEADER_BYTES[version];
  const compression = METHODS[start.readUInt16LE(6)];
  if (!headerSize) throw source.unsupported(`compressed bundle version ${version}`);
  if (!compression) throw source.unsupported(`compression method ${start.readUInt16LE(6)}`);
  const header = source.read(0, headerSize, 'the header');
  // Version 1 has no total size: it ends where its compressed stream does.
  const total = version === 1 ? source.size : version === 2 ? header.readUInt32LE(8) : u64(header, 8);
  const unpackedSize = version === 3 ? u64(header, 16) : header.readUInt32LE(headerSize - 12);
  const packed = source.slice(headerSize, total - headerSize, 'the compressed data', source.label);
  const { data, used } = decompress(packed, compression, unpackedSize);
  const digest = createHash('md5').update(data.all()).digest();
  if (!digest.subarray(0, 8).equals(header.subarray(-8))) throw source.damaged('the content does not match its hash');

  const size = version === 1 ? headerSize + used : total;
  const { images } = readPlain(data);
  const payloadBytes = images.reduce((sum, image) => sum + image.size, 0);
  return {
    size,
    images: images.map((image) => ({ ...image, compression, size: Math.round((size * image.size) / payloadBytes) })),
  };
}
