// The compile that MIOpen would run for a kernel.
import path from 'node:path';
import { type AmdTarget, formatAmdTarget, hasFeature } from '../binary/amd-targets.ts';
import type { Installation } from './installation.ts';
import { isAtLeast } from './release.ts';
import { findSource, type Sources } from './sources.ts';
import { clangFor, type Toolchain } from './toolchain.ts';

export interface Setup {
  installation: Installation;
  toolchain: Toolchain;
  sources: Sources;
  /** Set when the user overrides MIOpen's choice. */
  codeObjectVersion: number | undefined;
}

export interface Recipe {
  /** Without `-o`; the source is last. */
  argv: string[];
  codeObjectVersion: number;
  /** The code object is to be taken out of its bundle. */
  unbundle: boolean;
}

type Flags = (setup: Setup, device: AmdTarget, options: string[]) => string[];

const includes = (folders: string[]): string[] => folders.map((folder) => `-I${folder}`);
const libraries = ({ deviceLibraries }: Toolchain): string[] =>
  deviceLibraries ? [`--rocm-device-lib-path=${deviceLibraries}`] : [];

/** It adds the rest itself, and cannot take a value apart from its option or a feature after `-mcpu`. */
const viaClangOcl: Flags = ({ sources }, device, options) => [
  ...options.flatMap((option, at) => {
    if (/^-[DUI]$/.test(options[at - 1] ?? '')) return [];
    return /^-[DUI]$/.test(option) ? option + (options[at + 1] ?? '') : option;
  }),
  ...[`-mcpu=${device.processor}`, '-Wno-everything', ...includes(sources.headerFolders)],
];

const openCl: Flags = ({ installation: { release }, toolchain, sources }, device, options) => [
  ...[...options, `-mcpu=${formatAmdTarget(device)}`, '-Wno-everything'],
  ...['-target', 'amdgcn-amd-amdhsa', '-x', 'cl', '-D__AMD__=1', '-O3', '-cl-kernel-arg-info', '-cl-denorms-are-zero'],
  isAtLeast(release, 3, 1) ? '-cl-std=CL2.0' : '-cl-std=CL1.2',
  // Until 2.19 MIOpen relied on clang-ocl, which defines these.
  ...(isAtLeast(release, 2, 19) ? [] : ['-D__OPENCL_VERSION__=120', '-D__IMAGE_SUPPORT__=1']),
  ...['-mllvm', '-amdgpu-early-inline-all', '-mllvm', '-amdgpu-internalize-symbols'],
  ...[...libraries(toolchain), ...includes(sources.headerFolders)],
];

const hip: Flags = ({ installation: { release, hip: found }, toolchain, sources }, device, options) => [
  ...[...options, '-Wno-everything', '-x', 'hip', `--cuda-gpu-arch=${formatAmdTarget(device)}`],
  ...['--cuda-device-only', '-c', '-O3', '-D__HIP_PLATFORM_AMD__=1'],
  ...(options.some((option) => /^--?std=/.test(option)) ? [] : [`-std=c++${isAtLeast(release, 3, 0) ? 17 : 11}`]),
  ...(isAtLeast(release, 3, 0) ? [] : ['-D__HIP_PLATFORM_HCC__=1']),
  ...(isAtLeast(release, 2, 13) ? [] : ['-mllvm', '--amdgpu-spill-vgpr-to-agpr=0']),
  ...(isAtLeast(release, 2, 10) && device.processor === 'gfx908'
    ? ['-DCK_AMD_BUFFER_ATOMIC_FADD_RETURNS_FLOAT=1']
    : []),
  // A kernel is linked with nothing, so it needs no unit id, which would come from its path.
  ...(found && isAtLeast(found, 4, 5) ? ['-fuse-cuid=none'] : []),
  ...(found
    ? [
        `--rocm-path=${found.prefix}`,
        `--hip-version=${found.major}.${found.minor}.${found.patch}`,
        `-DHIP_PACKAGE_VERSION_FLAT=${found.major * 1e9 + found.minor * 1e6 + found.patch}`,
      ]
    : []),
  ...[...libraries(toolchain), ...includes(sources.headerFolders)],
];

const assembly: Flags = ({ installation: { release }, sources }, device, options) => {
  // MIOpen turns xnack off unless the GPU has it on, and its assembly relies on that. 2.9 always does.
  const on = device.xnack === '+' && isAtLeast(release, 2, 10);
  const xnack = hasFeature(device.processor, 'xnack') ? (on ? '+' : '-') : undefined;
  return [
    ...['-x', 'assembler', '-target', 'amdgcn--amdhsa', ...options, `-mcpu=${formatAmdTarget({ ...device, xnack })}`],
    ...includes(sources.assemblyFolders),
  ];
};

const LANGUAGES = new Map([
  ['.cl', openCl],
  ['.cpp', hip],
  ['.s', assembly],
]);

/** Before V4 code cannot suit both states of xnack. The compilers of that time turned it on only for APUs. */
function targetFor(device: AmdTarget, codeObjectVersion: number): AmdTarget {
  const open = codeObjectVersion > 3 || device.xnack || !hasFeature(device.processor, 'xnack');
  return open ? device : { ...device, xnack: /^gfx(801|810|902|909)$/.test(device.processor) ? '+' : '-' };
}

export function recipeFor(setup: Setup, kernel: string, words: string[], device: AmdTarget): Recipe {
  const { toolchain, installation } = setup;
  const language = LANGUAGES.get(path.extname(kernel));
  if (!language) throw new Error('MIOpen makes this kernel without a .cl, .cpp or .s file, so it cannot be pre-built');
  const source = findSource(setup.sources, kernel);
  const options = words.filter((word) => !word.startsWith('-mcpu='));
  // Assembly that is asked for the old metadata can only be a V2 code object.
  const old = language === assembly && options.some((option) => /ROCM_METADATA_VERSION=[1-4]\b/.test(option));
  const codeObjectVersion = old ? 2 : (setup.codeObjectVersion ?? (isAtLeast(installation.release, 2, 10) ? 4 : 3));
  const [program, flags] =
    language === openCl && toolchain.clangOcl
      ? [toolchain.clangOcl, viaClangOcl]
      : [clangFor(toolchain, codeObjectVersion), language];
  return {
    argv: [
      program,
      ...flags(setup, language === assembly ? device : targetFor(device, codeObjectVersion), options),
      `-mcode-object-version=${codeObjectVersion}`,
      source,
    ],
    codeObjectVersion,
    unbundle: !isAtLeast(installation.release, 2, 10),
  };
}

/** The same compile for ROCm 4.0's clang and older ones, which have no `-mcode-object-version` and no target IDs. */
export function inOldSyntax({ argv, codeObjectVersion }: Recipe): string[] {
  const v3 = argv.includes('-x') ? ['-mcode-object-v3'] : ['-Xclang', '-target-feature', '-Xclang', '+code-object-v3'];
  const plain = argv.flatMap((arg) => {
    const [, processor, state] = /^((?:-mcpu|--cuda-gpu-arch)=\w+):xnack([+-])$/.exec(arg) ?? [];
    if (!processor) return arg;
    return state === '-' && argv.includes('assembler') ? [processor, '-mno-xnack'] : processor;
  });
  return plain.toSpliced(-2, 1, ...(codeObjectVersion === 2 ? ['-mno-code-object-v3'] : v3));
}
