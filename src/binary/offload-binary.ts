// LLVM offload binaries, which clang's new offload driver and OpenMP write.
//
//   header  magic, u32 version, u64 total size, u64 entry offset, u64 entry size (v1) or count (v2)
//   entry   u16 image kind, u16 offload kind, u32 flags, u64 string table offset, u64 string count,
//           u64 image offset, u64 image size
//   string  u64 key offset, u64 value offset, and in v2 u64 value size
import { FATBIN_MAGIC, readFatbins } from './fatbin.ts';
import { describeImage } from './image.ts';
import type { Image, Unit } from './model.ts';
import { type Source, startsWith, u64 } from './source.ts';

export const OFFLOAD_MAGIC = '\x10\xff\x10\xad';
const ENTRY_BYTES = 40;
const METADATA_ONLY = 1;
/** Only `arch` and `triple` are wanted, and both are short. */
const VALUE_BYTES = 256;

/** Each image of the binaries that fill `source`, with its offset in the file. */
export function* readOffloadImages(source: Source): Generator<[Image, number]> {
  for (let at = source.skipZeros(0); at < source.size; ) {
    const header = source.read(at, 32, 'an offload binary header');
    if (!startsWith(header, OFFLOAD_MAGIC)) throw source.damaged(`no offload binary starts at offset ${at}`);
    const version = header.readUInt32LE(4);
    if (version !== 1 && version !== 2) throw source.unsupported(`offload binary version ${version}`);
    const binary = source.slice(at, u64(header, 8), `offload binary at ${at}`);
    if (binary.size < header.length) throw binary.damaged('it is smaller than its header');
    const count = version === 1 ? 1 : u64(header, 24);
    source.budget.count('offload entries', count, binary.label);
    for (let index = 0; index < count; index++) {
      const entry = binary.read(u64(header, 16) + index * ENTRY_BYTES, ENTRY_BYTES, `entry ${index + 1}`);
      if (version === 2 && entry.readUInt32LE(4) & METADATA_ONLY) continue;
      for (const image of entryImages(binary, entry, version)) yield [image, binary.start];
    }
    at = source.skipZeros(at + binary.size);
  }
}

/** The offload kind is not used: HIP is 3 in LLVM 19 and 4 in LLVM 22, under one format version. */
function entryImages(binary: Source, entry: Buffer, version: number): Image[] {
  const pairBytes = version === 1 ? 16 : 24;
  const pairs = binary.read(u64(entry, 8), u64(entry, 16) * pairBytes, 'the string table');
  const text = (offset: number) => binary.peek(offset, VALUE_BYTES).toString().split('\0', 1)[0];
  const strings = new Map<string | undefined, string | undefined>();
  for (let at = 0; at < pairs.length; at += pairBytes) strings.set(text(u64(pairs, at)), text(u64(pairs, at + 8)));

  const payload = binary.slice(u64(entry, 24), u64(entry, 32), 'the image');
  if (payload.size === 0) return [];
  if (startsWith(payload.peek(0, 4), FATBIN_MAGIC)) return [...readFatbins(payload, false)].flatMap((it) => it.images);
  const image = describeImage(payload, strings.get('arch') || strings.get('triple') || undefined);
  return [image.kind === 'ptx' ? { ...image, target: image.target.replace(/^sm_/, 'compute_') } : image];
}

/** Images that are stored one after another belong to one unit until a target repeats, as it does after `ld -r`. */
export function* groupIntoUnits(images: Iterable<[Image, number]>, format: Unit['format']): Generator<Unit> {
  let unit: Unit | undefined;
  const seen = new Set<string>();
  for (const [image, offset] of images) {
    const key = `${image.kind} ${image.target}`;
    if (!unit || seen.has(key)) {
      if (unit) yield unit;
      unit = { format, offset, images: [] };
      seen.clear();
    }
    seen.add(key);
    unit.images.push(image);
  }
  if (unit) yield unit;
}
