// The arguments that compile one language for one variant.
import path from 'node:path';
import { architectureArgs, codeObjectVersion, platformOf } from './architectures.ts';
import { nvccValue, shellSafe, throughNvcc } from './driver-shell.ts';
import type { Action, Planning } from './model.ts';
import type { Language } from './sources.ts';
import { keysOf, type Variant } from './variants.ts';

export interface Recipe {
  /** The compiler and its options, without the architectures. */
  argv: string[];
  architectures: string[];
}

export function sanitizerArgs({ target }: Variant): string[] {
  return (target.sanitizers ?? []).map((name) => `-fsanitize=${name}`);
}

export function hostCompilerArgs({ toolchains }: Planning, variant: Variant): string[] {
  return variant.target.host_compiler ? ['-ccbin', toolchains.host(variant)] : [];
}

/** AMD's address sanitizer needs xnack+ on the device; elsewhere only host code is instrumented. */
export function sanitizesDevice({ target }: Variant, archs: readonly string[]): boolean {
  return Boolean(target.sanitizers?.includes('address')) && archs.some((name) => name.endsWith(':xnack+'));
}

function searchAndDefine({ spell }: Planning, variant: Variant, forNvcc: boolean): string[] {
  const { include_dirs = [], defines = {} } = variant.target;
  const searched = include_dirs.map(spell).map((folder, index) => {
    if (forNvcc) shellSafe('nvcc folder', folder, keysOf(variant, 'include_dirs', index));
    return `-I${folder}`;
  });
  const defined = Object.entries(defines).map(([name, value]) => {
    const text = String(typeof value === 'boolean' ? Number(value) : value);
    return `-D${name}=${forNvcc ? nvccValue(text) : text}`;
  });
  return [...searched, ...defined];
}

export function recipeFor(planning: Planning, variant: Variant, language: Language, archs: string[]): Recipe {
  const { toolchains } = planning;
  const { kind, debug, rdc, flags = [], gpu_flags = [], host_flags = [], std = 'c++17' } = variant.target;
  const deviceOnly = kind === 'code-objects';
  const platform = platformOf(archs);
  const basics = [...(debug ? ['-O0', '-g'] : ['-O3']), ...(['c', 'opencl'].includes(language) ? [] : [`-std=${std}`])];
  // Position-independent everywhere, so that programs and libraries share objects and reach data beyond 2 GB.
  const host = ['-fPIC', ...sanitizerArgs(variant), ...host_flags];

  // Host sources go through nvcc too, since only it knows where its headers are.
  if (platform === 'cuda') {
    const argv = [toolchains.nvcc(variant), ...hostCompilerArgs(planning, variant), ...basics];
    argv.push(...(deviceOnly ? [] : throughNvcc(host)), ...searchAndDefine(planning, variant, true), ...flags);
    if (language !== 'cuda') return { argv: [...argv, '-c'], architectures: [] };
    const mode = !deviceOnly ? '-c' : archs[0]?.startsWith('sm_') ? '-cubin' : '-ptx';
    argv.push(...(debug ? ['-G'] : []), ...(rdc ? ['-rdc=true'] : []), ...gpu_flags, mode, '-x', 'cu');
    return { argv, architectures: architectureArgs(archs) };
  }

  const own = [...searchAndDefine(planning, variant, false), ...flags];
  if (language === 'c' || language === 'c++') {
    const root = platform && toolchains.rocm(variant).root;
    const hip = root ? ['-D__HIP_PLATFORM_AMD__', ...(root === '/usr' ? [] : ['-isystem', `${root}/include`])] : [];
    const argv = [toolchains.host(variant), ...basics, ...host, ...hip, ...own, '-c', '-x', language];
    return { argv, architectures: [] };
  }

  const rocm = toolchains.rocm(variant);
  const bitcode = rocm.bitcode ? [`--rocm-device-lib-path=${rocm.bitcode}`] : [];
  if (language === 'opencl') {
    const argv = [toolchains.openCl(variant), '--target=amdgcn-amd-amdhsa', ...bitcode, ...basics, ...own];
    const architectures = [`-mcpu=${archs[0]}`, ...codeObjectVersion(archs)];
    return { argv: [...argv, ...gpu_flags, '-x', 'cl'], architectures };
  }
  const argv = [rocm.compiler, ...rocm.args, ...bitcode, ...basics];
  if (deviceOnly) argv.push('--cuda-device-only', '--no-gpu-bundle-output');
  else argv.push('-fPIC', ...host.slice(1).flatMap((arg) => ['-Xarch_host', arg]));
  if (sanitizesDevice(variant, archs)) argv.push('-fsanitize=address', '-shared-libasan');
  argv.push(...(rdc ? ['-fgpu-rdc'] : []), ...own, ...gpu_flags, '-c', '-x', 'hip');
  return { argv, architectures: architectureArgs(archs) };
}

/**
 * An object is named after its source and options, so equal compiles are one action. The name affects the unit id, so
 * `identity` includes the architectures only when it must: otherwise, adding an architecture reuses the others.
 */
export function compileAction(planning: Planning, recipe: Recipe, file: string, identity: unknown): Action {
  const source = planning.spell(file);
  const ending = recipe.argv.includes('-ptx') ? '.ptx' : recipe.argv.includes('-cubin') ? '.cubin' : '.o';
  const output = planning.intermediate(path.basename(source), [source, identity], ending);
  const argv = [...recipe.argv, ...recipe.architectures, source, '-o', output];
  return { kind: 'compile', label: source, argv, env: planning.env, inputs: [source], output };
}
