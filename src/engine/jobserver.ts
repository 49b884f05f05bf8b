// A client of GNU make's jobserver, which Ninja also speaks.
import fs from 'node:fs';
import { statOf } from '../base/files.ts';

/** The pipe that MAKEFLAGS names, as the client process `pid` sees it. */
export function jobserverPipe(makeflags: string, pid: number): string | undefined {
  const auth = [...makeflags.matchAll(/(?:^|\s)--jobserver-(?:auth|fds)=((?:\\.|\S)+)/g)].at(-1)?.[1] ?? '';
  if (auth.startsWith('fifo:')) {
    const file = auth.slice(5).replace(/\\(.)/g, '$1');
    return statOf(file)?.isFIFO() ? file : undefined;
  }
  const ends = /^(\d+),(\d+)$/.exec(auth)?.slice(1) ?? [];
  const [reading, writing] = ends.map((descriptor) => statOf(`/proc/${pid}/fd/${descriptor}`));
  // make names the descriptors even in recipes that do not inherit them.
  const genuine = reading?.isFIFO() && reading.ino === writing?.ino && ends[0] !== ends[1];
  return genuine ? `/proc/${pid}/fd/${ends[0]}` : undefined;
}

/** One request's right to run steps: one at a time, and one more for each token that it can take. */
export class Slots {
  #descriptor: number | undefined;
  #running = 0;
  readonly #tokens: Buffer[] = [];

  /** Without a pipe there is no limit here. */
  constructor(pipe: string | undefined) {
    try {
      // Opening it anew leaves the blocking mode of make's own descriptor alone.
      if (pipe) this.#descriptor = fs.openSync(pipe, fs.constants.O_RDWR | fs.constants.O_NONBLOCK);
    } catch {
      // The build tool has gone.
    }
  }

  tryTake(): boolean {
    if (this.#running > 0 && this.#descriptor !== undefined) {
      const token = Buffer.alloc(1);
      try {
        if (fs.readSync(this.#descriptor, token) !== 1) return false;
      } catch {
        return false;
      }
      this.#tokens.push(token);
    }
    this.#running += 1;
    return true;
  }

  release(): void {
    this.#running -= 1;
    const token = this.#tokens.pop();
    if (token && this.#descriptor !== undefined) fs.writeSync(this.#descriptor, token);
  }

  close(): void {
    while (this.#tokens.length > 0) this.release();
    if (this.#descriptor !== undefined) fs.closeSync(this.#descriptor);
    this.#descriptor = undefined;
  }
}
