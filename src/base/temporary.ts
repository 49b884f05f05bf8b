// Temporary files that do not outlive their process, however it ends.
//
// Before a process makes one, it adds the path to its list in the user's private folder. It removes what is
// left when it exits; if it is killed, a server does (server/sweep.ts). The list is paths, each ended by NUL:
//
//   PRIVATE_FOLDER/temporary1-NAMESPACES-PID-START-RANDOM
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { attempt } from './errors.ts';
import { namespaces, runningProcess } from './processes.ts';

export const LIST_NAME = /^temporary1-(\w+)-(\d+)-(\d+)-/;
/** After this many new paths, the list is rewritten without the older paths that no longer exist. */
const GENERATION = 1024;

let list: string | undefined;
let older: string[] = [];
let newer: string[] = [];

const isThere = (file: string): boolean => Boolean(attempt(() => fs.lstatSync(file, { throwIfNoEntry: false })));

function isWritable(folder: string): boolean {
  try {
    fs.accessSync(folder, fs.constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

/** Makes the folder if it is absent. */
function isPrivate(folder: string): boolean {
  // This fails if another process has just made it, or its parent is read-only.
  if (!isThere(folder)) attempt(() => fs.mkdirSync(folder, 0o700));
  if (!isWritable(folder)) return false;
  const stats = fs.lstatSync(folder);
  return stats.isDirectory() && stats.uid === process.geteuid?.() && !(stats.mode & 0o077);
}

/**
 * The user's folder for sockets and lists. Its mode, 0700, is their only access control. /tmp comes first, since
 * builds change the variables. native/client/address.c chooses the same folder.
 */
export function privateFolder(): string {
  const { XDG_RUNTIME_DIR = '', TMPDIR = '' } = process.env;
  const parents = ['/tmp', XDG_RUNTIME_DIR, TMPDIR].filter((parent) => parent.startsWith('/'));
  const candidates = parents.map((parent) => `${parent}/kiln-${process.geteuid?.()}`);
  const folder = candidates.find(isPrivate);
  if (folder) return folder;
  const problem = `${candidates.join(' or ')} cannot be made, or is not private to you`;
  throw new Error(`${problem}; set TMPDIR to the absolute path of a folder that you can write`);
}

/** Where the temporary folders of work with this environment go. */
export function temporaryParent({ TMPDIR } = process.env, cwd = '.'): string {
  if (TMPDIR) return TMPDIR.startsWith('/') ? TMPDIR : `${path.resolve(cwd)}/${TMPDIR}`;
  return isWritable('/tmp') ? '/tmp' : privateFolder();
}

export const ownNamespaces = (): string => namespaces().replace(/\W/g, '');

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
  // A file that is not on the list is still usable. It only will not be removed if this process is killed.
  attempt(() => note(file));
  return file;
}

/** Makes a folder that only its user can enter. */
export function temporaryFolder(parent: string, purpose: string): string {
  const folder = temporaryIn(parent, `kiln-${purpose}-${randomUUID().slice(-12)}`);
  fs.mkdirSync(folder, 0o700);
  return folder;
}
