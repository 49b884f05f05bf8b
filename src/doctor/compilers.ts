// Which compilers to try.
import fs from 'node:fs';
import path from 'node:path';
import { InputError } from '../base/errors.ts';
import { type Environment, isInside } from '../base/files.ts';
import type { ConfiguredBuild } from './builds.ts';
import { type ConfiguredCall, chainOf, languageOf, type SourceLanguage } from './calls.ts';

export interface CompilerCandidate {
  file: string;
  language: SourceLanguage;
  /** Named only by a project's files and located inside that project, so running it would run the project's code. */
  untrusted: boolean;
}

/** Where toolkits are when they are not on PATH. */
function installed(env: Environment, isFound: (language: SourceLanguage) => boolean): string[] {
  const cuda = env.CUDA_HOME || env.CUDA_PATH || (isFound('CUDA') ? undefined : '/usr/local/cuda');
  const rocm = env.ROCM_PATH || env.ROCM_HOME || (isFound('HIP') ? undefined : '/opt/rocm');
  return [...(cuda ? [`${cuda}/bin/nvcc`] : []), ...(rocm ? [`${rocm}/bin/hipcc`] : [])];
}

/** C drivers are skipped: a host compiler's C and C++ drivers are one toolchain. */
const isForC = (file: string): boolean => /(^|-)(g?cc|clang)(-[\d.]+)?$/.test(path.basename(file));

export function findCompilers(
  named: string[] | undefined,
  builds: ConfiguredBuild[],
  env: Environment,
  cwd: string,
): CompilerCandidate[] {
  const found = new Map<string, CompilerCandidate>();
  const add = (call: ConfiguredCall, folder?: string): boolean => {
    const { compiler } = chainOf(call, env, folder ?? cwd);
    if (!compiler) return false;
    const file = path.resolve(compiler);
    const real = fs.realpathSync(file);
    const projects = folder ? [cwd, path.dirname(folder)].filter((project) => project !== '/') : [];
    const untrusted = projects.some((project) => isInside(project, file) || isInside(project, real));
    const id = `${real} ${call.language}`;
    if (!found.has(id)) found.set(id, { file, language: call.language, untrusted });
    return true;
  };
  const callTo = (name: string): ConfiguredCall => ({ language: languageOf(name), programs: [name] });
  for (const name of named ?? []) {
    if (!add(callTo(name))) throw new InputError(`${name} is not a program; give --compiler a path, or a name on PATH`);
  }
  if (named) return [...found.values()];
  const addAll = ({ calls, folder }: ConfiguredBuild): void => {
    for (const call of calls) if (call.language !== 'C++' || !isForC(call.programs.at(-1) ?? '')) add(call, folder);
  };
  const isFound = (language: SourceLanguage): boolean => [...found.values()].some((one) => one.language === language);
  builds.slice(0, 1).forEach(addAll);
  for (const file of installed(env, isFound)) add(callTo(file));
  builds.slice(1).forEach(addAll);
  return [...found.values()];
}
