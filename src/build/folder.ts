// The folder of intermediate files.
import fs from 'node:fs';
import path from 'node:path';
import { digestOf } from '../base/digest.ts';
import { readIfPresent, writeAtomically } from '../base/files.ts';
import { acquireLock } from '../base/lock.ts';
import { PARTS, type Plan } from './model.ts';

export const DEFAULT_FOLDER = '.kiln-build';

/** Leaves the file, and so its date, alone when it already holds the text. */
export function writeIfChanged(file: string, text: string): void {
  if (readIfPresent(file)?.toString() !== text) writeAtomically(file, text);
}

export function prepareFolder({ root, folder, generated }: Plan): void {
  fs.mkdirSync(`${folder}/${PARTS}`, { recursive: true });
  // A folder that the user named may hold files of theirs.
  if (path.basename(folder) === DEFAULT_FOLDER) writeIfChanged(`${folder}/.gitignore`, '*\n');
  for (const [file, text] of generated) writeIfChanged(path.resolve(root, file), text);
}

/** Waits until no other build uses the folder, unless that one is suspended. Returns the function that releases the lock. */
export async function lockFolder(folder: string, signal: AbortSignal, onWait?: () => void): Promise<() => void> {
  return (await acquireLock(`build-${digestOf(folder)}`, signal, { onWait, worksElsewhere: true })).release;
}
