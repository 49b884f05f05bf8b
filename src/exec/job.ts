// What a caller asks of `exec`, checked and put in one form.
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { loadSettings } from '../base/config.ts';
import { InputError } from '../base/errors.ts';
import { statOf } from '../base/files.ts';
import { findProgram } from '../base/programs.ts';
import type { Streams } from '../base/run.ts';
import type { Settings } from '../base/settings.ts';
import { quotedWords } from '../command/words.ts';
import { FileCache } from '../inputs/file-cache.ts';
import { Store } from '../store/store.ts';
import { linkResolver } from '../toolchain/links.ts';
import { nameOutputs } from './inputs.ts';
import { spellingsOf } from './key.ts';
import type { ExecCall } from './rpc.ts';

export interface ExecOptions {
  /** The program and its arguments. No shell is involved. */
  command: readonly string[];
  /** Files, folders and globs that count besides what the command is seen to read. `!PATTERN` takes files out of them. */
  inputs?: readonly string[] | undefined;
  /** The files, folders and globs under which the command's writes and removals are stored. */
  outputs: readonly string[];
  /** Compilers or other programs whose identity is part of the key. Options may follow a name. */
  tools?: readonly string[] | undefined;
  /** Names of environment variables whose values are part of the key. */
  variables?: readonly string[] | undefined;
  /** Any other text that decides the result. */
  keys?: readonly string[] | undefined;
  cwd?: string | undefined;
  /** Where the command's messages go. By default, to this process's own streams. */
  stdout?: NodeJS.WritableStream | undefined;
  stderr?: NodeJS.WritableStream | undefined;
  /** Stops the command; the call then rejects and stores nothing. */
  signal?: AbortSignal | undefined;
}

export interface ExecJob extends Streams {
  options: ExecOptions;
  cwd: string;
  settings: Settings & { dir: string };
  outputs: string[];
  /** Each is a program and its options. */
  tools: string[][];
  spellings: string[];
  files: FileCache;
  /** For a Python `Step`: what tells its program from another. */
  program?: unknown;
  call: ExecCall;
}

function toolWords(tool: string, cwd: string): string[] {
  const words = findProgram(tool, process.env, cwd) ? [tool] : quotedWords(tool);
  if (findProgram(words[0] ?? '', process.env, cwd)) return words;
  throw new InputError(`--tool ${tool} is not a program on PATH; correct the name or give its path`);
}

export function describeJob(options: ExecOptions): ExecJob {
  if (!options.command[0]) throw new InputError('there is no command to run; put one after --');
  const folder = options.cwd ?? process.cwd();
  if (!statOf(folder)?.isDirectory()) throw new InputError(`${folder} is not a folder; name one to run the command in`);
  const misnamed = options.variables?.find((name) => !/^[^=\s]+$/.test(name));
  if (misnamed !== undefined) {
    throw new InputError(`--env "${misnamed}" is not a variable's name; set the variable first and give only its name`);
  }
  const cwd = fs.realpathSync(folder);
  const settings = loadSettings(process.env, cwd);
  const spellings = spellingsOf(cwd, process.env);
  const outputs = nameOutputs(options.outputs, spellings);
  return {
    options,
    cwd,
    settings,
    spellings,
    outputs,
    tools: (options.tools ?? []).map((tool) => toolWords(linkResolver(process.env, cwd)(tool), cwd)),
    call: { id: randomUUID(), command: options.command, names: options.outputs, outputs },
    files: new FileCache(new Store(settings.dir)),
    stdout: options.stdout ?? process.stdout,
    stderr: options.stderr ?? process.stderr,
  };
}
