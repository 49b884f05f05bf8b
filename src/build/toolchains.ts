// Finds the compilers, without running any: a build with nothing to do starts no process.
import fs from 'node:fs';
import path from 'node:path';
import { type Environment, listIfPresent, readIfPresent, statOf } from '../base/files.ts';
import { memoized } from '../base/memoize.ts';
import { findProgram } from '../base/programs.ts';
import { linkResolver } from '../toolchain/links.ts';
import { MULTIARCH, numberedClangs } from '../toolchain/system-llvm.ts';
import { Mistake } from './mistake.ts';
import { keysOf, type Variant } from './variants.ts';

interface Rocm {
  compiler: string;
  /** Tells clang where ROCm's headers are. Empty for hipcc, which knows. */
  args: string[];
  root: string;
  bitcode: string | undefined;
}

const ROCM_CLANGS = ['bin/amdclang++', 'lib/llvm/bin/clang++', 'llvm/bin/clang++'];

/** ROCm's first layout, its layout since 6.2, and Debian's. */
function bitcodeIn(root: string): string | undefined {
  const resources = `${root}/lib/llvm/lib/clang`;
  return [
    `${root}/amdgcn/bitcode`,
    ...listIfPresent(resources).map((version) => `${resources}/${version}/lib/amdgcn/bitcode`),
    `${root}/${MULTIARCH}/amdgcn/bitcode`,
    `${root}/lib/amdgcn/bitcode`,
  ].find((folder) => statOf(`${folder}/ocml.bc`));
}

/** Older clangs look for the version only in bin/.hipVersion, and without it leave out the runtime's wrapper header. */
function hipVersionArgs(root: string): string[] {
  const text = String(readIfPresent(`${root}/share/hip/version`));
  const parts = ['MAJOR', 'MINOR', 'PATCH'].map(
    (part) => new RegExp(`^HIP_VERSION_${part}=(\\d+)`, 'm').exec(text)?.[1],
  );
  return parts.every(Boolean) ? [`--hip-version=${parts.join('.')}`] : [];
}

export class Toolchains {
  readonly #known = new Map<string, unknown>();

  constructor(
    private readonly env: Environment,
    private readonly root: string,
  ) {}

  nvcc(variant: Variant): string {
    const { CUDACXX, CUDA_HOME, CUDA_PATH } = this.env;
    const homes = [CUDA_HOME, CUDA_PATH].map((home) => home && `${home}/bin/nvcc`);
    const usual = [CUDACXX, ...homes, 'nvcc', '/usr/local/cuda/bin/nvcc', '/opt/cuda/bin/nvcc'];
    return this.#choose(variant, 'compiler', usual, 'nvcc was not found; set CUDA_HOME');
  }

  rocm(variant: Variant): Rocm {
    const { compiler: named, device_libs } = variant.target;
    return this.#once(['rocm', named, device_libs], () => {
      const home = this.env.ROCM_PATH || this.env.HIP_PATH || undefined;
      const within = (folder: string): string[] => [...ROCM_CLANGS, 'bin/hipcc'].map((name) => `${folder}/${name}`);
      const usual = [...(home ? within(home) : []), 'amdclang++', 'hipcc', ...within('/opt/rocm')];
      const compiler = this.#choose(variant, 'compiler', usual, 'no HIP compiler was found; set ROCM_PATH');
      const beside = fs.realpathSync(compiler).replace(/(\/lib)?(\/llvm)?\/bin\/[^/]*$/, '');
      const root = home ?? [beside, '/opt/rocm'].find((folder) => statOf(`${folder}/include/hip`)) ?? '/usr';
      const given = device_libs ?? this.env.HIP_DEVICE_LIB_PATH;
      const bitcode = given ? path.resolve(this.root, given) : bitcodeIn(root);
      if (device_libs && !statOf(`${bitcode}/ocml.bc`)) {
        throw new Mistake(keysOf(variant, 'device_libs'), `${bitcode} has no ocml.bc; name ROCm's bitcode folder`);
      }
      const args = path.basename(compiler).includes('hipcc') ? [] : [`--rocm-path=${root}`, ...hipVersionArgs(root)];
      return { compiler, args, root, bitcode };
    });
  }

  /** hipcc adds HIP's libraries to everything, so OpenCL needs clang itself. */
  openCl(variant: Variant): string {
    const { bitcode } = this.rocm(variant);
    const usual = this.#once(['opencl', bitcode], () => {
      const homes = [this.env.ROCM_PATH, '/opt/rocm'].filter(Boolean);
      const ofRocm = homes.flatMap((home) => ROCM_CLANGS.map((name) => `${home}/${name}`));
      return [...ofRocm, 'amdclang', ...numberedClangs(this.env, bitcode), 'clang'];
    });
    return this.#choose(variant, 'compiler', usual, 'clang was not found; set ROCM_PATH');
  }

  host(variant: Variant): string {
    const usual = [this.env.CXX, 'c++', 'g++', 'clang++'];
    return this.#choose(variant, 'host_compiler', usual, 'no C++ compiler was found; install one');
  }

  tool(variant: Variant, name: string): string {
    const file = this.#find([name]);
    if (!file) throw new Mistake(keysOf(variant, 'kind'), `needs ${name}, which is not on PATH; install it`);
    return file;
  }

  #choose(variant: Variant, key: 'compiler' | 'host_compiler', usual: (string | undefined)[], absent: string): string {
    const named = variant.target[key];
    const file = this.#find(named ? [linkResolver(this.env, this.root)(named)] : usual);
    if (file) return file;
    const message = named ? `${named} is not a program; give its path` : `${absent}, or set ${key}`;
    throw new Mistake(keysOf(variant, key), message);
  }

  #find(names: (string | undefined)[]): string | undefined {
    return this.#once(names, () => names.map((name) => name && findProgram(name, this.env, this.root)).find(Boolean));
  }

  #once<T>(question: unknown[], answer: () => T): T {
    return memoized<string, unknown>(this.#known, JSON.stringify(question), answer) as T;
  }
}
