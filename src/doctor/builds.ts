// Finds how compilers are called: by the environment, and by the build folders in or just under a folder.
import { spawnSync } from 'node:child_process';
import path from 'node:path';
import { errorMessage, InputError } from '../base/errors.ts';
import { type Environment, listIfPresent, readIfPresent, statOf } from '../base/files.ts';
import { findProgram } from '../base/programs.ts';
import { quotedWords } from '../command/words.ts';
import { USUAL_COMPILERS } from '../toolchain/compiler.ts';
import { type ConfiguredCall, callOf, languageOf, type SourceLanguage } from './calls.ts';

export interface ConfiguredBuild {
  /** Undefined for the environment. */
  folder: string | undefined;
  tool: 'CMake' | 'Meson' | undefined;
  /** Without duplicates. */
  calls: ConfiguredCall[];
  /** Why the folder could not be read. */
  unreadable?: string;
}

const MAX_BYTES = 256 << 20;
const MARKERS = ['CMakeCache.txt', 'build.ninja', 'compile_commands.json'];
const CMAKE_LANGUAGES: Record<string, SourceLanguage> = { C: 'C++', CXX: 'C++', CUDA: 'CUDA', HIP: 'HIP' };
/** The variables that name a compiler. Some imply a language; for the others it is inferred from the command. */
const VARIABLES = ['CC', 'CXX', 'CUDAHOSTCXX', 'NVCC_CCBIN', 'NVCC', 'CUDACXX', 'HIPCC', 'HIPCXX', 'PYTORCH_NVCC'];
const IMPLIED: Record<string, SourceLanguage> = { NVCC: 'CUDA', CUDACXX: 'CUDA', HIPCC: 'HIP', HIPCXX: 'HIP' };

function textOf(file: string): string {
  const stats = statOf(file);
  if (stats && stats.size > MAX_BYTES) throw new Error(`${file} is larger than 256 MiB`);
  return stats?.isFile() ? new TextDecoder().decode(readIfPresent(file)) : '';
}

/** CMake's variables have the same names in its cache and in the environment. */
function launcherCalls(values: Environment, fallback: Record<string, string> = {}): ConfiguredCall[] {
  return Object.entries(CMAKE_LANGUAGES).flatMap(([name, language]) => {
    const launchers = values[`CMAKE_${name}_COMPILER_LAUNCHER`]?.split(';').filter(Boolean) ?? [];
    const compiler = values[`CMAKE_${name}_COMPILER`] ?? (launchers.length > 0 ? fallback[name] : undefined);
    return compiler ? { language, programs: [...launchers, compiler] } : [];
  });
}

function environmentCalls(env: Environment): ConfiguredCall[] {
  const named = VARIABLES.flatMap((name) => {
    const call = callOf(quotedWords(env[name] ?? ''));
    return call ? { ...call, language: IMPLIED[name] ?? call.language } : [];
  });
  const onPath = [...USUAL_COMPILERS, 'c++'].map((name) => ({ language: languageOf(name), programs: [name] }));
  return [...named, ...launcherCalls(env, { C: 'cc', CXX: 'c++', CUDA: 'nvcc', HIP: 'hipcc' }), ...onPath];
}

/** A compilation database, as compile_commands.json holds it and Ninja prints it. */
export function databaseCalls(text: string): ConfiguredCall[] {
  const entries: unknown = JSON.parse(text);
  if (!Array.isArray(entries)) throw new Error('it is not a list of commands');
  return entries.flatMap((entry) => {
    const { command, arguments: words } = entry ?? {};
    return compileOf(Array.isArray(words) ? words.map(String) : quotedWords(String(command ?? '')));
  });
}

function compileOf(words: string[]): ConfiguredCall[] {
  const call = words.some((word) => /^(-c|-dc|-ptx|-cubin|-fatbin|--genco)$/.test(word)) && callOf(words);
  return call ? [call] : [];
}

/** This only reads the build file: it neither builds nor regenerates. */
function ninjaCalls(folder: string, env: Environment): ConfiguredCall[] {
  const ninja = statOf(`${folder}/build.ninja`) && findProgram('ninja', env, '/');
  if (!ninja) return [];
  const options = { cwd: folder, env, encoding: 'utf8', maxBuffer: MAX_BYTES, timeout: 60_000 } as const;
  const { status, stdout } = spawnSync(ninja, ['-t', 'compdb'], options);
  return status === 0 ? databaseCalls(stdout) : [];
}

function makefileCalls(folder: string): ConfiguredCall[] {
  return textOf(`${folder}/CMakeFiles/TargetDirectories.txt`)
    .split(/\r?\n/)
    .flatMap((target) => (target && textOf(`${target}/build.make`).match(/^\t.* -d?c .*/gm)) || [])
    .flatMap((recipe) => compileOf(quotedWords(recipe.replace(/\$\(\w+\)/g, ''))));
}

function cacheCalls(folder: string): ConfiguredCall[] {
  const entries = textOf(`${folder}/CMakeCache.txt`).matchAll(/^(CMAKE_\w+):\w+=(.+)/gm);
  return launcherCalls(Object.fromEntries([...entries].map(([, name, value]) => [name, value])));
}

/**
 * The generated build files come first, because only they show a launcher that a CMakeLists.txt sets.
 * CMake's compile_commands.json leaves launchers out.
 */
function folderCalls(folder: string, tool: ConfiguredBuild['tool'], env: Environment): ConfiguredCall[] {
  const generated = [...ninjaCalls(folder, env), ...makefileCalls(folder)];
  if (generated.length > 0) return generated;
  return tool === 'CMake' ? cacheCalls(folder) : databaseCalls(textOf(`${folder}/compile_commands.json`) || '[]');
}

const distinct = (calls: ConfiguredCall[]): ConfiguredCall[] => [
  ...new Map(calls.map((call) => [JSON.stringify(call), call])).values(),
];

function readBuild(folder: string, env: Environment): ConfiguredBuild {
  const tool = statOf(`${folder}/CMakeCache.txt`) ? 'CMake' : statOf(`${folder}/meson-private`) ? 'Meson' : undefined;
  try {
    return { folder, tool, calls: distinct(folderCalls(folder, tool, env)) };
  } catch (error) {
    const file = error instanceof SyntaxError ? 'compile_commands.json: ' : '';
    return { folder, tool, calls: [], unreadable: `${file}${errorMessage(error)}` };
  }
}

export function findBuilds(named: string | undefined, env: Environment, cwd: string): ConfiguredBuild[] {
  const top = path.resolve(cwd, named ?? '.');
  if (!statOf(top)?.isDirectory()) throw new InputError(`${named} is not a folder; name a build folder or a project`);
  const holds = (folder: string, names: string[]): boolean => names.some((name) => statOf(`${folder}/${name}`));
  const children = listIfPresent(top)
    .sort()
    .map((name) => path.join(top, name))
    .filter((folder) => holds(folder, MARKERS));
  // A compile_commands.json above a build folder is a copy for the editor.
  const folders = holds(top, MARKERS.slice(0, 2)) || (children.length === 0 && holds(top, MARKERS)) ? [top] : children;
  if (named !== undefined && folders.length === 0)
    throw new InputError(
      `neither ${named} nor a folder in it holds ${MARKERS.join(' or ')}; configure the build first`,
    );
  const environment = { folder: undefined, tool: undefined, calls: distinct(environmentCalls(env)) };
  return [environment, ...folders.map((folder) => readBuild(folder, env))];
}
