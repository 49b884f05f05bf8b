// The Node client: for commands, and for compiles until native/client.c has been built.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import { addAbortSignal } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import tty from 'node:tty';
import { errorCode } from '../base/errors.ts';
import type { Environment } from '../base/files.ts';
import { BUILD, DIST } from '../base/install.ts';
import { runningProcess } from '../base/processes.ts';
import { socketPath } from './address.ts';
import { type Command, decodeReply, encodeRequest, FRAME, type Reply, type Work } from './protocol.ts';

const START_TIMEOUT_MS = 20_000;
const ATTEMPTS = 2;
/** A small young generation keeps the server's memory low; it allocates little that lives. */
const NODE_FLAGS = ['--max-semi-space-size=4'];

/** Whom a request is from. By default, this process. */
export interface Caller {
  cwd?: string;
  env?: Environment;
  /** Aborting stops the request's processes. */
  signal?: AbortSignal;
}

function connect(): Promise<net.Socket | undefined> {
  return new Promise((resolve) => {
    const socket = net.connect(socketPath(process.env, process.cwd()));
    socket.on('connect', () => resolve(socket)).on('error', () => resolve(undefined));
  });
}

async function isRunning(): Promise<boolean> {
  return (await connect())?.destroy() !== undefined;
}

/** Undefined when no server answers. */
export async function ask(command: Command, argv: string[] = [], caller: Caller = {}): Promise<Reply | undefined> {
  const socket = await connect();
  if (!socket) return undefined;
  if (caller.signal) addAbortSignal(caller.signal, socket);
  const status = fs.readFileSync('/proc/self/status', 'latin1');
  const umask = Number.parseInt(/^Umask:\s*(\d+)/m.exec(status)?.[1] ?? '22', 8);
  const columns = tty.isatty(2) ? (process.stderr.columns ?? 0) : undefined;
  const cwd = caller.cwd === undefined ? process.cwd() : fs.realpathSync(caller.cwd);
  const { pid } = process;
  const env = caller.env ?? process.env;
  socket.write(encodeRequest({ build: BUILD.id, command, pid, umask, columns, cwd, argv, env }));
  const chunks: Buffer[] = [];
  await new Promise((resolve) => socket.on('data', (chunk) => chunks.push(chunk)).on('close', resolve));
  return decodeReply(Buffer.concat(chunks));
}

async function spawnServer(): Promise<void> {
  // Descriptors inherited from a build tool stay open across exec. Covering each one with
  // /dev/null keeps the server from holding the build's pipes.
  const inherited = Math.max(...fs.readdirSync('/proc/self/fd').map(Number));
  const nothing = fs.openSync('/dev/null', 'r+');
  const covers = Array.from({ length: Math.max(0, inherited - 3) }, () => nothing);
  const { NODE_OPTIONS: _, ...env } = process.env;
  const child = spawn(process.execPath, [...NODE_FLAGS, `${DIST}/server.js`], {
    detached: true,
    env,
    stdio: ['ignore', 'ignore', 'ignore', 'pipe', ...covers],
  });
  fs.closeSync(nothing);
  child.unref();
  const ready = child.stdio[3] as net.Socket;
  await once(ready.resume(), 'close', { signal: AbortSignal.timeout(START_TIMEOUT_MS) }).catch(() => ready.destroy());
}

/** Starts a server unless one runs. Of many clients that try at once, one does it and the rest wait. */
export async function startServer(): Promise<boolean> {
  const lock = `${socketPath(process.env, process.cwd())}.starting`;
  for (const deadline = Date.now() + START_TIMEOUT_MS; Date.now() < deadline; await sleep(25)) {
    if (await isRunning()) return true;
    try {
      fs.symlinkSync(String(process.pid), lock);
    } catch (error) {
      // Anything but a lock that is there means that none can be made, as on a full disk.
      if (errorCode(error) !== 'EEXIST') return false;
      const holder = await fs.promises.readlink(lock).catch(() => undefined);
      if (holder && !runningProcess(Number(holder))) fs.rmSync(lock, { force: true });
      continue;
    }
    try {
      if (!(await isRunning())) await spawnServer();
      return await isRunning();
    } finally {
      fs.rmSync(lock, { force: true });
    }
  }
  return false;
}

/**
 * Asks a server of this version, starting one if need be. Undefined when the work has to do without.
 * A server that dies is replaced, so that the work stays within the budget and its files are cleared up.
 */
export async function askForWork(command: Work, argv: string[], caller: Caller = {}): Promise<Reply | undefined> {
  for (let attempt = 0; (await startServer()) && attempt < ATTEMPTS; attempt++) {
    const reply = await ask(command, argv, caller);
    if (reply ? reply.ending !== FRAME.retry : caller.signal?.aborted) return reply;
  }
  return undefined;
}

/** Like `askForWork`, but undefined unless the server did the work: the caller then does without it. */
export async function askForAnswer(command: Work, argv: string[], caller: Caller = {}): Promise<Reply | undefined> {
  const reply = await askForWork(command, argv, caller).catch(() => undefined);
  return reply?.ending === FRAME.exit ? reply : undefined;
}
