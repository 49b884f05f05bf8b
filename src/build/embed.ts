// Wraps a data file in an ELF object. `ld -b binary` and `.incbin` both hold the whole file in memory.
import fs from 'node:fs';
import path from 'node:path';
import { pipeline } from 'node:stream/promises';
import { piecesOf, statOf, withDescriptor } from '../base/files.ts';
import { asBytes } from '../base/roots.ts';
import { pack } from '../binary/source.ts';

/** The alignment that CUDA guarantees for device memory, which is more than any host type needs. */
const ALIGNMENT = 256;
const PIECE_BYTES = 1 << 18;
const ON_X64 = process.arch === 'x64';
/** The linker puts large sections last, so that code still reaches all the other data. */
const SECTION = ON_X64
  ? { name: '.lrodata', flags: 0x1000_0002, letters: 'al' }
  : { name: '.rodata', flags: 2, letters: 'a' };

/** The symbol prefix that `ld -b binary` would use when run in the file's folder. */
export function symbolOf(file: string): string {
  return `_binary_${asBytes(path.basename(file)).replace(/[^A-Za-z0-9]/g, '_')}`;
}

/** The bytes before and after the data. */
function frame(symbol: string, size: number): [head: Buffer, tail: Buffer] {
  const names = ['', SECTION.name, '.note.GNU-stack', '.symtab', '.strtab', `${symbol}_start`, `${symbol}_end`];
  const nameAt = (index: number): number => names.slice(0, index).reduce((sum, name) => sum + name.length + 1, 0);
  const strings = Buffer.from(`${names.join('\0')}\0`);
  const GLOBAL = 0x10;
  // name, binding, visibility, section, value, size
  const symbolRows = [[], [nameAt(5), GLOBAL, 0, 1, 0], [nameAt(6), GLOBAL, 0, 1, size]];
  const symbols = Buffer.concat(symbolRows.map((row) => pack([4, 1, 1, 2, 8, 8], row)));
  const padding = Buffer.alloc((8 - (size % 8)) % 8);
  const sectionsAt = ALIGNMENT + size + padding.length;
  const symbolsAt = sectionsAt + 5 * 64;
  // name, type, flags, address, offset, size, link, info, alignment, entry size
  const sections = [
    [],
    [nameAt(1), 1, SECTION.flags, 0, ALIGNMENT, size, 0, 0, ALIGNMENT],
    [nameAt(2), 1, 0, 0, sectionsAt, 0, 0, 0, 1],
    [nameAt(3), 2, 0, 0, symbolsAt, symbols.length, 4, 1, 8, 24],
    [nameAt(4), 3, 0, 0, symbolsAt + symbols.length, strings.length, 0, 0, 1],
  ].map((row) => pack([4, 4, 8, 8, 8, 8, 4, 4, 8, 8], row));
  const head = Buffer.alloc(ALIGNMENT);
  head.write('\x7fELF\x02\x01\x01', 'latin1');
  const fields = [1, ON_X64 ? 62 : 183, 1, 0, 0, sectionsAt, 0, 64, 0, 0, 64, sections.length, 4];
  pack([2, 2, 4, 8, 8, 8, 4, 2, 2, 2, 2, 2, 2], fields).copy(head, 16);
  return [head, Buffer.concat([padding, ...sections, symbols, strings])];
}

export async function writeEmbedded(input: string, object: string, signal: AbortSignal): Promise<void> {
  const { size } = fs.statSync(input);
  const [head, tail] = frame(symbolOf(input), size);
  async function* pieces(): AsyncGenerator<Buffer> {
    yield head;
    const data = fs.createReadStream(input, { highWaterMark: PIECE_BYTES });
    yield* data;
    if (data.bytesRead !== size) throw new Error(`${input} changed while it was read; build again`);
    yield tail;
  }
  await pipeline(pieces, fs.createWriteStream(object), { signal });
}

/** Whether the object is, byte for byte, the one that `writeEmbedded` makes of the input. */
export function embeds(object: string, input: string): boolean {
  const { size } = fs.statSync(input);
  const [head, tail] = frame(symbolOf(input), size);
  if (statOf(object)?.size !== head.length + size + tail.length) return false;
  const read = Buffer.allocUnsafe(Math.max(PIECE_BYTES, tail.length));
  return withDescriptor(object, 'r', (descriptor) => {
    const comesNext = (piece: Buffer): boolean =>
      piece.equals(read.subarray(0, fs.readSync(descriptor, read, 0, piece.length, null)));
    if (!comesNext(head)) return false;
    for (const piece of piecesOf(input, PIECE_BYTES)) if (!comesNext(piece)) return false;
    return comesNext(tail);
  });
}

/** The same object as assembly text, for builds without Kiln. */
export function embeddingAssembly(input: string): string {
  const symbol = symbolOf(input);
  return [
    `.section ${SECTION.name},"${SECTION.letters}",%progbits`,
    `.balign ${ALIGNMENT}`,
    `.globl ${symbol}_start, ${symbol}_end`,
    `${symbol}_start:`,
    `.incbin ${JSON.stringify(input)}`,
    `${symbol}_end:`,
    '.section .note.GNU-stack,"",%progbits\n',
  ].join('\n');
}
