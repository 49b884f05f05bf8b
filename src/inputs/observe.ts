// Turns what a program was seen to do into facts. Absences, links and listings are taken from the trace,
// as the program saw them. Contents are read afterwards, and count only if `changedSince` finds no change.

import fs from 'node:fs';
import path from 'node:path';
import { isInside, under } from '../base/files.ts';
import { memoized } from '../base/memoize.ts';
import { LIBRARY } from '../base/patterns.ts';
import { isInstalled, type MaskedPath } from '../base/roots.ts';
import { noteCanonicalPaths } from './canonical-paths.ts';
import { isExempt, withoutProcSelf } from './exempt.ts';
import {
  addFact,
  eachFact,
  type FactKind,
  type Facts,
  type InputResolver,
  mergeFacts,
  type ReadonlyFacts,
} from './facts.ts';
import { ABSENT, digestOfListing, type FileCache, FOLDER, PRESENT, UNREADABLE } from './file-cache.ts';
import { variablesMentioned } from './script-variables.ts';
import { noteSpecsVariables } from './specs.ts';
import { type Access, type Finished, stateOf } from './trace.ts';

export interface Observed {
  facts: Facts;
  /** Why the result must stay out of the store, if it must. */
  uncacheableReason: string | undefined;
  accessCount: number;
  /** Files written besides the expected ones. */
  strays: string[];
  /** Whether any input is no longer as the program saw it. Ask after the last read of an input. */
  changedSince(): boolean;
}

export const INPUT_CHANGED = 'an input changed during the compile';
export const USES_CLOCK = 'uses the date or time';

/** Ways to read a file, or to ask about the GPUs, whose answer no fact can hold. */
const UNREPEATABLE =
  /^\/(dev\/(nvidia|kfd|dri\/)|proc\/[^/]+\/(task\/\d+\/)?(fd\/\d+|cwd\/|root\/)|sys\/(class|devices\/virtual)\/kfd)/;
/** Tools resolve the path of their temporary folder. As a fact, its random name would make every result a new one. */
const SCRATCH = /\/kiln-steps-[^/]+$/;
const GPU_QUERY = /^(__nvcc_device_query|rocm_agent_enumerator|rocminfo|(amdgpu|nvptx|offload)-arch)\b/;
const SOURCE = /\/include\/|\.(h|hh|hpp|hxx|cuh|inc|inl|tcc|c|cc|cpp|cxx|cu|hip|cl|so[.\d]*)$/;
const PACKAGED = /^\/usr\/(include|lib\w*)\//;
/** With these directives gcc compares the modification times of files. */
const COMPARES_TIMES = /^[ \t]*#[ \t]*(import\b|pragma[ \t]+GCC[ \t]+dependency)/m;

/** Whether a file that a tool read may have handed it `-march=native`: a response, specs or configuration file. */
export function asksForProcessor(files: FileCache, file: string): boolean {
  const examine = (): string => {
    const text = fs.statSync(file).size > 1 << 23 ? '' : fs.readFileSync(file, 'latin1');
    return !text.startsWith('\x7fELF') && /-m(arch|tune|cpu)=native/.test(text) ? 'yes' : '';
  };
  return !SOURCE.test(file) && files.derive(file, 'native', examine) !== '';
}

/** Whether a file is still the one that the program opened. */
function unchanged(file: string, state: string, startedAt: number): boolean {
  try {
    const now = fs.statSync(file, { bigint: true });
    const coarseAndRecent = now.ctimeNs % 1_000_000_000n === 0n && Number(now.ctimeMs) > startedAt - 2000;
    return state === stateOf(now) && !coarseAndRecent;
  } catch {
    return false;
  }
}

/** The facts, and the size and time of every file among them but for programs, their libraries and `others`. */
export function withStamps(resolver: InputResolver, facts: ReadonlyFacts, others: readonly string[] = []): Facts {
  const skipped = others.map((file) => resolver.mask(file));
  const stamped = new Map(facts);
  for (const [kind, subject, value] of eachFact(facts)) {
    const isData = (kind === 'file' || kind === 'stat') && !LIBRARY.test(subject) && !skipped.includes(subject);
    if (isData && !(value.endsWith('x') && resolver.files.holds(resolver.locate(subject), '\x7fELF')))
      resolver.note(stamped, 'stamp', subject);
  }
  return stamped;
}

class Observer {
  readonly facts: Facts = new Map();
  uncacheableReason: string | undefined;
  /** Each tells whether one thing that the program saw is still so. */
  readonly checks: (() => boolean)[] = [];
  #comparesTimes = false;
  readonly #read: Set<string>;
  readonly #searched: Set<string>;
  /** The folders, masked, whose absence is a fact already. */
  readonly #absentFolders = new Set<string>();
  /** The state in which each file was last opened. A header without an include guard is opened many times. */
  readonly #opened = new Map<string, string>();

