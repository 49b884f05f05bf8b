// Who may enter a store. Its top folder alone decides that; the files inside follow the umask, so that a group can
// share a folder that was prepared for it.
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { homeStore } from './config.ts';
import { attempt } from './errors.ts';
import { type Environment, makeFolder, statOf } from './files.ts';
import { findProgram } from './programs.ts';

const SET_GROUP_ID = 0o2000;
const GROUP_AND_OTHERS = 0o077;

/** A store that Kiln makes is private. Call this before every write, since a store can be removed at any time. */
export function makeStoreFolder(dir: string): void {
  makeFolder(dir.replace(/(?<=.)(\/\.?)+$/, ''), 0o700);
}

/** Node cannot read extended attributes. POSIX has `ls` print a mark after the mode; BusyBox's does not, and fails here. */
function mayHaveAcl(folder: string, env: Environment): boolean {
  const ls = findProgram('ls', { PATH: `/usr/bin:/bin:${env.PATH ?? ''}` }, '/');
  const listed = ls ? spawnSync(ls, ['-ldn', '--dereference', folder], { env: {}, encoding: 'utf8' }) : undefined;
  return listed?.status !== 0 || listed.stdout[10] === '+';
}

/** Makes an existing store private if it is this user's, lies in the default place, and was not prepared for others. */
export function closeDefaultStore(dir: string, env: Environment): void {
  const stats = statOf(dir);
  if (!stats?.isDirectory() || stats.uid !== process.geteuid?.()) return;
  if (!(stats.mode & GROUP_AND_OTHERS) || stats.mode & SET_GROUP_ID) return;
  const usual = statOf(homeStore({ ...env, KILN_DIR: undefined }, '/'));
  if (usual?.dev !== stats.dev || usual.ino !== stats.ino || mayHaveAcl(dir, env)) return;
  // This fails on a read-only file system, where nothing new can be exposed.
  attempt(() => fs.chmodSync(dir, stats.mode & 0o7777 & ~GROUP_AND_OTHERS));
}
