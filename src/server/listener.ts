// The server's socket, and the signs of life that it sends to waiting clients.
import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import { statOf, temporaryBeside } from '../base/files.ts';
import { temporaryIn } from '../base/temporary.ts';
import { connect, withShortPath } from './connection.ts';
import { FRAME, frame } from './protocol.ts';

const BEAT_MS = 1000;

export class Listener {
  readonly #server: net.Server;
  readonly #waiting = new Set<net.Socket>();
  #inode: number | undefined;
  #lastBeatAt = 0;

  constructor(
    private readonly address: string,
    onConnection: (socket: net.Socket) => void,
  ) {
    this.#server = net.createServer(onConnection);
  }

  /** False once the socket has been removed, or another server has replaced it. */
  get ownsAddress(): boolean {
    return statOf(this.address)?.ino === this.#inode;
  }

  /** The socket appears under its name only once it answers, and replaces any dead one. False if a live one is there. */
  async listen(): Promise<boolean> {
    const first = temporaryIn(path.dirname(this.address), `kiln-socket-${process.pid}-${Date.now()}`);
    const listenAt = (short: string): Promise<void> =>
      new Promise((resolve, reject) =>
        this.#server.once('error', reject).listen({ path: short, backlog: 4096 }, resolve),
      );
    await withShortPath(first, listenAt);
    fs.chmodSync(first, 0o600);
    this.#inode = statOf(first)?.ino;
    if (!(await connect(this.address))?.destroy()) {
      // The first name stays, to tell whose the socket was if this server is killed.
      const second = temporaryBeside(this.address);
      fs.linkSync(first, second);
      fs.renameSync(second, this.address);
    }
    // This is the lock of native/client/start.h.
    fs.rmSync(`${this.address}.starting`, { force: true });
    setInterval(() => this.#beat(), BEAT_MS);
    return this.ownsAddress;
  }

  /** Tells the client that its request is being served, now and until the reply. False if the client has given up. */
  async accept(socket: net.Socket): Promise<boolean> {
    // A burst of requests can hold the timer up.
    if (performance.now() - this.#lastBeatAt > 2 * BEAT_MS) this.#beat();
    this.#waiting.add(socket.once('close', () => this.#waiting.delete(socket)));
    return !(await new Promise((resolve) => socket.write(frame(FRAME.alive), resolve)));
  }

  /** Takes no more connections. */
  close(): void {
    if (this.ownsAddress) fs.rmSync(this.address, { force: true });
    this.#server.close();
  }

  #beat(): void {
    this.#lastBeatAt = performance.now();
    for (const socket of this.#waiting) if (socket.writable && !socket.writableLength) socket.write(frame(FRAME.alive));
  }
}
