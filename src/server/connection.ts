// One request to one server, from Node. native/client.c waits for a server by the same rules.
import net from 'node:net';
import path from 'node:path';
import { addAbortSignal } from 'node:stream';
import { listIfPresent, statOf } from '../base/files.ts';
import { isRunnable, runningProcess, signalIfRunning } from '../base/processes.ts';
import { decodeReply, encodeRequest, type Message, type Reply } from './protocol.ts';
import { SERVER_TITLE } from './sandbox.ts';

const POLL_MS = 100;
const SUSPENDED_MS = 200;
const ASLEEP_MS = 800;
/** For a server in another PID namespace, whose state cannot be seen. */
const UNSEEN_MS = 10_000;

/** The server has not accepted the request, and will drop it. */
export class Unresponsive extends Error {
  constructor(pid: number | undefined) {
    const cure = pid ? `resume it with kill -CONT ${pid}, or end it` : 'resume or end it in its container';
    super(`the server runs but does not answer; ${cure}`);
  }
}

export function connect(address: string): Promise<net.Socket | undefined> {
  return new Promise((resolve) => {
    const socket = net.connect(address);
    socket.on('connect', () => resolve(socket)).on('error', () => resolve(undefined));
  });
}

/** Node cannot ask a socket for its peer, but the socket's first name holds the server's pid. */
function serverAt(address: string): number | undefined {
  const [folder, inode] = [path.dirname(address), statOf(address)?.ino];
  const first = listIfPresent(folder).find(
    (name) => name.startsWith('kiln-socket-') && statOf(`${folder}/${name}`)?.ino === inode,
  );
  const server = runningProcess(Number(first?.split('-')[2]));
  return server?.name === SERVER_TITLE ? server.pid : undefined;
}

/** Undefined when no server listens there, or it dies. Throws `Unresponsive`. */
export async function exchange(address: string, message: Message, signal?: AbortSignal): Promise<Reply | undefined> {
  const socket = await connect(address);
  if (!socket) return undefined;
  if (signal) addAbortSignal(signal, socket);
  socket.write(encodeRequest(message));
  const chunks: Buffer[] = [];
  let pid: number | undefined;
  let [suspendedMs, asleepMs] = [0, 0];
  let watch: NodeJS.Timeout | undefined;
  await new Promise((resolve, reject) => {
    socket.on('data', (chunk) => chunks.push(chunk)).on('close', resolve);
    watch = setInterval(() => {
      const mustFinish = chunks.length > 0 || message.command === 'stop';
      pid ??= serverAt(address);
      suspendedMs = pid && runningProcess(pid)?.isSuspended ? suspendedMs + POLL_MS : 0;
      asleepMs = mustFinish || (pid && isRunnable(pid)) ? 0 : asleepMs + POLL_MS;
      if (suspendedMs < SUSPENDED_MS && asleepMs < (pid ? ASLEEP_MS : UNSEEN_MS)) return;
      if (pid && mustFinish) return signalIfRunning(pid, 'SIGCONT');
      reject(new Unresponsive(pid));
      socket.destroy();
    }, POLL_MS);
  }).finally(() => clearInterval(watch));
  return decodeReply(Buffer.concat(chunks));
}
