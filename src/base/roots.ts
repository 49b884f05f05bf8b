// Roots are the folders that differ between checkouts and installations. Keys and stored text
// hold a placeholder in their place: NUL, which no path or argument can contain, and a letter.

import { escapeRegExp } from './patterns.ts';

/** B: the project. W: the build folder. T: the toolchain. */
export type RootName = 'B' | 'W' | 'T';
export type RootFolders = Partial<Record<RootName, string>>;

/** Compilers quote these characters differently in each kind of output, so a folder with one is not used as a root. */
const AWKWARD = /["'\\$#:\p{Cc}]/u;
/** A root starts a path, perhaps straight after an option (`-I/src`) or a colour code, and ends at a whole name. */
const BEFORE = `(?:(?<![\\w./+@~\\x80-\\uffff-])|(?<=(?:^|[\\s"'=,\\0])-[A-Za-z-]{1,20}|\\x1b\\[[\\d;]*[mK]))`;
const AFTER = '(?![\\w.+@~\\x80-\\uffff-])';

/** Text as its UTF-8 bytes, one per character: the form in which files and messages are scanned. */
export function asBytes(text: string): string {
  return Buffer.from(text).toString('latin1');
}

export function asText(bytes: string): string {
  return Buffer.from(bytes, 'latin1').toString();
}

class Spellings {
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
  mask(text: string, makefile = false): string {
    if (!this.#spellings.some((folder) => text.includes(folder))) return text;
    this.#pattern ??= new RegExp(`(?=/)${BEFORE}(?:${this.#spellings.map(escapeRegExp).join('|')})${AFTER}`, 'g');
    return text.replace(this.#pattern, (folder) => {
      const mark = this.#marks.get(folder) ?? folder;
      return makefile ? mark.toLowerCase() : mark;
    });
  }

  expand(text: string): string {
    return text.includes('\0') ? text.replace(/\0([BWT])/gi, (mark, name) => this.#folders.get(name) ?? mark) : text;
  }
}

export class Roots {
  /** Longest first, so that a build folder inside the project wins. */
  readonly list: [RootName, string][] = [];
  readonly id: string;
  /** For paths and arguments. */
  readonly text: Spellings;
  /** For file contents and messages (see `asBytes`). */
  readonly bytes: Spellings;

  constructor(folders: RootFolders) {
    for (const name of ['B', 'W', 'T'] as const) {
      const folder = folders[name];
      const usable = folder && folder !== '/' && !AWKWARD.test(folder);
      if (usable && !this.list.some(([, known]) => known === folder)) this.list.push([name, folder]);
    }
    this.list.sort(([, a], [, b]) => b.length - a.length);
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
