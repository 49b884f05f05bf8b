// Roots are the folders that differ between checkouts and installations. Keys and stored text
// hold a placeholder in their place: NUL, which no path or argument can contain, and a letter.

import { escapeRegExp } from './patterns.ts';

/** The include folders that lie outside the other roots, in the command's order. */
// biome-ignore format: one line
export const INCLUDE_ROOTS = ['A', 'C', 'D', 'F', 'G', 'H', 'I', 'J', 'K', 'L', 'M', 'N', 'O', 'P', 'Q', 'R', 'S', 'U', 'V', 'X', 'Y', 'Z'] as const;
/** B: the project. W: the build folder. T: the toolchain. E: a Python build's temporary environment. */
export type RootName = 'B' | 'W' | 'T' | 'E' | (typeof INCLUDE_ROOTS)[number];
export type RootFolders = Partial<Record<RootName, string>>;

/** Compilers quote these characters differently in each kind of output, so a folder with one is not used as a root. */
const AWKWARD = /["'\\$#:\p{Cc}]/u;
/** A root starts a path, perhaps straight after an option (`-I/src`) or a colour code, and ends at a whole name. */
const BEFORE = `(?:(?<![\\w./+@~\\x80-\\uffff-])|(?<=(?:^|[\\s"'=,\\0])-[A-Za-z-]{1,20}|\\x1b\\[[\\d;]*[mK]))`;
const AFTER = '(?![\\w.+@~\\x80-\\uffff-])';

/** Bytes, one to a character: the form in which files and messages are scanned, since they need not be UTF-8. */
export type ByteString = (string & { readonly isByteString: true }) | '';

/** A path or argument whose roots are replaced by placeholders. */
export type MaskedPath = string & { readonly isMasked: true };

const INCLUDE_NAMES = new Set<string | undefined>(INCLUDE_ROOTS);
const INCLUDE_MARK = new RegExp(`\\0[${INCLUDE_ROOTS.join('')}]`, 'g');

export const isIncludeRoot = (name: string | undefined): boolean => INCLUDE_NAMES.has(name);
export const isInIncludeRoot = (masked: string): boolean => masked[0] === '\0' && isIncludeRoot(masked[1]);
/** Whether a masked path is the system's, the toolchain's or a library's, and so not the checkout's. */
export const isInstalled = (masked: string): boolean => /^(\/|\0T)/.test(masked) || isInIncludeRoot(masked);
/** Gives all include roots one placeholder, for a key that a folder's place in the command should not change. */
export const withoutIncludeOrder = (masked: string): string => masked.replace(INCLUDE_MARK, '\0I');

export const bytesIn = (buffer: Buffer): ByteString => buffer.toString('latin1') as ByteString;
export const asBytes = (text: string): ByteString => bytesIn(Buffer.from(text));
export const asText = (bytes: ByteString): string => Buffer.from(bytes, 'latin1').toString();

class Spellings<Plain extends string, Masked extends string> {
  readonly #marks = new Map<string, string>();
  readonly #folders = new Map<string, string>();
  readonly #spellings: string[];
  #pattern: RegExp | undefined;

  constructor(roots: [RootName, string][], spell: (folder: string) => string) {
    for (const [name, folder] of roots) {
      const plain = spell(folder);
      // Dependency files escape spaces.
      const escaped = plain.replaceAll(' ', '\\ ');
      this.#marks.set(escaped, `\0${name.toLowerCase()}`).set(plain, `\0${name}`);
      this.#folders.set(name, plain).set(name.toLowerCase(), escaped);
    }
    this.#spellings = [...this.#marks.keys()];
  }

  /** Replaces each root with its placeholder. With `makefile`, uses the one that expands with escaped spaces. */
  mask(text: string, makefile = false): Masked {
    if (!this.#spellings.some((folder) => text.includes(folder))) return text as Masked;
    this.#pattern ??= new RegExp(`(?=/)${BEFORE}(?:${this.#spellings.map(escapeRegExp).join('|')})${AFTER}`, 'g');
    return text.replace(this.#pattern, (folder) => {
      const mark = this.#marks.get(folder) ?? folder;
      return makefile ? mark.toLowerCase() : mark;
    }) as Masked;
  }

  expand(text: Masked): Plain {
    const expand = (mark: string, name: string): string => this.#folders.get(name) ?? mark;
    return (text.includes('\0') ? text.replace(/\0([A-Z])/gi, expand) : text) as Plain;
  }
}

export class Roots {
  /** Longest first, so that a build folder inside the project wins. */
  readonly list: [RootName, string][] = [];
  /** Those that are include folders. */
  readonly includes: [RootName, string][];
  readonly id: string;
  /** For paths and arguments. */
  readonly text: Spellings<string, MaskedPath>;
  /** For file contents and messages. */
  readonly bytes: Spellings<ByteString, ByteString>;

  constructor(folders: RootFolders) {
    for (const name of ['B', 'W', 'T', 'E', ...INCLUDE_ROOTS] as const) {
      const folder = folders[name];
      const usable = folder && folder !== '/' && !AWKWARD.test(folder);
      if (usable && !this.list.some(([, known]) => known === folder)) this.list.push([name, folder]);
    }
    this.list.sort(([, a], [, b]) => b.length - a.length);
    this.includes = this.list.filter(([name]) => isIncludeRoot(name));
    this.id = this.list.join('\0');
    this.text = new Spellings(this.list, (folder) => folder);
    this.bytes = new Spellings(this.list, asBytes);
  }

  get names(): RootName[] {
    return this.list.map(([name]) => name);
  }

  folder(name: string): string | undefined {
    return this.list.find(([known]) => known === name)?.[1];
  }

  /** The roots that occur anywhere in some bytes. */
  within(bytes: string): RootName[] {
    return this.list.filter(([, folder]) => bytes.includes(asBytes(folder))).map(([name]) => name);
  }
}

export const NO_ROOTS = new Roots({});
