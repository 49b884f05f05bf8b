// A key holds what is known before a step runs. Facts hold the rest: what the step was seen to
// depend on while it ran. A stored result is used only when all of its facts still hold.
//
//   file:PATH    the content of a file that was read or run
//   stat:PATH    the content of a file that was only passed to stat, as Python does with a compiled module
//   stamp:PATH   a file's size and modification time, which line tables and precompiled headers hold
//   copies:PATHS which of some identical files are one file or have one time, as `#pragma once` asks
//   folders:PATHS  which folders of a search path exist, and which are one folder (search-path.ts, named-roots.ts)
//   device:PATH  NVIDIA's sections of an object file
//   kind:PATH    whether a path is absent, a folder or a file
//   link:PATH    where a symbolic link points
//   canonical:PATH  the name by which gcc opens a system header or its folder (canonical-paths.ts)
//   list:PATH    the names in a folder
//   shape:PATH   what lstat says a path is, and whether it may be run
//   entries:NAMES   the names and types in the first, a folder, but for the other names
//   modules:NAMES   the same, of the entries that Python can import
//   names:PATH   the variables that are set and that a file names
//   which:NAME   the program that a search of PATH finds
//   wrappers:    the compiler commands that the request's wrappers run (wrappers.ts)
//   environment: every variable, when a wrapper ran and its commands cannot be found out beforehand
//   env:NAME     a variable that a wrapper script mentions. It is not checked: it explains a change in the two above
//   variable:NAME  a variable that is not in the key, and reached the output
//   processor:   the machine's processor, when a file of options asks for `native`
//   today:       the date, which is in the text (today.ts)
//   root:NAME    a root's own path, which reached the output
//   mention:NAME the same, if it reached the output only as text, which may be debug information (engine/placement.ts)
//   given:NAME   a value that the request or the step supplies, which reached the output
import fs from 'node:fs';
import { digestOfRecord } from '../base/digest.ts';
import { type Environment, statOf, under } from '../base/files.ts';
import { processorId } from '../base/machine.ts';
import { isKiln, isProgram, searchPath } from '../base/programs.ts';
import { isInIncludeRoot, type MaskedPath, Roots } from '../base/roots.ts';
import { digestOfSections } from '../binary/object-file.ts';
import { digestOfEntries, digestOfModules, shapeOf, VariableFinder } from './command-facts.ts';
import { rootsMaskedIn } from './content-id.ts';
import { wholeEnvironment } from './environment.ts';
import { ABSENT, type FileCache, FOLDER, PRESENT } from './file-cache.ts';
import { isFolder, versionOf } from './file-version.ts';
import { todayIn } from './today.ts';
import { typedEntries } from './watch-report.ts';

type PathKind = 'file' | 'stat' | 'stamp' | 'device' | 'kind' | 'link' | 'canonical' | 'list' | 'shape' | 'names';
type NameKind =
  | 'copies'
  | 'folders'
  | 'entries'
  | 'modules'
  | 'which'
  | 'wrappers'
  | 'environment'
  | 'env'
  | 'variable'
  | 'processor'
  | 'today'
  | 'root'
  | 'mention'
  | 'given';
export type FactKind = PathKind | NameKind;
type SubjectOf<Kind> = [Kind] extends [NameKind] ? string : MaskedPath;
/** `KIND:SUBJECT`. Only this file makes one or takes one apart. */
type FactName = string & { readonly isFactName: true };
export type Facts = Map<FactName, string>;
export type ReadonlyFacts = ReadonlyMap<FactName, string>;
export type Fact = readonly [kind: FactKind, subject: MaskedPath, value: string];
export type ConditionalInputs = Readonly<Record<string, string>>;

export const factName = <Kind extends FactKind>(kind: Kind, subject: SubjectOf<Kind>): FactName =>
  `${kind}:${subject}` as FactName;

export const isOfRoot = (kind: FactKind): boolean => kind === 'root' || kind === 'mention';

/** The digest of a file that was read or run. */
export const contentIn = (facts: ReadonlyFacts, file: MaskedPath): string | undefined =>
  facts.get(factName('file', file));

export const filesIn = (facts: ReadonlyFacts): MaskedPath[] =>
  [...eachFact(facts)].flatMap(([kind, subject]) => (kind === 'file' ? subject : []));

function partsOf(name: FactName): [FactKind, MaskedPath] {
  const colon = name.indexOf(':');
  return [name.slice(0, colon) as FactKind, name.slice(colon + 1) as MaskedPath];
}

export function* eachFact(facts: ReadonlyFacts): Generator<Fact> {
  for (const [name, value] of facts) {
    const [kind, subject] = partsOf(name);
    yield [kind, subject, value];
  }
}

