// How a build calls a compiler: the language, and the wrappers that the call passes through.
import fs from 'node:fs';
import path from 'node:path';
import { type Environment, readIfPresent, statOf, under } from '../base/files.ts';
import { isProgram, searchPath } from '../base/programs.ts';
import { driverFor } from '../compile/choose.ts';

export type SourceLanguage = 'CUDA' | 'HIP' | 'C++';

export interface ConfiguredCall {
  language: SourceLanguage;
  /** The launchers and then the compiler, as the build names them. */
  programs: string[];
}

export interface Chain {
  /** The compiler caches that a call passes through, in order. Kiln is `kiln`. */
  caches: string[];
  /** The real compiler: the first program of that name that is not a link to a cache. */
  compiler: string | undefined;
}

const CACHES = 'kiln|ccache|sccache|buildcache|cachepot';
const CACHE = new RegExp(`^(${CACHES})$`);
/** A line of a script that starts with a cache, perhaps after `exec`. */
const STARTS_A_CACHE = new RegExp(`^[ \\t]*(?:exec +)?["']?(?:[^\\s#=]*/)?(${CACHES})["']? `, 'gm');
const MAX_SCRIPT_BYTES = 1 << 16;

export function languageOf(compiler: string, args: readonly string[] = []): SourceLanguage {
  const name = path.basename(compiler);
  const named = (language: RegExp): boolean =>
    args.some((arg, at) => language.test(arg === '-x' ? `-x${args[at + 1]}` : arg));
  if (/nvcc/.test(name)) return 'CUDA';
  if (/hipcc/.test(name) || named(/^-xhip$|^[^-].*\.hip$/)) return 'HIP';
  return named(/^-xcuda$|^[^-].*\.cu$/) ? 'CUDA' : 'C++';
}

/** Reads a command, or a variable that holds the start of one. Undefined when it starts no compiler. */
export function callOf(words: readonly string[]): ConfiguredCall | undefined {
  const start = words.slice(0, words.findIndex((word) => word.startsWith('-')) >>> 0);
  // CMake's recipes begin with `cd FOLDER &&`, and any command may first set variables.
  const command = start.slice(start.lastIndexOf('&&') + 1).filter((word) => !/^\w+=/.test(word));
  // A launcher may be named like a compiler, and so may a source.
  const at = command.findLastIndex((word) => driverFor(word) && !/\.(c|cc|cpp|cxx|cu|hip|o)$/.test(word));
  if (at < 0) return undefined;
  return { language: languageOf(command[at] ?? '', words), programs: command.slice(0, at + 1) };
}

function cachesInScript(file: string): string[] {
  const text = (statOf(file)?.size ?? 0) <= MAX_SCRIPT_BYTES ? String(readIfPresent(file)) : '';
  return text.startsWith('#!') ? [...text.matchAll(STARTS_A_CACHE)].map(([, cache = '']) => cache) : [];
}

/** Resolves a program name. A cache behind a link named like a compiler runs the next program of that name on PATH. */
function follow(name: string, env: Environment, cwd: string): Chain {
  if (CACHE.test(path.basename(name))) return { caches: [path.basename(name)], compiler: undefined };
  const onPath = searchPath(env).map((folder) => `${folder}/${path.basename(name)}`);
  const named = name.includes('/') ? under(cwd, name) : undefined;
  if (named && !isProgram(statOf(named))) return { caches: [], compiler: undefined };
  const caches: string[] = [];
  for (const file of [...(named ? [named] : []), ...onPath.map((place) => under(cwd, place))]) {
    if (!isProgram(statOf(file))) continue;
    const real = path.basename(fs.realpathSync(file));
    if (!CACHE.test(real)) return { caches: [...caches, ...cachesInScript(file)], compiler: file };
    caches.push(real);
  }
  return { caches, compiler: undefined };
}

export function chainOf({ programs }: Pick<ConfiguredCall, 'programs'>, env: Environment, cwd: string): Chain {
  const chains = programs.map((name) => follow(name, env, cwd));
  return { caches: [...new Set(chains.flatMap(({ caches }) => caches))], compiler: chains.at(-1)?.compiler };
}
