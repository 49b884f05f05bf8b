// Writes an ELF file again with other contents in some sections. What follows them moves, each part to its own alignment.
import { type Elf, type Section, SHT_NOBITS } from '../elf.ts';
import { alignUp, u64 } from '../source.ts';
import { check } from './move.ts';

const HEADER = { segmentsAt: 32, sectionsAt: 40, segmentCount: 56 };
const SECTION = { bytes: 64, offset: 24, size: 32 };
const SEGMENT = { bytes: 56, offset: 8, address: 16, fileSize: 32, memorySize: 40 };

/** A section, or one of the two tables of headers. */
interface Part {
  offset: number;
  size: number;
  alignment: number;
  bytes: Buffer;
  newOffset: number;
}

export const setU64 = (bytes: Buffer, at: number, value: number): void => void bytes.writeBigInt64LE(BigInt(value), at);

/** A cubin gives some ranges two section headers. */
export const isSameRange = (a: Pick<Part, 'offset' | 'size'>, b: Pick<Part, 'offset' | 'size'>): boolean =>
  a.size > 0 && a.offset === b.offset && a.size === b.size;

/** Sets each part's new offset, and gives the pieces of the file. Bytes between parts stay, but for padding. */
function place(file: Buffer, parts: Part[]): [offset: number, bytes: Buffer][] {
  const pieces: [number, Buffer][] = [];
  let [end, newEnd] = [0, 0];
  let last: Part | undefined;
  for (const part of parts.toSorted((a, b) => a.offset - b.offset || a.size - b.size)) {
    if (last && isSameRange(last, part)) {
      part.newOffset = last.newOffset;
      continue;
    }
    check(part.offset >= end || (part.size === 0 && end === newEnd), 'two sections overlap');
    if (part.offset < end) continue;
    check(part.size === 0 || part.alignment <= file.length, "a section's alignment is larger than the file");
    const isPadding = part.offset === alignUp(end, part.alignment);
    part.newOffset = isPadding ? alignUp(newEnd, part.alignment) : newEnd + part.offset - end;
    if (!isPadding || end === newEnd) pieces.push([newEnd, file.subarray(end, part.offset)]);
    if (part.newOffset !== part.offset && part.size > 0) part.newOffset = alignUp(part.newOffset, part.alignment);
    pieces.push([part.newOffset, part.bytes]);
    [end, newEnd, last] = [part.offset + part.size, part.newOffset + part.bytes.length, part];
  }
  return [...pieces, [newEnd, file.subarray(end)]];
}

/** Only a segment without an address can move, as those of a cubin are. */
function moveSegments(table: Buffer, parts: Part[]): void {
  for (let at = 0; at < table.length; at += SEGMENT.bytes) {
    const [offset, size] = [u64(table, at + SEGMENT.offset), u64(table, at + SEGMENT.fileSize)];
    const isStill = (part: Part): boolean => part.newOffset === part.offset && part.bytes.length === part.size;
    if (parts.every((part) => isStill(part) || part.offset >= offset + Math.max(size, 1))) continue;
    const inside = parts.filter((part) => part.offset >= offset && part.offset + part.size <= offset + size);
    const first = inside.find((part) => part.offset === offset && part.size > 0) ?? inside[0];
    const ends = inside.filter((part) => part.offset + part.size === offset + size);
    check(first?.offset === offset && ends.length > 0, 'a segment does not end with a section');
    check(u64(table, at + SEGMENT.address) === 0, 'a segment with an address would move');
    const newEnd = Math.max(...ends.map(({ newOffset, bytes }) => newOffset + bytes.length));
    const growth = size === 0 ? 0 : newEnd - first.newOffset - size;
    setU64(table, at + SEGMENT.offset, first.newOffset);
    setU64(table, at + SEGMENT.fileSize, size + growth);
    setU64(table, at + SEGMENT.memorySize, u64(table, at + SEGMENT.memorySize) + growth);
  }
}

export function withContents(elf: Elf, contents: ReadonlyMap<Section, Buffer>): Buffer {
  const file = elf.source.all();
  const tableAt = (field: number, size: number): Part => {
    const offset = u64(file, field);
    return { offset, size, alignment: 8, bytes: Buffer.from(file.subarray(offset, offset + size)), newOffset: offset };
  };
  const sectionTable = tableAt(HEADER.sectionsAt, elf.sections.length * SECTION.bytes);
  const segmentTable = tableAt(HEADER.segmentsAt, file.readUInt16LE(HEADER.segmentCount) * SEGMENT.bytes);
  const sections = elf.sections.map((section): Part => {
    const { offset, alignment } = section;
    const old = section.offset === 0 ? file.subarray(0, 0) : elf.content(section).all();
    return { offset, size: old.length, alignment, bytes: contents.get(section) ?? old, newOffset: offset };
  });
  const parts = [...sections, sectionTable, segmentTable].filter(({ offset }) => offset > 0);
  const pieces = place(file, parts);
  for (const [index, { newOffset, bytes }] of sections.entries()) {
    if (index === 0) continue;
    setU64(sectionTable.bytes, index * SECTION.bytes + SECTION.offset, newOffset);
    if (elf.sections[index]?.type !== SHT_NOBITS)
      setU64(sectionTable.bytes, index * SECTION.bytes + SECTION.size, bytes.length);
  }
  moveSegments(segmentTable.bytes, parts);
  const output = Buffer.alloc(pieces.reduce((end, [offset, bytes]) => Math.max(end, offset + bytes.length), 0));
  for (const [offset, bytes] of pieces) bytes.copy(output, offset);
  setU64(output, HEADER.sectionsAt, sectionTable.newOffset);
  setU64(output, HEADER.segmentsAt, segmentTable.newOffset);
  return output;
}
