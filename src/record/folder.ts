// Where records are kept, and how each is framed: eight hex digits of its SHA-256, a space, JSON text, a newline.
import fs from 'node:fs';
import { digestOf } from '../base/digest.ts';
import { attempt } from '../base/errors.ts';
import { listIfPresent, statOf } from '../base/files.ts';
import { diskSpace } from '../store/store.ts';

/** Command lines are private, so users who share a store have a folder each. */
export function recordsFolder(storeDir: string): string {
  return `${storeDir}/records-v1-${process.getuid?.()}`;
}

export async function makeFolder(records: string, name: string): Promise<void> {
  // Not recursive: a store that has been removed is not made again for its records.
  await fs.promises.mkdir(records, { mode: 0o700 }).catch(() => {});
  if (statOf(records, false)?.uid !== process.getuid?.()) throw new Error(`${records} is not this user's`);
  await fs.promises.mkdir(`${records}/${name}`, { recursive: true });
}

export function frame(value: unknown): string {
  const text = JSON.stringify(value);
  return `${digestOf(text).slice(0, 8)} ${text}\n`;
}

/** Undefined when the line is damaged or cut short. */
export function unframe(line: string, reviver?: (name: string, value: unknown) => unknown): unknown {
  const text = line.slice(9).trimEnd();
  return line.startsWith(digestOf(text).slice(0, 8)) ? attempt(() => JSON.parse(text, reviver)) : undefined;
}

/** Removes a folder's oldest files until the rest fit. */
export async function trim(folder: string, limit: number): Promise<void> {
  const files = listIfPresent(folder).map((name) => ({ name, stats: statOf(`${folder}/${name}`) }));
  let total = 0;
  for (const { name, stats } of files.sort((a, b) => (b.stats?.mtimeMs ?? 0) - (a.stats?.mtimeMs ?? 0))) {
    total += diskSpace(stats?.size ?? 0);
    if (total > limit) await fs.promises.rm(`${folder}/${name}`, { force: true, recursive: true });
  }
}
