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
    const lz4: typeof import('lz4js') = require('lz4js');
    const input = packed.all();
    checkLz4Block(input, size);
    const bytes = new Uint8Array(size);
    lz4.decompressBlock(input, bytes, 0, input.length, 0);
    return { bytes, used: packed.size };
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

/** lz4js checks nothing: it would turn a bad block into zeros, and follow any length to its end. */
function checkLz4Block(block: Buffer, size: number): void {
  let at = 0;
  let produced = 0;
  const length = (nibble: number): number => {
    let total = nibble;
    for (let more = nibble === 15 ? 255 : 0; more === 255; total += more) more = block.readUInt8(at++);
    return total;
  };
  while (at < block.length) {
    const token = block.readUInt8(at++);
    const literals = length(token >> 4);
    at += literals;
    produced += literals;
    if (at >= block.length) break;
    const distance = block.readUInt16LE(at);
    if (distance === 0 || distance > produced) throw new Error(`the match at ${at} points outside the data`);
    at += 2;
    produced += length(token & 15) + 4;
  }
  if (at !== block.length || produced !== size) throw new Error(`it does not give the ${size} bytes in the header`);
}
