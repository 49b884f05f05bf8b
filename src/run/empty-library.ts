// A shared library with no code and no symbols, for a processor that this machine may have no compiler for.
import { pack } from '../binary/source.ts';

export interface Processor {
  bits: 32 | 64;
  /** `e_machine` and `e_flags` of the ELF header. */
  machine: number;
  flags?: number;
}

const [ET_DYN, PT_LOAD, PT_DYNAMIC, PT_GNU_STACK, READ_WRITE] = [3, 1, 2, 0x6474e551, 6];
const [DT_STRTAB, DT_SYMTAB, DT_STRSZ, DT_SYMENT] = [5, 6, 10, 11];
const [DYNAMIC_AT, TABLES_AT, FILE_SIZE] = [256, 384, 512];
/** A multiple of every page size. */
const ALIGNMENT = 1 << 16;

export function emptyLibrary({ bits, machine, flags = 0 }: Processor): Buffer {
  const word = bits / 8;
  const [headerSize, segmentSize, symbolSize] = bits === 32 ? [52, 32, 16] : [64, 56, 24];
  const segment = (type: number, at: number, size: number, alignment: number): Buffer =>
    bits === 32
      ? pack(4, [type, at, at, at, size, size, READ_WRITE, alignment])
      : pack([4, 4, 8, 8, 8, 8, 8, 8], [type, READ_WRITE, at, at, at, size, size, alignment]);
  // Both tables hold only their first entry, which is zeros.
  const dynamic = pack(word, [DT_STRTAB, TABLES_AT, DT_SYMTAB, TABLES_AT, DT_STRSZ, 1, DT_SYMENT, symbolSize, 0, 0]);
  const segments = [
    segment(PT_LOAD, 0, FILE_SIZE, ALIGNMENT),
    segment(PT_DYNAMIC, DYNAMIC_AT, dynamic.length, word),
    // Without this the loader would make the program's stack executable.
    segment(PT_GNU_STACK, 0, 0, 16),
  ];
  const identity = Buffer.concat([Buffer.from('\x7fELF', 'latin1'), pack(1, [bits / 32, 1, 1])], 16);
  // type, machine, version, entry, segments' offset, sections' offset, flags, then the sizes and counts
  const fields = [ET_DYN, machine, 1, 0, headerSize, 0, flags, headerSize, segmentSize, segments.length];
  const header = pack([2, 2, 4, word, word, word, 4, 2, 2, 2, 2, 2, 2], fields);
  const file = Buffer.concat([identity, header, ...segments], FILE_SIZE);
  dynamic.copy(file, DYNAMIC_AT);
  return file;
}