  constructor(
    private readonly resolver: InputResolver,
    accesses: readonly Access[],
    private readonly startedAt: number,
    private readonly stamps: boolean,
  ) {
    this.#read = new Set(accesses.filter(({ kind }) => kind === 'r' || kind === 'x').map((access) => access.path));
    // A search of PATH starts at its first folder.
    const first = accesses.filter(
      ({ kind, path: file }) => 'xs'.includes(kind) && path.dirname(file) === resolver.searchPath[0],
    );
    this.#searched = new Set(first.map((access) => path.basename(access.path)));
    for (const name of this.#searched) resolver.note(this.facts, 'which', name);
  }

  continueFrom({ facts, uncacheableReason, changedSince }: Observed): void {
    mergeFacts(this.facts, facts);
    this.uncacheableReason = uncacheableReason;
    this.checks.push(() => !changedSince());
  }

  add({ kind, path: spelled, state }: Access, forExistence: boolean): void {
    const { resolver } = this;
    if (kind === 'r' && state !== ABSENT) {
      if (this.#opened.get(spelled) === state) return;
      this.#opened.set(spelled, state);
    }
    // gcc asks whether each system header is a link, and looks for a link's neighbours beside its target. The answer is
    // no fact for the headers of the machine's own packages, which are most of them. Nor are look-ups below absent folders.
    if (kind === 'l' && state === ABSENT && PACKAGED.test(spelled) && this.#read.has(spelled)) return;
    const subject = resolver.roots.text.mask(spelled);
    const folder = kind !== 'l' && state === ABSENT ? subject.slice(0, subject.lastIndexOf('/') + 1) : '';
    if (this.#absentFolders.has(folder)) return;
    const file = under(resolver.cwd, spelled);
    if (kind === 'l') {
      const target = state.slice(1);
      this.checks.push(() => resolver.files.linkTarget(file) === target);
      if (target || !(resolver.files.kind(file) === ABSENT || this.#leadsToRoot(file)))
        this.#set('link', subject, resolver.roots.text.mask(target));
    } else if (state === ABSENT) {
      const onPath = this.#searched.has(path.basename(spelled)) && resolver.searchPath.includes(path.dirname(spelled));
      const absent = onPath ? spelled : this.#highestAbsent(spelled);
      this.checks.push(() => resolver.files.kind(under(resolver.cwd, absent)) === ABSENT);
      if (folder && absent !== spelled) this.#absentFolders.add(folder);
      if (!onPath) this.#set('kind', resolver.roots.text.mask(absent), ABSENT);
    } else if (kind === 'd') {
      this.#set('list', subject, digestOfListing(state.split('/').slice(1)));
    } else if (state === FOLDER) {
      this.checks.push(() => resolver.files.kind(file) === FOLDER);
      if (!this.#leadsToRoot(file)) this.#set('kind', subject, FOLDER);
    } else if (state === '?') {
      if (kind === 's') resolver.note(this.facts, 'kind', subject);
      else this.uncacheableReason = 'reads a pipe or device';
    } else {
      const statOnly = kind === 's' && !this.#read.has(spelled);
      if (!(statOnly && forExistence) || this.stamps) this.checks.push(() => unchanged(file, state, this.startedAt));
      if (kind !== 's') this.#addContent(subject, file, state, kind === 'x');
      else if (statOnly) this.#addStat(subject, forExistence);
    }
  }

  /** Adds the facts that concern several files at once. */
  finish(): void {
    const { resolver, facts } = this;
    if (this.#comparesTimes) mergeFacts(facts, withStamps(resolver, facts));
    const byContent = new Map<string, MaskedPath[]>();
    for (const [kind, subject, value] of eachFact(facts))
      if ((kind === 'file' || kind === 'stat') && value !== UNREADABLE)
        memoized(byContent, value.slice(0, 64), (): MaskedPath[] => []).push(subject);
    // For `#pragma once`, gcc takes identical files with one time for one file, and clang those with one inode.
    for (const subjects of [...byContent.values()].filter(({ length }) => length > 1)) {
      const sources = subjects.filter((subject) => !LIBRARY.test(subject));
      // Two names of one file count too, since in another checkout or include folder they may name two.
      const copies = [...new Set(sources)].sort();
      const [first, second] = copies;
      if (!first || !second) continue;
      const file = resolver.locate(first);
      if (resolver.files.derive(file, 'once', () => (saysOnce(file) ? 'yes' : '')))
        resolver.note(facts, 'copies', JSON.stringify(copies));
    }
  }

  /** A path that was seen in two states changed during the run. */
  #set(kind: FactKind, subject: MaskedPath, value: string): void {
    if (!addFact(this.facts, [kind, subject, value])) this.uncacheableReason = INPUT_CHANGED;
  }

  /** False when the content cannot be read. */
  #noteContent(kind: 'file' | 'stat', subject: MaskedPath): boolean {
    const content = this.resolver.valueOf(kind, subject);
    this.#set(kind, subject, content);
    if (content === UNREADABLE) this.uncacheableReason = 'a file cannot be read';
    return content.length >= 64;
  }

  #addStat(subject: MaskedPath, forExistence: boolean): void {
    if (forExistence) this.#set('kind', subject, PRESENT);
    else this.#noteContent('stat', subject);
    if (this.stamps) this.resolver.note(this.facts, 'stamp', subject);
  }

  #addContent(subject: MaskedPath, file: string, state: string, wasRun: boolean): void {
    const { resolver, facts } = this;
    if (!this.#noteContent('file', subject)) return;
    if (!wasRun && asksForProcessor(resolver.files, file)) resolver.note(facts, 'processor', '');
    for (const name of variablesMentioned(resolver.files, file, wasRun)) resolver.note(facts, 'env', name);
    if (Number(state.split(' ')[1]) > 1 << 20) return;
    if (!isInstalled(subject)) {
      const comparesTimes = (): string => (COMPARES_TIMES.test(fs.readFileSync(file, 'latin1')) ? 'yes' : '');
      this.#comparesTimes ||= resolver.files.derive(file, 'compares times', comparesTimes) !== '';
      return;
    }
    // Paths written in a file outside the roots stay the same in every checkout.
    const ofToolchain = subject.startsWith('\0T');
    if (ofToolchain && subject.includes('/include/')) return;
    if (/^\/usr\/(include|lib|share)|^\/lib/.test(file) || LIBRARY.test(file)) return;
    const { roots, files } = resolver;
    const held = files.derive(file, `holds ${roots.id}`, () => roots.within(fs.readFileSync(file, 'latin1')).join(''));
    for (const name of held) if (!(ofToolchain && name === 'T')) resolver.note(facts, 'root', name);
  }

  /** Whether a path is the working folder, a root, or above one. Those differ between checkouts, and are no facts. */
  #leadsToRoot(file: string): boolean {
    return isInside(file, this.resolver.cwd) || this.resolver.roots.list.some(([, folder]) => isInside(file, folder));
  }

  /** The outermost absent folder on the path, up to its root. One fact about it covers every file that was looked for below it. */
  #highestAbsent(spelled: string): string {
    const { resolver } = this;
    const parent = path.dirname(spelled);
    const absent = parent !== spelled && resolver.files.kind(under(resolver.cwd, parent)) === ABSENT;
    return absent && resolver.mask(parent)[0] === resolver.mask(spelled)[0] ? this.#highestAbsent(parent) : spelled;
  }
}

function saysOnce(file: string): boolean {
  const text = fs.statSync(file).size > 1 << 24 ? '' : fs.readFileSync(file, 'latin1');
  return !text.startsWith('\x7fELF') && /\bonce\b/.test(text);
}

export interface ObserveOptions {
  /** The absolute paths that the program is meant to write. */
  outputs?: readonly string[];
  /** The sizes and times of files that were passed to `stat` count too. */
  stamps?: boolean;
  /** From this access on, a `stat` only asks whether the file exists. */
  existenceFrom?: number | undefined;
  /** What was observed of the run's first accesses, with the same roots and no options. */
  start?: Observed | undefined;
}

export function observe(resolver: InputResolver, run: Finished, options: ObserveOptions = {}): Observed {
  const { outputs = [], stamps = false, existenceFrom = run.accesses.length } = options;
  const start = stamps || options.existenceFrom !== undefined ? undefined : options.start;
  resolver.files.newRound();
  const accesses = run.accesses
    .slice(start?.accessCount)
    .map((access) =>
      access.path.startsWith('/proc/self/') ? { ...access, path: withoutProcSelf(access.path) } : access,
    );
  const observer = new Observer(resolver, accesses, run.startedAt, stamps);
  if (start) observer.continueFrom(start);
  const normal = (file: string): string => path.resolve(resolver.cwd, file);
  const expected = new Set(outputs.map(normal));
  const outputNames = outputs.map((file) => path.basename(file));
  const written = new Set(accesses.filter(({ kind }) => kind === 'w').map((access) => access.path));
  const strays = [...(start?.strays ?? [])];
  let uncacheableReason = run.unknowns[0];
  const names = run.programs.flatMap(({ argv }) => argv.slice(0, 2).map((word) => path.basename(word)));
  if (names.some((name) => GPU_QUERY.test(name))) uncacheableReason = "asks for this machine's GPUs";
  if (names.includes('date')) uncacheableReason = USES_CLOCK;
  for (const [at, access] of accesses.entries()) {
    const { kind, path: file } = access;
    if (kind === 'u') uncacheableReason = file;
    else if (kind === 'r' && UNREPEATABLE.test(file)) uncacheableReason ??= 'reads a pipe or device';
    else if (isExempt(access) || (kind === 'l' && SCRATCH.test(file))) continue;
    else if (outputNames.some((name) => file.endsWith(name)) && expected.has(normal(file))) continue;
    else if (!written.has(file)) observer.add(access, at >= existenceFrom);
    else if (kind === 'w' && fs.existsSync(normal(file))) strays.push(file);
  }
  observer.finish();
  noteCanonicalPaths(resolver, observer.facts, run.programs);
  noteSpecsVariables(resolver, observer.facts, run);
  const changedSince = (): boolean => {
    resolver.files.newRound();
    return !observer.checks.every((check) => check());
  };
  return {
    facts: observer.facts,
    uncacheableReason: uncacheableReason ?? observer.uncacheableReason,
    accessCount: run.accesses.length,
    strays,
    changedSince,
  };
}
