// The input root: the local files that one step is given on a worker. Paths are resolved as the kernel resolves them,
// and every folder and symbolic link on the way is included, so each spelling of a path works there too.
import fs from 'node:fs';
import path from 'node:path';
import { attempt } from '../base/errors.ts';
import { listIfPresent, under } from '../base/files.ts';
import { FOLDER } from '../inputs/file-cache.ts';
import { stateOf } from '../inputs/trace.ts';

/** How a step uses a path: `look` is a stat, `read` is reading or executing, `list` is reading a folder's names. */
export type Need = 'look' | 'read' | 'list';

export interface Entry {
  /** The real path of the entry: no folder in it is a symbolic link. */
  path: string;
  kind: 'file' | 'folder' | 'link' | 'special';
  /** The target of a symbolic link, else empty. */
  target: string;
  mode: number;
  size: number;
  mtimeNs: bigint;
  ctimeMs: number;
  /** The state that a local trace would record for this path. */
  state: string;
}

const MAX_LINKS = 40;

/** Paths in /proc, /sys and /dev (except /dev/shm) are the worker's own. native/tracer.h has the same rule. */
export function isOfTheKernel(file: string): boolean {
  return /^\/(proc|sys|dev)\/(?!shm)/.test(file);
}

function lookAt(file: string): Entry | undefined {
  const stats = fs.lstatSync(file, { bigint: true, throwIfNoEntry: false });
  if (!stats) return undefined;
  const kind = stats.isFile() ? 'file' : stats.isDirectory() ? 'folder' : stats.isSymbolicLink() ? 'link' : 'special';
  return {
    path: file,
    kind,
    target: kind === 'link' ? fs.readlinkSync(file) : '',
    mode: Number(stats.mode & 0o777n),
    size: Number(stats.size),
    mtimeNs: stats.mtimeNs,
    ctimeMs: Number(stats.ctimeMs),
    state: kind === 'folder' ? FOLDER : stateOf(stats),
  };
}

export class InputRoot {
  /** A folder comes before what is in it. */
  readonly entries = new Map<Entry, Need>();
  readonly #seen = new Map<string, Entry | undefined>();

  constructor(private readonly cwd: string) {
    this.add(cwd, 'look');
  }

  /** Adds a path and everything needed to resolve it. Returns the entry that it resolves to, if any. */
  add(spelled: string, need: Need): Entry | undefined {
    if (isOfTheKernel(spelled)) return undefined;
    const { way, end } = this.#follow(spelled, true);
    for (const entry of way) if (!this.entries.has(entry) && isOrdinary(entry)) this.entries.set(entry, 'look');
    if (!end || !isOrdinary(end) || !needsContent(end, need)) return end;
    this.entries.set(end, need);
    if (need === 'list') for (const name of listIfPresent(end.path)) this.add(under(end.path, name), 'look');
    return end;
  }

  /**
   * Resolves a path locally. `same` says whether the input root gives the worker the same result. With `followed`
   * false, a final symbolic link is not followed.
   */
  compare(spelled: string, need: Need, followed = true): { end: Entry | undefined; same: boolean } {
    const { way, end } = this.#follow(spelled, followed);
    const enough = !end || !needsContent(end, need) || this.entries.get(end) === need;
    return { end, same: !end || (enough && way.every((entry) => this.entries.has(entry))) };
  }

  #follow(spelled: string, followed: boolean): { way: Entry[]; end: Entry | undefined } {
    const way: Entry[] = [];
    const rest = under(this.cwd, spelled).split('/').reverse();
    let [at, links] = ['/', 0];
    for (let name = rest.pop(); name !== undefined; name = rest.pop()) {
      if (name === '..') at = path.dirname(at);
      if (name === '..' || name === '.' || name === '') continue;
      const entry = this.#entry(under(at, name));
      if (!entry) return { way, end: undefined };
      way.push(entry);
      if (entry.kind === 'link' && (followed || rest.length > 0)) {
        if (++links > MAX_LINKS) return { way, end: undefined };
        rest.push(...entry.target.split('/').reverse());
        if (entry.target.startsWith('/')) at = '/';
      } else if (rest.length > 0 && entry.kind !== 'folder') {
        return { way, end: undefined };
      } else {
        at = entry.path;
      }
    }
    return { way, end: this.#entry(at) };
  }

  #entry(file: string): Entry | undefined {
    if (!this.#seen.has(file))
      this.#seen.set(
        file,
        attempt(() => lookAt(file)),
      );
    return this.#seen.get(file);
  }
}

function isOrdinary({ path: file, kind }: Entry): boolean {
  return file !== '/' && kind !== 'special';
}

/** Whether `need` requires the entry's content (a file's bytes, a folder's names) and not just its existence. */
function needsContent({ kind }: Entry, need: Need): boolean {
  return kind === 'folder' ? need === 'list' : need === 'read';
}
