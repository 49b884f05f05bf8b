// Runs a program under native/trace.c and reads its report.
import { isUtf8 } from 'node:buffer';
import { spawn } from 'node:child_process';
import type { BigIntStats } from 'node:fs';
import type { Environment } from '../base/files.ts';
import { Bypass } from './bypass.ts';

/** Every step's private folder goes by this one name, so that temporary paths never vary. */
export const HERE = '/proc/self/fd/200/tmpxft_kiln';

export interface Access {
  /** read, run, stat, readlink, list, write, or a remark. */
  kind: 'r' | 'x' | 's' | 'l' | 'd' | 'w' | 'u';
  path: string;
  /** `-` absent, `d` folder, `?` special, else inode, size and ctime. */
  state: string;
}

/** The `state` of a file. */
export function stateOf({ ino, size, ctimeNs }: BigIntStats): string {
  return `${ino} ${size} ${ctimeNs / 1_000_000_000n} ${ctimeNs % 1_000_000_000n}`;
}

export interface Started {
  pid: number;
  cwd: string;
  argv: string[];
  env: Record<string, string>;
  /** How many accesses had been made when the process started and ended. */
  from: number;
  until: number;
}

export interface Trace {
  accesses: Access[];
  programs: Started[];
  /** Things that happened which facts cannot describe. */
  unknowns: string[];
  /** As a shell gives it: 128 and above for a signal. */
  status: number;
  /** Some process got SIGKILL, which is how the kernel reclaims memory. */
  killed: boolean;
  cpuMs: number;
  peakBytes: number;
}

export interface Finished extends Trace {
  /** Byte strings. */
  stdout: string;
  stderr: string;
  startedAt: number;
  ms: number;
}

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

/** Undefined when the report is cut short. */
export function parseReport(report: Buffer): Trace | undefined {
  const fields = report.toString().split('\0');
  let at = 0;
  const next = (): string => fields[at++] ?? '';
  const list = (): string[] => {
    const count = Math.max(0, Number(next()) || 0);
    at += count;
    return fields.slice(at - count, at);
  };
  const accesses: Access[] = [];
  const programs: Started[] = [];
  const unknowns = isUtf8(report) ? [] : ['uses a name that is not UTF-8'];
  let killed = false;
  while (at < fields.length) {
    const kind = next();
    if (kind === 'E') {
      const [pid, cwd, argv] = [Number(next()), next(), list()];
      const env = parseEnvironment(list());
      programs.push({ pid, cwd, argv, env, from: accesses.length, until: Number.POSITIVE_INFINITY });
    } else if (kind === 'Q') {
      const pid = Number(next());
      if (next() === '9') killed = true;
      for (const program of programs) if (program.pid === pid) program.until = Math.min(program.until, accesses.length);
    } else if (kind === 'U') {
      unknowns.push(next());
    } else if (kind === 'Z') {
      const [wait = 0, cpuMs = 0, peakKb = 0] = [next(), next(), next()].map(Number);
      const status = wait & 0x7f ? 128 + (wait & 0x7f) : wait >> 8;
      return at < fields.length
        ? { accesses, programs, unknowns, status, killed, cpuMs, peakBytes: peakKb * 1024 }
        : undefined;
    } else {
      accesses.push({ kind: kind as Access['kind'], path: next(), state: next() });
    }
  }
  return undefined;
}

export function parseEnvironment(assignments: string[]): Record<string, string> {
  const env: Record<string, string> = Object.create(null);
  for (const assignment of assignments) {
    const equals = assignment.indexOf('=');
    if (equals > 0) env[assignment.slice(0, equals)] ??= assignment.slice(equals + 1);
  }
  return env;
}

function stop(group: number): void {
  try {
    process.kill(-group, 'SIGKILL');
  } catch {
    // It has already ended.
  }
}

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
    const abort = (): void => stop(group);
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
      resolve({ ...trace, stdout: stdout.toString('latin1'), stderr: stderr.toString('latin1'), startedAt, ms });
    });
  });
}
