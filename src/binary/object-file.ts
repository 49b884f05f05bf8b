// Questions about the relocatable host objects that compilers make, without loading them whole.
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { InputError } from '../base/errors.ts';
import { fileHolds, withDescriptor } from '../base/files.ts';
import {
  Elf,
  EM_CUDA,
  ET_REL,
  isElf64,
  readElfHeader,
  SHF_COMPRESSED,
  SHT_NOBITS,
  SHT_STRTAB,
  SHT_SYMTAB,
} from './elf.ts';
import { Budget } from './limits.ts';
import { Source } from './source.ts';

const STB_GLOBAL = 1;
const STT_FILE = 4;
const SHN_COMMON = 0xfff2;

/** Undefined for any other kind of file. */
export function withObject<T>(file: string, use: (elf: Elf) => T): T | undefined {
  try {
    return withDescriptor(file, 'r', (descriptor) => {
      const source = Source.ofFile(file, descriptor, Budget.unlimited());
      const isObject = isElf64(source.peek(0, 6)) && readElfHeader(source).type === ET_REL;
      return isObject ? use(new Elf(source)) : undefined;
    });
  } catch (error) {
    // During a compile an InputError means bad settings. A damaged object is for the plain tool to report.
    throw error instanceof InputError ? new Error(error.message) : error;
  }
}

/** The symbols that an object defines and that no other object in a link may define too. */
export function strongSymbols(file: string): string[] {
  return (withObject(file, (elf) => [...elf.symbols(SHT_SYMTAB)]) ?? [])
    .filter(({ binding, section }) => binding === STB_GLOBAL && section !== 0 && section !== SHN_COMMON)
    .map(({ name }) => name);
}

/** Gives a symbol, in place, another name of the same length. An object without that symbol stays as it is. */
export function renameSymbol(file: string, from: string, to: string): void {
  const offset = withObject(file, (elf) => {
    const symbols = elf.sections.find(({ type }) => type === SHT_SYMTAB);
    const at = symbols ? elf.strings(symbols).indexOf(`\0${from}\0`) : -1;
    return at < 0 ? undefined : (elf.sections[symbols?.link ?? 0]?.offset ?? 0) + at + 1;
  });
  if (offset !== undefined) withDescriptor(file, 'r+', (descriptor) => fs.writeSync(descriptor, to, offset));
}

/** Some assemblers compress debug information without being asked. */
export function hasCompressedSections(file: string): boolean {
  const compressed = (elf: Elf): boolean =>
    elf.sections.some(({ name, flags }) => (flags & SHF_COMPRESSED) !== 0 || name.startsWith('.zdebug'));
  return withObject(file, compressed) ?? false;
}

/** Whether a file holds any of the patterns, if it is an object then outside its debug sections. */
export function holdsOutsideDebugInfo(file: string, patterns: readonly (string | Buffer)[]): boolean {
  const holds = (elf: Elf): boolean =>
    elf.sections.slice(1).some((section) => {
      const bytes = section.name.startsWith('.debug_') ? undefined : elf.content(section).all();
      return patterns.some((pattern) => bytes?.includes(pattern));
    });
  return withObject(file, holds) ?? fileHolds(file, patterns);
}

/** Undefined for a cubin too: all of it is device code, whatever its sections are called. */
export function digestOfSections(file: string, names: RegExp): string | undefined {
  return withObject(file, (elf) => {
    if (elf.header.machine === EM_CUDA) return undefined;
    const hash = createHash('sha256');
    for (const section of elf.sections.filter(({ name }) => names.test(name))) {
      hash.update(`${section.name} ${section.size}\0`);
      for (const chunk of elf.content(section).chunks()) hash.update(chunk);
    }
    return hash.digest('hex');
  });
}

type Part = [name: string, content: Buffer];

/** An object's meaning in named parts, leaving out what names temporary files: the FILE symbol and debug sections. */
export function meaningOf(file: string): Part[] {
  const parts = withObject(file, (elf): Part[] => {
    const symbols = [...elf.symbols(SHT_SYMTAB)]
      .filter(({ type }) => type !== STT_FILE)
      .map(({ index: _, ...symbol }) => JSON.stringify(symbol));
    const sections = elf.sections
      .slice(1)
      .filter(({ type, name }) => type !== SHT_SYMTAB && type !== SHT_STRTAB && !name.includes('.debug_'))
      .map((section): Part => {
        const content = section.type === SHT_NOBITS ? Buffer.from(String(section.size)) : elf.content(section).all();
        return [section.name, content];
      });
    return [['symbols', Buffer.from(symbols.join('\n'))], ...sections];
  });
  return parts ?? [['content', fs.readFileSync(file)]];
}
