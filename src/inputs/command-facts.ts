// The values of the facts that only `kiln exec` notes.
import { digestOfRecord } from '../base/digest.ts';
import { type Environment, piecesOf, statOf } from '../base/files.ts';
import { escapeRegExp } from '../base/patterns.ts';
import { RUN_ID } from '../base/settings.ts';
import { ABSENT, FOLDER, PRESENT } from './file-cache.ts';
import { typedEntries } from './watch-report.ts';

/** Python keeps compiled modules there. They follow from their sources. */
export const BYTECODE_FOLDER = '__pycache__';
const MODULE = /\.(py|pyc|so)$/;
/** Shells, make and Kiln give these a new value in every run. */
const NEVER_NAMED = new Set(['_', 'SHLVL', 'OLDPWD', 'MAKEFLAGS', 'MFLAGS', 'MAKELEVEL', RUN_ID]);
const LONGEST_NAME = 256;

/** What `lstat` and `access` tell of a path. */
export function shapeOf(file: string): string {
  const stats = statOf(file, false);
  if (!stats) return ABSENT;
  if (stats.isFile()) return stats.mode & 0o100 ? `${PRESENT}x` : PRESENT;
  return stats.isDirectory() ? FOLDER : stats.isSymbolicLink() ? 'l' : '?';
}

/** `entries` are as `typedEntries` gives them. An absent folder counts as an empty one. */
export function digestOfEntries(entries: readonly string[], ignoredNames: readonly string[]): string {
  const ignored = new Set([...ignoredNames, BYTECODE_FOLDER]);
  return digestOfRecord(entries.filter((entry) => !ignored.has(entry.slice(1))).sort());
}

/** Whether Python could import an entry of a folder. A folder with no module near its top is taken for no package. */
function isImportable(folder: string, entry: string, depth = 2): boolean {
  const name = entry.slice(1);
  if (MODULE.test(name)) return true;
  if (entry[0] === 'f' || depth === 0 || name.includes('.') || name === BYTECODE_FOLDER) return false;
  return typedEntries(`${folder}/${name}`).some((inner) => isImportable(`${folder}/${name}`, inner, depth - 1));
}

export function digestOfModules(folder: string, entries: readonly string[], ignoredNames: readonly string[]): string {
  const importable = entries.filter((entry) => isImportable(folder, entry));
  return digestOfEntries(importable, ignoredNames);
}

/** Finds the variables that are set and whose names occur as whole words. */
export class VariableFinder {
  /** Equal for finders that look for the same names. */
  readonly id: string;
  readonly #pattern: RegExp;

  constructor(env: Environment) {
    const names = Object.keys(env).filter((name) => name && env[name] !== undefined && !NEVER_NAMED.has(name));
    this.#pattern = new RegExp(`(?<!\\w)(?:${names.sort().map(escapeRegExp).join('|') || '(?!)'})(?!\\w)`, 'g');
    this.id = digestOfRecord(names);
  }

  inText(text: string): string[] {
    return [...new Set(text.match(this.#pattern))].sort();
  }

  inFile(file: string): string[] {
    const found = new Set<string>();
    let seam = '';
    for (const piece of piecesOf(file, 1 << 20)) {
      const text = seam + piece.toString('latin1');
      for (const name of this.inText(text)) found.add(name);
      seam = text.slice(-LONGEST_NAME);
    }
    return [...found].sort();
  }
}
