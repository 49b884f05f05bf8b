// Packs what has been rewritten, by the method that it came in. The bytes differ from the compiler's, and unpack alike.
import { createRequire } from 'node:module';
import zlib from 'node:zlib';
import type { Zstd } from '../../base/zstd.ts';
import { loadZstd } from '../../base/zstd.ts';
import { decompress, loadDecoders } from '../decompress.ts';
import { Budget } from '../limits.ts';
import type { Compression } from '../model.ts';
import { Source } from '../source.ts';

/** About fatbinary's and LLVM's own. */
const ZSTD_LEVEL = 5;
/** Bits of a frame's descriptor (RFC 8878). */
const FRAME = { sizeInFourBytes: 0x80, singleSegment: 0x20, checksum: 0x04 };

let zstd: Zstd;

/** Await this before anything is rewritten. */
export async function loadCodecs(): Promise<void> {
  await loadDecoders();
  zstd = await loadZstd();
}

export const sourceOf = (bytes: Buffer): Source => Source.ofBytes('an output', bytes, Budget.unlimited());

export const unpack = (packed: Buffer, method: Compression, size: number): Buffer =>
  decompress(sourceOf(packed), method, size).data.all();

/** The compilers' frames state their size, which a reader may rely on. The addon's have a window size in its place. */
function zstdFrame(data: Buffer): Buffer {
  const frame = Buffer.from(zstd.compress(data, ZSTD_LEVEL));
  const descriptor = frame.readUInt8(4);
  if ((descriptor & ~FRAME.checksum) !== 0) return frame;
  const header = Buffer.alloc(5, descriptor | FRAME.sizeInFourBytes | FRAME.singleSegment);
  header.writeUInt32LE(data.length, 1);
  return Buffer.concat([frame.subarray(0, 4), header, frame.subarray(6)]);
}

export function pack(data: Buffer, method: Compression): Buffer {
  if (method === 'zstd') return zstdFrame(data);
  if (method === 'zlib') return zlib.deflateSync(data, { level: zlib.constants.Z_BEST_SPEED });
  const { compressSync }: typeof import('lz4-napi') = createRequire(import.meta.url)('lz4-napi');
  // The library puts the size in four bytes before the block.
  return compressSync(data).subarray(4);
}
