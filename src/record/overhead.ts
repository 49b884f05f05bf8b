// The CPU time that Kiln spends besides its steps, handed out to calls so that each millisecond is charged once.
import { readIfPresent } from '../base/files.ts';
import { statFields } from '../base/processes.ts';

const TICK_MS = 10;

/** The CPU time of this process's children that have ended, and of theirs. */
function childrenMs(): number {
  const [user, system] = statFields('self').slice(13);
  return (Number(user) + Number(system)) * TICK_MS;
}

export class Overhead {
  #chargedMs = 0;
  #chargedChildrenMs = 0;

  /** A step has ended on this machine, and its call is charged for it. */
  exclude(stepMs: number): void {
    this.#chargedChildrenMs += stepMs;
  }

  /**
   * What the server has spent since the last call ended: its start, and children such as stopped steps and the
   * compile of the tracer, are included. With calls side by side some of that was spent for the others, but the
   * sum over a build is right. `client` is the pid of a client that exists only for this call.
   */
  take(client?: number): number {
    const { user, system } = process.cpuUsage();
    const server = (user + system) / 1000 - this.#chargedMs;
    const children = Math.max(0, childrenMs() - this.#chargedChildrenMs);
    this.#chargedMs += server;
    this.#chargedChildrenMs += children;
    const clientNs = client && Number.parseInt(String(readIfPresent(`/proc/${client}/schedstat`)), 10);
    return server + children + (clientNs || 0) / 1e6;
  }
}
