// The files that `--in` and `--out` name, and whether they held still during a run.
// `spellings` are the working folder's (key.ts), the real path last.
import fs from 'node:fs';
import path from 'node:path';
import { InputError } from '../base/errors.ts';
import { isInside, statOf, under } from '../base/files.ts';
import { mayBeGlob } from '../base/patterns.ts';
import { stampOf } from '../base/stamp.ts';
import { Bypass } from '../engine/bypass.ts';
import { BYTECODE_FOLDER } from '../inputs/command-facts.ts';
import { isLoop, matchesAny, matchGlob } from './glob.ts';
import { INPUT_CHANGED } from './rpc.ts';

const MAX_INPUTS = 500_000;

/** Relative inside the working folder. `..` is kept as it is spelled, since it may follow a link. */
function nameOf(match: string, spellings: readonly string[]): string {
  const parts = match.split('/').filter((part) => part !== '.' && part !== '');
  const name = (match.startsWith('/') ? '/' : '') + parts.join('/');
  const folder = spellings.find((spelling) => spelling !== '/' && isInside(spelling, name));
  return folder ? name.slice(folder.length + 1) : name;
}

function filesOf(pattern: string, spellings: readonly string[]): Set<string> {
  const cwd = spellings.at(-1) ?? '';
  const files = new Set<string>();
  const folders = new Set<string>();
  const add = (name: string): void => {
    const file = under(cwd, name || '.');
    if (!statOf(file)?.isDirectory()) {
      files.add(name);
    } else if (!folders.has(name)) {
      folders.add(name);
      for (const child of fs.readdirSync(file)) {
        const inner = name ? under(name, child) : child;
        if (child !== BYTECODE_FOLDER && !isLoop(under(cwd, inner))) add(inner);
      }
    }
    if (files.size > MAX_INPUTS) {
      throw new InputError(`--in ${pattern} matches more than ${MAX_INPUTS} files; narrow the pattern`);
    }
  };
  // A name such as `tile[4].h` means the file of that name, if there is one.
  const matches = statOf(under(cwd, pattern), false) ? [pattern] : matchGlob(pattern, cwd);
  const isWanted = (match: string): boolean =>
    pattern.includes(BYTECODE_FOLDER) || !match.split('/').includes(BYTECODE_FOLDER);
  for (const match of matches.filter(isWanted)) add(nameOf(match, spellings));
  return files;
}

/** Sorted names. A folder stands for every file under it, and `!PATTERN` takes files out again. */
export function listInputs(patterns: readonly string[], spellings: readonly string[]): string[] {
  const wanted: string[][] = [];
  const unwanted: Set<string>[] = [];
  for (const pattern of patterns) {
    if (/^!?$/.test(pattern)) throw new InputError('--in has an empty pattern; name a file, a folder or a glob');
    if (/^!(?!\()/.test(pattern)) {
      unwanted.push(filesOf(pattern.slice(1), spellings));
      continue;
    }
    const files = filesOf(pattern, spellings);
    if (files.size === 0)
      throw new InputError(`--in ${pattern} matches no file in ${spellings[0]}; correct or remove it`);
    wanted.push([...files]);
  }
  return [...new Set(wanted.flat())].filter((name) => !unwanted.some((files) => files.has(name))).sort();
}

/** The outputs' sorted names, in the same form as those of inputs. */
export function nameOutputs(outputs: readonly string[], spellings: readonly string[]): string[] {
  const cwd = spellings.at(-1) ?? '';
  if (outputs.length === 0) throw new InputError('--out is missing; name the files or folders that the command writes');
  const names = outputs.map((output) => {
    const name = nameOf(output, spellings);
    const file = under(cwd, name);
    const real = statOf(file, false)?.isDirectory() ? fs.realpathSync.native(file) : path.resolve(file);
    if (isInside(real, cwd) || path.basename(name) === '..') {
      throw new InputError(`--out "${output}" holds the working folder; name the files or folders in it`);
    }
    return name;
  });
  return [...new Set(names)].sort();
}

/** The versions of files before a run, by name. */
export type Versions = [name: string, stamp: string][];

export const versionsOf = (cwd: string, inputs: readonly string[]): Versions =>
  inputs.map((name) => [name, stampOf(statOf(under(cwd, name)))]);

/** Throws `Bypass` if an input changed. `now` is what the input patterns match after the run, which may include new outputs. */
export function checkInputs(cwd: string, outputs: readonly string[], before: Versions, now: readonly string[]): void {
  const known = new Map(before);
  const isOutput = (name: string): boolean =>
    outputs.some((output) => isInside(path.resolve(cwd, output), path.resolve(cwd, name))) ||
    matchesAny(outputs.filter(mayBeGlob), name);
  const changed =
    before.find(([name, stamp]) => stampOf(statOf(under(cwd, name))) !== stamp)?.[0] ??
    now.find((name) => !known.has(name) && !isOutput(name));
  if (changed === undefined) return;
  const cure = isOutput(changed) ? `, which is also an output; leave it out with --in '!${changed}'` : '';
  throw new Bypass(INPUT_CHANGED, changed + cure);
}
