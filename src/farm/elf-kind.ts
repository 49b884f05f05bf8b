import { readRange } from '../base/files.ts';
import { u64 } from '../binary/source.ts';
import type { FileCache } from '../inputs/file-cache.ts';

const PT_INTERP = 3;
const SEGMENT_BYTES = 56;

export function elfKindOf(files: FileCache, file: string): 'program' | 'library' | 'data' {
  const examine = (): string => {
    const header = readRange(file, 0, 20);
    // A 64-bit ELF file that can be loaded, for x86-64.
    return header.toString('latin1', 0, 5) === '\x7fELF\x02' && header[16] !== 1 && header[18] === 62 ? 'yes' : '';
  };
  if (!files.derive(file, 'loadable', examine)) return 'data';
  return /\.so(\.[^/]*)?$/.test(file) ? 'library' : 'program';
}

/** The dynamic loader that a program names. The kernel opens it, so no trace shows it. */
export function loaderOf(program: string): string | undefined {
  // What lies past the end of a damaged program reads as zeros.
  const read = (start: number, length: number): Buffer => Buffer.concat([readRange(program, start, length)], length);
  const header = read(0, 64);
  for (let at = 0; at < header.readUInt16LE(56); at++) {
    const segment = read(u64(header, 32) + at * SEGMENT_BYTES, SEGMENT_BYTES);
    if (segment.readUInt32LE(0) === PT_INTERP) return read(u64(segment, 8), 4096).toString().split('\0')[0];
  }
  return undefined;
}
