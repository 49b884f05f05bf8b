// A code object as MIOpen stores it: bzip2, with the MD5 and the size of the plain bytes.
import { createHash } from 'node:crypto';
import { pathToFileURL } from 'node:url';
import type { Tinypool } from 'tinypool';
import { errorMessage } from '../base/errors.ts';
import { DIST } from '../base/install.ts';
import type { Task } from './bzip2-worker.ts';

export interface Blob {
  bytes: Buffer;
  md5: string;
  /** 0 when `bytes` is not compressed. */
  size: number;
}

const MAX_CODE_BYTES = 256 << 20;

const md5Of = (bytes: Uint8Array): string => createHash('md5').update(bytes).digest('hex');

function checkSize(size: number): void {
  if (size > MAX_CODE_BYTES) throw new Error(`its size, ${size} bytes, is past the limit of 256 MiB`);
}

async function startThread(): Promise<Tinypool> {
  const { Tinypool } = await import('tinypool');
  const filename = pathToFileURL(`${DIST}/bzip2.js`).href;
  return new Tinypool({ filename, minThreads: 1, maxThreads: 1, resourceLimits: { maxYoungGenerationSizeMb: 2 } });
}

/** Its thread starts on first use, and ends with `close`. */
export class BlobCodec {
  #pool: Promise<Tinypool> | undefined;

  async pack(code: Buffer): Promise<Blob> {
    checkSize(code.length);
    const packed = await this.#ask({ bytes: code });
    // As MIOpen does, keep the plain bytes when packing would make them longer.
    const [bytes, size] = packed.length > code.length ? [code, 0] : [packed, code.length];
    return { bytes, md5: md5Of(code), size };
  }

  /** Throws where MIOpen would, and where the size is not exact. */
  async unpack({ bytes, md5, size }: Blob): Promise<Buffer> {
    if (!Number.isInteger(size) || size < 0) throw new Error(`its size, ${size}, is not a number of bytes`);
    checkSize(size);
    const failed = (error: unknown): never => {
      throw new Error(`it does not unpack to its size of ${size} bytes (${errorMessage(error)})`);
    };
    const code = size === 0 ? bytes : await this.#ask({ bytes, size }).catch(failed);
    if (size !== 0 && code.length !== size) failed(`it gives ${code.length}`);
    if (md5Of(code) !== md5) throw new Error(`its MD5 is ${md5Of(code)} where the row says ${md5}`);
    return code;
  }

  async close(): Promise<void> {
    await (await this.#pool)?.destroy();
  }

  async #ask(task: Task): Promise<Buffer> {
    this.#pool ??= startThread();
    const bytes: Uint8Array = await (await this.#pool).run(task);
    return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  }
}
