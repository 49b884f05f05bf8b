// The process that starts this one's tracers. native/spawn.h has the protocol.
import { type ChildProcessByStdio, spawn } from 'node:child_process';
import type { Socket } from 'node:net';
import type { Readable, Writable } from 'node:stream';
import type { Environment } from '../base/files.ts';
import { cpuTimesOf } from '../base/processes.ts';

export interface Listener {
  /** The tracer leads a process group. */
  started(group: number): void;
  wrote(descriptor: number, bytes: Buffer): void;
  /** `killed` is also true if the spawner died, and the tracer with it. */
  ended(killed: boolean): void;
}

const [STARTED, ENDED] = [0, 4];
const HEADER_BYTES = 12;

class Spawner {
  readonly #child: ChildProcessByStdio<Writable, Readable, Readable>;
  readonly #listeners = new Map<number, Listener>();
  #lastId = 0;
  #unread: Buffer = Buffer.alloc(0);

  constructor(program: string, onExit: () => void) {
    this.#child = spawn(program, ['serve'], { cwd: '/', detached: true, stdio: 'pipe' });
    const died = (): void => {
      onExit();
      for (const listener of this.#listeners.values()) listener.ended(true);
      this.#listeners.clear();
    };
    this.#child.on('error', died).on('close', died);
    this.#child.stdin.on('error', () => {});
    this.#child.stdout.on('data', (bytes: Buffer) => this.#read(bytes));
    this.#child.stderr.on('data', (bytes: Buffer) => {
      for (const listener of this.#listeners.values()) listener.wrote(2, bytes);
    });
  }

  get pid(): number {
    return this.#child.pid ?? 0;
  }

  start(args: readonly string[], cwd: string, env: Environment, listener: Listener): void {
    const id = ++this.#lastId;
    const variables = Object.entries(env).flatMap(([name, value]) => (value === undefined ? [] : `${name}=${value}`));
    const fields = [String(id), cwd, String(args.length), ...args, ...variables];
    if (fields.some((field) => field.includes('\0'))) throw new Error('an argument holds a NUL');
    const request = Buffer.from(`size${fields.join('\0')}\0`);
    request.writeUInt32LE(request.length - 4);
    this.#listeners.set(id, listener);
    this.#keepAlive('ref');
    this.#child.stdin.write(request);
  }

  #read(bytes: Buffer): void {
    let unread = this.#unread.length > 0 ? Buffer.concat([this.#unread, bytes]) : bytes;
    while (unread.length >= HEADER_BYTES && unread.length >= HEADER_BYTES + unread.readUInt32LE(8)) {
      const [id, kind] = [unread.readUInt32LE(0), unread.readUInt32LE(4)];
      const data = unread.subarray(HEADER_BYTES, HEADER_BYTES + unread.readUInt32LE(8));
      const listener = this.#listeners.get(id);
      unread = unread.subarray(HEADER_BYTES + data.length);
      if (kind === STARTED) listener?.started(data.readInt32LE());
      else if (kind !== ENDED) listener?.wrote(kind, data);
      else if (this.#listeners.delete(id)) listener?.ended((data.readInt32LE() & 0x7f) !== 0);
    }
    this.#unread = unread;
    if (this.#listeners.size === 0) this.#keepAlive('unref');
  }

  /** An idle spawner does not keep a command from exiting. */
  #keepAlive(how: 'ref' | 'unref'): void {
    const child = this.#child;
    for (const handle of [child, child.stdout as Socket, child.stderr as Socket]) handle[how]();
  }
}

const spawners = new Map<string, Spawner>();

/** Runs native/trace.c, which is the file `program`. */
export function startTracer(program: string, ...job: Parameters<Spawner['start']>): void {
  const forget = (): void => void (spawners.get(program) === spawner && spawners.delete(program));
  const spawner: Spawner = spawners.get(program) ?? new Spawner(program, forget);
  spawners.set(program, spawner);
  spawner.start(...job);
}

let unreapedMs = 0;

/** Adds the time of a tracer that outlives its step, or takes it back once the kernel counts it. */
export function countUnreaped(ms: number): void {
  unreapedMs += ms;
}

/** The CPU time of the running spawners and of the steps that have ended. The kernel adds it to this process's children's only at a spawner's exit. */
export function spawnersMs(): number {
  const times = [...spawners.values()].map(({ pid }) => cpuTimesOf(pid));
  return times.reduce((sum, { ownMs, childrenMs }) => sum + ownMs + childrenMs, unreapedMs);
}
