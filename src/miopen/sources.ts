// MIOpen knows kernels and headers by their bare names, whichever folder of its source they are in.
import fs from 'node:fs';
import path from 'node:path';
import { InputError } from '../base/errors.ts';
import { statOf } from '../base/files.ts';

export interface Sources {
  /** The real path. Compiles run here, so that no path reaches a key or a code object. */
  folder: string;
  /** For each name, the relative paths nearest to the top. */
  paths: Map<string, string[]>;
  headerFolders: string[];
  assemblyFolders: string[];
}

const MAX_FILES = 200_000;

export function indexSources(given: string): Sources {
  if (!statOf(given)?.isDirectory()) {
    throw new InputError(`--kernels ${given} is not a folder; name MIOpen's src/kernels`);
  }
  const folder = fs.realpathSync(given);
  const paths = new Map<string, string[]>();
  const [headers, assembly] = [new Set(['.']), new Set(['.'])];
  const visited = new Set([folder]);
  const queue = ['.'];
  let count = 0;
  for (const parent of queue) {
    for (const entry of fs.readdirSync(`${folder}/${parent}`, { withFileTypes: true }).sort(byName)) {
      if (entry.name.startsWith('.')) continue;
      if (++count > MAX_FILES) {
        throw new InputError(`--kernels ${given} holds more than ${MAX_FILES} files; name MIOpen's src/kernels`);
      }
      const file = `${parent}/${entry.name}`;
      if (entry.isFile() || !statOf(`${folder}/${file}`)?.isDirectory()) {
        const known = paths.get(entry.name) ?? [];
        if (!known[0] || depthOf(known[0]) === depthOf(file)) paths.set(entry.name, [...known, file]);
        if (/\.(h|hpp)$/.test(entry.name)) headers.add(parent);
        if (entry.name.endsWith('.inc')) assembly.add(parent);
        continue;
      }
      const real = fs.realpathSync(`${folder}/${file}`);
      if (!visited.has(real)) queue.push(file);
      visited.add(real);
    }
  }
  return { folder, paths, headerFolders: [...headers], assemblyFolders: [...assembly] };
}

const byName = (a: fs.Dirent, b: fs.Dirent): number => (a.name < b.name ? -1 : 1);
const depthOf = (file: string): number => file.split('/').length;

/** The path from `folder`, starting with `./` so that it is never taken for an option. */
export function findSource({ folder, paths }: Sources, name: string): string {
  const [file, ...others] = paths.get(name) ?? [];
  if (!file) throw new Error(`it is not under ${folder}; check the name, and that --kernels is this MIOpen's`);
  if (others.length === 0) return file;
  throw new Error(
    `both ${path.join(folder, file)} and ${path.join(folder, others[0] ?? '')} have that name; remove one`,
  );
}
