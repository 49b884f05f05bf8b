// Globs. Links to folders are followed, unless they lead back into a folder that the path has passed through.
import fs from 'node:fs';
import path from 'node:path';
import type { Options } from 'fast-glob';
import { ancestors, statOf } from './files.ts';

export function isLinkLoop(folder: string): boolean {
  if (!statOf(folder, false)?.isSymbolicLink() || !statOf(folder)?.isDirectory()) return false;
  const real = fs.realpathSync.native(folder);
  return [...ancestors(path.dirname(folder))].some((above) => fs.realpathSync.native(above) === real);
}

/** The matches, spelled as in the patterns. Folders that `skips` accepts count as empty. */
export async function glob(patterns: string[], options: Options, skips = isLinkLoop): Promise<string[]> {
  const { default: fastGlob } = await import('fast-glob');
  const list = (folder: string, how: { withFileTypes: true }): fs.Dirent[] =>
    skips(folder) || !statOf(folder)?.isDirectory() ? [] : fs.readdirSync(folder, how);
  return fastGlob.sync(patterns, { ...options, fs: { readdirSync: list as unknown as typeof fs.readdirSync } });
}

/** For a manifest's patterns: sorted absolute paths, without hidden files or those in unreadable folders. */
export async function globFiles(patterns: string[], cwd: string, ignore: string[] = []): Promise<string[]> {
  const normalized = patterns.map((pattern) => path.normalize(pattern).replace(/(?<=.)\/$/, ''));
  // Only `**` can go round a loop, and a link that a pattern starts with is meant.
  const recursive = normalized.filter((pattern) => pattern.includes('**')).map((pattern) => path.resolve(cwd, pattern));
  const skips = (folder: string): boolean =>
    recursive.length > 0 && isLinkLoop(folder) && !recursive.some((pattern) => pattern.startsWith(`${folder}/`));
  const matches = await glob(normalized, { cwd, ignore, suppressErrors: true }, skips);
  return [...new Set(matches.map((match) => path.resolve(cwd, match)))].sort();
}
