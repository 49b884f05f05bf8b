// One version of a file or folder, as `stat` tells it.
import fs from 'node:fs';
import { statOf } from '../base/files.ts';

export interface Version {
  dev: number;
  ino: number;
  mode: number;
  size: number;
  ctimeMs: number;
  mtimeMs: number;
}

type RawStat = (file: string, bigint: false, request: undefined, throwIfNoEntry: false) => Float64Array | undefined;

/**
 * A hit is mostly several hundred `stat` calls, and Node 20 builds four Dates for each, which
 * takes longer than the call. Its binding fills one shared array instead. Later versions make
 * the Dates only on demand, so this is for the one release line whose binding no longer changes.
 */
const rawStat = /^v20\.(1[2-9]|[2-9]\d)\./.test(process.version)
  ? (process as unknown as { binding(name: string): { stat: RawStat } }).binding('fs').stat
  : undefined;

/** The `statfs` types whose `stat` is always current: ext4, XFS, Btrfs, tmpfs, ramfs, overlayfs, ZFS, F2FS, SquashFS, EROFS. */
const LOCAL_TYPES = new Set([
  0xef53, 0x58465342, 0x9123683e, 0x01021994, 0x858458f6, 0x794c7630, 0x2fc12fc1, 0xf2f52010, 0x73717368, 0xe0f5e1e2,
]);
const localDevices = new Map<number, boolean>();

function isLocal(file: string, { dev }: Version): boolean {
  const local = localDevices.get(dev) ?? LOCAL_TYPES.has(fs.statfsSync(file).type);
  localDevices.set(dev, local);
  return local;
}

/**
 * Undefined when the path cannot be reached. On NFS and the like `stat` answers from attributes that
 * may be a minute old, while `open`, which is what a compiler calls, asks the server.
 */
export function versionOf(file: string): Version | undefined {
  const cached = statVersion(file);
  try {
    if (!cached || !(isFile(cached) || isFolder(cached)) || isLocal(file, cached)) return cached;
    const descriptor = fs.openSync(file, fs.constants.O_RDONLY | fs.constants.O_NONBLOCK);
    try {
      return fs.fstatSync(descriptor);
    } finally {
      fs.closeSync(descriptor);
    }
  } catch {
    // An open that fails has refreshed the attributes too.
    return statVersion(file);
  }
}

function statVersion(file: string): Version | undefined {
  if (!rawStat) return statOf(file);
  let raw: Float64Array | undefined;
  try {
    raw = rawStat(file, false, undefined, false);
  } catch {
    return undefined;
  }
  if (!raw) return undefined;
  const at = raw as unknown as Record<0 | 1 | 7 | 8 | 12 | 13 | 14 | 15, number>;
  return {
    dev: at[0],
    ino: at[7],
    mode: at[1],
    size: at[8],
    ctimeMs: at[14] * 1e3 + at[15] / 1e6,
    mtimeMs: at[12] * 1e3 + at[13] / 1e6,
  };
}

export const isFile = ({ mode }: Version): boolean => (mode & 0o170000) === 0o100000;
export const isFolder = ({ mode }: Version): boolean => (mode & 0o170000) === 0o040000;

export function same(a: Version | undefined, b: Version): boolean {
  return a?.ctimeMs === b.ctimeMs && a.ino === b.ino && a.size === b.size && a.mtimeMs === b.mtimeMs && a.dev === b.dev;
}

/** A second change within the same clock tick would not show, so a fresh time vouches for nothing. */
export function settled({ dev, ino, mode, size, ctimeMs, mtimeMs }: Version): Version | undefined {
  const tick = ctimeMs % 1000 === 0 ? 2000 : 20;
  return Math.abs(Date.now() - ctimeMs) > tick ? { dev, ino, mode, size, ctimeMs, mtimeMs } : undefined;
}
