// Unpacks device code to exactly the size that its header promises, and never beyond it.
import { createRequire } from 'node:module';
import zlib from 'node:zlib';
import { errorMessage, InputError } from '../base/errors.ts';
import { loadZstd, measureFrame, type Zstd } from '../base/zstd.ts';
import { LIMITS, overLimit } from './limits.ts';
import type { Compression } from './model.ts';
import { Source } from './source.ts';

const require = createRequire(import.meta.url);
let zstd: Zstd;

/** The readers are synchronous, and the zstd decoder cannot start synchronously: await this before using them. */
export async function loadDecoders(): Promise<void> {
  zstd = await loadZstd();
}

/** `packed` may run on past a zlib or zstd stream; `used` says where that ended. */
export function decompress(packed: Source, method: Compression, size: number): { data: Source; used: number } {
  if (size > LIMITS.blockBytes) throw overLimit(packed.label, `it expands to ${size} bytes`, LIMITS.blockBytes);
  packed.budget.expand(size, packed.label);
  try {
    const { bytes, used } = DECODERS[method](packed, size);
    if (bytes.length !== size) throw new Error(`it gives ${bytes.length} bytes where the header says ${size}`);
    const data = Buffer.from(bytes.buffer, bytes.byteOffset, size);
    return { data: Source.ofBytes(packed.label, data, packed.budget), used };
  } catch (error) {
    if (error instanceof InputError) throw error;
    throw packed.damaged(`the ${method} data cannot be unpacked (${errorMessage(error)})`);
  }
}

const DECODERS: Record<Compression, (packed: Source, size: number) => { bytes: Uint8Array; used: number }> = {
  lz4(packed, size) {
    const { uncompressSync }: typeof import('lz4-napi') = require('lz4-napi');
    // The library takes the size of its output from four bytes before the block.
    const prefix = Buffer.alloc(4);
    prefix.writeUInt32LE(size);
    return { bytes: uncompressSync(Buffer.concat([prefix, packed.all()])), used: packed.size };
  },
  zlib(packed, size) {
    // Deflate adds at most a few bytes a block, which bounds a stream whose length is not recorded.
    const input = packed.peek(0, size + Math.ceil(size / 8) + 1024);
    const result = zlib.inflateSync(input, { info: true, maxOutputLength: Math.max(size, 1) });
    const { buffer, engine } = result as unknown as { buffer: Buffer; engine: zlib.Inflate };
    return { bytes: buffer, used: engine.bytesWritten };
  },
  zstd(packed, size) {
    const { length: used } = measureFrame((at, length) => {
      packed.budget.count('zstd blocks', 1, packed.label);
      return packed.read(at, length, 'a zstd header');
    });
    return { bytes: zstd.decompress(packed.read(0, used, 'the zstd frame'), size), used };
  },
};
