// What /proc tells of a client: the build that it belongs to, and when it ends.

import path from 'node:path';
import { LRUCache } from 'lru-cache';
import { memoized } from '../base/memoize.ts';
import { type RunningProcess, readProc, readProcLink, runningProcess } from '../base/processes.ts';
import type { Origin } from './format.ts';

/** Unlike a pid, the id is not used again. */
type Process = RunningProcess & { id: string };

/** Recorded with an origin, so that src/report/spans.ts can find the script that drives a build. */
type Ancestry = Required<Pick<Origin, 'ancestors' | 'callers'>>;

const BUILD_TOOL = /^(g?make|ninja(-build)?|samu|n2|cmake|meson|scons|bazel|xmake|cargo|pip[\d.]*|uv|setup\.py)$/;
const SHELL = /^((ba|da|a|z|m?k|t?c)?sh|fish)$/;
const COMMAND_RUNNER = /^(env|time|timeout|nice|xargs|flock|ccache)$/;
const OTHER_CACHE = /^(s?ccache|buildcache|cachepot)$/;
const MAX_ANCESTORS = 8;
const POLL_MS = 40;
const MAX_WATCHED = 1024;

function processOf(pid: number): Process | undefined {
  const running = runningProcess(pid);
  return running && { ...running, id: `${pid}.${running.startedAt}` };
}

/** Takes an id from an `Ancestry`. */
export const isRunning = (id: string): boolean => processOf(Number.parseInt(id, 10))?.id === id;

/** Empty once the process has ended. */
const argumentsOf = ({ pid }: Process): string[] => readProc(pid, 'cmdline').split('\0').slice(1, -1);

const readsTerminal = ({ pid }: Process): boolean => /^\/dev\/(pts|tty)/.test(readProcLink(pid, 'fd/0'));

/** Python's build tools run under the interpreter's name. */
function buildToolOf(process: Process): string | undefined {
  if (BUILD_TOOL.test(process.name)) return process.name;
  if (!process.name.startsWith('python')) return undefined;
  const script = path.basename(argumentsOf(process).find((arg) => !arg.startsWith('-')) ?? '');
  return BUILD_TOOL.test(script) ? script : undefined;
}

function isInteractiveShell(process: Process): boolean {
  if (!SHELL.test(process.name)) return false;
  const args = argumentsOf(process);
  if (args.some((arg) => /^-[a-z]*c$/.test(arg))) return false;
  return args.includes('-i') || (args.every((arg) => arg.startsWith('-')) && readsTerminal(process));
}

/** True of `sh -c`, of programs such as `time`, and of a fork, such as a subshell or a pool's worker. */
function passesCommandOn(process: Process, parent: Process | undefined): boolean {
  if (COMMAND_RUNNER.test(process.name)) return true;
  const args = argumentsOf(process);
  if (SHELL.test(process.name) && args[0] === '-c') return true;
  return process.name === parent?.name && args.join('\0') === argumentsOf(parent).join('\0');
}

/** The ancestry of `id`, from that of its parent. */
function below({ ancestors, callers }: Ancestry, id: string, passesOn: boolean): Ancestry {
  return { ancestors: [id, ...ancestors].slice(0, MAX_ANCESTORS), callers: passesOn ? callers + 1 : 1 };
}

/** What the calls under a process have in common. `build` is the run of the outermost build tool at or above it. */
type Lineage = Ancestry & { build?: Origin };

const NO_LINEAGE: Lineage = { ancestors: [], callers: 0 };
/** `exec` keeps the id, but changes what the process is. */
const keyOf = ({ id, name }: Process): string => `${id} ${name}`;

export class Origins {
  readonly #known = new LRUCache<string, Lineage>({ max: 512 });

  /** `tool` names a client that is a build tool itself. */
  of(pid: number, tool?: string): Origin {
    const client = processOf(pid);
    const parent = client && processOf(client.parent);
    const { build, ...ancestry } = client ? this.#ofClient(client, parent, tool) : NO_LINEAGE;
    const cache = parent && OTHER_CACHE.test(parent.name) ? { cacheInFront: parent.name } : {};
    return { ...(build ?? { id: `session ${client?.session}` }), ...ancestry, ...cache };
  }

  /** One process may build many times, as with `--watch`. */
  restart(pid: number, tool: string): void {
    const client = processOf(pid);
    if (!client) return;
    const lineage = this.#ofClient(client, processOf(client.parent), tool);
    if (lineage.build?.id.startsWith(client.id))
      this.#known.set(keyOf(client), { ...lineage, build: { id: `${client.id}.${Date.now()}`, tool } });
  }

  /** The client counts among its own callers, because a shell may `exec` its last command. */
  #ofClient(client: Process, parent: Process | undefined, tool: string | undefined): Lineage {
    const known = this.#known.get(keyOf(client));
    if (known?.build) return known;
    const above = this.#lineageOf(parent);
    if (above.build) return above;
    const own = below(above, client.id, true);
    if (!tool) return own;
    const lineage = { ...own, build: { id: client.id, tool } };
    this.#known.set(keyOf(client), lineage);
    return lineage;
  }

  #lineageOf(process: Process | undefined): Lineage {
    if (!process) return NO_LINEAGE;
    return memoized(this.#known, keyOf(process), () => this.#readLineage(process));
  }

  #readLineage(process: Process): Lineage {
    const parent = processOf(process.parent);
    const above = this.#lineageOf(parent);
    if (above.build) return above;
    if (isInteractiveShell(process)) return NO_LINEAGE;
    const own = below(above, process.id, passesCommandOn(process, parent));
    const tool = buildToolOf(process);
    return tool ? { ...own, build: { id: process.id, tool } } : own;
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
