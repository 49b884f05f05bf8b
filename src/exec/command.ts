// Runs the user's command as a child of the caller. It is no step of the engine: it holds no
// scheduler slot and sees the caller's settings, so the compilers that it starts are cached too.
import type { StdioOptions } from 'node:child_process';
import { bytesIn } from '../base/roots.ts';
import { runProgram } from '../base/run.ts';
import { jobserverPipe } from '../engine/jobserver.ts';
import type { Messages } from '../engine/types.ts';
import type { ExecJob } from './job.ts';

export interface Ran {
  pid: number | undefined;
  /** The exit status as a shell reports it: 128 + N after signal N. */
  status: number;
  /** Undefined when there was too much to keep. */
  messages: Messages | undefined;
}

/** Adds make's jobserver to the standard streams, since Node closes all other descriptors for its children. */
export function withJobserver(...stdio: ('ignore' | 'pipe' | number)[]): StdioOptions {
  const { MAKEFLAGS = '' } = process.env;
  const ends = [...MAKEFLAGS.matchAll(/--jobserver-(?:auth|fds)=(\d+),(\d+)/g)].at(-1)?.slice(1) ?? [];
  if (jobserverPipe(MAKEFLAGS, process.pid)?.startsWith('/proc/')) {
    for (const end of ends.map(Number)) if (end > 2) stdio[end] = end;
  }
  return Array.from(stdio, (use) => use ?? 'ignore');
}

/** `prefix` is put before the command. Rejects if the job is aborted. */
export async function runCommand(job: ExecJob, prefix: readonly string[] = []): Promise<Ran> {
  const { cwd, options } = job;
  const argv = [...prefix, ...options.command];
  const env = cwd === process.cwd() ? process.env : { ...process.env, PWD: cwd };
  // Standard input is not in the key, so there is none.
  const foreground = { streams: job, stdio: withJobserver('ignore', 'pipe', 'pipe') };
  const { signal } = options;
  const { pid, status, error, truncated, printed } = await runProgram(argv, { cwd, env, signal, foreground });
  signal?.throwIfAborted();
  const messages = { stdout: bytesIn(printed('stdout')), stderr: bytesIn(printed('stderr')) };
  if (!error) return { pid, status, messages: truncated ? undefined : messages };
  const absent = error.code === 'ENOENT';
  const cure = absent ? 'check its name and PATH' : 'check that it is a program and may be run';
  job.stderr.write(`kiln: cannot run ${argv[0]} (${error.code}); ${cure}\n`);
  return { pid, status: absent ? 127 : 126, messages: undefined };
}
