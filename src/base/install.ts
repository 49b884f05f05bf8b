// Where this copy of Kiln is installed, and its C programs, which native/build.mjs has built.
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { readIfPresent, statOf } from './files.ts';
import { isProgram } from './programs.ts';

declare const KILN_BUILD: { id: string; version: string } | undefined;

/** `id` is a digest of the sources, set by the bundler. Each id has servers of its own. */
export const BUILD = typeof KILN_BUILD === 'undefined' ? { id: 'source', version: '0.0.0' } : KILN_BUILD;

/** The folder of the bundled code. Sources that run unbundled use the checkout's. */
export const DIST = path.resolve(fileURLToPath(import.meta.url), BUILD.id === 'source' ? '../../../dist' : '..');

/** An older Node would load Kiln, and fail in the middle of a compile. */
export function requireSupportedNode(): void {
  if (Number.parseInt(process.versions.node, 10) < 20)
    throw new Error(`${process.execPath} is Node ${process.versions.node}; put Node 20 or later on PATH`);
}

export type NativeProgram =
  'client' | 'trace' | 'watch' | 'realpath' | 'replay' | 'park' | 'park-clang' | 'relocate' | 'catch';

/** The program's path, unless it is missing. */
export function nativeProgram(name: NativeProgram): string | undefined {
  const file = `${DIST}/native/${name}`;
  return isProgram(statOf(file)) ? file : undefined;
}

export const REBUILD_CURE =
  'with gcc or clang installed, run npm rebuild -g --ignore-scripts=false kernelkiln, or install Kiln again';

/** Says why `nativeProgram` finds nothing. */
export function whyNativeIsMissing(): string {
  const lines = readIfPresent(`${DIST}/native/failure.txt`)?.toString().split('\n');
  const failure = lines?.find((line) => line.includes('error')) ?? lines?.[0];
  const cause = failure ?? 'the install script did not run, as with --ignore-scripts';
  return `Kiln's C programs are missing from ${DIST}/native (${cause})`;
}
