// Identical calls take turns, so that the first runs the command and the rest find its result.
//
// The turn is an abstract socket. The kernel frees it when its holder ends in any way, and it
// outlasts a server that goes idle or is replaced during a command that runs for an hour.
import fs from 'node:fs';
import net from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Digest, digestOfRecord } from '../base/digest.ts';
import { errorCode } from '../base/errors.ts';
import { readIfPresent } from '../base/files.ts';

const RETRY_MS = 10;

function isAncestor(pid: number): boolean {
  for (let above = process.ppid; above > 0; ) {
    if (above === pid) return true;
    above = Number(/^PPid:\s*(\d+)/m.exec(String(readIfPresent(`/proc/${above}/status`)))?.[1]);
  }
  return false;
}

/** Resolves to the way to give the turn up, or to undefined while another call has it. */
function tryToTake(address: string): Promise<(() => void) | undefined> {
  const waiting = new Set<net.Socket>();
  const listener = net.createServer((socket) => {
    waiting.add(socket.on('error', () => {}));
    socket.write(String(process.pid));
  });
  const release = (): void => {
    listener.close();
    for (const socket of waiting) socket.destroy();
  };
  return new Promise((resolve) => {
    // Where such sockets are forbidden, calls only lose the sharing of one run.
    listener.on('error', (error) => resolve(errorCode(error) === 'EADDRINUSE' ? undefined : release));
    listener.listen({ path: address, exclusive: true }, () => resolve(release));
  });
}

/** False when waiting would never end, because the holder is waiting for this very process. */
function waitForHolder(address: string, signal: AbortSignal | undefined): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = net.connect({ path: address, signal });
    socket.on('data', (pid) => {
      if (!isAncestor(Number(pid))) return;
      resolve(false);
      socket.destroy();
    });
    socket.on('error', () => {}).on('close', () => resolve(true));
  });
}

export interface Turn {
  waited: boolean;
  release(): void;
}

export async function takeTurn(store: string, key: Digest, signal: AbortSignal | undefined): Promise<Turn> {
  const processes = fs.readlinkSync('/proc/self/ns/pid');
  const address = `\0kiln-exec-${digestOfRecord([process.geteuid?.(), processes, store, key])}`;
  for (let waited = false; ; waited = true) {
    const release = await tryToTake(address);
    if (release) return { waited, release };
    if (!(await waitForHolder(address, signal))) return { waited, release: () => {} };
    await sleep(RETRY_MS, undefined, { signal });
  }
}
