// Where a server listens. native/address.h works out the same path:
//
//   PRIVATE_FOLDER/STORE-USER_NAMESPACE-BUILD_ID-CALLER
//
// Each installed version of Kiln has servers of its own. CALLER is a hash of all that a step inherits from the server
// and an unprivileged tracer cannot change: namespaces, root folder, credentials, cgroup, hard limits and priority.
// The tracer sets the rest.
import fs from 'node:fs';
import { homeStore } from '../base/config.ts';
import { type Environment, listIfPresent, statOf } from '../base/files.ts';
import { BUILD } from '../base/install.ts';
import { firstMountId, namespacesOf, readProc, statFields } from '../base/processes.ts';
import { privateFolder } from '../base/temporary.ts';
import { limitsAllowServer, sharedLimits } from './resource-limits.ts';

const CREDENTIALS = /^(Uid:|Gid:|Groups:|Cap|NoNewPrivs:|Seccomp).*/gm;
const NORMAL_PRIORITY = '0 0 0';
/** PROC_USER_INIT_INO in the kernel. */
const INITIAL_USER_NAMESPACE = 0xeffffffd;

/** FNV-1a, 64 bits. */
function shortHash(bytes: Buffer): string {
  let hash = 0xcbf29ce484222325n;
  for (const byte of bytes) hash = BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n);
  return hash.toString(16).padStart(16, '0');
}

const storeHash = (env: Environment, cwd: string): string => shortHash(Buffer.from(homeStore(env, cwd)));
const userNamespace = (): number => statOf('/proc/self/ns/user')?.ino ?? 0;

function rootFolder(): string {
  const { dev, ino } = fs.statSync('/', { bigint: true });
  return `${dev} ${ino} `;
}

function ownPriority(): { text: string; isLowered: boolean } {
  const fields = statFields('self');
  const [nice, realtime, policy] = [fields[16], fields[37], fields[38]];
  const text = `${nice} ${policy} ${realtime}`;
  return { text, isLowered: Number(nice) >= 0 && realtime === '0' && text !== NORMAL_PRIORITY };
}

/** Where a server started by this process listens. */
export function socketPath(env: Environment, cwd: string, priority = ownPriority().text): string {
  const caller = [
    namespacesOf('self'),
    rootFolder(),
    `${firstMountId('self')} `,
    ...(readProc('self', 'status').match(CREDENTIALS) ?? []),
    readProc('self', 'attr/current').split('\0')[0],
    readProc('self', 'cgroup'),
    sharedLimits(),
    priority,
  ];
  const callerHash = shortHash(Buffer.from(caller.join(''), 'latin1'));
  return `${privateFolder()}/${storeHash(env, cwd)}-${userNamespace()}-${BUILD.id}-${callerHash}`;
}

export const startLockOf = (socket: string): string => `${socket}.starting`;

/** The servers that may serve this process, best first. One of normal priority can lower that of a step. */
export function usableSockets(env: Environment, cwd: string): string[] {
  return [...(ownPriority().isLowered ? [socketPath(env, cwd, NORMAL_PRIORITY)] : []), socketPath(env, cwd)];
}

/** All of the user's servers for a store, of any version, the usable ones first. A user namespace's users are not those outside it. */
export function allSockets(env: Environment, cwd: string): string[] {
  const users = userNamespace() === INITIAL_USER_NAMESPACE ? '\\d+' : userNamespace();
  const ofStore = new RegExp(`^${storeHash(env, cwd)}-${users}-\\w+-[0-9a-f]{16}$`);
  const folder = privateFolder();
  const found = listIfPresent(folder).flatMap((name) => (ofStore.test(name) ? `${folder}/${name}` : []));
  return [...new Set([...usableSockets(env, cwd), ...found])];
}

/** The server and the tracer look processes up in /proc, so it must be this PID namespace's. */
export function canBeServed(): boolean {
  return Number.parseInt(readProc('self', 'stat'), 10) === process.pid && limitsAllowServer();
}
