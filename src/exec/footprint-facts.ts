// Turns a footprint into the facts under which the work would do the same again.
import fs from 'node:fs';
import path from 'node:path';
import { fileHolds, isInside, readRange, under } from '../base/files.ts';
import { DIST } from '../base/install.ts';
import type { MaskedPath } from '../base/roots.ts';
import { Bypass } from '../engine/bypass.ts';
import { digestOfEntries, digestOfModules } from '../inputs/command-facts.ts';
import { addFact, eachFact, type Fact, type FactKind, type Facts, factName, InputResolver } from '../inputs/facts.ts';
import { ABSENT, FOLDER, PRESENT, UNREADABLE } from '../inputs/file-cache.ts';
import { EVENT, isFileState, stateAt } from '../inputs/watch-report.ts';
import { withoutCatcher } from '../toolchain/catcher.ts';
import { CONTENT, type Footprint, KIND, type Sighting, STATUS } from './footprint.ts';
import type { ExecJob } from './job.ts';
import { rootsOf } from './key.ts';
import type { Outputs } from './outputs.ts';
import type { Places } from './places.ts';
import type { ProgramEvent } from './programs.ts';
import { INPUT_CHANGED } from './rpc.ts';

const SMALL_BYTES = 1 << 20;

const sizeIn = (state: string): number => Number(state.split(' ')[1]);

const isText = (file: string): boolean => !readRange(file, 0, 4096).includes(0);

export class FootprintFacts {
  readonly #facts: Facts = new Map();
  readonly #resolver: InputResolver;
  readonly #writtenOut = new Set<string>();

  constructor(
    private readonly job: ExecJob,
    private readonly footprint: Footprint,
    private readonly places: Places,
    private readonly outputs: Outputs,
  ) {
    this.#resolver = new InputResolver(job.files, job.cwd, withoutCatcher(process.env), rootsOf(job.spellings));
  }

