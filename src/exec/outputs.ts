// The outputs before and after a run, and the effect that lies between.
import fs from 'node:fs';
import path from 'node:path';
import { type Digest, digestOfRecord } from '../base/digest.ts';
import { ancestors, isInside, statOf, under } from '../base/files.ts';
import { mayBeGlob } from '../base/patterns.ts';
import { Bypass } from '../engine/bypass.ts';
import { digestOfFile, rootsMaskedIn } from '../inputs/content-id.ts';
import { ABSENT, FOLDER, UNREADABLE } from '../inputs/file-cache.ts';
import { isFileState, stateAt } from '../inputs/watch-report.ts';
import type { Effect, Entry } from './effect.ts';
import { type Footprint, KIND } from './footprint.ts';
import { listMatches } from './glob.ts';
import type { ExecJob } from './job.ts';
import { rootsOf } from './key.ts';
import { outermost, walk } from './tree.ts';

interface Found {
  /** The outputs that it is part of. */
  outputs: string[];
  name: string;
  /** Its path as a trace gives it. */
  file: string;
  state: string;
  content?: string;
  /** It is text that names the working folder. */
  namesFolder?: boolean;
}
export type Snapshot = Found[];

const isGlob = (output: string, cwd: string): boolean => mayBeGlob(output) && !statOf(under(cwd, output), false);

/** Resolves the links on the way to a path, as far as it exists. */
function realPlace(file: string): string {
  const folder = path.dirname(file);
  return path.join(statOf(folder) ? fs.realpathSync.native(folder) : realPlace(folder), path.basename(file));
}

export function takeSnapshot({ cwd, outputs }: ExecJob): Snapshot {
  const found = new Map<string, Found>();
  for (const output of outputs) {
    for (const top of isGlob(output, cwd) ? listMatches([output], cwd) : [output]) {
      const root = realPlace(under(cwd, top));
      for (const [below] of walk(root)) {
        const file = root + below;
        const known = found.get(file) ?? { outputs: [], name: top + below, file, state: stateAt(file) };
        found.set(file, known);
        known.outputs.push(output);
      }
    }
  }
  return [...found.values()];
}

/** The work may read an old output and then replace it, so contents are noted beforehand. */
export function withContents({ files, spellings }: ExecJob, snapshot: Snapshot): Snapshot {
  const roots = rootsOf(spellings);
  return snapshot.map((found) => {
    if (!isFileState(found.state)) return found;
    const content = files.content(found.file);
    return { ...found, content, namesFolder: content !== UNREADABLE && rootsMaskedIn(found.file, roots).length > 0 };
  });
}

export class Outputs {
  readonly #before: Map<string, Found>;
  readonly #after: Map<string, Found>;
  /** The real places of the outputs that are no globs, with their names. */
  readonly #plain: [root: string, output: string][];

  constructor(
    private readonly job: ExecJob,
    before: Snapshot,
    after: Snapshot,
  ) {
    this.#before = new Map(before.map((found) => [found.file, found]));
    this.#after = new Map(after.map((found) => [found.file, found]));
    const plain = outermost(job.outputs).filter((output) => !isGlob(output, job.cwd));
    this.#plain = plain.map((output) => [realPlace(under(job.cwd, output)), output]);
  }

  before(file: string): Found | undefined {
    return this.#before.get(file);
  }

  has(file: string): boolean {
    return this.#before.has(file) || this.#after.has(file) || this.isPlain(file);
  }

  isPlain(file: string): boolean {
    return this.#plain.some(([root]) => isInside(root, file));
  }

