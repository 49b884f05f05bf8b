// What a command's result is looked up by.
import { type Digest, digestOfRecord } from '../base/digest.ts';
import { type Environment, isInside, statOf, under } from '../base/files.ts';
import { Roots } from '../base/roots.ts';
import { Bypass } from '../engine/bypass.ts';
import type { KeyBreakdown } from '../engine/types.ts';
import { ABSENT, type FileCache } from '../inputs/file-cache.ts';
import { breakdownOf, type Names } from '../record/key-breakdown.ts';
import { Redactor } from '../record/redactor.ts';

/** Changes whenever a stored result could be read wrongly by this version. */
const EXEC_VERSION = 1;

/** The working folder's real path, and the path through links by which the shell knows it. */
export function spellingsOf(cwd: string, env: Environment): string[] {
  const { PWD = cwd } = env;
  const [spelled, real] = [statOf(PWD), statOf(cwd)];
  const same = PWD !== cwd && PWD.startsWith('/') && spelled?.ino === real?.ino && spelled?.dev === real?.dev;
  return same ? [PWD, cwd] : [cwd];
}

/** `W` is the spelling that `$PWD` gives, so that it is the same placeholder with or without links. */
export function rootsOf(spellings: readonly string[]): Roots {
  return new Roots({ W: spellings[0], B: spellings[1] });
}

/** A script that is run by its path in the working folder is an input, named or not. */
export function localProgram([program = '']: readonly string[], spellings: readonly string[]): string[] {
  const local = program.startsWith('/') ? spellings.some((folder) => isInside(folder, program)) : program.includes('/');
  return local ? [program] : [];
}

export function contentsOf(files: FileCache, cwd: string, names: readonly string[]): [string, string][] {
  files.newRound();
  return names.map((name) => {
    const content = files.content(under(cwd, name));
    const dangling = content === ABSENT && files.linkTarget(under(cwd, name));
    if (dangling) return [name, `link ${dangling}`];
    if (content.length < 64) throw new Bypass('an input cannot be read as a file', name);
    return [name, content];
  });
}

interface KeyParts {
  command: readonly string[];
  inputs: readonly (readonly [name: string, content: string])[];
  outputs: readonly string[];
  tools: readonly Digest[];
  variables: readonly (readonly [name: string, value: string | undefined])[];
  texts: readonly string[];
  extraFiles: readonly string[];
}

function keyRecord(parts: KeyParts, roots: Roots) {
  const mask = (text: string): string => roots.text.mask(text);
  const variables = [...new Map(parts.variables)].sort(([a], [b]) => (a < b ? -1 : 1));
  return {
    exec: EXEC_VERSION,
    command: parts.command.map(mask),
    inputs: parts.inputs.map(([name, content]) => [mask(name), content]),
    outputs: parts.outputs.map(mask),
    tools: parts.tools,
    // Naming PWD itself asks for the folder to count.
    variables: variables.map(([name, value]) => [name, value && name !== 'PWD' ? mask(value) : (value ?? null)]),
    texts: parts.texts,
    extraFiles: parts.extraFiles,
  };
}

export function execKey(parts: KeyParts, roots: Roots): Digest {
  return digestOfRecord(keyRecord(parts, roots));
}

/** What a miss is explained by. `tools` are the names of those in the key. */
export function execKeyBreakdown(parts: KeyParts, roots: Roots, tools: readonly string[]): KeyBreakdown {
  const { command, ...rest } = keyRecord(parts, roots);
  // The server sees the inputs without roots.
  const record = { ...rest, command: command.map((word) => word.replace(/\0[BW]/gi, '.')) };
  const names: Names<typeof record> = {
    inputs: (inputs) => inputs.map(([name = '', content]) => ['input', name.replace(/^\0[BW]/i, '.'), content]),
    tools: (digests) => digests.map((digest, at) => ['tool', tools[at] ?? '', digest]),
    texts: (texts) => [['key', 'text of --key', texts]],
    extraFiles: (contents) => [['key', 'content of KILN_EXTRA_FILES', contents]],
  };
  return breakdownOf(record, names, new Redactor(process.env));
}
