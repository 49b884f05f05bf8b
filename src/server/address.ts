// Where a server listens. native/client.c works out the same path.
import fs from 'node:fs';
import { homeStore } from '../base/config.ts';
import type { Environment } from '../base/files.ts';
import { namespaces } from '../base/processes.ts';
import { privateFolder } from '../base/temporary.ts';

/** FNV-1a, 64 bits. */
function shortHash(text: string): string {
  let hash = 0xcbf29ce484222325n;
  for (const byte of Buffer.from(text)) hash = BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n);
  return hash.toString(16).padStart(16, '0');
}

/** Processes share a server only if they see the same files and processes, with the same rights. */
function viewOfTheMachine(): string {
  const root = fs.statSync('/', { bigint: true });
  return `${namespaces()}${root.dev} ${root.ino} ${process.getegid?.()}`;
}

export function socketPath(env: Environment, cwd: string): string {
  return `${privateFolder()}/${shortHash(`${homeStore(env, cwd)}\n${viewOfTheMachine()}`)}`;
}
