// The CPU time that one of Kiln's processes spends besides its steps, handed out so that each millisecond is charged once.
import { cpuTimesOf } from '../base/processes.ts';
import { spawnersMs } from '../engine/spawner.ts';

export class Overhead {
  #chargedMs = 0;
  #chargedChildrenMs = 0;

  /** The main process's children are workers, which charge their own time. */
  constructor(private readonly withChildren: boolean) {}

  /** A step has ended on this machine, and its call is charged for it. */
  exclude(stepMs: number): void {
    this.#chargedChildrenMs += stepMs;
  }

  /**
   * What this process has spent since the last call ended: its start, and children such as stopped steps and the
   * compile of the tracer, are included. With calls side by side some of that was spent for the others, but the
   * sum over a build is right.
   */
  take(): number {
    const { user, system } = process.cpuUsage();
    const own = (user + system) / 1000 - this.#chargedMs;
    const children = this.withChildren
      ? Math.max(0, cpuTimesOf('self').childrenMs + spawnersMs() - this.#chargedChildrenMs)
      : 0;
    this.#chargedMs += own;
    this.#chargedChildrenMs += children;
    return own + children;
  }
}
