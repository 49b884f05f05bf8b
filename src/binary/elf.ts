// The tables of a 64-bit little-endian ELF file, host or device. Contents are read only when asked for.
import { overLimit } from './limits.ts';
import { alignUp, type Source, startsWith, u64 } from './source.ts';

export const ELF_MAGIC = '\x7fELF';
export const ET_REL = 1;
export const ET_EXEC = 2;
export const ET_DYN = 3;
export const EM_CUDA = 190;
export const EM_AMDGPU = 224;
export const SHT_SYMTAB = 2;
export const SHT_STRTAB = 3;
export const SHT_NOBITS = 8;
export const SHT_DYNAMIC = 6;
export const SHT_DYNSYM = 11;
export const SHF_COMPRESSED = 0x800;
export const STT_OBJECT = 1;
export const STT_FUNC = 2;
const SHT_NOTE = 7;
/** The real value did not fit, and is in section 0. */
const EXTENDED = 0xffff;

export interface ElfHeader {
  osAbi: number;
  abiVersion: number;
  type: number;
  machine: number;
  flags: number;
}

export interface Section {
  name: string;
  type: number;
  flags: number;
  address: number;
  offset: number;
  size: number;
  link: number;
  info: number;
  alignment: number;
}

interface ElfSymbol {
  index: number;
  name: string;
  type: number;
  binding: number;
  other: number;
  /** 0 for an imported symbol. */
  section: number;
  value: number;
  size: number;
}

export function isElf64(start: Buffer): boolean {
  return startsWith(start, `${ELF_MAGIC}\x02\x01`);
}

export function readElfHeader(source: Source): ElfHeader {
  const bytes = source.read(0, 64, 'the ELF header');
  if (!isElf64(bytes)) throw source.damaged('there is no 64-bit little-endian ELF header');
  return {
    osAbi: bytes.readUInt8(7),
    abiVersion: bytes.readUInt8(8),
    type: bytes.readUInt16LE(16),
    machine: bytes.readUInt16LE(18),
    flags: bytes.readUInt32LE(48),
  };
}

export class Elf {
  readonly header: ElfHeader;
  readonly sections: Section[];
  private readonly byName: Map<string, Section>;

  constructor(readonly source: Source) {
    this.header = readElfHeader(source);
    this.sections = readSections(source);
    this.byName = new Map(this.sections.map((section) => [section.name, section]));
  }

  section(name: string): Section | undefined {
    return this.byName.get(name);
  }

  content(section: Section): Source {
    const what = `section ${section.name}`;
    // Separate debug files keep the headers of sections that they have no bytes for.
    return section.type === SHT_NOBITS
      ? this.source.slice(0, 0, what)
      : this.source.slice(section.offset, section.size, what);
  }

  /** The string table that `section` refers to. */
  strings(section: Section): Buffer {
    const table = this.sections[section.link];
    if (!table) throw this.source.damaged(`section ${section.name} refers to the missing section ${section.link}`);
    return this.content(table).all();
  }

  segments(): { type: number; flags: number }[] {
    const header = this.source.read(0, 64, 'the ELF header');
    const count = header.readUInt16LE(56);
    if (count === 0) return [];
    if (header.readUInt16LE(54) !== 56) throw this.source.damaged('program headers are not 56 bytes each');
    const table = this.source.read(u64(header, 32), count * 56, 'the program header table');
    return Array.from({ length: count }, (_, index) => ({
      type: table.readUInt32LE(index * 56),
      flags: table.readUInt32LE(index * 56 + 4),
    }));
  }

  *symbols(tableType: number): Generator<ElfSymbol> {
    const section = this.sections.find(({ type }) => type === tableType);
    if (!section) return;
    const strings = this.strings(section);
    const content = this.content(section);
    const table = content.all();
    for (let at = 24; at + 24 <= table.length; at += 24) {
      yield {
        index: at / 24,
        name: content.string(strings, table.readUInt32LE(at)),
        type: table.readUInt8(at + 4) & 0xf,
        binding: table.readUInt8(at + 4) >> 4,
        other: table.readUInt8(at + 5),
        section: table.readUInt16LE(at + 6),
        value: u64(table, at + 8),
        size: u64(table, at + 16),
      };
    }
  }

  *notes(): Generator<{ owner: string; type: number; body: Source }> {
    for (const section of this.sections.filter(({ type }) => type === SHT_NOTE)) {
      const content = this.content(section);
      for (let at = 0; at + 12 <= content.size; ) {
        const header = content.read(at, 12, 'a note');
        const ownerSize = header.readUInt32LE(0);
        const owner = content.read(at + 12, ownerSize, "a note's owner").toString('latin1', 0, 16);
        const bodyAt = at + 12 + alignUp(ownerSize, 4);
        const body = content.slice(bodyAt, header.readUInt32LE(4), `note at ${at}`);
        yield { owner: owner.replaceAll('\0', ''), type: header.readUInt32LE(8), body };
        at = bodyAt + alignUp(body.size, 4);
      }
    }
  }
}

function readSections(source: Source): Section[] {
  const header = source.read(0, 64, 'the ELF header');
  const tableAt = u64(header, 40);
  if (tableAt === 0) return [];
  if (header.readUInt16LE(58) !== 64) throw source.damaged('section headers are not 64 bytes each');
  const first = source.read(tableAt, 64, 'the section table');
  const count = header.readUInt16LE(60) || u64(first, 32);
  const { limits } = source.budget;
  if (count > limits.count) throw overLimit(source.label, `${count} sections`, limits.count);
  const table = source.read(tableAt, count * 64, 'the section table');
  const namesIndex = header.readUInt16LE(62) === EXTENDED ? first.readUInt32LE(40) : header.readUInt16LE(62);
  if (namesIndex >= count) throw source.damaged(`the section names are in section ${namesIndex}, of ${count}`);
  const names = source.read(u64(table, namesIndex * 64 + 24), u64(table, namesIndex * 64 + 32), 'the section names');
  return Array.from({ length: count }, (_, index) => {
    const at = index * 64;
    return {
      name: source.string(names, table.readUInt32LE(at)),
      type: table.readUInt32LE(at + 4),
      flags: table.readUInt32LE(at + 8),
      address: u64(table, at + 16),
      offset: u64(table, at + 24),
      size: u64(table, at + 32),
      link: table.readUInt32LE(at + 40),
      info: table.readUInt32LE(at + 44),
      alignment: u64(table, at + 48) || 1,
    };
  });
}
