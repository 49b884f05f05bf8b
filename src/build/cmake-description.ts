// What a CMake build folder was configured from, and what its generated build files say.
import fs from 'node:fs';
import path from 'node:path';
import { digestOf, digestOfRecord } from '../base/digest.ts';
import { type Environment, listIfPresent, makeFolder, readIfPresent } from '../base/files.ts';
import { findProgram } from '../base/programs.ts';

const FILE_API = '.cmake/api/v1';
/** CMake reads these into its cache the first time, and never again. */
const READ_ONCE =
  /^(CC|CXX|FC|ASM|CUDACXX|CUDAHOSTCXX|CUDAARCHS|HIPCXX|HIPHOSTCXX|\w*FLAGS|\w+_ROOT|(CUDA|HIP|ROCM|PKG_CONFIG)_(PATH|HOME)|VIRTUAL_ENV|CONDA_PREFIX|CMAKE_(?!BUILD_PARALLEL_LEVEL)\w+)$/;
/** make gives this one to its children. */
const OF_MAKE = /^(MAKE|M|GNUMAKE)FLAGS$/;
const FOUND_ON_PATH = ['cc', 'c++', 'nvcc', 'hipcc'];
/** Only a first configure lists the files of the compiler checks in Ninja's rule for CMake, and Windows' debug files. */
const OF_FIRST_CONFIGURE = /^(build .*CMakeCache\.txt| +\w+_PDB =).*\n/gm;

const textOf = (file: string): string => String(readIfPresent(file) ?? '');

/** Makes the next configure list the files that it reads. */
export function askForScripts(folder: string): void {
  makeFolder(`${folder}/${FILE_API}/query`);
  fs.writeFileSync(`${folder}/${FILE_API}/query/cmakeFiles-v1`, '');
}

interface ListedFiles {
  paths: { source: string };
  inputs: { path: string; isGenerated?: boolean; isCMake?: boolean }[];
}

/** The CMake code, besides CMake's own, that the last configure ran. CMake before 3.14 lists none. */
export function scriptsOf(folder: string): string[] {
  const replies = listIfPresent(`${folder}/${FILE_API}/reply`).filter((name) => name.startsWith('cmakeFiles-v1'));
  return replies.flatMap((name) => {
    const { paths, inputs }: ListedFiles = JSON.parse(textOf(`${folder}/${FILE_API}/reply/${name}`));
    return inputs
      .filter((input) => !input.isGenerated && !input.isCMake && /(^|\/)CMakeLists\.txt$|\.cmake$/.test(input.path))
      .map((input) => path.resolve(paths.source, input.path));
  });
}

/** A digest of what decides the values in CMake's cache: the scripts, the variables that they name, and the compilers. */
export function digestOfInputs(folder: string, scripts: readonly string[], env: Environment): string {
  const texts = scripts.map(textOf);
  const named = new Set(texts.flatMap((text) => [...text.matchAll(/ENV\{(\w+)\}/g)].map(([, name]) => name)));
  const variables = Object.entries(env).filter(
    ([name]) => named.has(name) || (READ_ONCE.test(name) && !OF_MAKE.test(name)),
  );
  const compilers = FOUND_ON_PATH.map((name) => findProgram(name, env, '/'));
  // CMake refuses a folder that was moved or copied with its checkout.
  return digestOfRecord([fs.realpathSync(folder), texts.map(digestOf), variables.sort(), compilers]);
}

/** The rules that CMake has generated, for Ninja or for make. */
export function rulesOf(folder: string): string {
  const ninja = [folder, `${folder}/CMakeFiles`].flatMap((parent) =>
    listIfPresent(parent).flatMap((name) => (name.endsWith('.ninja') ? `${parent}/${name}` : [])),
  );
  if (ninja.length > 0) return ninja.sort().map(textOf).join('\n').replace(OF_FIRST_CONFIGURE, '');
  const targets = textOf(`${folder}/CMakeFiles/TargetDirectories.txt`).split('\n').filter(Boolean);
  const ofTargets = targets.flatMap((target) => [`${target}/build.make`, `${target}/cmake_clean.cmake`]);
  return [`${folder}/CMakeFiles/Makefile2`, ...ofTargets].map(textOf).join('\n');
}
