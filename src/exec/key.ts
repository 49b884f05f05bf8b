// What a command's result is looked up by.
import { type Digest, digestOfRecord } from '../base/digest.ts';
import { type Environment, spelledFolder, under } from '../base/files.ts';
import { NO_ROOTS, Roots } from '../base/roots.ts';
import { Bypass } from '../engine/bypass.ts';
import type { KeyBreakdown } from '../engine/types.ts';
import { VariableFinder } from '../inputs/command-facts.ts';
import { keyedVariables } from '../inputs/environment.ts';
import { ABSENT, type FileCache } from '../inputs/file-cache.ts';
import { breakdownOf, type Names } from '../record/key-breakdown.ts';
import { Redactor } from '../record/redactor.ts';

/** Changes whenever a stored result could be read wrongly by this version. */
const EXEC_VERSION = 2;

/** Interpreters and the C library read these by themselves, to find modules or to sort and print. */
const STEERING =
  /^(PYTHON(PATH|HOME|OPTIMIZE|HASHSEED|SAFEPATH|NOUSERSITE|USERBASE|UTF8|IOENCODING)|NODE_(PATH|OPTIONS)|RUBY(LIB|OPT)|CLASSPATH|LANG|LC_(ALL|COLLATE|CTYPE|NUMERIC|TIME)|TZ|SOURCE_DATE_EPOCH)$/;

/** The variables that count before anything has run: those that the command names, and those that steer common tools. */
export function variablesOf(command: readonly string[], env: Environment): string[] {
  return [
    ...new VariableFinder(env).inText(command.join('\n')),
    ...Object.keys(env).filter((name) => STEERING.test(name)),
    ...keyedVariables(env, NO_ROOTS, true).map((assignment) => assignment.slice(0, assignment.indexOf('='))),
  ];
}

/** The working folder's real path, and the path through links by which the shell knows it. */
export function spellingsOf(cwd: string, env: Environment): string[] {
  return [...new Set([spelledFolder(env, cwd), cwd])];
}

/** `W` is the spelling that `$PWD` gives, so that it is the same placeholder with or without links. */
export function rootsOf(spellings: readonly string[]): Roots {
  return new Roots({ W: spellings[0], B: spellings[1] });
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
  program?: unknown;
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
    variables: variables.map(([name, value]) => [name, value === undefined ? null : mask(value)]),
    program: parts.program,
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
    program: (program) => (program ? [['key', 'Python program', program]] : []),
    texts: (texts) => [['key', 'text of --key', texts]],
    extraFiles: (contents) => [['key', 'content of KILN_EXTRA_FILES', contents]],
  };
  return breakdownOf(record, names, new Redactor(process.env));
}