  hasUnwrittenIn(folder: string, footprint: Footprint): boolean {
    const isLeft = ({ file, state }: Found): boolean =>
      state !== FOLDER && isInside(folder, file) && !footprint.changed(file);
    return [...this.#after.values()].some(isLeft);
  }

  /** The files that the work wrote and that have kept an unusual mode from before. A clean run would give another. */
  inheritingModes(footprint: Footprint): string[] {
    const usual = 0o666 & ~process.umask();
    return [...this.#after.keys()].filter((file) => {
      const wasFile = isFileState(this.#before.get(file)?.state ?? '');
      const inherits = wasFile && footprint.changed(file) && modeOrigin(file, footprint) === 'initial';
      return inherits && (fs.lstatSync(file).mode & 0o777) !== usual;
    });
  }

  effect(footprint: Footprint): Effect {
    const touched = [...this.#after.values()].filter((found) => this.#wasWritten(found, footprint));
    this.#requireEachOutput(touched, footprint);
    const removed = [...footprint.cleared].map(([file, recursive]) => {
      const [root = '', output] = this.#plain.find(([place]) => isInside(place, file)) ?? [];
      return { name: output + file.slice(root.length), recursive };
    });
    for (const { file, name, state } of this.#before.values()) {
      const now = this.#after.get(file)?.state;
      if (now !== undefined && (now === FOLDER) === (state === FOLDER)) continue;
      if (!footprint.isOwn(file)) throw new Bypass('another process changed an output', name);
      // What `rm -rf` happened to find is not part of its effect.
      const isCleared = [...ancestors(file)].some((above) => footprint.cleared.has(above));
      if (!isCleared) removed.push({ name, recursive: state === FOLDER });
    }
    return { umask: process.umask(), removed, written: touched.map((found) => entryOf(found, footprint)) };
  }

  #wasWritten({ file, name, state }: Found, footprint: Footprint): boolean {
    if (footprint.changed(file) || footprint.ensured.has(file)) return true;
    if (state === this.#before.get(file)?.state) return false;
    // The server makes the folders of a nested call's outputs.
    if (state === FOLDER) return true;
    throw new Bypass('another process changed an output', name);
  }

  /** An output that the work examined and left alone is up to date, and its content is a fact. */
  #requireEachOutput(touched: Snapshot, footprint: Footprint): void {
    const examined = [...this.#after.values()].filter(
      ({ file, state }) => isFileState(state) && (footprint.seen.get(file)?.depth ?? KIND) !== KIND,
    );
    const present = new Set([...this.#after.values()].flatMap(({ outputs }) => outputs));
    const made = new Set([...touched, ...examined].flatMap(({ outputs }) => outputs));
    for (const output of this.job.outputs.filter((one) => !made.has(one))) {
      const stats = statOf(under(this.job.cwd, output), false);
      if (!present.has(output) || !stats) throw new Bypass('an output is missing', output);
      const cure = stats.isSymbolicLink() ? ', which is a link; name what it points to' : '';
      throw new Bypass('the command did not write an output', output + cure);
    }
  }
}

function modeOrigin(file: string, { chmodded, replaced, cleared }: Footprint): 'set' | 'initial' | 'new' {
  if (chmodded.has(file)) return 'set';
  return [...ancestors(file)].some((above) => replaced.has(above) || cleared.has(above)) ? 'new' : 'initial';
}

function entryOf({ file, name, state }: Found, footprint: Footprint): Entry {
  const mode = fs.lstatSync(file).mode & 0o777;
  const modeIs = modeOrigin(file, footprint);
  if (state === FOLDER) return { name, kind: 'folder', mode, modeIs };
  if (state === '?') throw new Bypass('an output is a pipe, socket or device', name);
  const isNew = (folder: string): boolean => {
    const ensured = footprint.ensured.get(folder);
    return ensured?.asks === true && ensured.state === ABSENT;
  };
  const condition = [...ancestors(file)].some(isNew) ? { onlyIfNew: true as const } : {};
  if (state[0] === '>') return { name, kind: 'link', target: state.slice(1), ...condition };
  return { name, kind: 'file', mode, modeIs, digest: digestOfFile(file), ...condition };
}

/** For KILN_VERIFY: a digest of what each output holds now. */
export function digestsOfOutputs(job: ExecJob): Digest[] {
  const snapshot = withContents(job, takeSnapshot(job));
  const described = (output: string): unknown[] =>
    snapshot
      .filter(({ outputs }) => outputs.includes(output))
      .map(({ name, file, state, content }) => [name, content ?? state, statOf(file, false)?.mode]);
  return job.outputs.map((output) => digestOfRecord(described(output)));
}

/** Says how the outputs differ from those that were restored, if they do. */
export function differenceFrom(job: ExecJob, restored: Digest[]): string | undefined {
  const fresh = digestsOfOutputs(job);
  const output = job.outputs.find((_, at) => restored[at] !== fresh[at]);
  const cure = 'add what is missing from the key, and run with KILN_RECACHE=1';
  return output && `the cached ${output} is not what the command makes; ${cure}`;
}
