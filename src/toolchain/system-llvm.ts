// How distributions lay out clang and ROCm's libraries.
import { type Environment, listIfPresent, readIfPresent } from '../base/files.ts';
import { searchPath } from '../base/programs.ts';

/** Debian's library folder, under a prefix. */
export const MULTIARCH = `lib/${process.arch === 'arm64' ? 'aarch64' : 'x86_64'}-linux-gnu`;

/** Later ones cannot use ROCm 5's bitcode: clang 22 wants code object V6's, and no longer links `oclc_daz_opt`. */
const LAST_FOR_OLD_BITCODE = 19;

function newestClangFor(bitcode: string | undefined): number {
  const sample = bitcode && readIfPresent(`${bitcode}/oclc_wavefrontsize64_on.bc`)?.toString('latin1');
  const maker = /clang version (\d+)/.exec(sample ?? '')?.[1];
  return maker ? Math.max(Number(maker), LAST_FOR_OLD_BITCODE) : Number.POSITIVE_INFINITY;
}

/** The names such as `clang-19` on PATH, newest first, except that those too new for ROCm's `bitcode` folder come last. */
export function numberedClangs(env: Environment, bitcode: string | undefined): string[] {
  const names = searchPath(env).flatMap((folder) => listIfPresent(folder).filter((name) => /^clang-\d+$/.test(name)));
  const newest = newestClangFor(bitcode);
  const rank = (name: string): number => {
    const major = Number(name.slice('clang-'.length));
    return major > newest ? major : -major;
  };
  return [...new Set(names)].sort((a, b) => rank(a) - rank(b));
}
