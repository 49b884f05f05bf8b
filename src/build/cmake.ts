// A CMake project as a target: one build folder for each set of settings, CMake targets and outputs.
import path from 'node:path';
import { type Environment, statOf } from '../base/files.ts';
import { mayBeGlob } from '../base/patterns.ts';
import { roomFor } from '../binary/runpath.ts';
import { architecturesOf, platformOf } from './architectures.ts';
import { Mistake } from './mistake.ts';
import type { Action, CmakeBuild, Planning, Product } from './model.ts';
import { rulesOf } from './rules.ts';
import { describeVariant, keysOf, type Variant } from './variants.ts';

function variablesOf({ toolchains }: Planning, variant: Variant, archs: string[]): Record<string, unknown> {
  const { debug, compiler, host_compiler, runpath, defines } = variant.target;
  const variables: Record<string, unknown> = { CMAKE_BUILD_TYPE: debug ? 'Debug' : 'Release' };
  if (host_compiler) variables.CMAKE_CXX_COMPILER = toolchains.host(variant);
  if (platformOf(archs) === 'cuda') {
    const names = archs.map((name) => name.replace(/^sm_(.*)/, '$1-real').replace(/^compute_(.*)/, '$1-virtual'));
    variables.CMAKE_CUDA_ARCHITECTURES = names.join(';');
    variables.CMAKE_CUDA_COMPILER = toolchains.nvcc(variant);
    if (host_compiler) variables.CMAKE_CUDA_HOST_COMPILER = toolchains.host(variant);
  } else if (archs.length > 0) {
    for (const name of ['CMAKE_HIP_ARCHITECTURES', 'GPU_TARGETS', 'AMDGPU_TARGETS']) variables[name] = archs.join(';');
    if (compiler) variables.CMAKE_HIP_COMPILER = toolchains.rocm(variant).compiler;
  }
  if (runpath !== undefined) {
    variables.CMAKE_BUILD_WITH_INSTALL_RPATH = true;
    variables.CMAKE_INSTALL_RPATH = runpath;
  }
  return { ...variables, ...defines };
}

/**
 * The project, the compiler driver and LDFLAGS may each change the RUNPATH, so it is set in the finished file.
 * This flag leaves room for it there.
 */
function withRoomFor(runpath: string, own: Action['env'], inherited: Environment): Action['env'] {
  const flags = own?.LDFLAGS ?? inherited.LDFLAGS ?? '';
  return { ...own, LDFLAGS: `${flags} -Wl,-rpath,${roomFor(runpath)}`.trim() };
}

export function cmakeProducts(planning: Planning, variant: Variant): Product[] {
  const { launcher, env: inherited, absolute } = planning.options;
  const { root, spell } = planning;
  const { project = '', flags = [], cmake_targets = [], outputs = {}, runpath } = variant.target;
  if (!statOf(path.resolve(root, project, 'CMakeLists.txt'))) {
    throw new Mistake(keysOf(variant, 'project'), `${project} has no CMakeLists.txt; name the project's folder`);
  }
  const archs = architecturesOf(variant);
  const cmake = planning.toolchains.tool(variant, 'cmake');
  const define = ([name, value]: [string, unknown]): string =>
    `-D${name}=${value === true ? 'ON' : value === false ? 'OFF' : value}`;
  const variables = Object.entries(variablesOf(planning, variant, archs)).map(define);
  const settings = ['-S', spell(project), '--no-warn-unused-cli', ...variables, ...flags];
  const names = Object.keys(outputs);
  const outside = names.find((name) => /^\.\.(\/|$)/.test(path.normalize(name)));
  if (outside !== undefined) {
    const cure = 'have the project put the file there, and name it from that folder';
    throw new Mistake(keysOf(variant, 'outputs'), `${outside} is outside CMake's build folder; ${cure}`);
  }
  // CMake never forgets a variable or a file, so variants that differ get a folder each. The cache makes that cheap.
  const folder = planning.intermediate('cmake', [settings, cmake_targets, names.toSorted()]);
  const env = runpath && !absolute ? withRoomFor(runpath, planning.env, inherited) : planning.env;
  const launchers = ['C', 'CXX', 'CUDA', 'HIP'].map((name) => `-DCMAKE_${name}_COMPILER_LAUNCHER=${launcher ?? ''}`);
  const label = describeVariant(variant);
  const build: CmakeBuild = {
    folder,
    project,
    configure: [cmake, '-B', folder, ...launchers, ...settings],
    outputs: names,
    destinations: Object.values(outputs).map((output) => path.resolve(root, output)),
  };
  const common = { kind: 'cmake' as const, cmake: build, env };
  const cache = `${folder}/CMakeCache.txt`;
  const configure: Action = {
    ...common,
    label: `configure ${label}`,
    argv: build.configure,
    inputs: [],
    output: cache,
  };
  const argv = [cmake, '--build', folder, ...(cmake_targets.length > 0 ? ['--target', ...cmake_targets] : [])];
  return Object.entries(outputs).map(([made, output]) => ({
    variant,
    output: path.resolve(root, output),
    units: [{ action: configure }],
    combine: (inputs) => ({ ...common, label: `build ${label}`, argv, inputs, output: `${folder}/${made}` }),
    needs: [],
    rules: rulesOf(variant, archs),
    runpath,
    globFolder: mayBeGlob(made) ? folder : undefined,
  }));
}

/** The file of this name in a build folder, or else those that it matches as a glob. */
export async function matchesIn(folder: string, name: string): Promise<string[]> {
  if (statOf(path.resolve(folder, name))?.isFile()) return [path.resolve(folder, name)];
  if (!mayBeGlob(name)) return [];
  const { globSync } = await import('tinyglobby');
  // CMake's own trial programs and objects are no outputs.
  return globSync(name, { cwd: folder, absolute: true, expandDirectories: false, ignore: ['**/CMakeFiles'] }).sort();
}

/** The files that a product's last action has made, each with the output that it becomes. */
export async function filesOf(root: string, product: Product, last: string): Promise<[made: string, output: string][]> {
  const { output, globFolder } = product;
  if (statOf(path.resolve(root, last))?.isFile()) return [[path.resolve(root, last), output]];
  if (!globFolder) return [];
  const { default: picomatch } = await import('picomatch');
  const [glob, cwd] = [last.slice(globFolder.length + 1), path.resolve(root, globFolder)];
  const base = path.resolve(cwd, picomatch.scan(glob).base);
  return (await matchesIn(cwd, glob)).map((file) => [file, path.join(output, path.relative(base, file))]);
}
