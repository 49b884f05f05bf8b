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
  const cached = statOf(file);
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
    return statOf(file);
  }
}

export const isFile = ({ mode }: Version): boolean => (mode & 0o170000) === 0o100000;
export const isFolder = ({ mode }: Version): boolean => (mode & 0o170000) === 0o040000;

export function same(a: Version | undefined, b: Version): boolean {
  return a?.ctimeMs === b.ctimeMs && a.ino === b.ino && a.size === b.size && a.mtimeMs === b.mtimeMs && a.dev === b.dev;
}

/** Undefined for a file that has only just changed: a second change within the same clock tick would not show. */
export function settled({ dev, ino, mode, size, ctimeMs, mtimeMs }: Version): Version | undefined {
  const tick = ctimeMs % 1000 === 0 ? 2000 : 20;
  return Math.abs(Date.now() - ctimeMs) > tick ? { dev, ino, mode, size, ctimeMs, mtimeMs } : undefined;
}
