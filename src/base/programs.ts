import fs from 'node:fs';
import path from 'node:path';
import { type Environment, statOf, under, withoutEndSlash } from './files.ts';

export function searchPath(env: Environment): string[] {
  return (env.PATH ?? '/usr/bin:/bin').split(':').map((folder) => withoutEndSlash(folder) || '.');
}

export function isProgram(stats: fs.Stats | undefined): boolean {
  return stats?.isFile() === true && (stats.mode & 0o111) !== 0;
}

/** Whether a program is Kiln itself, perhaps behind a link named like a compiler. */
export function isKiln(file: string): boolean {
  return path.basename(fs.realpathSync.native(file)) === 'kiln';
}

/** Finds a program as the shell would, passing over links to Kiln. */
export function findProgram(name: string, env: Environment, cwd: string): string | undefined {
  const places = name.includes('/') ? [name] : searchPath(env).map((folder) => `${folder}/${name}`);
  return places.map((place) => under(cwd, place)).find((file) => isProgram(statOf(file)) && !isKiln(file));
}