export function factsWhere(facts: ReadonlyFacts, keeps: (kind: FactKind, subject: MaskedPath) => boolean): Facts {
  return new Map([...facts].filter(([name]) => keeps(...partsOf(name))));
}

/** False when the fact had another value: its subject changed between two looks at it. */
export function addFact(facts: Facts, [kind, subject, value]: Fact): boolean {
  const name = factName(kind, subject);
  const agrees = (facts.get(name) ?? value) === value;
  facts.set(name, value);
  return agrees;
}

/** Adds `more` to `facts`. False when they disagree: something changed between two steps. */
export function mergeFacts(facts: Facts, more: Facts): boolean {
  let agree = true;
  for (const [name, value] of more) {
    if ((facts.get(name) ?? value) !== value) agree = false;
    facts.set(name, value);
  }
  return agree;
}

/** For each value, the position of the first that equals it. */
function firstEquals<T>(values: readonly T[]): string {
  const first = new Map<T, number>();
  for (const [at, value] of values.entries()) if (!first.has(value)) first.set(value, at);
  return values.map((value) => first.get(value)).join();
}

export function factsFrom(list: readonly Fact[]): Facts {
  return new Map(list.map(([kind, subject, value]) => [factName(kind, subject), value]));
}

/** What a request's wrappers run, and the facts under which they do so, the whole environment among them. */
export interface WrapperCommands {
  digest: string;
  facts: readonly Fact[];
}

/** Gives the present value of any fact, in one request's folder, environment and roots. */
export class InputResolver {
  /** Set by a request that can find out what its wrappers run without compiling. */
  findWrapperCommands: (() => Promise<WrapperCommands | undefined>) | undefined;
  /** The include folders that the request's options name. */
  givenFolders: readonly string[] = [];
  /** Known once a stored result has asked for them, or the request has been planned. */
  wrapperCommands: WrapperCommands | undefined;
  /** No step of the request started before this time. */
  readonly createdAt = Date.now();
  #finding: Promise<WrapperCommands | undefined> | undefined;
  #environment: string | undefined;
  #variableFinder: VariableFinder | undefined;

  constructor(
    readonly files: FileCache,
    readonly cwd: string,
    readonly env: Environment,
    readonly roots: Roots,
  ) {}

  mask(path: string): MaskedPath {
    return this.roots.text.mask(path);
  }

  /** The path that a fact's subject means here. */
  locate(subject: MaskedPath): string {
    return subject[0] === '/' ? subject : under(this.cwd, this.roots.text.expand(subject));
  }

  /** As `locate`, with links and `..` resolved if the path exists. */
  realPath(subject: MaskedPath): string {
    const file = this.locate(subject);
    return statOf(file) ? fs.realpathSync.native(file) : file;
  }

