// The tracer's report (native/tracer.h): which programs ran, and which paths they used.
import { isUtf8 } from 'node:buffer';
import type { BigIntStats } from 'node:fs';
import type { ByteString } from '../base/roots.ts';

/** Every step's private folder goes by this one name, so that temporary paths never vary. */
export const HERE = '/proc/self/fd/200/tmpxft_kiln';

export interface Access {
  /** read, run, stat, readlink, list, write, a named pipe, or a remark. */
  kind: 'r' | 'x' | 's' | 'l' | 'd' | 'w' | 'p' | 'u';
  path: string;
  /**
   * `-` absent, `d` folder, `?` special, else inode, size and ctime. For a readlink, `>` and the
   * target; for a listing, each name after a `/`; for a write, `-` or `KEEPS_CONTENT`.
   */
  state: string;
  /** For a read: the process that made it. */
  pid?: number;
}

/** The file was opened for writing, but neither emptied nor required to be new. */
export const KEEPS_CONTENT = '+';

/** The `state` of a file. */
export function stateOf({ ino, size, ctimeNs }: BigIntStats): string {
  return `${ino} ${size} ${ctimeNs / 1_000_000_000n} ${ctimeNs % 1_000_000_000n}`;
}

export interface Started {
  pid: number;
  cwd: string;
  /** The real path of the binary. For a script, that of its interpreter. */
  executable: string;
  argv: string[];
  env: Record<string, string>;
  /** The program that started this one, or that this one replaced in its process. */
  parent?: Started | undefined;
  /** How many accesses had been made when the process started and ended. */
  from: number;
  until: number;
}

export interface Trace {
  accesses: Access[];
  programs: Started[];
  /** Things that happened which facts cannot describe. */
  unknowns: string[];
  /** The paths in the private folder that it used. Only for a program that may be parked. */
  privatePaths?: string[];
  /** As a shell gives it: 128 and above for a signal. */
  status: number;
  /** Some process got SIGKILL, which is how the kernel reclaims memory, and not from the tracer. */
  killed: boolean;
  cpuMs: number;
  /** The CPU time of the tracer itself. */
  tracerMs?: number;
  peakBytes: number;
}

export interface Finished extends Trace {
  stdout: ByteString;
  stderr: ByteString;
  startedAt: number;
  ms: number;
  /** Set if it went on from a parked front end. `cpuMs` leaves out `skippedMs`, which an earlier run spent from `startedAt` on. */
  resumed?: { skippedMs: number; fromEarlierCall: boolean; startedAt: number };
}

/** A process from its creation or an exec to its next exec. Until its first exec it has no program of its own. */
interface Image {
  program?: Started;
  from?: Image | undefined;
}

/** Links each program to its parent. A child's records may come before the record of its creation. */
class ProcessTree {
  readonly #processes = new Map<number, { first: Image; current: Image; programs: Started[] }>();
  readonly #images: Image[] = [];

  forked(pid: number, child: number): void {
    this.#process(child).first.from ??= this.#process(pid).current;
  }

  started(program: Started): void {
    const process = this.#process(program.pid);
    process.current = { program, from: process.current };
    process.programs.push(program);
    this.#images.push(process.current);
  }

  ended(pid: number, accesses: number): void {
    const { programs } = this.#process(pid);
    for (let at = programs.length - 1; programs[at]?.until === Number.POSITIVE_INFINITY; at--)
      (programs[at] as Started).until = accesses;
  }

  /** In the order in which they started. */
  programs(): Started[] {
    const owners = new Map<Image, Started | undefined>();
    return this.#images.map((image) => {
      const passed: Image[] = [];
      let above = image.from;
      for (; above && !owners.has(above) && !above.program; above = above.from) {
        owners.set(above, undefined);
        passed.push(above);
      }
      // Only a program that started earlier can be a parent.
      const parent = above && owners.get(above);
      for (const one of passed) owners.set(one, parent);
      owners.set(image, image.program);
      return Object.assign(image.program as Started, { parent });
    });
  }

  #process(pid: number): { first: Image; current: Image; programs: Started[] } {
    const first = {};
    const process = this.#processes.get(pid) ?? { first, current: first, programs: [] };
    this.#processes.set(pid, process);
    return process;
  }
}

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
  const tree = new ProcessTree();
  const unknowns = isUtf8(report) ? [] : ['uses a name that is not UTF-8'];
  const privatePaths: string[] = [];
  let gotSigkill = false;
  let writeFailed = false;
  let tracerMs = 0;
  let reader = 0;
  while (at < fields.length) {
    const kind = next();
    if (kind === 'E') {
      const [pid, cwd, executable, argv] = [Number(next()), next(), next(), list()];
      const env = parseEnvironment(list());
      tree.started({ pid, cwd, executable, argv, env, from: accesses.length, until: Number.POSITIVE_INFINITY });
    } else if (kind === 'F') {
      tree.forked(Number(next()), Number(next()));
    } else if (kind === 'Q') {
      tree.ended(Number(next()), accesses.length);
      if (next() === '9') gotSigkill = true;
    } else if (kind === 'N') {
      writeFailed = true;
    } else if (kind === 'R') {
      reader = Number(next());
    } else if (kind === 'r') {
      accesses.push({ kind, path: next(), state: next(), pid: reader });
    } else if (kind === 'T') {
      tracerMs = Number(next()) || 0;
    } else if (kind === 'P') {
      privatePaths.push(next());
    } else if (kind === 'U') {
      unknowns.push(next());
    } else if (kind === 'Z') {
      const [wait = 0, cpuMs = 0, peakKb = 0] = [next(), next(), next()].map(Number);
      const status = wait & 0x7f ? 128 + (wait & 0x7f) : wait >> 8;
      const killed = gotSigkill && !writeFailed && !accesses.some((access) => access.kind === 'p');
      const seen = { accesses, programs: tree.programs(), unknowns, privatePaths };
      return at < fields.length ? { ...seen, status, killed, cpuMs, tracerMs, peakBytes: peakKb * 1024 } : undefined;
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
