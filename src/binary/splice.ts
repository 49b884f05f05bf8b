// Puts a file into a section of a relocatable object, in the place of a placeholder.
import fs from 'node:fs';
import { piecesOf, withDescriptor } from '../base/files.ts';
import { type Elf, type Section, SHT_SYMTAB } from './elf.ts';
import { withObject } from './object-file.ts';
import { alignUp, u64 } from './source.ts';

/** Of the file's header, and of each section's. */
const HEADER_BYTES = 64;
const FIELD = { tableOffset: 40, sectionOffset: 24, sectionSize: 32 };
const PIECE_BYTES = 1 << 20;

interface Splice {
  object: string;
  /** Any of these may name the section. */
  sections: string[];
  /** What the section starts with now. At most padding may follow. */
  placeholder: Buffer;
  /** The file to put in its place, padded with zeros to a multiple of `padTo`. */
  payload: string;
  padTo: number;
  target: string;
}

const headerOf = ({ source }: Elf): Buffer => source.read(0, HEADER_BYTES, 'the ELF header');

/** The one section that holds the placeholder, if only it has to change. */
function findSection(elf: Elf, { sections: names, placeholder }: Splice): Section | undefined {
  const [section, twin] = elf.sections.filter(({ name }) => names.includes(name));
  const padding = (section?.size ?? 0) - placeholder.length;
  if (!section || twin || padding < 0 || padding > 1) return undefined;
  const expected = Buffer.concat([placeholder, Buffer.alloc(padding)]);
  if (!elf.content(section).all().equals(expected)) return undefined;
  const index = elf.sections.indexOf(section);
  // A symbol's size or place would have to change too.
  for (const symbol of elf.symbols(SHT_SYMTAB)) {
    if (symbol.section === index && symbol.value + symbol.size > 0) return undefined;
  }
  const tableAt = u64(headerOf(elf), FIELD.tableOffset);
  return elf.sections.some(({ offset }) => offset > tableAt) ? undefined : section;
}

/** Returns where the pieces end. */
function writeAt(output: number, start: number, pieces: Iterable<Buffer>): number {
  let at = start;
  for (const piece of pieces) {
    for (let done = 0; done < piece.length; ) done += fs.writeSync(output, piece, done, piece.length - done, at + done);
    at += piece.length;
  }
  return at;
}

function rewrite(elf: Elf, section: Section, { placeholder, payload, padTo }: Splice, output: number): void {
  const { source, sections } = elf;
  const header = headerOf(elf);
  const table = source.read(u64(header, FIELD.tableOffset), sections.length * HEADER_BYTES, 'the section table');
  const set = (index: number, field: number, value: number): number =>
    table.writeBigUInt64LE(BigInt(value), index * HEADER_BYTES + field);

  writeAt(output, 0, source.slice(0, section.offset, 'the start').chunks());
  const payloadBytes = writeAt(output, section.offset, piecesOf(payload, PIECE_BYTES)) - section.offset;
  const size = alignUp(payloadBytes, padTo) + section.size - placeholder.length;
  set(sections.indexOf(section), FIELD.sectionSize, size);

  let end = section.offset + size;
  const following = sections
    .map((later, index) => ({ ...later, index }))
    .filter(({ offset }) => offset > section.offset)
    .map((later) => ({ ...later, content: elf.content(later) }))
    .sort((a, b) => a.offset - b.offset || a.content.size - b.content.size);
  for (const { index, alignment, content } of following) {
    const offset = alignUp(end, alignment);
    set(index, FIELD.sectionOffset, offset);
    end = writeAt(output, offset, content.chunks());
  }
  header.writeBigUInt64LE(BigInt(alignUp(end, 8)), FIELD.tableOffset);
  writeAt(output, alignUp(end, 8), [table]);
  writeAt(output, 0, [header]);
}

/**
 * Writes the object that the assembler would have written with the payload in the placeholder's
 * place: later sections move up, each to its own alignment. False when the object is not as expected.
 */
export function spliceSection(splice: Splice): boolean {
  const done = withObject(splice.object, (elf) => {
    const section = findSection(elf, splice);
    if (section) withDescriptor(splice.target, 'wx', (output) => rewrite(elf, section, splice, output));
    return section !== undefined;
  });
  return done ?? false;
}