  valueOf<Kind extends FactKind>(kind: Kind, name: SubjectOf<Kind>, conditionalInputs: ConditionalInputs = {}): string {
    const subject = name as MaskedPath;
    switch (kind as FactKind) {
      case 'file':
      case 'stat':
        return this.files.content(this.locate(subject), this.#rootsWithin(subject));
      case 'stamp': {
        const stats = versionOf(this.locate(subject));
        return stats ? `${stats.size} ${Math.floor(stats.mtimeMs / 1000)}` : ABSENT;
      }
      case 'copies': {
        const stats = (JSON.parse(subject) as MaskedPath[]).map((one) => versionOf(this.locate(one)));
        const files = stats.map((one) => `${one?.dev} ${one?.ino}`);
        const times = stats.map((one) => Math.floor((one?.mtimeMs ?? 0) / 1000));
        return `${firstEquals(files)} ${firstEquals(times)}`;
      }
      case 'folders': {
        const stats = (JSON.parse(subject) as MaskedPath[]).map((one) => versionOf(this.locate(one)));
        const kinds = stats.map((one) => (one ? (isFolder(one) ? FOLDER : PRESENT) : ABSENT));
        return `${kinds.join('')} ${firstEquals(stats.map((one) => `${one?.dev} ${one?.ino}`))}`;
      }
      case 'device': {
        const file = this.locate(subject);
        return this.files.derive(file, kind, () => digestOfSections(file, /^(\.|__)nv/) ?? '');
      }
      case 'kind':
        return this.files.kind(this.locate(subject));
      case 'link':
        return this.roots.text.mask(this.files.linkTarget(this.locate(subject)));
      case 'canonical': {
        const real = this.realPath(subject);
        return Buffer.byteLength(real) < Buffer.byteLength(this.roots.text.expand(subject)) ? this.mask(real) : subject;
      }
      case 'list':
        return this.files.listing(this.locate(subject));
      case 'shape':
        return shapeOf(this.locate(subject));
      case 'entries':
      case 'modules': {
        const [first, ...ignored] = JSON.parse(subject) as [MaskedPath, ...string[]];
        const folder = this.locate(first);
        const entries = typedEntries(folder);
        return kind === 'entries' ? digestOfEntries(entries, ignored) : digestOfModules(folder, entries, ignored);
      }
      case 'names': {
        this.#variableFinder ??= new VariableFinder(this.env);
        const [file, finder] = [this.locate(subject), this.#variableFinder];
        return this.files.derive(file, finder.id, () => finder.inFile(file).join(' '));
      }
      case 'which':
        return this.#which(subject);
      case 'wrappers':
        return this.wrapperCommands?.digest ?? ABSENT;
      case 'environment':
        this.#environment ??= wholeEnvironment(this.env, this.roots);
        return this.#environment;
      case 'env':
      case 'variable': {
        const value = this.env[subject];
        return value === undefined ? ABSENT : digestOfRecord(this.roots.text.mask(value));
      }
      case 'today':
        return todayIn(this.env) ?? ABSENT;
      case 'processor':
        return processorId();
      case 'root':
      case 'mention':
        return this.roots.folder(subject) ?? ABSENT;
      case 'given':
        return conditionalInputs[subject] ?? ABSENT;
    }
  }

  /** Adds a fact with its present value. */
  note<Kind extends FactKind>(
    facts: Facts,
    kind: Kind,
    subject: SubjectOf<Kind>,
    conditionalInputs?: ConditionalInputs,
  ): void {
    facts.set(factName(kind, subject), this.valueOf(kind, subject, conditionalInputs));
  }

  /** The roots that the digest of a project's file leaves out of its content. */
  rootsMaskedIn(subject: MaskedPath): string[] {
    if (this.#rootsWithin(subject) !== this.roots) return [];
    const file = this.locate(subject);
    return [...this.files.derive(file, `masks ${this.roots.id}`, () => rootsMaskedIn(file, this.roots).join(''))];
  }

  /** Makes the paths of the roots in a file count, which its digest leaves out. */
  noteRootsIn(facts: Facts, subject: MaskedPath): void {
    for (const name of this.rootsMaskedIn(subject)) this.note(facts, 'root', name);
  }

  /** The first fact that no longer holds, leaving aside what wrappers run. */
  firstChange(facts: readonly Fact[], conditionalInputs: ConditionalInputs): Fact | undefined {
    this.files.newRound();
    return facts.find(
      ([kind, subject, value]) =>
        kind !== 'env' && kind !== 'wrappers' && this.valueOf(kind, subject, conditionalInputs) !== value,
    );
  }

  /** Whether all the facts hold. Wrappers are asked last, since that may start them. */
  async holds(facts: readonly Fact[], conditionalInputs: ConditionalInputs): Promise<boolean> {
    if (this.firstChange(facts, conditionalInputs)) return false;
    const expected = facts.findLast(([kind]) => kind === 'wrappers')?.[2];
    if (expected === undefined) return true;
    if (!this.wrapperCommands) {
      this.#finding ??= this.findWrapperCommands?.();
      this.wrapperCommands = await this.#finding;
    }
    return this.wrapperCommands?.digest === expected;
  }

  /** The same facts in a form that `firstChange` checks whole: true only in this very environment. */
  inThisEnvironment(facts: Iterable<Fact>): Fact[] {
    return [...facts].flatMap((fact) => {
      if (fact[0] !== 'wrappers') return [fact];
      return this.wrapperCommands?.facts ?? [['environment', this.mask(''), this.valueOf('environment', '')] as const];
    });
  }

  #folders: string[] | undefined;
  #toolchain: Roots | undefined;

  get searchPath(): string[] {
    this.#folders ??= searchPath(this.env);
    return this.#folders;
  }

  /** The roots to mask in a file's content. A toolchain's files do not name the project, so one digest serves every checkout. */
  #rootsWithin(subject: string): Roots | undefined {
    if (subject[0] === '/' || isInIncludeRoot(subject)) return undefined;
    if (!subject.startsWith('\0T')) return this.roots;
    this.#toolchain ??= new Roots({ T: this.roots.folder('T') });
    return this.#toolchain;
  }

  #which(name: string): string {
    for (const folder of this.searchPath) {
      const file = under(this.cwd, `${folder}/${name}`);
      if (this.files.kind(file) === ABSENT || !isProgram(statOf(file))) continue;
      if (!this.files.linkTarget(file) || !isKiln(file)) return this.roots.text.mask(file);
    }
    return ABSENT;
  }
}
