// Where a server listens. native/client.c works out the same path.
import fs from 'node:fs';
import { homeStore } from '../base/config.ts';
import { type Environment, statOf } from '../base/files.ts';

/** FNV-1a, 64 bits. */
function shortHash(text: string): string {
  let hash = 0xcbf29ce484222325n;
  for (const byte of Buffer.from(text)) hash = BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n);
  return hash.toString(16).padStart(16, '0');
}

/** Processes share a server only if they see the same files and processes, with the same rights. */
function viewOfTheMachine(): string {
  const namespaces = ['mnt', 'pid'].map((name) => fs.readlinkSync(`/proc/self/ns/${name}`));
  const root = fs.statSync('/', { bigint: true });
  return `${namespaces.join('')}${root.dev} ${root.ino} ${process.getegid?.()}`;
}

/** The folder is private to the user, which is what keeps everyone else away from the socket. */
export function socketPath(env: Environment, cwd: string): string {
  const folder = `/tmp/kiln-${process.geteuid?.()}`;
  fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
  const stats = statOf(folder, false);
  if (!stats?.isDirectory() || stats.uid !== process.geteuid?.() || stats.mode & 0o077) {
    throw new Error(`${folder} is not private to you; remove it so that Kiln can make it again`);
  }
  return `${folder}/${shortHash(`${homeStore(env, cwd)}\n${viewOfTheMachine()}`)}`;
}
