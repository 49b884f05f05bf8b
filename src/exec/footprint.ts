// Replays a trace, to tell what the work found on disk from what it put there itself. Only the first is an input.
import path from 'node:path';
import { Bypass } from '../engine/bypass.ts';
import { isExempt } from '../inputs/exempt.ts';
import { ABSENT, FOLDER } from '../inputs/file-cache.ts';
import { EVENT, isFileState } from '../inputs/watch-report.ts';
import type { Places } from './places.ts';
import { forcedRemovalOf, makesParents, overwriterOf, type Program, type ProgramEvent } from './programs.ts';
import { INPUT_CHANGED, UNWATCHED } from './rpc.ts';

/** What the work learnt of a path before it changed it. */
export interface Sighting {
  state: string;
  /** `stat` shows a size and a time, which stand for the content. */
  depth: typeof KIND | typeof STATUS | typeof CONTENT;
  /** It would have told a link from its target. */
  exact: boolean;
}
export const [KIND, STATUS, CONTENT] = [0, 1, 2] as const;

export interface Listing {
  folder: string;
  entries: string[];
  /** The names that the work had made or removed by then. */
  ignored: string[];
  modulesOnly: boolean;
}

const GPU = /^\/dev\/(nvidia|kfd$|dri\/)/;
const NAME_SERVICE = /^(\/var)?\/(run\/(nscd|systemd)|lib\/sss)\/|^\/dev\/log$|^@kiln-/;
const DEPTHS: Partial<Record<ProgramEvent['kind'], Sighting['depth']>> = {
  ...{ [EVENT.read]: CONTENT, [EVENT.start]: CONTENT, [EVENT.stat]: STATUS, [EVENT.lstat]: STATUS },
  ...{ [EVENT.probe]: KIND, [EVENT.pass]: KIND },
};

export class Footprint {
  readonly seen = new Map<string, Sighting>();
  readonly listings: Listing[] = [];
  readonly variables = new Set<string>();
  /** The state of each file before the work first changed it in place. */
  readonly edited = new Map<string, string>();
  /** The folders that it made sure of, each with its state before. `asks` is set if the program may act on that. */
  readonly ensured = new Map<string, { state: string; asks: boolean }>();
  /** The paths that it removed or moved away, but for those that it had made under a name that had to be new. */
  readonly removed = new Set<string>();
  /** What it created under a name that had to be new. */
  readonly created = new Set<string>();
  /** The outputs that it removes whatever they hold, each with whether a folder goes too. */
  readonly cleared = new Map<string, boolean>();
  /** The paths whose mode it may have set itself. */
  readonly chmodded = new Set<string>();
  /** The files that it put a new one in the place of, whatever was there. */
  readonly replaced = new Set<string>();
  /** The files that it read after writing them. */
  readonly readBack = new Set<string>();
  asksForProcessor = false;
  /** All that is at or under these paths is the work's own. */
  readonly #own = new Set<string>();
  readonly #changedNames = new Map<string, Set<string>>();
  readonly #overwritten = new Map<string, Set<Program | 'compiler'>>();

  /** `isInPlainOutput` is for the outputs that are no globs. */
  constructor(
    events: readonly ProgramEvent[],
    private readonly places: Places,
    private readonly isInPlainOutput: (file: string) => boolean,
  ) {
    for (const [at, { kind, pid, path: file, program }] of events.entries()) {
      const writer = (kind === EVENT.overwrite || kind === EVENT.create) && overwriterOf(program);
      const before = events[at - 1];
      const movesFolder = before?.kind === EVENT.move && before.state[0] === FOLDER;
      const isNew =
        kind === EVENT.remove || (kind === EVENT.create && program.name !== 'cp') || before?.kind === EVENT.move;
      if (isNew || (kind === EVENT.overwrite && (pid < 0 || writer === 'compiler'))) this.replaced.add(file);
      if (kind === EVENT.edit || (before?.kind === EVENT.move && this.chmodded.has(before.path)))
        this.chmodded.add(file);
      if (writer && !movesFolder) this.#overwritten.set(file, (this.#overwritten.get(file) ?? new Set()).add(writer));
    }
    for (const event of events) this.#replay(event.state[0] === FOLDER ? { ...event, state: FOLDER } : event);
  }

