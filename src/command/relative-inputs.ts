// Makes a command's sources and include paths relative to its working folder. Outputs keep their names.

import fs from 'node:fs';
import path from 'node:path';
import { isInside, statOf } from '../base/files.ts';
import type { Renamings } from '../engine/types.ts';
import { type Argument, parseOptions, withValue } from './option-table.ts';
import { likelySources } from './options.ts';

/** The deepest folder below `root` that holds both the file and the working folder, else `root`. */
function sharedFolder(root: string, file: string, cwd: string): string {
  let shared = root;
  while (shared !== file) {
    const deeper = file.slice(0, file.indexOf('/', shared.length + 1) >>> 0);
    if (!isInside(deeper, cwd)) break;
    shared = deeper;
  }
  return shared;
}

/** Changes the paths below `folders`, by way of `links` for the folders that have one. */
export function withRelativeInputs(
  args: readonly string[],
  folders: readonly string[],
  cwd: string,
  links: ReadonlyMap<string, string> = new Map(),
): { args: string[]; renamings: Renamings } {
  const sources = new Set(likelySources(args));
  const [changed, kept] = [new Map<string, string>(), new Set<string>()];
  const relative = (file: string): string => {
    if (file[0] !== '/') kept.add(sources.has(file) ? path.dirname(file) : file);
    const root = folders.map((folder) => path.resolve(folder)).find((folder) => isInside(folder, file));
    const start = root && (links.has(root) ? root : sharedFolder(root, file, cwd));
    if (!start || !statOf(start)) return file;
    const way = links.get(start) ?? path.relative(cwd, fs.realpathSync(start));
    changed.set(way || '.', start);
    // The rest stays as it is, since it may lead through a link.
    const result = [way, file.slice(start.length).replace(/^\/+/, '')].filter(Boolean).join('/') || '.';
    return /^[-@=]/.test(result) ? `./${result}` : result;
  };
  const rewrite = (argument: Argument): readonly string[] => {
    const { kind, value, words } = argument;
    // gcc looks for the folder of `-I=DIR` in its sysroot.
    const isPath = kind === 'include' ? !words[0].startsWith('-I=') : kind === 'input' && sources.has(value);
    if (isPath) return withValue(argument, relative(value));
    const mayHoldPath = kind === 'forwarded' && words.length === 2 && value[0] === '-';
    return mayHoldPath ? [words[0], ...parseOptions([value]).flatMap(rewrite)] : words;
  };
  const rewritten = parseOptions(args).flatMap(rewrite);
  return { args: rewritten, renamings: { changed: [...changed], kept: [...kept] } };
}
