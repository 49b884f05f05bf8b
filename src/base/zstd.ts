import zlib from 'node:zlib';

export interface Zstd {
  compress(data: Uint8Array): Uint8Array;
  /** Throws when the frame is damaged or holds more than `limit` bytes. */
  decompress(frame: Uint8Array, limit: number): Uint8Array;
}

interface NodeZstd {
  zstdCompressSync?(data: Uint8Array, options: { params: Record<number, number> }): Buffer;
  zstdDecompressSync?(data: Uint8Array, options: { maxOutputLength: number }): Buffer;
}

const LEVEL = 1;
/** ZSTD_c_compressionLevel in zstd.h. */
const LEVEL_PARAMETER = 100;

/** The size that a frame's header declares, or 0 when it declares none (RFC 8878, 3.1.1.1). */
function declaredSize(frame: Uint8Array): number {
  const descriptor = frame[4] ?? 0;
  const singleSegment = (descriptor >> 5) & 1;
  const start = 6 - singleSegment + ((1 << (descriptor & 3)) >> 1);
  const width = descriptor >> 6 ? 1 << (descriptor >> 6) : singleSegment;
  return (
    frame.subarray(start, start + width).reduceRight((size, byte) => size * 256 + byte, 0) + (width === 2 ? 256 : 0)
  );
}

async function load(): Promise<Zstd> {
  const { zstdCompressSync, zstdDecompressSync } = zlib as NodeZstd;
  if (zstdCompressSync && zstdDecompressSync) {
    return {
      compress: (data) => zstdCompressSync(data, { params: { [LEVEL_PARAMETER]: LEVEL } }),
      decompress: (frame, limit) => zstdDecompressSync(frame, { maxOutputLength: Math.max(1, limit) }),
    };
  }
  // Node gained zstd in 22.15.
  const wasm = await import('@bokuweb/zstd-wasm');
  await wasm.init();
  return {
    compress: (data) => wasm.compress(data, LEVEL),
    decompress(frame, limit) {
      // The library allocates whatever the header declares.
      if (declaredSize(frame) > limit) throw new Error('a zstd frame is larger than stated');
      return wasm.decompress(frame, { defaultHeapSize: limit });
    },
  };
}

let loaded: Promise<Zstd> | undefined;

export function loadZstd(): Promise<Zstd> {
  loaded ??= load();
  return loaded;
}
