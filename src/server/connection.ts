// One request to one server, from Node. native/client/main.c waits for a server by the same rules.
import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import { addAbortSignal } from 'node:stream';
import { listIfPresent, statOf } from '../base/files.ts';
import { runningProcess, signalIfRunning } from '../base/processes.ts';
import { Silence } from '../base/silence.ts';
import { decodeReply, encodeRequest, type Message, type Reply } from './protocol.ts';
import { SERVER_TITLE } from './sandbox.ts';

const POLL_MS = 100;
const SUSPENDED_MS = 200;
const ASLEEP_MS = 800;
const HUNG_CPU_MS = 10_000;
/** For a server in another PID namespace, whose state cannot be seen. */
const UNSEEN_MS = 10_000;
const MAX_ADDRESS_BYTES = 107;

/** The server has not accepted the request and will drop it, or cannot be reached by a signal. */
export class Unresponsive extends Error {
  constructor(pid: number | undefined) {
    const cure = pid ? `resume it with kill -CONT ${pid}, or end it` : 'resume or end it in its container';
    super(`the server runs but does not answer; ${cure}`);
  }
}

/** Gives `use` a path to `file` that fits a socket address: if need be, one through a descriptor of its folder. */
export async function withShortPath<T>(file: string, use: (short: string) => Promise<T>): Promise<T> {
  if (Buffer.byteLength(file) <= MAX_ADDRESS_BYTES) return use(file);
  const folder = fs.openSync(path.dirname(file), 'r');
  return use(`/proc/self/fd/${folder}/${path.basename(file)}`).finally(() => fs.closeSync(folder));
}

export function connect(address: string): Promise<net.Socket | undefined> {
  return withShortPath(address, async (short) => {
    const socket = net.connect(short);
    return new Promise((resolve) => socket.on('connect', () => resolve(socket)).on('error', () => resolve(undefined)));
  });
}

/** Node cannot ask a socket for its peer, but the socket's first name holds the server's pid. */
function serverAt(folder: string, inode: number | undefined): number | undefined {
  const first = listIfPresent(folder).find(
    (name) => name.startsWith('kiln-socket-') && statOf(`${folder}/${name}`)?.ino === inode,
  );
  const server = runningProcess(Number(first?.split('-')[2]));
  return server?.name === SERVER_TITLE ? server.pid : undefined;
}

/** Undefined when no server listens there, or it dies. One that hangs is killed. Throws `Unresponsive`. */
export async function exchange(address: string, message: Message, signal?: AbortSignal): Promise<Reply | undefined> {
  // A server that is stopping gives up its address.
  const inode = statOf(address)?.ino;
  const socket = await connect(address);
  if (!socket) return undefined;
  if (signal) addAbortSignal(signal, socket);
  socket.write(encodeRequest(message));
  const chunks: Buffer[] = [];
  let pid: number | undefined;
  let silence = new Silence();
  let watch: NodeJS.Timeout | undefined;
  await new Promise((resolve, reject) => {
    socket.on('close', resolve).on('data', (chunk) => {
      chunks.push(chunk);
      silence = new Silence();
    });
    watch = setInterval(() => {
      pid ??= serverAt(path.dirname(address), inode);
      silence.look(pid, POLL_MS);
      const mustFinish = chunks.length > 0 || message.command === 'stop';
      const isSuspended = silence.suspendedMs >= SUSPENDED_MS;
      if (pid ? !mustFinish && (isSuspended || silence.asleepMs >= ASLEEP_MS) : silence.ms >= UNSEEN_MS) {
        reject(new Unresponsive(pid));
        socket.destroy();
      } else if (pid && silence.isHung(HUNG_CPU_MS)) {
        // The server's workers are in its process group, and their compilers die with them.
        for (const target of [-pid, pid]) signalIfRunning(target, 'SIGKILL');
        socket.destroy();
      } else if (pid && isSuspended) signalIfRunning(pid, 'SIGCONT');
    }, POLL_MS);
  }).finally(() => clearInterval(watch));
  return decodeReply(Buffer.concat(chunks));
}
