// Runs a program under native/trace.c.
import type { Environment } from '../base/files.ts';
import { signalIfRunning } from '../base/processes.ts';
import { bytesIn } from '../base/roots.ts';
import { type Finished, parseReport, type Trace } from '../inputs/trace.ts';
import { Bypass } from './bypass.ts';
import { startTracer } from './spawner.ts';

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

const killedTrace = (): Trace => ({
  accesses: [],
  programs: [],
  unknowns: [],
  status: 137,
  killed: true,
  cpuMs: 0,
  peakBytes: 0,
});

export async function runTraced(launch: Launch): Promise<Finished> {
  const { tracer, argv, cwd, env, umask, columns, folder, signal } = launch;
  signal.throwIfAborted();
  const startedAt = Date.now();
  const streams: Buffer[][] = [[], [], []];
  let total = 0;
  let group: number | undefined;
  // The tracer may not lead its group yet.
  const kill = (): void => void (group && [group, -group].map((pid) => signalIfRunning(pid, 'SIGKILL')));
  const args = [folder, String(umask), String(columns ?? -1), String(launch.caller ?? 0), ...argv];
  signal.addEventListener('abort', kill);
  const killed = await new Promise<boolean>((ended) =>
    startTracer(tracer, args, cwd, env, {
      ended,
      started(pid) {
        group = pid;
        if (signal.aborted) kill();
        else launch.onStart(pid);
      },
      wrote(descriptor, bytes) {
        total += bytes.length;
        if (total > MAX_OUTPUT_BYTES) kill();
        else streams[descriptor - 1]?.push(bytes);
      },
    }),
  ).finally(() => signal.removeEventListener('abort', kill));
  signal.throwIfAborted();
  if (total > MAX_OUTPUT_BYTES) throw new Bypass('too much output');
  const [stdout, stderr, report] = streams.map((chunks) => Buffer.concat(chunks)) as [Buffer, Buffer, Buffer];
  const trace = parseReport(report) ?? (killed && group ? killedTrace() : undefined);
  if (!trace) throw new Bypass('tracing is not allowed here', stderr.toString().trim());
  return Object.assign(trace, {
    stdout: bytesIn(stdout),
    stderr: bytesIn(stderr),
    startedAt,
    ms: Date.now() - startedAt,
  });
}
