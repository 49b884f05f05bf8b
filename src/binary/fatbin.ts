// NVIDIA fat binaries. NVIDIA does not publish the layout; this one holds for CUDA 12.8 to 13.2.
//
//   container  u32 magic, u16 version, u16 header size, u64 size of the entries
//   entry      0 u16 kind, 4 u32 header size, 8 u64 padded payload size, 16 u32 compressed size,
//              24 u16 minor, u16 major, 28 u32 architecture, 32 u32 name offset, u32 name length,
//              40 u64 flags, 56 u64 unpacked size
import { decompress } from './decompress.ts';
import { LIMITS } from './limits.ts';
import type { Image, ImageKind, Unit } from './model.ts';
import { type Source, startsWith, u64 } from './source.ts';

export const FATBIN_MAGIC = '\x50\xed\x55\xba';
export const FATBIN_SECTIONS = ['.nv_fatbin', '__nv_relfatbin'];
const ENTRY_BYTES = 64;
const FLAG = { lz4: 0x2000, zstd: 0x8000, suffixA: 0x100000, suffixF: 0x200000 };
const KINDS: Record<number, [ImageKind, string]> = { 1: ['ptx', 'compute'], 2: ['cubin', 'sm'], 8: ['lto-ir', 'lto'] };

/** An image, and the ranges of its entry. */
export interface FatbinEntry {
  image: Image;
  header: Source;
  payload: Source;
}

type OnEntry = (entry: FatbinEntry) => void;

/** The containers that fill `source`. Only their headers are read. `onEntry` is told where each image is. */
export function* readFatbins(source: Source, relocatable: boolean, onEntry?: OnEntry): Generator<Unit> {
  for (let at = source.skipZeros(0); at < source.size; ) {
    const header = source.read(at, 16, 'a fat binary header');
    if (!startsWith(header, FATBIN_MAGIC)) throw source.damaged(`no fat binary starts at offset ${at}`);
    if (header.readUInt16LE(4) !== 1) throw source.unsupported(`fat binary version ${header.readUInt16LE(4)}`);
    const headerSize = header.readUInt16LE(6);
    if (headerSize < 16) throw source.damaged(`the fat binary at offset ${at} has a ${headerSize}-byte header`);
    const entries = source.slice(at + headerSize, u64(header, 8), `fat binary at ${at}`);
    yield { format: 'fatbin', offset: source.start + at, ...readEntries(entries, relocatable, onEntry) };
    at = source.skipZeros(at + headerSize + entries.size);
  }
}

function readEntries(entries: Source, relocatable: boolean, onEntry?: OnEntry): Pick<Unit, 'images' | 'sourceName'> {
  const images: Image[] = [];
  let sourceName: string | undefined;
  for (let at = 0; at < entries.size; ) {
    entries.budget.count('images', 1, entries.label);
    const what = `entry ${images.length + 1}`;
    const header = entries.read(at, ENTRY_BYTES, what);
    const headerSize = header.readUInt32LE(4);
    if (headerSize < ENTRY_BYTES) throw entries.damaged(`${what} has a ${headerSize}-byte header`);
    const payload = entries.slice(at + headerSize, u64(header, 8), what);
    const nameLength = Math.min(header.readUInt32LE(36), LIMITS.nameBytes);
    if (nameLength > 0 && !sourceName) {
      const name = entries.read(at + header.readUInt32LE(32), nameLength, `the name of ${what}`);
      sourceName = name.toString().trim();
    }
    const image = toImage(header, payload, relocatable);
    images.push(image);
    onEntry?.({ image, header: entries.slice(at, headerSize, what), payload });
    at += headerSize + payload.size;
  }
  return { sourceName, images };
}

function toImage(header: Buffer, payload: Source, relocatable: boolean): Image {
  const [kind, prefix] = KINDS[header.readUInt16LE(0)] ?? ['unknown', 'unknown'];
  const flags = header.readUInt32LE(40);
  const suffix = flags & FLAG.suffixA ? 'a' : flags & FLAG.suffixF ? 'f' : '';
  const compression = flags & FLAG.zstd ? 'zstd' : flags & FLAG.lz4 ? 'lz4' : undefined;
  const stored = compression ? payload.slice(0, header.readUInt32LE(16), 'compressed data', payload.label) : payload;
  const unpackedSize = compression ? u64(header, 56) : payload.size;
  // LTO IR carries the zstd flag but is in a private encoding.
  const decodable = compression && (kind === 'cubin' || kind === 'ptx');
  return {
    target: `${prefix}_${header.readUInt32LE(28)}${suffix}`,
    kind,
    size: payload.size,
    unpackedSize,
    compression,
    relocatable: relocatable || kind === 'lto-ir',
    ptxVersion: kind === 'ptx' ? `${header.readUInt16LE(26)}.${header.readUInt16LE(24)}` : undefined,
    open: () => (decodable ? decompress(stored, compression, unpackedSize).data : stored),
  };
}
