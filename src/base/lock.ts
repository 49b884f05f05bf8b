// Named locks between processes: for builds in one folder, and identical calls of `kiln exec`.
//
// A lock is a listening abstract socket. The kernel frees it when its holder ends in any way, and it outlasts a server
// that goes idle or is replaced during a command that runs for an hour. The holder sends its name to each waiter every
// second. A suspended holder cannot, so it also listens on a second socket, whose address in /proc/net/unix names it.
import net from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { errorCode } from './errors.ts';
import { readIfPresent, statOf } from './files.ts';
import { readProc, runningProcess } from './processes.ts';
import { LOOK_MS, SleepWatch } from './sleep-watch.ts';

const RETRY_MS = 10;
const BEAT_MS = 1000;
const SUSPENDED_MS = 1000;
/** For a holder that hangs, or that cannot be seen because it is in another PID namespace. */
const SILENT_MS = 30_000;

/** Identifies this process's PID namespace. Process ids are comparable only within one. */
export function processSpace(): string {
  return String(statOf('/proc/self/ns/pid')?.ino);
}

function isAncestor(holder: number): boolean {
  for (let above = process.ppid; above > 0; above = Number(/^PPid:\s*(\d+)/m.exec(readProc(above, 'status'))?.[1]))
    if (above === holder) return true;
  return false;
}

/** Resolves to the function that releases the lock, or to undefined while another call holds it. */
function tryToTake(address: string): Promise<(() => void) | undefined> {
  const name = `-${processSpace()}-${process.pid}-`;
  const waiting = new Set<net.Socket>();
  const listener = net.createServer((socket) => {
    const beat = setInterval(() => socket.write(name), BEAT_MS);
    waiting.add(socket.on('error', () => {}).on('close', () => clearInterval(beat)));
    socket.write(name);
  });
  const nameplate = net.createServer().on('error', () => {});
  const release = (): void => {
    nameplate.close();
    listener.close();
    for (const socket of waiting) socket.destroy();
  };
  return new Promise((resolve) => {
    // Where abstract sockets are forbidden, the work goes ahead without the lock.
    listener.on('error', (error) => resolve(errorCode(error) === 'EADDRINUSE' ? undefined : release));
    listener.listen({ path: address, exclusive: true }, () => {
      nameplate.listen({ path: address + name, exclusive: true });
      resolve(release);
    });
  });
}

/** The process id in the holder's name that follows `prefix`, if the holder is in this PID namespace. */
function holderIn(text: string, prefix = ''): number | undefined {
  const [, rest = ''] = text.split(`${prefix}-${processSpace()}-`);
  return Number.parseInt(rest, 10) || undefined;
}

export interface Waiting {
  onWait?: (() => void) | undefined;
  /** The holder's work runs in other processes, so a holder that sleeps is still worth waiting for. */
  worksElsewhere?: boolean;
}

/** Waits for the lock's release. False if none is to be expected: the holder is stuck, or is an ancestor of this process. */
function waitForHolder(address: string, signal: AbortSignal | undefined, waiting: Waiting): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = net.connect({ path: address, signal });
    const giveUp = (): void => {
      resolve(false);
      socket.destroy();
    };
    let holder: number | undefined;
    let watch: SleepWatch | undefined;
    let [silentMs, suspendedMs] = [0, 0];
    const timer = setInterval(() => {
      holder ??= holderIn(String(readIfPresent('/proc/net/unix')), address.slice(1));
      if (holder && !waiting.worksElsewhere) watch ??= new SleepWatch(holder);
      watch?.look();
      silentMs += LOOK_MS;
      suspendedMs = holder && runningProcess(holder)?.isSuspended ? suspendedMs + LOOK_MS : 0;
      if (silentMs >= SILENT_MS || suspendedMs >= SUSPENDED_MS || watch?.sleepsLong) giveUp();
    }, LOOK_MS);
    socket.on('data', (name) => {
      silentMs = 0;
      holder ??= holderIn(name.toString());
      if (holder && isAncestor(holder)) giveUp();
    });
    socket.on('error', () => {});
    socket.on('close', () => {
      clearInterval(timer);
      resolve(true);
    });
  });
}

interface Lock {
  waited: boolean;
  release(): void;
}

/** If the holder is stuck, the work goes ahead without the lock, as it would without Kiln. */
export async function acquireLock(name: string, signal: AbortSignal | undefined, waiting: Waiting = {}): Promise<Lock> {
  const address = `\0kiln-${name}`;
  for (let waited = false; ; waited = true) {
    const release = await tryToTake(address);
    if (release) return { waited, release };
    if (!waited) waiting.onWait?.();
    if (!(await waitForHolder(address, signal, waiting))) return { waited: true, release: () => {} };
    await sleep(RETRY_MS);
    signal?.throwIfAborted();
  }
}
