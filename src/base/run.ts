// Runs a program without the tracer, and keeps what it prints.
import { type StdioOptions, spawn } from 'node:child_process';
import os from 'node:os';
import type { Environment } from './files.ts';
import { signalIfRunning } from './processes.ts';

export type Streams = Record<'stdout' | 'stderr', NodeJS.WritableStream>;

export interface RunOptions {
  cwd: string;
  env?: Environment;
  signal?: AbortSignal | undefined;
  /**
   * Set for the user's own command, which stays in the caller's process group and whose messages are passed on as they
   * come. Aborting sends it SIGTERM, or the signal that the reason names. Any other program is killed with its descendants.
   */
  foreground?: { streams: Streams; stdio: StdioOptions };
}

export interface Exited {
  pid: number | undefined;
  /** As a shell reports it: 128 + N after signal N. */
  status: number;
  killedBy: NodeJS.Signals | null;
  /** Why it did not start. */
  error: NodeJS.ErrnoException | undefined;
  /** It printed more than 32 MiB, and the rest was dropped. */
  truncated: boolean;
  /** One stream, or both in the order in which they came. */
  printed(stream?: keyof Streams): Buffer;
}

const MAX_PRINTED_BYTES = 32 << 20;

export async function runProgram(
  [program = '', ...args]: readonly string[],
  { cwd, env, signal, foreground }: RunOptions,
): Promise<Exited> {
  signal?.throwIfAborted();
  const child = spawn(program, args, {
    cwd,
    env,
    detached: !foreground,
    stdio: foreground?.stdio ?? ['ignore', 'pipe', 'pipe'],
  });
  const chunks: [keyof Streams, Buffer][] = [];
  let size = 0;
  let error: Error | undefined;
  for (const stream of ['stdout', 'stderr'] as const) {
    child[stream]?.on('data', (chunk: Buffer) => {
      foreground?.streams[stream].write(chunk);
      size += chunk.length;
      if (size <= MAX_PRINTED_BYTES) chunks.push([stream, chunk]);
    });
  }
  // Its descendants may outlive it and keep the pipes open.
  const closePipes = (): void => void [child.stdout?.destroy(), child.stderr?.destroy()];
  const stop = (): void => {
    if (!foreground && child.pid) signalIfRunning(-child.pid, 'SIGKILL');
    const named = String(signal?.reason) in os.constants.signals ? signal?.reason : 'SIGTERM';
    if (foreground && child.kill(named)) child.once('exit', closePipes);
    else closePipes();
  };
  signal?.addEventListener('abort', stop);
  child.on('error', (cause) => {
    error = cause;
  });
  await new Promise((resolve) => child.on('close', resolve));
  signal?.removeEventListener('abort', stop);
  const { exitCode, signalCode: killedBy } = child;
  return {
    pid: child.pid,
    status: error ? 127 : (exitCode ?? 128 + (killedBy ? os.constants.signals[killedBy] : 0)),
    killedBy,
    error,
    truncated: size > MAX_PRINTED_BYTES,
    printed: (wanted) =>
      Buffer.concat(chunks.flatMap(([stream, chunk]) => ((wanted ?? stream) === stream ? [chunk] : []))),
  };
}
