// Collects edits to the sections of an ELF file, and then makes its symbols and relocations follow them.
import { memoized } from '../../base/memoize.ts';
import { Elf, EM_CUDA, type Section, SHF_COMPRESSED, SHT_NOBITS, SHT_SYMTAB } from '../elf.ts';
import { u64 } from '../source.ts';
import { pack, sourceOf, unpack } from './compress.ts';
import { checkOnlyIn, type Edit, edited, type OffsetMap, offsetsAfter } from './edits.ts';
import { isSameRange, setU64, withContents } from './elf-layout.ts';
import { check, type Move } from './move.ts';

const SHF_INFO_LINK = 0x40;
const SHT_REL = 9;
const SHT_SYMTAB_SHNDX = 18;
const SHN_LORESERVE = 0xff00;
const SHN_XINDEX = 0xffff;
/** LLVM's compact relocations, which are not read. */
const SHT_CREL = 0x40000014;
/** From sm_100 on, a cubin has a second set of symbols and relocations, under types of its own. */
const SYMBOL_TABLES = [SHT_SYMTAB, 0x70000085];
const RELOCATION_BYTES: Record<number, number> = { 4: 24, [SHT_REL]: 16, 1879048322: 24 };
/** A relocatable cubin's global, local, shared and reserved memory, which take no room in the file. */
const CUDA_NOBITS = [0x70000007, 0x70000009, 0x7000000a, 0x70000015];
const SYMBOL = { bytes: 24, section: 6, value: 8, size: 16 };
const RELOCATION = { symbol: 12, addend: 16 };
/** Elf64_Chdr. */
const PACKED = { bytes: 24, size: 8, methods: [undefined, 'zlib', 'zstd'] as const };

/** A relocation: where it applies, and the section and offset that it leads to. */
interface Reference {
  at: number;
  section: Section | undefined;
  offset: number;
}

export class ElfEditor {
  readonly elf: Elf;
  readonly #edits = new Map<Section, Edit[]>();
  readonly #unpacked = new Map<Section, Buffer>();
  readonly #references = new Map<Section, { seen: Map<number, Reference>; rest: Generator<Reference> }>();
  readonly #extendedIndices: Section | undefined;

  constructor(private readonly file: Buffer) {
    this.elf = new Elf(sourceOf(file));
    for (const section of this.elf.header.machine === EM_CUDA ? this.elf.sections : [])
      if (CUDA_NOBITS.includes(section.type)) section.type = SHT_NOBITS;
    this.#extendedIndices = this.elf.sections.find(({ type }) => type === SHT_SYMTAB_SHNDX);
  }

  section(name: string): Section | undefined {
    const [section, twin] = this.elf.sections.filter((one) => one.name === name);
    check(!twin, `there are two sections ${name}`);
    return section;
  }