  /** Throws `Bypass` if an input has changed, or if a hit could not do what the work did. */
  gather(events: readonly ProgramEvent[]): Fact[] {
    const { footprint, outputs } = this;
    this.job.files.newRound();
    this.#findWrittenOut();
    for (const [file, state] of footprint.edited)
      if (outputs.has(file) && state !== FOLDER) footprint.seen.set(file, { state, depth: CONTENT, exact: false });
    for (const [file, sighting] of footprint.seen) this.#addSighting(file, sighting);
    this.#addListings();
    this.#addAbsences();
    // A program may have skipped the files that it left alone because their folder was there.
    for (const [folder, { state, asks }] of footprint.ensured)
      if (asks && state === FOLDER && outputs.hasUnwrittenIn(folder, footprint)) this.#add('kind', folder, FOLDER);
    for (const file of outputs.inheritingModes(footprint)) this.#add('shape', file);
    this.#addTimes();
    this.#addSearches(events);
    for (const name of footprint.variables) this.#resolver.note(this.#facts, 'variable', name);
    if (footprint.asksForProcessor) this.#resolver.note(this.#facts, 'processor', '');
    return [...eachFact(this.#facts)];
  }

  #findWrittenOut(): void {
    const { footprint, places, job } = this;
    const files = [...footprint.seen.keys(), ...footprint.listings.map(({ folder }) => folder)];
    const tops = [...new Set(files.filter((file) => places.isInCheckout(file)).map((file) => places.topOf(file)))];
    const spellingsOf = (top: string): string[] => (top === job.cwd ? job.spellings : [top]);
    const note = (holds: (spellings: string[]) => boolean): void => {
      if (!holds(tops.flatMap(spellingsOf))) return;
      for (const top of tops) if (holds(spellingsOf(top))) this.#writtenOut.add(top);
    };
    const { PWD: _, OLDPWD: _old, ...env } = process.env;
    const links = [...footprint.seen.values()].map(({ state }) => state).filter((state) => state[0] === '>');
    // The key and the facts hold these with the working folder masked, so there it is the reader's own.
    const given = this.#resolver.mask([...job.options.command, ...Object.values(env), ...links].join('\n'));
    note((spellings) => spellings.some((folder) => given.includes(folder)));
    for (const [file, { state, depth }] of footprint.seen) {
      const mayNamePlaces = depth === CONTENT && (sizeIn(state) < SMALL_BYTES || places.isInCheckout(file));
      if (mayNamePlaces && this.#isReadable(file, state)) note((spellings) => fileHolds(file, spellings));
    }
  }

  #isReadable(file: string, state: string): boolean {
    return isFileState(state) && stateAt(file) === state && this.job.files.content(file) !== UNREADABLE;
  }

  /** Without a `value`, the fact has the present one. `ignored` is for the facts about a folder's entries. */
  #add(kind: FactKind, file: string, value?: string, ignored?: string[]): void {
    const [first = '', ...others] = this.places.namesOf(file, this.#writtenOut);
    for (const name of [first, ...others]) {
      const subject = (ignored ? JSON.stringify([name, ...ignored]) : name) as MaskedPath;
      const now = value ?? this.#resolver.valueOf(kind, subject);
      if (!addFact(this.#facts, [kind, subject, now])) throw new Bypass(INPUT_CHANGED, this.#shown(file));
    }
  }

  #shown(file: string): string {
    return isInside(this.job.cwd, file) ? path.relative(this.job.cwd, file) : file;
  }

  #addSighting(file: string, sighting: Sighting): void {
    const { state, depth, exact } = sighting;
    const leadsHere = this.job.spellings.some((folder) => isInside(file, folder));
    if (leadsHere || (state === FOLDER && isInside(file, DIST)) || this.places.isTemporaryFolder(file)) return;
    if (state === ABSENT) this.#add('shape', file, ABSENT);
    else if (state === FOLDER) this.#add(exact ? 'shape' : 'kind', file, FOLDER);
    else if (state[0] === '>') this.#add('link', file, this.#resolver.mask(state.slice(1)));
    else if (isFileState(state)) this.#addFile(file, sighting);
    else if (depth !== CONTENT) this.#add('shape', file, state);
    else if (!process.env.MAKEFLAGS?.includes(`fifo:${file}`))
      throw new Bypass('an input cannot be read as a file', this.#shown(file));
  }

  #addFile(file: string, { state, depth, exact }: Sighting): void {
    const old = this.outputs.before(file);
    if (old?.state === state && old.content) {
      if (depth !== KIND && old.namesFolder) this.#addInThisFolder(file, old.content);
      else if (depth !== KIND) this.#add('file', file, old.content);
      if (depth === KIND || exact) this.#add('shape', file, old.content.endsWith('x') ? `${PRESENT}x` : PRESENT);
    } else if (depth === KIND && !this.footprint.changed(file)) {
      this.#add('shape', file, stateAt(file) === ABSENT ? PRESENT : undefined);
    } else if (depth !== CONTENT && this.footprint.changed(file)) {
      this.#add('kind', file, PRESENT);
    } else {
      const isReadable = this.#isReadable(file, state);
      if (isReadable) this.#addContent(depth === CONTENT ? 'file' : 'stat', file);
      if (exact || !isReadable) this.#add('shape', file);
      // Under PYTHONPYCACHEPREFIX, Python reads a module's bytecode from elsewhere.
      if (isReadable && (depth === CONTENT || file.endsWith('.py'))) this.#addVariables(file);
      if (stateAt(file) !== state) throw new Bypass(INPUT_CHANGED, this.#shown(file));
      if (!isReadable && depth === CONTENT) throw new Bypass('an input cannot be read as a file', this.#shown(file));
    }
  }

  #addContent(kind: 'file' | 'stat', file: string): void {
    this.#add(kind, file);
    for (const name of this.places.namesOf(file, this.#writtenOut))
      this.#resolver.noteRootsIn(this.#facts, name as MaskedPath);
  }

  /** Under an absolute name, a file's digest is that of its exact bytes. */
  #addInThisFolder(file: string, digest: string): void {
    this.#facts.set(factName('file', file as MaskedPath), digest);
    for (const name of this.#resolver.roots.names) this.#resolver.note(this.#facts, 'root', name);
  }

  /** Outside the checkout, a file is the project's if two of these hold: it is not installed, it is text, the command names it. */
  #addVariables(file: string): void {
    const { places, job } = this;
    const isNamed = job.options.command.some((word) => under(job.cwd, word) === file);
    const counts = places.isProjects(file)
      ? places.isInCheckout(file) || isNamed || isText(file)
      : isNamed && isText(file);
    if (!counts) return;
    this.#add('names', file);
    for (const name of this.#resolver.valueOf('names', file as MaskedPath).split(' '))
      if (name) this.footprint.variables.add(name);
  }

  #addListings(): void {
    for (const { folder, entries, ignored, modulesOnly } of this.footprint.listings) {
      const digest = modulesOnly ? digestOfModules(folder, entries, ignored) : digestOfEntries(entries, ignored);
      this.#add(modulesOnly ? 'modules' : 'entries', folder, digest, ignored);
    }
  }

  /** A hit removes only outputs. So whatever else the work removes must be absent already. */
  #addAbsences(): void {
    const { footprint, outputs, places } = this;
    for (const file of footprint.created)
      if (file[0] === '/' && stateAt(file) !== ABSENT && !places.isTemporaryFolder(path.dirname(file)))
        this.#add('shape', file, ABSENT);
    for (const file of footprint.removed) {
      if (stateAt(file) !== ABSENT || outputs.before(file)) continue;
      if ((footprint.seen.get(file)?.state ?? ABSENT) !== ABSENT)
        throw new Bypass('the command removed a file outside its outputs', this.#shown(file));
      if (!places.isTemporaryFolder(path.dirname(file))) this.#add('shape', file, ABSENT);
    }
  }

  /** Work that left an output alone after only a `stat` of it may have compared times, as make does. */
  #addTimes(): void {
    const { footprint, outputs, places } = this;
    const files = [...footprint.seen].filter(([file, { state }]) => isFileState(state) && !footprint.changed(file));
    if (!files.some(([file, { depth }]) => depth === STATUS && outputs.before(file))) return;
    for (const [file] of files) if (places.isProjects(file)) this.#add('stamp', file);
  }

  /** The facts about the folders of this PATH say nothing of another, so the search itself is a fact too. */
  #addSearches(events: readonly ProgramEvent[]): void {
    const { searchPath, cwd } = this.#resolver;
    const folders = new Set<string>();
    for (const folder of searchPath.map((one) => under(cwd, one)))
      if (fs.existsSync(folder)) folders.add(fs.realpathSync.native(folder));
    const files = new Set(events.flatMap(({ kind, path: file }) => (kind === EVENT.start ? [] : file)));
    for (const file of files) {
      const name = path.basename(file);
      if (!folders.has(path.dirname(file)) || this.footprint.changed(file) || this.places.isKilns(file)) continue;
      if (!this.#facts.has(factName('which', name))) this.#resolver.note(this.#facts, 'which', name);
    }
  }
}
