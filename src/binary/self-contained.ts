// Follows needed libraries as the dynamic loader would on a machine that has only the system and a GPU driver.
import fs from 'node:fs';
import path from 'node:path';
import { attempt } from '../base/errors.ts';
import { withDescriptor } from '../base/files.ts';
import { Elf } from './elf.ts';
import { readLinking } from './host.ts';
import type { Linking } from './model.ts';
import { FOR_READING } from './scan.ts';
import { Source } from './source.ts';

const SYSTEM = /^(lib(c|m|mvec|dl|rt|pthread|util|resolv|nsl|anl|gcc_s|stdc\+\+|z)|ld-linux[\w-]*|ld64)\.so(\.|$)/;
/** What is installed with the kernel driver and has to match it. The CUDA and HIP runtimes are not. */
const DRIVER = /^lib(cuda|nvcuvid|nvoptix|nvidia-[\w-]+|drm|drm_amdgpu)\.so(\.|$)/;
const ORIGIN = /^\$(ORIGIN|\{ORIGIN\})(?=\/|$)/;

/** The library at a path, if it is among what ships. */
type Lookup = (file: string) => Linking | undefined;

/** With a `root`, what ships is that folder. Without, it is whatever `$ORIGIN` reaches, but not through a link out. */
export function lookupOnDisk(root?: string): Lookup {
  const read: Lookup = (file) => {
    const boundary = fs.realpathSync(root ?? path.dirname(file));
    if (path.relative(boundary, fs.realpathSync(file)).startsWith('../')) return undefined;
    return withDescriptor(file, FOR_READING, (descriptor) => readLinking(new Elf(Source.ofFile(file, descriptor))));
  };
  // The loader cannot use a missing or damaged library either.
  return (file) => attempt(() => read(file));
}

/** A message for each library that `file` needs, directly or not, and would not find. */
export function unresolvedLibraries(
  file: string,
  linking: Linking,
  lookup: Lookup,
  isAllowed: (name: string) => boolean,
): string[] {
  const problems: string[] = [];
  // The loader goes breadth first, and never looks twice for one name.
  const seen = new Set([linking.soname]);
  const queue = [{ file, linking, inherited: [] as string[] }];
  for (const user of queue) {
    const { needed, runpath, rpath } = user.linking;
    // An RPATH also serves the libraries below it. A RUNPATH does not, and switches RPATH off.
    const inherited = [...(runpath === undefined ? originFolders(rpath, user.file) : []), ...user.inherited];
    const folders = runpath === undefined ? inherited : originFolders(runpath, user.file);
    for (const name of needed) {
      if (seen.has(name) || SYSTEM.test(name) || DRIVER.test(name) || isAllowed(name)) continue;
      seen.add(name);
      const candidates = name.includes('/') ? originFolders(name, user.file) : folders.map((it) => path.join(it, name));
      const found = firstFound(candidates, lookup);
      if (found) {
        queue.push({ ...found, inherited });
        continue;
      }
      const subject = user.file === file ? `needs ${name}` : `needs ${name} through ${path.basename(user.file)}`;
      const isBeside = lookup(path.join(path.dirname(user.file), name)) !== undefined;
      const place = isBeside
        ? 'beside the file, but RUNPATH does not name $ORIGIN'
        : 'not in any folder that RUNPATH reaches through $ORIGIN';
      problems.push(`${subject}; it is ${place}`);
    }
  }
  return problems;
}

function firstFound(candidates: string[], lookup: Lookup): { file: string; linking: Linking } | undefined {
  for (const file of candidates) {
    const linking = lookup(file);
    if (linking) return { file, linking };
  }
  return undefined;
}

/** Other entries name the build machine or the current folder, which do not ship. */
function originFolders(searchPath: string | undefined, file: string): string[] {
  const entries = new Set(searchPath?.split(':').filter((entry) => ORIGIN.test(entry)));
  return [...entries].map((entry) => path.join(path.dirname(file), entry.replace(ORIGIN, '.')));
}
