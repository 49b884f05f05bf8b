// Starts a server from Node. native/start.h does the same for the C client, and describes the lock that both take.
import { spawn } from 'node:child_process';
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { DIST } from '../base/install.ts';
import { hasAddressSpaceLimit, isRunnable, isTraced, runningProcess, signalIfRunning } from '../base/processes.ts';
import { withoutCatcher } from '../toolchain/catcher.ts';
import { canBeServed, socketPath, startLockOf, usableSockets } from './address.ts';
import { connect } from './connection.ts';

const POLL_MS = 10;
/** A healthy start never sleeps, and takes a fraction of this CPU time. */
const ASLEEP_MS = 600;
const CPU_MS = 1500;
const TIMEOUT_MS = 60_000;

/** A small young generation keeps the server's memory low; it allocates little that lives. */
const NODE_FLAGS = ['--max-semi-space-size=4'];

async function listeningSocket(): Promise<string | undefined> {
  for (const address of usableSockets(process.env, process.cwd())) {
    if ((await connect(address))?.destroy()) return address;
  }
  return undefined;
}

/** The holder of the lock. Removes the lock of a process that has ended. */
async function startingServer(lock: string): Promise<number | undefined> {
  const target = await fs.promises.readlink(lock).catch(() => undefined);
  if (target === undefined) return undefined;
  const [pid = 0, startedAt] = target.split(' ').map(Number);
  if (pid > 1 && runningProcess(pid)?.startedAt === startedAt) return pid;
  fs.rmSync(lock, { force: true });
  return undefined;
}

function takeLock(lock: string, pid: number): boolean {
  try {
    fs.symlinkSync(`${pid} ${runningProcess(pid)?.startedAt}`, lock);
    return true;
  } catch {
    return false;
  }
}

function spawnServer(lock: string): void {
  // Descriptors inherited from a build tool stay open across exec. Covering each one with
  // /dev/null keeps the server from holding the build's pipes.
  const inherited = Math.max(...fs.readdirSync('/proc/self/fd').map(Number));
  const nothing = fs.openSync('/dev/null', 'r+');
  const { NODE_OPTIONS: _, ...env } = withoutCatcher(process.env);
  // glibc otherwise reserves 64 MiB for each thread, until no address space is left.
  if (hasAddressSpaceLimit()) env.MALLOC_ARENA_MAX = '1';
  const child = spawn(process.execPath, [...NODE_FLAGS, `${DIST}/server.js`], {
    detached: true,
    env,
    stdio: Array.from({ length: inherited + 1 }, () => nothing),
  });
  fs.closeSync(nothing);
  child.on('error', () => {}).unref();
  // The lock names the server, so it can be taken only now. A server under `strace -f` could not trace its steps,
  // and strace would wait for it to exit.
  if (child.pid !== undefined && (isTraced(child.pid) || !takeLock(lock, child.pid))) child.kill();
}

/**
 * The socket of a usable server, which is started if none runs. Of many clients that try at once, one does it.
 * Unless `patient`, a start that seems to hang is given up, since a compile is waiting.
 */
export async function startServer({ patient = false } = {}): Promise<string | undefined> {
  if (!canBeServed()) return undefined;
  const lock = startLockOf(socketPath(process.env, process.cwd()));
  let [asleepMs, hasSpawned] = [0, false];
  for (let waitedMs = 0; ; waitedMs += POLL_MS) {
    const starting = await startingServer(lock);
    const running = await listeningSocket();
    if (running) return running;
    if (starting === undefined) {
      // If the start that this client watched was hanging, another would hang too.
      if (hasSpawned || (asleepMs > ASLEEP_MS / 3 && !patient)) return undefined;
      hasSpawned = true;
      spawnServer(lock);
      continue;
    }
    if (!isRunnable(starting)) asleepMs += POLL_MS;
    const seemsHung = asleepMs > ASLEEP_MS || (runningProcess(starting)?.cpuMs ?? 0) > CPU_MS;
    if ((seemsHung && !patient) || waitedMs > TIMEOUT_MS) {
      if ((await startingServer(lock)) === starting) signalIfRunning(-starting, 'SIGKILL');
      return listeningSocket();
    }
    await sleep(POLL_MS);
  }
}
