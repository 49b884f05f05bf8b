// Runs a program under native/trace.c.
import { spawn } from 'node:child_process';
import type { Environment } from '../base/files.ts';
import { signalIfRunning } from '../base/processes.ts';
import { bytesIn } from '../base/roots.ts';
import { type Finished, parseReport, type Trace } from '../inputs/trace.ts';
import { Bypass } from './bypass.ts';

export interface Launch {
  tracer: string;
  argv: string[];
  cwd: string;
  env: Environment;
  umask: number;
  /** The width of the terminal that standard error is to be, if it is to be one. */
  columns: number | undefined;
  folder: string;
  /** The process whose priorities, affinity and resource limits the program gets. By default, this one. */
  caller?: number;
  signal: AbortSignal;
  onStart(group: number): void;
}

const MAX_OUTPUT_BYTES = 32 << 20;

export function runTraced(launch: Launch): Promise<Finished> {
  const { tracer, argv, cwd, env, umask, columns, folder, signal } = launch;
  signal.throwIfAborted();
  const startedAt = Date.now();
  const child = spawn(tracer, [folder, String(umask), String(columns ?? -1), String(launch.caller ?? 0), ...argv], {
    cwd,
    env,
    detached: true,
    stdio: ['ignore', 'pipe', 'pipe', 'pipe'],
  });
  return new Promise((resolve, reject) => {
    child.on('error', reject);
    const group = child.pid;
    if (group === undefined) return;
    const abort = (): void => signalIfRunning(-group, 'SIGKILL');
    signal.addEventListener('abort', abort);
    launch.onStart(group);
    let total = 0;
    const streams = [1, 2, 3].map((descriptor) => {
      const chunks: Buffer[] = [];
      child.stdio[descriptor]?.on('data', (chunk: Buffer) => {
        total += chunk.length;
        if (total > MAX_OUTPUT_BYTES) abort();
        else chunks.push(chunk);
      });
      return chunks;
    });
    child.on('close', (_, killedBy) => {
      signal.removeEventListener('abort', abort);
      const [stdout, stderr, report] = streams.map((chunks) => Buffer.concat(chunks)) as [Buffer, Buffer, Buffer];
      const died: Trace = {
        accesses: [],
        programs: [],
        unknowns: [],
        status: 137,
        killed: true,
        cpuMs: 0,
        peakBytes: 0,
      };
      const trace = parseReport(report) ?? (killedBy ? died : undefined);
      if (signal.aborted) return reject(signal.reason);
      if (total > MAX_OUTPUT_BYTES) return reject(new Bypass('too much output'));
      if (!trace) return reject(new Bypass('tracing is not allowed here', stderr.toString().trim()));
      const ms = Date.now() - startedAt;
      resolve({ ...trace, stdout: bytesIn(stdout), stderr: bytesIn(stderr), startedAt, ms });
    });
  });
}
