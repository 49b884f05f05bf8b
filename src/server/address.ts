// Finds and starts servers by asking the C client. native/client/address.h explains a socket's name.
import { execFile, spawnSync } from 'node:child_process';
import path from 'node:path';
import { promisify } from 'node:util';
import { homeStore } from '../base/config.ts';
import { type Environment, listIfPresent } from '../base/files.ts';
import { BUILD, DIST, nativeProgram, REBUILD_CURE, whyNativeIsMissing } from '../base/install.ts';
import { withoutCatcher } from '../toolchain/catcher.ts';
import { connect } from './connection.ts';

const INSTALLATION = [BUILD.id, process.execPath, DIST];
/** PROC_USER_INIT_INO in the kernel. */
const INITIAL_USER_NAMESPACE = String(0xeffffffd);

/** All of the user's servers for a store, of any version, the usable ones first. A user namespace's users are not those outside it. */
export function allSockets(env: Environment, cwd: string): string[] {
  const client = nativeProgram('client');
  const options = { env: { ...withoutCatcher(process.env), KILN_DIR: homeStore(env, cwd) }, encoding: 'utf8' } as const;
  const printed = client && spawnSync(client, [...INSTALLATION, 'addresses'], options).stdout;
  const usable = printed?.split('\0').filter(Boolean) ?? [];
  if (!usable[0]) return [];
  const { dir, base } = path.parse(usable[0]);
  const [store, users] = base.split('-');
  const ofStore = new RegExp(`^${store}-${users === INITIAL_USER_NAMESPACE ? '\\d+' : users}-\\w+-[0-9a-f]{16}$`);
  const found = listIfPresent(dir).flatMap((name) => (ofStore.test(name) ? `${dir}/${name}` : []));
  return [...new Set([...usable, ...found])];
}

/**
 * Gives the socket of a usable server, which is started if none runs, or throws the reason why there is none.
 * Unless `patient`, a start that seems to hang is given up, since work is waiting.
 */
export async function startServer({ patient = false } = {}): Promise<string> {
  const client = nativeProgram('client');
  if (!client) throw new Error(`${whyNativeIsMissing()}; ${REBUILD_CURE}`);
  const args = [...INSTALLATION, 'start', ...(patient ? ['patiently'] : [])];
  const { stdout } = await promisify(execFile)(client, args, { env: withoutCatcher(process.env) }).catch((error) => {
    const failure = `the server of version ${BUILD.version} did not start; compiles will run without the cache`;
    throw new Error(error.stderr || failure);
  });
  return stdout;
}

const socketOfStore = new Map<string, Promise<string | undefined>>();

/** Like `startServer`, but it runs the client only when the last socket does not answer, and once for all who wait. */
export async function usableSocket(): Promise<string | undefined> {
  const store = homeStore(process.env, process.cwd());
  const last = socketOfStore.get(store);
  const socket = await last;
  if (socket && (await connect(socket))?.destroy()) return socket;
  const start = (): Promise<string | undefined> => startServer().catch(() => undefined);
  if (socketOfStore.get(store) === last) socketOfStore.set(store, start());
  return socketOfStore.get(store);
}
