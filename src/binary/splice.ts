// Small edits and questions on 64-bit little-endian relocatable objects, without loading them whole.
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { piecesOf } from '../base/files.ts';

interface Section {
  header: Buffer;
  name: string;
  type: number;
  offset: number;
  size: number;
}

interface ObjectFile {
  header: Buffer;
  table: Buffer;
  sections: Section[];
  read(offset: number, size: number): Buffer;
}

const [SYMTAB, STRTAB, NOBITS] = [2, 3, 8];
const [HEADER_BYTES, SYMBOL_BYTES] = [64, 24];
const PIECE_BYTES = 1 << 20;

const long = (bytes: Buffer, at: number): number => Number(bytes.readBigUInt64LE(at));
const stringAt = (table: Buffer, at: number): string => table.toString('latin1', at, table.indexOf(0, at));
const alignUp = (offset: number, alignment: number): number => Math.ceil(offset / (alignment || 1)) * (alignment || 1);

/** Undefined for any other kind of file. */
function withObject<T>(file: string, use: (object: ObjectFile) => T): T | undefined {
  const descriptor = fs.openSync(file, 'r');
  const read = (offset: number, size: number): Buffer => {
    const bytes = Buffer.alloc(size);
    fs.readSync(descriptor, bytes, 0, size, offset);
    return bytes;
  };
  try {
    const header = read(0, HEADER_BYTES);
    if (header.toString('latin1', 0, 6) !== '\x7fELF\x02\x01' || header.readUInt16LE(16) !== 1) return undefined;
    // Past 65,279 sections, the count and the index of the names move into section 0.
    const first = read(long(header, 40), HEADER_BYTES);
    const count = header.readUInt16LE(60) || long(first, 32);
    const namesIndex = header.readUInt16LE(62) === 0xffff ? first.readUInt32LE(40) : header.readUInt16LE(62);
    const table = read(long(header, 40), count * HEADER_BYTES);
    const names = read(long(table, namesIndex * HEADER_BYTES + 24), long(table, namesIndex * HEADER_BYTES + 32));
    const sections = Array.from({ length: count }, (_, index): Section => {
      const own = table.subarray(index * HEADER_BYTES, (index + 1) * HEADER_BYTES);
      const name = stringAt(names, own.readUInt32LE(0));
      return { header: own, name, type: own.readUInt32LE(4), offset: long(own, 24), size: index && long(own, 32) };
    });
    return use({ header, table, sections, read });
  } finally {
    fs.closeSync(descriptor);
  }
}

function* symbolsOf({ sections, read }: ObjectFile): Generator<{ name: string; entry: Buffer }> {
  const table = sections.find(({ type }) => type === SYMTAB);
  const strings = table && sections[table.header.readUInt32LE(40)];
  if (!table || !strings) return;
  const [entries, names] = [read(table.offset, table.size), read(strings.offset, strings.size)];
  for (let at = 0; at < entries.length; at += SYMBOL_BYTES) {
    yield { name: stringAt(names, entries.readUInt32LE(at)), entry: entries.subarray(at, at + SYMBOL_BYTES) };
  }
}

/** The symbols that an object defines and that no other object in a link may define too. */
export function strongSymbols(file: string): string[] {
  const isStrong = ({ entry }: { entry: Buffer }): boolean =>
    entry.readUInt8(4) >> 4 === 1 && entry.readUInt16LE(6) !== 0 && entry.readUInt16LE(6) !== 0xfff2;
  return withObject(file, (object) => [...symbolsOf(object)].filter(isStrong).map(({ name }) => name)) ?? [];
}

export function digestOfSections(file: string, names: RegExp): string | undefined {
  return withObject(file, ({ sections, read }) => {
    const hash = createHash('sha256');
    for (const { name, offset, size } of sections.filter((section) => names.test(section.name))) {
      hash.update(`${name} ${size}\0`);
      for (let done = 0; done < size; done += PIECE_BYTES)
        hash.update(read(offset + done, Math.min(PIECE_BYTES, size - done)));
    }
    return hash.digest('hex');
  });
}

/** An object's meaning in named parts, leaving out what names temporary files: the FILE symbol and debug sections. */
export function* meaningOf(file: string): Generator<[name: string, content: Buffer]> {
  const parts = withObject(file, (object): [string, Buffer][] => {
    const symbols = [...symbolsOf(object)].filter(({ entry }) => (entry.readUInt8(4) & 0xf) !== 4);
    const sections = object.sections.filter(
      ({ type, name }) => type !== SYMTAB && type !== STRTAB && !name.includes('.debug_'),
    );
    return [
      ['symbols', Buffer.from(symbols.map(({ name, entry }) => name + entry.toString('hex', 4)).join('\n'))],
      ...sections.map(({ name, type, offset, size }): [string, Buffer] => [
        name,
        type === NOBITS ? Buffer.from(String(size)) : object.read(offset, size),
      ]),
    ];
  });
  yield* parts ?? [['content', fs.readFileSync(file)]];
}

export interface Splice {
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

/**
 * Writes the object that the assembler would have written with the payload in the placeholder's
 * place: later sections move up, each to its own alignment. False when the object is not as expected.
 */
export function spliceSection({ object: file, sections: names, placeholder, payload, padTo, target }: Splice): boolean {
  const done = withObject(file, (object) => {
    const { header, table, sections, read } = object;
    const [section, twin] = sections.filter(({ name }) => names.includes(name));
    const padding = (section?.size ?? 0) - placeholder.length;
    if (!section || twin || padding < 0 || padding > 1) return false;
    if (!read(section.offset, section.size).equals(Buffer.concat([placeholder, Buffer.alloc(padding)]))) return false;
    const index = sections.indexOf(section);
    // A symbol's size or place would have to change too.
    const sized = ({ entry }: { entry: Buffer }): boolean =>
      entry.readUInt16LE(6) === index && long(entry, 8) + long(entry, 16) > 0;
    if ([...symbolsOf(object)].some(sized) || sections.some(({ offset }) => offset > long(header, 40))) return false;

    const output = fs.openSync(target, 'wx');
    const write = (bytes: Buffer, at: number): number => {
      for (let done = 0; done < bytes.length; )
        done += fs.writeSync(output, bytes, done, bytes.length - done, at + done);
      return at + bytes.length;
    };
    const copy = (from: number, size: number, to: number): number => {
      for (let done = 0; done < size; done += PIECE_BYTES)
        write(read(from + done, Math.min(PIECE_BYTES, size - done)), to + done);
      return to + size;
    };
    try {
      let end = copy(0, section.offset, 0);
      for (const piece of piecesOf(payload, PIECE_BYTES)) end = write(piece, end);
      const size = alignUp(end - section.offset, padTo) + padding;
      section.header.writeBigUInt64LE(BigInt(size), 32);
      end = section.offset + size;
      const occupied = (later: Section): number => (later.type === NOBITS ? 0 : later.size);
      const following = sections.filter(({ offset }) => offset > section.offset);
      for (const later of following.sort((a, b) => a.offset - b.offset || occupied(a) - occupied(b))) {
        const offset = alignUp(end, long(later.header, 48));
        later.header.writeBigUInt64LE(BigInt(offset), 24);
        end = copy(later.offset, occupied(later), offset);
      }
      header.writeBigUInt64LE(BigInt(alignUp(end, 8)), 40);
      write(table, alignUp(end, 8));
      write(header, 0);
      return true;
    } finally {
      fs.closeSync(output);
    }
  });
  return done ?? false;
}
