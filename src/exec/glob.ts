// Expands a glob a folder at a time, as a shell does. Links to folders are followed, as the command would follow them.
import fs from 'node:fs';
import path from 'node:path';
import picomatch from 'picomatch';
import { ancestors, statOf, under } from '../base/files.ts';
import { walk } from './tree.ts';

const GLOB_OPTIONS = { dot: true, nonegate: true, posix: true };

/** Whether a link has led back into a folder that the path already passed through. */
export function isLoop(folder: string): boolean {
  if (!statOf(folder, false)?.isSymbolicLink() || !statOf(folder)?.isDirectory()) return false;
  const real = fs.realpathSync.native(folder);
  return [...ancestors(path.dirname(folder))].some((above) => fs.realpathSync.native(above) === real);
}

/** `{a,b/c}` may hold slashes, and picomatch takes `{8..12}` for a range of characters. */
function withoutBraces(pattern: string): string[] {
  const braces = /(?<!\\)\{(?:([^{}]*,[^{}]*)|(\d{1,5})\.\.(\d{1,5}))\}/.exec(pattern);
  if (!braces) return [pattern];
  const [whole, list, from = '', to = ''] = braces;
  const numberAt = (_: unknown, at: number): string =>
    String(Math.min(+from, +to) + at).padStart(from.startsWith('0') ? from.length : 0, '0');
  const choices = list?.split(',') ?? Array.from({ length: Math.abs(+to - +from) + 1 }, numberAt);
  const [before, after] = [pattern.slice(0, braces.index), pattern.slice(braces.index + whole.length)];
  return choices.flatMap((choice) => withoutBraces(before + choice + after));
}

/** `folder` is empty or ends in a slash. */
function expand(folder: string, [part = '', ...rest]: string[], cwd: string): string[] {
  const enter = (name: string, parts: string[]): string[] => {
    const file = under(cwd, folder + name || '/');
    if (parts.length === 0) return statOf(file, false) && !isLoop(file) ? [folder + name] : [];
    return statOf(file)?.isDirectory() && !isLoop(file) ? expand(`${folder}${name}/`, parts, cwd) : [];
  };
  if (!part.includes('\\') && !picomatch.scan(part, GLOB_OPTIONS).isGlob) return enter(part, rest);
  const names = fs.readdirSync(under(cwd, folder || '.'));
  if (part !== '**') {
    const matches = picomatch(part, GLOB_OPTIONS);
    return names.flatMap((name) => (matches(name) ? enter(name, rest) : []));
  }
  const here = expand(folder, rest.length > 0 ? rest : ['*'], cwd);
  return here.concat(names.flatMap((name) => enter(name, [part, ...rest])));
}

export function matchGlob(pattern: string, cwd: string): string[] {
  // picomatch lets `**.c` match in every folder.
  const spelledOut = pattern.replace(/^\*\*(?=[^/*])/, '**/*');
  const matches = withoutBraces(spelledOut).flatMap((one) => (one ? expand('', one.split('/'), cwd) : []));
  return [...new Set(matches)].filter(Boolean);
}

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

/** An output that is a glob stands for the files and links that match it, and not for the others in their folders. Sorted. */
export function listMatches(globs: readonly string[], cwd: string): string[] {
  const matched = globs.flatMap((glob) => matchGlob(glob, cwd));
  const names = matched.flatMap((match) =>
    [...walk(under(cwd, match))].flatMap(([name, stats]) => (stats.isDirectory() ? [] : match + name)),
  );
  // A link to a folder is a way to other matches.
  return [...new Set(names)].filter((name) => !statOf(under(cwd, name))?.isDirectory()).sort();
}
