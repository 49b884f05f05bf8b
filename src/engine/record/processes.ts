// What /proc tells of a client: the build that it belongs to, and when it ends.

import { Lru } from '../../base/lru.ts';
import { type RunningProcess, runningProcess } from '../../base/processes.ts';
import type { Origin } from './format.ts';

/** Unlike a pid, the id is not used again. */
type Process = RunningProcess & { id: string };

const BUILD_TOOL = /^(g?make|ninja(-build)?|samu|n2|cmake|meson|scons|bazel|xmake|cargo|pip[\d.]*|uv)$/;
const POLL_MS = 40;
const MAX_WATCHED = 1024;

function processOf(pid: number): Process | undefined {
  const running = runningProcess(pid);
  return running && { ...running, id: `${pid}.${running.startedAt}` };
}

export class Origins {
  /** The outermost build tool at or above each process that was seen; false for none. */
  readonly #known = new Lru<string, Origin | false>(512);

  /** `tool` names a client that is a build tool itself. */
  of(pid: number, tool?: string): Origin {
    const client = processOf(pid);
    return (client && this.#above(client, tool)) || { id: `session ${client?.session}` };
  }

  /** One process may build many times, as with `--watch`. */
  restart(pid: number, tool: string): void {
    const client = processOf(pid);
    if (client && this.of(pid, tool).id.startsWith(client.id))
      this.#known.set(client.id, { id: `${client.id}.${Date.now()}`, tool });
  }

  #above(process: Process, ownName?: string): Origin | false {
    const known = this.#known.get(process.id);
    if (known || (known === false && !ownName)) return known;
    const parent = processOf(process.parent);
    const tool = ownName ?? (BUILD_TOOL.test(process.name) ? process.name : undefined);
    return this.#known.set(process.id, (parent && this.#above(parent)) || (tool ? { id: process.id, tool } : false));
  }
}

/** A client that is declined becomes the plain compiler, so its end gives the time that the bypass cost. */
export class Exits {
  readonly #watched = new Set<{ pid: number; id: string; at: number; ended(startedAt: number): void }>();
  #timer: NodeJS.Timeout | undefined;

  watch(pid: number, ended: (startedAt: number) => void): void {
    const id = this.#watched.size < MAX_WATCHED ? processOf(pid)?.id : undefined;
    if (!id) return;
    this.#watched.add({ pid, id, at: Date.now(), ended });
    this.#timer ??= setInterval(() => this.poll(), POLL_MS).unref();
  }

  poll(): void {
    for (const watched of this.#watched) {
      const now = processOf(watched.pid);
      const runs = now?.id === watched.id;
      // Under its own name the C client has yet to start the compiler.
      if (runs && now.name === 'client') watched.at = Date.now();
      if (runs) continue;
      this.#watched.delete(watched);
      watched.ended(watched.at);
    }
    if (this.#watched.size > 0) return;
    clearInterval(this.#timer);
    this.#timer = undefined;
  }
}
