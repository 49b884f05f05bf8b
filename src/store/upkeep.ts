// Whole-store jobs: measuring, evicting, checking and emptying.
import fs from 'node:fs';
import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { isDigest } from '../base/digest.ts';
import { attempt } from '../base/errors.ts';
import { listIfPresent, readJson, statOf } from '../base/files.ts';
import type { Settings } from '../base/settings.ts';
import { noteEviction } from './evictions.ts';
import { bytesOf, findOversize } from './oversize.ts';
import { diskSpace, type Store, type StoredFile } from './store.ts';

export type Limits = Pick<Settings, 'max_size' | 'max_age'>;

export interface Usage {
  files: number;
  bytes: number;
}

const HOUR_MS = 3_600_000;
/** Evicting a little extra keeps a full store from being walked after every compile. */
const EVICT_DOWN_TO = 0.9;

async function* walk(store: Store): AsyncGenerator<StoredFile> {
  for (const area of ['entries', 'blobs'] as const) {
    for (const shard of listIfPresent(`${store.root}/${area}`)) {
      for (const name of listIfPresent(`${store.root}/${area}/${shard}`).filter(isDigest)) {
        const stats = statOf(store.fileOf(area, name));
        if (stats) yield { area, name, bytes: diskSpace(stats.size), usedAt: stats.mtimeMs };
      }
      await yieldToEventLoop();
    }
  }
}

function count(usage: Usage, file: StoredFile): void {
  usage.files += 1;
  usage.bytes += file.bytes;
}

export async function measure(store: Store): Promise<Usage> {
  const usage = { files: 0, bytes: 0 };
  for await (const file of walk(store)) count(usage, file);
  return usage;
}

/** False if the file cannot be removed (another user's, or being written to), which must not stop the cleaning. */
function remove(file: string): Promise<boolean> {
  return fs.promises.rm(file, { recursive: true, force: true }).then(
    () => true,
    () => false,
  );
}

/** Removes what has not been written to for `age` milliseconds. */
async function sweep(folder: string, age: number): Promise<void> {
  for (const name of listIfPresent(folder)) {
    const file = `${folder}/${name}`;
    if (Math.abs(Date.now() - (statOf(file)?.mtimeMs ?? 0)) > age) await remove(file);
  }
}

export async function clean(store: Store, limits: Limits): Promise<{ removed: Usage; kept: Usage }> {
  const startedAt = performance.now();
  await sweep(`${store.root}/tmp`, HOUR_MS);
  const files: StoredFile[] = [];
  for await (const file of walk(store)) files.push(file);
  // A time in the future would keep a file for ever, so it counts as far in the past.
  const now = Date.now();
  for (const file of files) file.usedAt = now - Math.abs(now - file.usedAt);
  files.sort((a, b) => b.usedAt - a.usedAt);

  const isFull = (some: StoredFile[]): boolean => limits.max_size > 0 && bytesOf(some) > limits.max_size;
  const target = limits.max_size * EVICT_DOWN_TO;
  const { oversize, unfinished } = isFull(files)
    ? await findOversize(store, files, target, startedAt)
    : { oversize: new Set<StoredFile>(), unfinished: new Set<StoredFile>() };
  const others = files.filter((file) => !oversize.has(file) && !unfinished.has(file));
  let room = isFull(others) ? target : Number.POSITIVE_INFINITY;
  const oldest = limits.max_age > 0 ? Date.now() - limits.max_age : 0;
  const outOfRoom = new Set(oversize);
  for (const file of others) {
    room -= file.bytes;
    if (room < 0) outOfRoom.add(file);
  }
  const kept = { files: 0, bytes: 0 };
  const removed = { files: 0, bytes: 0 };
  for (const file of files) {
    const evicting = file.usedAt < oldest || outOfRoom.has(file);
    count(evicting && (await remove(store.fileOf(file.area, file.name))) ? removed : kept, file);
  }
  writeUsage(store, { bytes: kept.bytes, cleanedAt: Date.now() });
  noteEviction(store, limits.max_size, [...outOfRoom]);
  return { removed, kept };
}

/** Reads everything. Damaged files are removed, and their paths returned. */
export async function verify(store: Store): Promise<{ checked: number; damaged: string[] }> {
  let checked = 0;
  const damaged: string[] = [];
  for await (const { area, name } of walk(store)) {
    const whole =
      area === 'blobs' ? await store.read(name, () => {}, false) : store.readEntry(name, false) !== undefined;
    if (!whole) damaged.push(store.fileOf(area, name));
    checked += 1;
  }
  return { checked, damaged };
}

export async function clear(store: Store): Promise<Usage> {
  const usage = { files: 0, bytes: 0 };
  // The folders stay, since a build may be writing to them.
  for await (const file of walk(store)) {
    await fs.promises.rm(store.fileOf(file.area, file.name), { recursive: true, force: true });
    count(usage, file);
  }
  await remove(`${store.root}/usage.json`);
  return usage;
}

interface UsageNote {
  bytes: number;
  cleanedAt: number;
}

function writeUsage(store: Store, note: UsageNote): void {
  // Cleaning must work on a full disk. The next cleaning corrects the total.
  attempt(() => store.writeFile(`${store.root}/usage.json`, JSON.stringify(note)));
}

function readUsage(store: Store): UsageNote {
  const note = readJson<UsageNote>(`${store.root}/usage.json`);
  return { bytes: Number(note?.bytes) || 0, cleanedAt: Number(note?.cleanedAt) || 0 };
}

/**
 * Adds this process's writes to the store's running total, and cleans when that passes the limit
 * or a day has gone by. Writers that race can lose an update; the next cleaning corrects it.
 */
export async function cleanIfDue(store: Store, limits: Limits): Promise<void> {
  if (store.added === 0) return;
  const note = readUsage(store);
  note.bytes += store.added;
  store.added = 0;
  const full = limits.max_size > 0 && note.bytes > limits.max_size;
  const period = Math.min(24 * HOUR_MS, limits.max_age || Number.POSITIVE_INFINITY);
  if (full || Math.abs(Date.now() - note.cleanedAt) > period) await clean(store, limits);
  else writeUsage(store, note);
}
