// The include folders outside the checkout, each of which is a root: a virtual environment's, or a library's under
// another name. inputs/search-path.ts has the facts under which one may stand for another.
import path from 'node:path';
import { isInside, withoutEndSlash } from '../base/files.ts';
import { INCLUDE_ROOTS, type RootFolders } from '../base/roots.ts';
import { parseOptions } from './option-table.ts';

const NAMES_FOLDER = /^(-I|-i(system|quote|dirafter)|--(include-path|system-include))$/;
/** Every compile reads from the first four, whatever its options. Facts name a file in the others by another path, or not at all. */
const OF_THE_SYSTEM = ['/usr/include', '/usr/local/include', '/usr/lib/gcc', '/lib', '/proc', '/sys', '/dev'];

/** The folders in which a driver's arguments ask it to look for headers, in order. */
export const includeFoldersIn = (args: readonly string[]): string[] =>
  parseOptions(args).flatMap(({ kind, spelling, value }) =>
    kind === 'include' && NAMES_FOLDER.test(spelling) ? withoutEndSlash(value) : [],
  );

/** Names the outermost of the absolute folders, in order, but for those in or above one of `others`. */
export function includeRootsOf(folders: readonly string[], others: readonly (string | undefined)[]): RootFolders {
  const taken = [...OF_THE_SYSTEM, ...others.flatMap((other) => (other && other !== '/' ? other : []))];
  // nvcc splits a value at its commas, and some outputs have a path in its normal form.
  const free = [...new Set(folders)].filter(
    (folder) =>
      /^\/[^,]+$/.test(folder) &&
      folder === path.normalize(folder) &&
      !taken.some((other) => isInside(other, folder) || isInside(folder, other)),
  );
  const outermost = free.filter((folder) => !free.some((other) => other !== folder && isInside(other, folder)));
  return Object.fromEntries(outermost.slice(0, INCLUDE_ROOTS.length).map((folder, at) => [INCLUDE_ROOTS[at], folder]));
}
