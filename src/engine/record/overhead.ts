// The CPU time of Kiln's own processes, handed out to calls so that each millisecond is charged once.
import { readIfPresent } from '../../base/files.ts';

export class Overhead {
  #chargedMs = 0;

  /**
   * What the server has spent since the last call ended, its start included. With calls side by side
   * some of that was spent for the others, but the sum over a build is right. `client` is the pid of a
   * client that exists only for this call.
   */
  take(client?: number): number {
    const { user, system } = process.cpuUsage();
    const server = (user + system) / 1000 - this.#chargedMs;
    this.#chargedMs += server;
    const clientNs = client && Number.parseInt(String(readIfPresent(`/proc/${client}/schedstat`)), 10);
    return server + (clientNs || 0) / 1e6;
  }
}
