// The bzip2 library sets globals and takes tens of milliseconds a kernel, so it has a thread of its own.
// @ts-expect-error: the package has no types.
import Library from 'bzip2-wasm';

/** With `size`, unpack to at most that many bytes; without it, pack. */
export interface Task {
  bytes: Uint8Array;
  size?: number;
}

interface Bzip2 {
  init(): Promise<void>;
  compress(bytes: Uint8Array, level: number, room: number): Uint8Array;
  decompress(bytes: Uint8Array, room: number): Uint8Array;
  wasmModule: { _malloc(size: number): number; _free(address: number): void };
}

const LEVEL = 9;
const bzip2: Bzip2 = new Library();
await bzip2.init();

export default function perform({ bytes, size }: Task): Uint8Array {
  // The library copies its input through a view of the heap that growing the heap would detach.
  bzip2.wasmModule._free(bzip2.wasmModule._malloc(bytes.length));
  // bzip2 never adds more than 1% and 600 bytes.
  if (size === undefined) return bzip2.compress(bytes, LEVEL, Math.ceil(bytes.length * 1.01) + 600);
  // It keeps the length in a block of the output's size.
  return bzip2.decompress(bytes, Math.max(size, 4));
}
