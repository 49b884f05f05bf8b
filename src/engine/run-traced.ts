// Runs a program under native/trace.c.
import { stoppedBy } from '../base/aborts.ts';
import type { Environment } from '../base/files.ts';
import { signalIfRunning } from '../base/processes.ts';
import { bytesIn } from '../base/roots.ts';
import { type Finished, parseReport, type Trace } from '../inputs/trace.ts';
import { Bypass } from './bypass.ts';
import { countUnreaped, startTracer } from './spawner.ts';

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
  /** In place of starting `argv`, the tracer adopts a child of this parked process: PARENT_VARIABLE in native/parking.h. */
  parent?: string;
  signal: AbortSignal;
  onStart(group: number): void;
}

const MAX_OUTPUT_BYTES = 32 << 20;
const ADOPTION = /^F\0\d+\0(\d+)\0/;

const killedTrace = (): Trace => ({
  accesses: [],
  programs: [],
  unknowns: [],
  status: 137,
  killed: true,
  cpuMs: 0,
  peakBytes: 0,
});

/** A tracer and its program. */
export class TracedProcess {
  hasEnded = false;
  /** The process that the tracer has adopted. */
  adopted: number | undefined;
  readonly #adopts: boolean;
  #group: number | undefined;
  #wasKilled = false;
  /** Standard output, standard error and the report, since they were last taken. */
  #streams: Buffer[][] = [[], [], []];
  #bytes = 0;
  /** The CPU time in the parts that were taken before the end. */
  readonly #taken = { programMs: 0, tracerMs: 0 };
  #onChange = (): void => {};

  constructor({ tracer, argv, cwd, env, umask, columns, folder, caller, parent, onStart }: Omit<Launch, 'signal'>) {
    this.#adopts = parent !== undefined;
    const args = [folder, String(umask), String(columns ?? -1), String(caller ?? 0), ...argv];
    startTracer(
      tracer,
      args,
      cwd,
      { ...env, KILN_PARKED_PARENT: parent },
      {
        started: (pid) => {
          this.#group = pid;
          if (this.#wasKilled) this.kill();
          else if (!parent) onStart(pid);
        },
        wrote: (descriptor, bytes) => {
          this.#bytes += bytes.length;
          if (this.#bytes > MAX_OUTPUT_BYTES) this.kill();
          else this.#streams[descriptor - 1]?.push(bytes);
          const [, child] = (parent && descriptor === 3 && !this.adopted && ADOPTION.exec(bytes.toString())) || [];
          if (child) {
            this.adopted = Number(child);
            onStart(this.adopted);
          }
          this.#onChange();
        },
        ended: (killed) => {
          this.hasEnded = true;
          this.#wasKilled = killed;
          // The kernel counts a program's time for a tracer that started it and has waited for it.
          countUnreaped(-this.#taken.tracerMs - (killed || parent ? 0 : this.#taken.programMs));
          this.#onChange();
        },
      },
    );
  }

  kill(): void {
    if (this.hasEnded) return;
    this.#wasKilled = true;
    // The tracer may not lead its group yet.
    if (this.#group) for (const pid of [this.#group, -this.#group]) signalIfRunning(pid, 'SIGKILL');
  }

  /** Waits for the end, or until every stream ends in `token`. */
  async take(token?: string): Promise<Finished> {
    const startedAt = Date.now();
    const endsInToken = (chunks: Buffer[]): boolean =>
      token !== undefined && Buffer.concat(chunks.slice(-token.length)).subarray(-token.length).toString() === token;
    await new Promise<void>((resolve) => {
      this.#onChange = (): void => {
        if (this.hasEnded || this.#streams.toReversed().every(endsInToken)) resolve();
      };
      this.#onChange();
    });
    this.#onChange = (): void => {};
    if (this.#bytes > MAX_OUTPUT_BYTES) throw new Bypass('too much output');
    const end = this.hasEnded || !token ? undefined : -token.length;
    const streams = this.#streams.map((chunks) => Buffer.concat(chunks).subarray(0, end));
    const [stdout, stderr, report] = streams as [Buffer, Buffer, Buffer];
    [this.#streams, this.#bytes] = [[[], [], []], 0];
    const diedAtStop = token !== undefined && report.includes(`\0${token}`);
    const cutShort = this.#wasKilled && this.#group ? killedTrace() : undefined;
    const trace = diedAtStop ? killedTrace() : (parseReport(report) ?? cutShort);
    if (!trace) throw new Bypass('tracing is not allowed here', stderr.toString().trim());
    const { cpuMs, tracerMs = 0 } = trace;
    // The last record has the program's whole time.
    if (this.hasEnded) {
      trace.cpuMs = Math.max(0, cpuMs - this.#taken.programMs);
      if (this.#adopts) countUnreaped(trace.cpuMs);
    } else {
      this.#taken.programMs += cpuMs;
      this.#taken.tracerMs += tracerMs;
      countUnreaped(cpuMs + tracerMs);
    }
    return { ...trace, stdout: bytesIn(stdout), stderr: bytesIn(stderr), startedAt, ms: Date.now() - startedAt };
  }
}

export function runTraced({ signal, ...launch }: Launch): Promise<Finished> {
  signal.throwIfAborted();
  const traced = new TracedProcess(launch);
  return stoppedBy(signal, () => traced.kill(), traced.take());
}
