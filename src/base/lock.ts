// Named locks between processes: for builds in one folder, and identical calls of `kiln exec`.
//
// A lock is a listening abstract socket. The kernel frees it when its holder ends in any way, and it outlasts a server
// that goes idle or is replaced during a command that runs for an hour.
import net from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { errorCode } from './errors.ts';
import { readIfPresent, statOf } from './files.ts';

const RETRY_MS = 10;

/** Identifies this process's PID namespace. Process ids are comparable only within one. */
export function processSpace(): string {
  return String(statOf('/proc/self/ns/pid')?.ino);
}

const nameOf = (pid: number): string => `${processSpace()} ${pid}`;

function isAncestor(holder: string): boolean {
  for (let above = process.ppid; above > 0; ) {
    if (nameOf(above) === holder) return true;
    above = Number(/^PPid:\s*(\d+)/m.exec(String(readIfPresent(`/proc/${above}/status`)))?.[1]);
  }
  return false;
}

/** Resolves to the function that releases the lock, or to undefined while another call holds it. */
function tryToTake(address: string): Promise<(() => void) | undefined> {
  const waiting = new Set<net.Socket>();
  const listener = net.createServer((socket) => {
    waiting.add(socket.on('error', () => {}));
    socket.write(nameOf(process.pid));
  });
  const release = (): void => {
    listener.close();
    for (const socket of waiting) socket.destroy();
  };
  return new Promise((resolve) => {
    // Where abstract sockets are forbidden, the work goes ahead without the lock.
    listener.on('error', (error) => resolve(errorCode(error) === 'EADDRINUSE' ? undefined : release));
    listener.listen({ path: address, exclusive: true }, () => resolve(release));
  });
}

/** Waits for the lock's release. False if that would deadlock, because the holder is an ancestor of this process. */
function waitForHolder(address: string, signal: AbortSignal | undefined): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = net.connect({ path: address, signal });
    socket.on('data', (holder) => {
      if (!isAncestor(holder.toString())) return;
      resolve(false);
      socket.destroy();
    });
    socket.on('error', () => {}).on('close', () => resolve(true));
  });
}

interface Lock {
  waited: boolean;
  release(): void;
}

export async function acquireLock(name: string, signal: AbortSignal | undefined, onWait?: () => void): Promise<Lock> {
  const address = `\0kiln-${name}`;
  for (let waited = false; ; waited = true) {
    const release = await tryToTake(address);
    if (release) return { waited, release };
    if (!waited) onWait?.();
    if (!(await waitForHolder(address, signal))) return { waited, release: () => {} };
    await sleep(RETRY_MS);
    signal?.throwIfAborted();
  }
}