  isOwn(file: string): boolean {
    for (let end = file.length; end > 0; end = file.lastIndexOf('/', end - 1))
      if (this.#own.has(file.slice(0, end))) return true;
    return false;
  }

  /** Whether the work wrote to the path in any way. */
  changed(file: string): boolean {
    return this.isOwn(file) || this.edited.has(file);
  }

  #replay(event: ProgramEvent): void {
    const { kind, path: file, state, origin, program } = event;
    if (kind === EVENT.unknown) throw new Bypass(UNWATCHED, file);
    if (kind === EVENT.variable) this.variables.add(file);
    if (kind === EVENT.variable || kind === EVENT.end || !file || this.places.isKilns(file)) return;
    if (kind === EVENT.connect) {
      if (this.#own.has(file) || this.isOwn(file) || NAME_SERVICE.test(file)) return;
      throw new Bypass(UNWATCHED, `it has work done through the socket ${file}`);
    }
    if (kind === EVENT.read && state !== ABSENT && GPU.test(file)) throw new Bypass(UNWATCHED, 'it uses a GPU');
    if (kind === EVENT.read && file === '/proc/cpuinfo') this.asksForProcessor = true;
    if (isExempt({ kind: 'r', path: file, state: state[0] === '>' || kind === EVENT.list ? '?' : state })) return;
    this.places.noteOrigin(file, origin);
    if (this.#clears(event)) return;
    if (this.isOwn(file)) {
      if (kind === EVENT.read) this.readBack.add(file);
      if ((kind === EVENT.remove || kind === EVENT.move) && this.#own.has(file)) this.#noteRemoved(file);
      return;
    }
    const writer = this.#overwritten.has(file) && overwriterOf(program);
    const isHarmless = Boolean(writer && this.#overwritten.get(file)?.has(writer) && state !== FOLDER);
    const depth = DEPTHS[kind];
    if (depth === undefined) this.#change(event, isHarmless);
    else if (!isHarmless || depth === CONTENT || kind === EVENT.pass)
      this.#see(file, state, depth, kind === EVENT.lstat);
  }

  /** `rm -f` of an output has one effect whatever it finds. */
  #clears({ kind, path: file, program }: ProgramEvent): boolean {
    if (kind === EVENT.pass || kind === EVENT.start || kind === EVENT.read) return false;
    const removal = forcedRemovalOf(program, file);
    if (!removal || !this.isInPlainOutput(file)) return false;
    this.cleared.set(file, removal.recursive || (this.cleared.get(file) ?? false));
    this.#take(file);
    return true;
  }

  #change({ kind, path: file, state, program }: ProgramEvent, isHarmless: boolean): void {
    if (kind === EVENT.list || kind === EVENT.findModules) {
      this.#list(file, state.split('/').slice(1), kind === EVENT.findModules);
    } else if (kind === EVENT.edit) {
      if (!this.edited.has(file)) this.edited.set(file, state);
      if (state === ABSENT) this.#noteChangedName(file);
    } else if (kind === EVENT.mkdirPrivate && this.places.isTemporaryFolder(path.dirname(file))) {
      this.created.add(file);
      this.#take(file);
    } else if (kind === EVENT.mkdir || kind === EVENT.mkdirPrivate) {
      // `mkdir` fails on a folder that exists, and scripts test for that.
      if (program.name === 'mkdir' && !makesParents(program)) this.#see(file, state, KIND);
      if (!this.ensured.has(file)) this.ensured.set(file, { state, asks: !makesParents(program) });
      this.#noteChangedName(file);
    } else if (kind === EVENT.remove || kind === EVENT.move) {
      const wasThere = state === FOLDER && this.ensured.get(file)?.state !== ABSENT;
      if (kind === EVENT.move && wasThere) throw new Bypass(UNWATCHED, `it moves the folder ${file}`);
      if (state === FOLDER) this.#list(file, [], false);
      if (kind === EVENT.move || !isHarmless) this.#see(file, state, kind === EVENT.move ? CONTENT : KIND, true);
      this.#noteRemoved(file);
      this.#take(file);
    } else {
      if (kind === EVENT.create && !isHarmless) this.created.add(file);
      this.#take(file);
    }
  }

  #see(file: string, now: string, depth: Sighting['depth'], exact = false): void {
    if (this.ensured.has(file)) return;
    const state = this.edited.get(file) ?? now;
    const known = this.seen.get(file) ?? { state, depth, exact };
    // Only the existence of a file that was probed matters, however often it is written meanwhile.
    const isSame = known.state === state || (isFileState(state) && isFileState(known.state) && known.depth === KIND);
    if (!isSame) throw new Bypass(INPUT_CHANGED, file);
    this.seen.set(file, { state, depth: depth > known.depth ? depth : known.depth, exact: exact || known.exact });
  }

  #list(folder: string, entries: string[], modulesOnly: boolean): void {
    this.listings.push({ folder, entries, ignored: [...(this.#changedNames.get(folder) ?? [])].sort(), modulesOnly });
  }

  #take(file: string): void {
    this.#own.add(file);
    this.#noteChangedName(file);
  }

  #noteRemoved(file: string): void {
    if (!this.created.has(file)) this.removed.add(file);
  }

  #noteChangedName(file: string): void {
    const folder = path.dirname(file);
    this.#changedNames.set(folder, (this.#changedNames.get(folder) ?? new Set()).add(path.basename(file)));
  }
}
