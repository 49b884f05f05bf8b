// `-ffile-prefix-map=OLD=NEW` replaces the start of a path and writes the rest into the output. A search of the
// output then finds no root, although a part of the root's path may be there, which its placeholder would hide.
import { isInside } from '../base/files.ts';
import { isInIncludeRoot, type MaskedPath, type Roots } from '../base/roots.ts';

/** gcc ends OLD at the last `=`, and clang at the first. Up to the first is a prefix of both. */
const PREFIX_MAP = /-f(file|debug|macro|coverage|profile)-prefix-map=([^=]*)=/g;

/** What the maps in a command leave of the roots' paths, for its key. Undefined if it has no map. */
export function mappedParts(args: readonly string[], roots: Roots): string[] | undefined {
  const maps = args.flatMap((arg) => (arg.includes('-prefix-map=') ? [...arg.matchAll(PREFIX_MAP)] : []));
  if (maps.length === 0) return undefined;
  return maps.flatMap(([, , old = ''], at) => {
    // Of two maps that fit a path, the later one is applied.
    const hasOwnMap = (folder: string): boolean =>
      maps.slice(at + 1).some(([, kind, later]) => kind === 'file' && later === folder);
    // The list's own order follows the lengths of the paths.
    return roots.list.toSorted().flatMap(([name, folder]) => {
      if (folder !== old) {
        const isCut = folder.startsWith(old) && !hasOwnMap(folder);
        return isCut ? `${name} ${folder.slice(old.length)}` : [];
      }
      // The map does not stop at a whole name: that of /src/app also fits /src/apple.
      const beside = (arg: string): boolean => arg.includes(old) && !isInside(old, pathFrom(arg, old));
      return args.some(beside) ? `${name} ${old}` : [];
    });
  });
}

/** Token keys do not say which include root a header is in. That counts once a map tells those roots apart. */
export function mappedHeaders(args: readonly string[], roots: Roots, files: readonly MaskedPath[]): MaskedPath[] {
  const maps = args.flatMap((arg) => (arg.includes('-prefix-map=') ? [...arg.matchAll(PREFIX_MAP)] : []));
  return maps.some(([, , old = '']) => isInIncludeRoot(roots.text.mask(old))) ? files.filter(isInIncludeRoot) : [];
}

const pathFrom = (arg: string, start: string): string =>
  start + (/^[^=,"' ]*/.exec(arg.slice(arg.indexOf(start) + start.length))?.[0] ?? '');
