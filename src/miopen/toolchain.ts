// Chooses the compilers for MIOpen's kernels.
import fs from 'node:fs';
import path from 'node:path';
import { InputError } from '../base/errors.ts';
import { type Environment, statOf } from '../base/files.ts';
import { findProgram } from '../base/programs.ts';
import { MULTIARCH, numberedClangs } from '../toolchain/system-llvm.ts';
import type { Installation } from './installation.ts';

export interface Toolchain {
  clangOcl: string | undefined;
  /** The preferred one first. */
  clangs: string[];
  /** The folder of ROCm's bitcode, if clang has to be told. */
  deviceLibraries: string | undefined;
}

/** LLVM 18 dropped code objects V2 and V3. */
const LAST_WITH_V3 = 17;
const NO_CLANG = 'no clang was found in ROCm or on PATH; install one, or give --rocm DIR or --compiler PROGRAM';

function majorOf(clang: string): number {
  return Number(/(?:clang|llvm)-(\d+)(?:\/bin\/[^/]+)?$/.exec(fs.realpathSync(clang))?.[1] ?? 0);
}

export function findToolchain({ prefixes }: Installation, named: string | undefined, env: Environment): Toolchain {
  const find = (names: string[]): string[] => names.flatMap((name) => findProgram(name, env, process.cwd()) ?? []);
  const [chosen] = named === undefined ? [] : find([named]);
  if (named !== undefined && !chosen)
    throw new InputError(`--compiler ${named} is not a program; name clang or clang-ocl`);
  const choseOcl = chosen !== undefined && path.basename(chosen).startsWith('clang-ocl');
  const own = prefixes.filter((prefix) => !prefix.startsWith('/usr'));
  const within = (...files: string[]): string[] => own.flatMap((prefix) => files.map((file) => `${prefix}/${file}`));
  const libraries = prefixes.flatMap((prefix) =>
    ['.', 'lib', MULTIARCH, 'lib64'].map((folder) => path.join(prefix, folder, 'amdgcn/bitcode')),
  );
  const bitcode = env.HIP_DEVICE_LIB_PATH || libraries.find((folder) => statOf(`${folder}/ocml.bc`));
  const usualClangs = (): string[] =>
    find([...within('llvm/bin/clang', 'lib/llvm/bin/clang'), 'amdclang', 'clang', ...numberedClangs(env, bitcode)]);
  const toolchain = {
    clangOcl: chosen ? (choseOcl ? chosen : undefined) : find([...within('bin/clang-ocl'), 'clang-ocl'])[0],
    clangs: chosen && !choseOcl ? [chosen] : usualClangs(),
    deviceLibraries: env.HIP_DEVICE_LIB_PATH ? undefined : bitcode,
  };
  if (toolchain.clangOcl || toolchain.clangs.length > 0) return toolchain;
  throw new InputError(NO_CLANG);
}

export function clangFor({ clangs }: Toolchain, codeObjectVersion: number): string {
  const clang = clangs.find((file) => codeObjectVersion > 3 || majorOf(file) <= LAST_WITH_V3) ?? clangs[0];
  if (clang) return clang;
  throw new Error(NO_CLANG);
}