  /** A section's content before the edits, unpacked. */
  bytes(section: Section): Buffer {
    return memoized(this.#unpacked, section, () => {
      const stored = this.elf.content(section).all();
      if (!(section.flags & SHF_COMPRESSED)) return stored;
      const method = PACKED.methods[stored.readUInt32LE(0)];
      check(method, `${section.name} is compressed by an unknown method`);
      return unpack(stored.subarray(PACKED.bytes), method, u64(stored, PACKED.size));
    });
  }

  /** The range of each edit counts as a listed field, even if its bytes stay. */
  edit(section: Section, edits: readonly Edit[]): void {
    const isAlias = (other: Section): boolean => other.type !== SHT_NOBITS && isSameRange(other, section);
    const known = this.#edits.get(section) ?? [];
    if (known.length === 0)
      for (const one of [section, ...this.elf.sections.filter(isAlias)]) this.#edits.set(one, known);
    for (const edit of edits) known.push(edit);
  }

  /** Undefined if the edits so far move nothing in the section. */
  offsetsIn(section: Section): OffsetMap | undefined {
    return offsetsAfter(this.#edits.get(section) ?? []);
  }

  *referencesFrom(section: Section): Generator<Reference> {
    const { sections } = this.elf;
    const index = sections.indexOf(section);
    for (const table of sections.filter(({ type, info }) => info === index && RELOCATION_BYTES[type] === 24)) {
      const [entries, symbols] = [this.bytes(table), this.#symbolsOf(table)];
      for (let at = 0; at < entries.length; at += 24) {
        const symbol = entries.readUInt32LE(at + RELOCATION.symbol);
        const offset = u64(symbols, symbol * SYMBOL.bytes + SYMBOL.value) + entries.readInt32LE(at + RELOCATION.addend);
        yield { at: u64(entries, at), section: sections[this.#sectionOf(symbols, symbol)], offset };
      }
    }
  }

  /** The offset that four bytes stand for, with any relocation applied. */
  offsetAt(section: Section, at: number): number {
    const { seen, rest } = memoized(this.#references, section, () => ({
      seen: new Map<number, Reference>(),
      rest: this.referencesFrom(section),
    }));
    // The fields that are asked for come early, so most relocations are never read.
    while (!seen.has(at)) {
      const next = rest.next();
      if (next.done) return this.bytes(section).readUInt32LE(at);
      seen.set(next.value.at, next.value);
    }
    return seen.get(at)?.offset ?? 0;
  }

  /** Gives the file itself if nothing changes. Throws if an old folder is outside the edits. */
  finish(move: Move): Buffer {
    const { sections } = this.elf;
    for (const section of move.folders.length > 0 ? sections.slice(1) : []) {
      check(!section.name.startsWith('.zdebug'), `${section.name} is compressed by an unknown method`);
      checkOnlyIn(this.bytes(section), this.#edits.get(section) ?? [], move, section.name);
    }
    const contents = new Map<Section, Buffer>();
    for (const [section, edits] of this.#edits) {
      const bytes = edited(this.bytes(section), edits);
      if (bytes !== this.bytes(section)) contents.set(section, this.#stored(section, bytes));
    }
    if (contents.size === 0) return this.file;
    const maps = sections.map((section) => (this.#edits.has(section) ? this.offsetsIn(section) : undefined));
    for (const section of maps.some(Boolean) ? sections : []) {
      const { type, flags, info, name } = section;
      if (SYMBOL_TABLES.includes(type)) contents.set(section, this.#movedSymbols(section, maps));
      else if (RELOCATION_BYTES[type]) contents.set(section, this.#movedRelocations(section, maps));
      else check(type !== SHT_CREL && !(flags & SHF_INFO_LINK && maps[info]), `${name} has an unknown type`);
    }
    return withContents(this.elf, contents);
  }

  #stored(section: Section, bytes: Buffer): Buffer {
    if (!(section.flags & SHF_COMPRESSED)) return bytes;
    const header = Buffer.from(this.elf.content(section).peek(0, PACKED.bytes));
    setU64(header, PACKED.size, bytes.length);
    return Buffer.concat([header, pack(bytes, PACKED.methods[header.readUInt32LE(0)] ?? 'zlib')]);
  }

  #symbolsOf(relocations: Section): Buffer {
    const table = this.elf.sections[relocations.link];
    check(table, `${relocations.name} has no symbols`);
    return this.bytes(table);
  }

  #sectionOf(symbols: Buffer, symbol: number): number {
    const index = symbols.readUInt16LE(symbol * SYMBOL.bytes + SYMBOL.section);
    if (index !== SHN_XINDEX) return index < SHN_LORESERVE ? index : 0;
    check(this.#extendedIndices, "a symbol's section is missing");
    return this.bytes(this.#extendedIndices).readUInt32LE(symbol * 4);
  }

  #movedSymbols(table: Section, maps: (OffsetMap | undefined)[]): Buffer {
    const symbols = Buffer.from(this.bytes(table));
    for (let at = 0; at < symbols.length; at += SYMBOL.bytes) {
      const map = maps[this.#sectionOf(symbols, at / SYMBOL.bytes)];
      if (!map) continue;
      const [value, size] = [u64(symbols, at + SYMBOL.value), u64(symbols, at + SYMBOL.size)];
      setU64(symbols, at + SYMBOL.value, map(value));
      setU64(symbols, at + SYMBOL.size, map(value + size) - map(value));
    }
    return symbols;
  }

  #movedRelocations(table: Section, maps: (OffsetMap | undefined)[]): Buffer {
    const [entries, symbols] = [Buffer.from(this.bytes(table)), this.#symbolsOf(table)];
    const ofPlace = maps[table.info];
    for (let at = 0; at < entries.length; at += RELOCATION_BYTES[table.type] ?? 0) {
      const symbol = entries.readUInt32LE(at + RELOCATION.symbol);
      const ofTarget = maps[this.#sectionOf(symbols, symbol)];
      if (ofPlace) entries.writeUInt32LE(ofPlace(entries.readUInt32LE(at)), at);
      if (!ofTarget) continue;
      check(table.type !== SHT_REL, `${table.name} keeps its addends in place`);
      const value = u64(symbols, symbol * SYMBOL.bytes + SYMBOL.value);
      const addend = entries.readInt32LE(at + RELOCATION.addend);
      entries.writeInt32LE(ofTarget(value + addend) - ofTarget(value), at + RELOCATION.addend);
    }
    return entries;
  }
}
