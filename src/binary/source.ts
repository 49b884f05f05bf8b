// Bounds-checked random access. Every reader goes through it, and none trusts an offset or a size by itself.
import fs from 'node:fs';
import { InputError } from '../base/errors.ts';
import { Budget, overLimit } from './limits.ts';

const CHUNK_BYTES = 2 ** 20;

export class Source {
  private constructor(
    /** The file and the place in it, for messages. */
    readonly label: string,
    readonly size: number,
    readonly budget: Budget,
    private readonly backing: number | Buffer,
    /** Where this range begins in the file or buffer behind it. */
    readonly start: number,
  ) {}

  /** The caller keeps the descriptor open for as long as the source or a slice of it is in use. */
  static ofFile(label: string, descriptor: number, budget?: Budget): Source {
    const { size } = fs.fstatSync(descriptor);
    return new Source(label, size, budget ?? new Budget(size), descriptor, 0);
  }

  static ofBytes(label: string, bytes: Buffer, budget = new Budget(bytes.length)): Source {
    return new Source(label, bytes.length, budget, bytes, 0);
  }

  slice(offset: number, size: number, what: string, label = `${this.label}: ${what}`): Source {
    this.require(offset, size, what);
    return new Source(label, size, this.budget, this.backing, this.start + offset);
  }

  read(offset: number, size: number, what: string): Buffer {
    this.require(offset, size, what);
    const { blockBytes } = this.budget.limits;
    if (size > blockBytes) throw overLimit(this.label, `${what} has ${size} bytes`, blockBytes);
    this.budget.read(size, this.label);
    const position = this.start + offset;
    if (typeof this.backing !== 'number') return this.backing.subarray(position, position + size);
    const bytes = Buffer.allocUnsafe(size);
    for (let done = 0; done < size; ) {
      const count = fs.readSync(this.backing, bytes, done, size - done, position + done);
      if (count === 0) throw this.damaged(`the file shrank while ${what} was being read`);
      done += count;
    }
    return bytes;
  }

  all(): Buffer {
    return this.read(0, this.size, 'the content');
  }

  /** Up to `size` bytes: fewer at the end. */
  peek(offset: number, size: number): Buffer {
    return this.read(offset, Math.min(size, this.size - offset), 'a header');
  }

  *chunks(size = CHUNK_BYTES): Generator<Buffer> {
    for (let offset = 0; offset < this.size; offset += size) yield this.peek(offset, size);
  }

  /** The first offset from here on that is not zero padding, or the size. */
  skipZeros(from: number): number {
    let offset = from;
    // Most gaps are empty, and a few are pages long.
    for (let step = 16; offset < this.size; step = Math.min(step * 2, CHUNK_BYTES)) {
      const bytes = this.peek(offset, step);
      for (let index = 0; index < bytes.length; index++) if (bytes[index] !== 0) return offset + index;
      offset += bytes.length;
    }
    return this.size;
  }

  /** The NUL-terminated string at `offset` of a string table that was read from this source. */
  string(table: Buffer, offset: number): string {
    const { nameBytes } = this.budget.limits;
    const length = table.subarray(offset, offset + nameBytes + 1).indexOf(0);
    if (length < 0) throw this.damaged(`the name at ${offset} does not end within its table and ${nameBytes} bytes`);
    this.budget.read(length, this.label);
    return table.toString('utf8', offset, offset + length);
  }

  damaged(problem: string): InputError {
    return new InputError(`${this.label}: ${problem}. The file is damaged or cut short: build or fetch it again.`);
  }

  unsupported(what: string): InputError {
    return new InputError(`${this.label}: ${what} is not supported. If the file is sound, try a newer kiln.`);
  }

  private require(offset: number, size: number, what: string): void {
    if (offset >= 0 && size >= 0 && offset + size <= this.size) return;
    throw this.damaged(`${what} needs ${size} bytes at offset ${offset}, but there are only ${this.size} in all`);
  }
}

/** Inexact above 2^53, where any offset or size fails its bounds check anyway. */
export function u64(bytes: Buffer, offset: number): number {
  return bytes.readUInt32LE(offset) + bytes.readUInt32LE(offset + 4) * 2 ** 32;
}

/** Little-endian fields of one width, up to 8 bytes, or of a width each. A field that has no value is zero. */
export function pack(widths: number | number[], values: number[]): Buffer {
  const fields = (Array.isArray(widths) ? widths : values.map(() => widths)).map((width, index) => {
    const field = Buffer.alloc(8);
    field.writeBigUInt64LE(BigInt(values[index] ?? 0));
    return field.subarray(0, width);
  });
  return Buffer.concat(fields);
}

export function startsWith(bytes: Buffer, magic: string): boolean {
  return bytes.toString('latin1', 0, magic.length) === magic;
}

export function alignUp(offset: number, alignment: number): number {
  return Math.ceil(offset / alignment) * alignment;
}
