import fs from 'node:fs';
import path from 'node:path';
import { attempt, errorCode } from './errors.ts';
import { temporaryIn } from './temporary.ts';

export type Environment = Readonly<Record<string, string | undefined>>;

const NO_THROW = { throwIfNoEntry: false };

/** `stat`, where any path that cannot be reached counts as absent. */
export function statOf(file: string, follow = true): fs.Stats | undefined {
  return attempt(() => (follow ? fs.statSync(file, NO_THROW) : fs.lstatSync(file, NO_THROW)));
}

export const readIfPresent = (file: string): Buffer | undefined => attempt(() => fs.readFileSync(file));
export const listIfPresent = (folder: string): string[] => attempt(() => fs.readdirSync(folder)) ?? [];

/** Undefined if the file is absent or damaged. */
export const readJson = <T>(file: string): T | undefined => attempt(() => JSON.parse(fs.readFileSync(file, 'utf8')));

/** Joins without folding `..`, which would be wrong after a symbolic link. */
export function under(folder: string, file: string): string {
  return file.startsWith('/') ? file : `${folder === '/' ? '' : folder}/${file}`;
}

export function isInside(folder: string, file: string): boolean {
  return file.startsWith(folder) && (file.length === folder.length || file[folder.length] === '/' || folder === '/');
}

export const withoutEndSlash = (folder: string): string => folder.replace(/(?<=.)\/+$/, '');

/** The folder itself, then each one above it. */
export function* ancestors(folder: string): Generator<string> {
  for (let current = folder; ; current = path.dirname(current)) {
    yield current;
    if (current === path.dirname(current)) return;
  }
}

/**
 * Like `mkdir -p`. Node's `recursive` option loops for ever under a folder that accepts no new entries, such as /proc.
 * `mode` is for the folder itself, not those above it.
 */
export function makeFolder(folder: string, mode = 0o777): void {
  if (statOf(folder)) return;
  if (folder !== path.dirname(folder)) makeFolder(path.dirname(folder));
  try {
    fs.mkdirSync(folder, mode);
  } catch (error) {
    if (errorCode(error) !== 'EEXIST') throw error;
  }
}

/** The working folder as the shell spells it, through any links: `$PWD` if that names it, and else `cwd`. */
export function spelledFolder({ PWD }: Environment, cwd: string): string {
  if (!PWD?.startsWith('/') || PWD === cwd) return cwd;
  const [spelled, real] = [statOf(PWD), statOf(cwd)];
  return spelled && spelled.ino === real?.ino && spelled.dev === real.dev ? PWD : cwd;
}

/** A name beside `file`, to write under before publishing by rename. */
export function temporaryBeside(file: string): string {
  return temporaryIn(path.dirname(file));
}

export function writeAtomically(file: string, data: string | Uint8Array, temporary = temporaryBeside(file)): void {
  try {
    makeFolder(path.dirname(file));
    fs.writeFileSync(temporary, data);
    fs.renameSync(temporary, file);
  } catch (error) {
    fs.rmSync(temporary, { force: true });
    throw error;
  }
}

/** Reads from a path or a descriptor. The result is shorter if the file ends first. */
export function readRange(file: string | number, start: number, length: number): Buffer {
  const descriptor = typeof file === 'number' ? file : fs.openSync(file, 'r');
  try {
    const bytes = Buffer.allocUnsafe(length);
    return bytes.subarray(0, fs.readSync(descriptor, bytes, 0, length, start));
  } finally {
    if (descriptor !== file) fs.closeSync(descriptor);
  }
}

/** `use` must be synchronous: the file is closed when it returns. */
export function withDescriptor<T>(file: string, flags: fs.OpenMode, use: (descriptor: number) => T): T {
  const descriptor = fs.openSync(file, flags);
  try {
    return use(descriptor);
  } finally {
    fs.closeSync(descriptor);
  }
}

/** Reads a file in pieces, to bound memory use. Each piece is valid until the next is read. */
export function* piecesOf(file: string, size: number): Generator<Buffer> {
  const descriptor = fs.openSync(file, 'r');
  try {
    const buffer = Buffer.allocUnsafe(Math.min(size, fs.fstatSync(descriptor).size + 1));
    for (;;) {
      const length = fs.readSync(descriptor, buffer);
      if (length === 0) return;
      yield buffer.subarray(0, length);
    }
  } finally {
    fs.closeSync(descriptor);
  }
}

/** Whether a file holds any of the patterns, which must be shorter than 8 KiB. */
export function fileHolds(file: string, patterns: readonly (string | Buffer)[]): boolean {
  let tail = Buffer.alloc(0);
  for (const piece of piecesOf(file, 1 << 20)) {
    const seam = Buffer.concat([tail, piece.subarray(0, 8192)]);
    if (patterns.some((pattern) => piece.includes(pattern) || seam.includes(pattern))) return true;
    tail = Buffer.from(piece.subarray(-8192));
  }
  return false;
}
