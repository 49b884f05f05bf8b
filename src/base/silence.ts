// Tells one of Kiln's own processes that hangs from one that is slow on a loaded machine. A healthy one answers every
// second, however long its compiles take. native/client/main.c judges a server by the same limits.
import { isRunnable, runningProcess } from './processes.ts';

const HUNG_ASLEEP_MS = 5000;
const HUNG_MS = 120_000;

/**
 * The time since a process last answered, and what it did with that time. The time is counted in looks, not by the
 * clock, so that a watcher which was itself suspended blames nobody.
 */
export class Silence {
  ms = 0;
  asleepMs = 0;
  /** Only the present stretch counts. */
  suspendedMs = 0;
  cpuMs = 0;
  #firstCpuMs: number | undefined;

  /** `elapsedMs` is the time between looks. The process id is undefined for a process that cannot be seen. */
  look(pid: number | undefined, elapsedMs: number): void {
    this.ms += elapsedMs;
    const now = pid === undefined ? undefined : runningProcess(pid);
    if (!now) return;
    this.#firstCpuMs ??= now.cpuMs;
    this.cpuMs = now.cpuMs - this.#firstCpuMs;
    this.suspendedMs = now.isSuspended ? this.suspendedMs + elapsedMs : 0;
    if (!isRunnable(now.pid)) this.asleepMs += elapsedMs;
  }

  /** `allowedCpuMs` is the longest that the process may compute without answering. */
  isHung(allowedCpuMs: number): boolean {
    return this.asleepMs >= HUNG_ASLEEP_MS || this.cpuMs >= allowedCpuMs || this.ms >= HUNG_MS;
  }
}
