// Temporary files that do not outlive their process, however it ends.
//
// Before a process makes one, it adds the path to its list in the user's private folder. It removes what is
// left when it exits; if it is killed, a server does (server/sweep.ts). The list is paths, each ended by NUL:
//
//   /tmp/kiln-UID/temporary1-NAMESPACES-PID-START-RANDOM
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { namespaces, runningProcess } from './processes.ts';

export const LIST_NAME = /^temporary1-(\w+)-(\d+)-(\d+)-/;
/** After this many new paths, the list is rewritten without the older paths that no longer exist. */
const GENERATION = 1024;

let list: string | undefined;
let older: string[] = [];
let newer: string[] = [];

/** The user's folder for sockets and lists. Its mode, 0700, is their only access control. */
export function privateFolder(): string {
  const folder = `/tmp/kiln-${process.geteuid?.()}`;
  fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
  const stats = fs.lstatSync(folder);
  if (!stats.isDirectory() || stats.uid !== process.geteuid?.() || stats.mode & 0o077) {
    throw new Error(`${folder} is not private to you; remove it so that Kiln can make it again`);
  }
  return folder;
}

export const ownNamespaces = (): string => namespaces().replace(/\W/g, '');

function isThere(file: string): boolean {
  try {
    return fs.lstatSync(file, { throwIfNoEntry: false }) !== undefined;
  } catch {
    return false;
  }
}

function removeAll(): void {
  try {
    for (const file of [...older, ...newer, list ?? ''].filter(isThere)) fs.rmSync(file, { recursive: true });
  } catch {
    // The list stays, for a server to try again.
  }
}

function nameList(): string {
  const own = runningProcess('self');
  const name = `${privateFolder()}/temporary1-${ownNamespaces()}-${own?.pid}-${own?.startedAt}-${randomUUID()}`;
  process.once('exit', removeAll);
  return name;
}

function note(file: string): void {
  list ??= nameList();
  let added = [file];
  if (newer.length === GENERATION) {
    older = [...older.filter(isThere), ...newer];
    newer = [];
    added = [...older, file];
    fs.rmSync(list, { force: true });
  }
  newer.push(file);
  fs.appendFileSync(list, `${added.join('\0')}\0`, { mode: 0o600 });
}

/** A unique name that is not added to the list: for a mount that may hang, where clean-up at exit would block. */
export const temporaryName = (): string => `.kiln-${randomUUID()}.tmp`;

/** A path in `folder` for a temporary file or folder, to be made at once. A `name` must be new and start with `kiln-`. */
export function temporaryIn(folder: string, name = temporaryName()): string {
  const file = `${folder.startsWith('/') ? '' : `${process.cwd()}/`}${folder}/${name}`;
  try {
    note(file);
  } catch {
    // The file is still usable. It only will not be removed if this process is killed.
  }
  return file;
}

/** Makes a folder that only its user can enter. */
export function temporaryFolder(parent: string, purpose: string): string {
  const folder = temporaryIn(parent, `kiln-${purpose}-${randomUUID().slice(-12)}`);
  fs.mkdirSync(folder, 0o700);
  return folder;
}
