// Starts a server from Node. native/start.h does the same for the C client.
import { spawn } from 'node:child_process';
import fs from 'node:fs';
import type net from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { errorCode } from '../base/errors.ts';
import { DIST } from '../base/install.ts';
import { hasAddressSpaceLimit, isRunnable, runningProcess, signalIfRunning } from '../base/processes.ts';
import { canBeServed, socketPath, usableSockets } from './address.ts';
import { connect } from './connection.ts';

const POLL_MS = 25;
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

async function spawnServer(patient: boolean): Promise<void> {
  // Descriptors inherited from a build tool stay open across exec. Covering each one with
  // /dev/null keeps the server from holding the build's pipes.
  const inherited = Math.max(...fs.readdirSync('/proc/self/fd').map(Number));
  const nothing = fs.openSync('/dev/null', 'r+');
  const covers = Array.from({ length: Math.max(0, inherited - 3) }, () => nothing);
  const { NODE_OPTIONS: _, ...env } = process.env;
  // glibc otherwise reserves 64 MiB for each thread, until no address space is left.
  if (hasAddressSpaceLimit()) env.MALLOC_ARENA_MAX = '1';
  const child = spawn(process.execPath, [...NODE_FLAGS, `${DIST}/server.js`], {
    detached: true,
    env,
    stdio: ['ignore', 'ignore', 'ignore', 'pipe', ...covers],
  });
  fs.closeSync(nothing);
  child.on('error', () => {}).unref();
  const { pid } = child;
  if (pid === undefined) return;
  const deadline = Date.now() + TIMEOUT_MS;
  let asleepMs = 0;
  const watch = setInterval(() => {
    if (!isRunnable(pid)) asleepMs += POLL_MS;
    const seemsHung = asleepMs > ASLEEP_MS || (runningProcess(pid)?.cpuMs ?? 0) > CPU_MS;
    if ((seemsHung && !patient) || Date.now() > deadline) signalIfRunning(-pid, 'SIGKILL');
  }, POLL_MS);
  await new Promise((resolve) => (child.stdio[3] as net.Socket).on('close', resolve).resume());
  clearInterval(watch);
}

/**
 * The socket of a usable server, which is started if none runs. Of many clients that try at once, one does it.
 * Unless `patient`, a start that seems to hang is given up, since a compile is waiting.
 */
export async function startServer({ patient = false } = {}): Promise<string | undefined> {
  if (!canBeServed()) return undefined;
  const lock = `${socketPath(process.env, process.cwd())}.starting`;
  const deadline = Date.now() + TIMEOUT_MS;
  for (let asleepMs = 0; asleepMs <= ASLEEP_MS && Date.now() < deadline; await sleep(POLL_MS)) {
    const running = await listeningSocket();
    if (running) return running;
    try {
      fs.symlinkSync(String(process.pid), lock);
    } catch (error) {
      // Anything but a lock that is there means that none can be made, as on a full disk.
      if (errorCode(error) !== 'EEXIST') return undefined;
      const holder = Number(await fs.promises.readlink(lock).catch(() => 0));
      if (holder && !runningProcess(holder)) fs.rmSync(lock, { force: true });
      else if (!isRunnable(holder)) asleepMs += POLL_MS;
      continue;
    }
    try {
      if (!(await listeningSocket())) await spawnServer(patient);
      return await listeningSocket();
    } finally {
      fs.rmSync(lock, { force: true });
    }
  }
  return undefined;
}
