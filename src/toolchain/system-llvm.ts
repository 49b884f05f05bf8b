// How distributions lay out clang and ROCm's libraries.
import { type Environment, listIfPresent } from '../base/files.ts';
import { searchPath } from '../base/programs.ts';

/** Debian's library folder, under a prefix. */
export const MULTIARCH = `lib/${process.arch === 'arm64' ? 'aarch64' : 'x86_64'}-linux-gnu`;

/** The names such as `clang-19` on PATH, newest first. */
export function numberedClangs(env: Environment): string[] {
  const names = searchPath(env).flatMap((folder) => listIfPresent(folder).filter((name) => /^clang-\d+$/.test(name)));
  return [...new Set(names)].sort((a, b) => Number(b.slice(6)) - Number(a.slice(6)));
}
