// The report of native/watch.c, which traces the work of `kiln exec` and of a Python `Step`. A record is five
// NUL-terminated fields: KIND PID PATH STATE ORIGIN. The server appends records for the work that it does for a traced client.
import { isUtf8 } from 'node:buffer';
import fs from 'node:fs';
import path from 'node:path';
import { tracerOf } from '../base/processes.ts';
import { ABSENT } from './file-cache.ts';
import { stateOf } from './trace.ts';

export const EVENT = {
  read: 'r',
  stat: 's',
  lstat: 'n',
  /** Only the kind of file was asked for, or a change to it failed. */
  probe: 'a',
  /** A link or a folder on the way to another path. */
  pass: 'l',
  /** STATE is `/`, then `d`, `f` or `l`, then the name, for each entry. */
  list: 'd',
  /** Python looked for modules in the folder. This is not in the tracer's own report. */
  findModules: 'i',
  overwrite: 'w',
  /** The call would have failed if the path had existed. */
  create: 'c',
  /** An append, a write in place, or a change of mode or time. */
  edit: 'e',
  mkdir: 'm',
  /** With mode 0700, as `mkdtemp` does. */
  mkdirPrivate: 'M',
  remove: 'u',
  /** The source of a rename. Its target follows. */
  move: 'v',
  connect: 'C',
  /** PATH is the parent's id. */
  fork: 'F',
  /** PATH is the binary. An `argument` follows for each word. */
  start: 'X',
  argument: 'A',
  /** PATH is the name of a variable that a nested call depends on. */
  variable: 'V',
  /** PATH is the reason why the report lacks something. With PID 0, the tracer has left. */
  unknown: 'U',
  end: 'Z',
} as const;

export interface WatchEvent {
  kind: (typeof EVENT)[keyof typeof EVENT];
  /** Negated in the records that the server adds for a client. */
  pid: number;
  /** Absolute and free of links, but for its last part. */
  path: string;
  /** Before the call: `-` absent, `d` and a folder's time, `>` and a link's target, `?` special, else `stateOf` a file. */
  state: string;
  /** The folder from which a relative name led to the path. Empty after an absolute name. */
  origin: string;
}

export interface Watcher {
  pid: number;
  report: string;
}

export const isFileState = (state: string): boolean => /^\d/.test(state);

export function stateAt(file: string): string {
  try {
    const stats = fs.lstatSync(file, { bigint: true, throwIfNoEntry: false });
    if (!stats) return ABSENT;
    if (stats.isSymbolicLink()) return `>${fs.readlinkSync(file)}`;
    return stats.isFile() ? stateOf(stats) : stats.isDirectory() ? 'd' : '?';
  } catch {
    return ABSENT;
  }
}

/** The `watch` that traces a process, if one does. */
export function watcherOf(client: number): Watcher | undefined {
  const tracer = tracerOf(client);
  return tracer?.isKilns ? { pid: tracer.pid, report: `/proc/${tracer.pid}/fd/3` } : undefined;
}

export function parseEvents(bytes: Buffer): WatchEvent[] {
  const fields = bytes.toString().split('\0');
  const events: WatchEvent[] = [];
  const mayBeMangled = !isUtf8(bytes);
  for (let at = 0; at + 5 < fields.length; at += 5) {
    const [kind, pid, file = '', state = '', origin = ''] = fields.slice(at, at + 5);
    const event = { kind: kind as WatchEvent['kind'], pid: Number(pid), path: file, state, origin };
    const isMangled =
      mayBeMangled && kind !== EVENT.argument && kind !== EVENT.list && (file + state).includes('\ufffd');
    events.push(isMangled ? { ...event, kind: EVENT.unknown, path: 'it uses a name that is not UTF-8' } : event);
  }
  return events;
}

/** Makes the events that the tracer would report if process `pid` did the work in `cwd` now. */
export class EventList {
  readonly events: WatchEvent[] = [];
  readonly #states = new Map<string, string>();

  constructor(
    private readonly pid: number,
    private readonly cwd: string,
  ) {}

  remark(kind: typeof EVENT.unknown | typeof EVENT.variable, text: string): void {
    this.events.push({ kind, pid: this.pid, path: text, state: '', origin: '' });
  }

  add(kind: WatchEvent['kind'], name: string): void {
    const { pid, events } = this;
    const follows = kind !== EVENT.overwrite && kind !== EVENT.remove && kind !== EVENT.mkdir;
    let origin = name.startsWith('/') ? '' : this.cwd;
    let file = origin || '/';
    const parts = name.split('/').filter(Boolean);
    for (let links = 0; parts.length > 0; ) {
      const part = parts.shift() ?? '';
      if (part === '..') events.push({ kind: EVENT.pass, pid, path: file, state: 'd', origin });
      file = path.join(file, part);
      const state = this.#stateAt(file);
      if (state === 'd' || (!follows && parts.length === 0)) continue;
      if (state[0] !== '>' || ++links > 40) break;
      events.push({ kind: EVENT.pass, pid, path: file, state, origin });
      parts.unshift(...state.slice(1).split('/').filter(Boolean));
      if (state[1] === '/') origin = '';
      file = state[1] === '/' ? '/' : path.dirname(file);
    }
    const state = this.#stateAt(file);
    if (kind !== EVENT.list && kind !== EVENT.findModules) events.push({ kind, pid, path: file, state, origin });
    else if (state !== 'd') events.push({ kind: EVENT.probe, pid, path: file, state, origin });
    else events.push({ kind, pid, path: file, state: ['', ...typedEntries(file)].join('/'), origin });
  }

  /** One write, so that no record of the tracer's lands inside these. */
  appendTo({ report }: Watcher): void {
    const fields = this.events.flatMap(({ kind, pid, path: file, state, origin }) => [kind, pid, file, state, origin]);
    fs.appendFileSync(report, fields.map((field) => `${field}\0`).join(''));
  }

  #stateAt(file: string): string {
    const state = this.#states.get(file) ?? stateAt(file);
    this.#states.set(file, state);
    return state;
  }
}

/** A folder's names, each after the letter of its type. None if it cannot be listed. */
export function typedEntries(folder: string): string[] {
  try {
    const entries = fs.readdirSync(folder, { withFileTypes: true });
    return entries.map((entry) => (entry.isDirectory() ? 'd' : entry.isSymbolicLink() ? 'l' : 'f') + entry.name);
  } catch {
    return [];
  }
}
