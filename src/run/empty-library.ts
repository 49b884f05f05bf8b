// A shared library with no code and no symbols, for a processor that this machine may have no compiler for.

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

function littleEndian(size: number, ...values: number[]): Buffer {
  const bytes = Buffer.alloc(size * values.length);
  for (const [at, value] of values.entries()) bytes.writeUIntLE(value, at * size, Math.min(size, 4));
  return bytes;
}

export function emptyLibrary({ bits, machine, flags = 0 }: Processor): Buffer {
  const word = bits / 8;
  const [headerSize, segmentSize, symbolSize] = bits === 32 ? [52, 32, 16] : [64, 56, 24];
  const segment = (type: number, at: number, size: number, alignment: number): Buffer =>
    bits === 32
      ? littleEndian(4, type, at, at, at, size, size, READ_WRITE, alignment)
      : Buffer.concat([littleEndian(4, type, READ_WRITE), littleEndian(8, at, at, at, size, size, alignment)]);
  // Both tables hold only their first entry, which is zeros.
  const dynamic = littleEndian(
    word,
    DT_STRTAB,
    TABLES_AT,
    DT_SYMTAB,
    TABLES_AT,
    DT_STRSZ,
    1,
    DT_SYMENT,
    symbolSize,
    0,
    0,
  );
  const segments = [
    segment(PT_LOAD, 0, FILE_SIZE, ALIGNMENT),
    segment(PT_DYNAMIC, DYNAMIC_AT, dynamic.length, word),
    // Without this the loader would make the program's stack executable.
    segment(PT_GNU_STACK, 0, 0, 16),
  ];
  const headers = Buffer.concat([
    Buffer.from('\x7fELF', 'latin1'),
    littleEndian(1, bits / 32, 1, 1),
    Buffer.alloc(9),
    littleEndian(2, ET_DYN, machine),
    littleEndian(4, 1),
    littleEndian(word, 0, headerSize, 0),
    littleEndian(4, flags),
    littleEndian(2, headerSize, segmentSize, segments.length, 0, 0, 0),
    ...segments,
  ]);
  const file = Buffer.alloc(FILE_SIZE);
  headers.copy(file);
  dynamic.copy(file, DYNAMIC_AT);
  return file;
}
