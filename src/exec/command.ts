// Runs the user's command as a child of the caller. It is no step of the engine: it holds no
// scheduler slot and sees the caller's settings, so the compilers that it starts are cached too.

import { type StdioOptions, spawn } from 'node:child_process';
import os from 'node:os';
import type { Readable } from 'node:stream';
import { errorCode } from '../base/errors.ts';
import { type ByteString, bytesIn } from '../base/roots.ts';
import { jobserverPipe } from '../engine/jobserver.ts';
import type { Messages } from '../engine/types.ts';

export interface Streams {
  stdout: NodeJS.WritableStream;
  stderr: NodeJS.WritableStream;
}

export interface Ran {
  /** The exit status as a shell reports it: 128 + N after signal N. */
  status: number;
  /** Undefined when there was too much to keep. */
  messages: Messages | undefined;
}

const MAX_MESSAGE_BYTES = 32 << 20;

/** Standard input is not in the key, so there is none. make's jobserver is passed on. */
function descriptors(): StdioOptions {
  const stdio: ('ignore' | 'pipe' | number)[] = ['ignore', 'pipe', 'pipe'];
  const { MAKEFLAGS = '' } = process.env;
  const ends = [...MAKEFLAGS.matchAll(/--jobserver-(?:auth|fds)=(\d+),(\d+)/g)].at(-1)?.slice(1) ?? [];
  if (jobserverPipe(MAKEFLAGS, process.pid)?.startsWith('/proc/')) {
    for (const end of ends.map(Number)) if (end > 2) stdio[end] = end;
  }
  return Array.from(stdio, (use) => use ?? 'ignore');
}

/** Messages are passed on as they come. Aborting sends SIGTERM, or the signal that the reason names. */
export function runCommand(argv: readonly string[], cwd: string, streams: Streams, signal?: AbortSignal): Promise<Ran> {
  const [program = '', ...args] = argv;
  signal?.throwIfAborted();
  const env = cwd === process.cwd() ? process.env : { ...process.env, PWD: cwd };
  const child = spawn(program, args, { cwd, env, stdio: descriptors() });
  let total = 0;
  const record = (from: Readable | null, to: NodeJS.WritableStream): Buffer[] => {
    const chunks: Buffer[] = [];
    from?.on('data', (chunk: Buffer) => {
      to.write(chunk);
      total += chunk.length;
      if (total <= MAX_MESSAGE_BYTES) chunks.push(chunk);
    });
    return chunks;
  };
  const [stdout, stderr] = [record(child.stdout, streams.stdout), record(child.stderr, streams.stderr)];
  // The command's descendants may outlive it and keep the pipes open.
  const letGo = (): void => {
    for (const stream of [child.stdout, child.stderr]) stream?.destroy();
  };
  const stop = (): void => {
    const running = child.kill(String(signal?.reason) in os.constants.signals ? signal?.reason : 'SIGTERM');
    if (running) child.once('exit', letGo);
    else letGo();
  };
  signal?.addEventListener('abort', stop);
  return new Promise<Ran>((resolve) => {
    child.on('error', (error) => {
      const absent = errorCode(error) === 'ENOENT';
      const cure = absent ? 'check its name and PATH' : 'check that it is a program and may be run';
      streams.stderr.write(`kiln: cannot run ${program} (${errorCode(error)}); ${cure}\n`);
      resolve({ status: absent ? 127 : 126, messages: undefined });
    });
    child.on('close', (code, killedBy) => {
      const text = (chunks: Buffer[]): ByteString => bytesIn(Buffer.concat(chunks));
      resolve({
        status: code ?? 128 + (killedBy ? os.constants.signals[killedBy] : 0),
        messages: total > MAX_MESSAGE_BYTES ? undefined : { stdout: text(stdout), stderr: text(stderr) },
      });
    });
  }).finally(() => signal?.removeEventListener('abort', stop));
}
