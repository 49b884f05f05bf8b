// An output that is a glob stands for the matching files that a run writes. The other files in its folders are not Kiln's.
import picomatch from 'picomatch';
import { ancestors, statOf, under } from '../base/files.ts';
import { GLOB_OPTIONS, matchGlob } from './glob.ts';
import { walk } from './tree.ts';

/** A folder that matches stands for all that is under it. Wildcards match neither `.` nor `..`. */
export function matchesAny(globs: readonly string[], name: string): boolean {
  return globs.some((glob) => {
    const { base } = picomatch.scan(glob, GLOB_OPTIONS);
    const isMatch = picomatch(glob, GLOB_OPTIONS);
    const parts = name
      .slice(base.length)
      .split('/')
      .slice(base && base !== '/' ? 1 : 0);
    return !parts.some((part) => /^\.{0,2}$/.test(part)) && [...ancestors(name)].some((one) => isMatch(one));
  });
}

/** The sorted names of the files and links that match now. */
export function listMatches(globs: readonly string[], cwd: string): string[] {
  const matched = globs.flatMap((glob) => matchGlob(glob, cwd));
  const names = matched.flatMap((match) =>
    [...walk(under(cwd, match))].flatMap(([name, stats]) => (stats.isDirectory() ? [] : match + name)),
  );
  // A link to a folder is a way to other matches.
  return [...new Set(names)].filter((name) => !statOf(under(cwd, name))?.isDirectory()).sort();
}
