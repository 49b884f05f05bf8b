// A worker's parked front ends: which one may run a step, and when another is worth parking.
import path from 'node:path';
import { LRUCache } from 'lru-cache';
import { type Digest, digestOfRecord } from '../../base/digest.ts';
import { statOf } from '../../base/files.ts';
import { wholeEnvironment } from '../../inputs/environment.ts';
import { observe } from '../../inputs/observe.ts';
import { HERE } from '../../inputs/trace.ts';
import type { Parking } from '../step.ts';
import type { Task } from '../types.ts';
import type { FrontEnd } from './front-end.ts';
import { type Prefix, prefixesOf, sharedPrefix, startsWith, stillPays } from './prefix.ts';

export interface Parked {
  frontEnd: FrontEnd;
  key: Digest;
  prefix: Prefix;
  /** Its source, output and step. */
  slot: string;
  /** The digests of the inputs that it has read, besides the text, by name. */
  inputs: Map<string, Digest>;
  /** The session that started it. */
  startedBy: string;
  /** The part of its CPU time that a run has reported. */
  reportedMs: number;
  wasResumed: boolean;
  isBusy: boolean;
  /** The main process counts it against the budget. */
  isKept: boolean;
}

/** With this many processes parked in vain, the caller is building, not editing. */
const MAX_NEVER_RESUMED = 6;

/** All that a process is started with, but for its caller's rights, which native/park.c compares. */
export function keyOf({ session: { request, resolver }, step }: Task): Digest {
  // pip names a new temporary folder in every build.
  const { PIP_BUILD_TRACKER: _, ...env } = step.env;
  const { cwd, umask, columns } = request;
  const folder = statOf(cwd);
  return digestOfRecord([
    step.argv,
    wholeEnvironment(env, resolver.roots),
    cwd,
    folder?.dev,
    folder?.ino,
    umask,
    columns,
  ]);
}

/** The names in `HERE` that it has used so far, besides its text. */
export function namesUsed({ history }: FrontEnd, { text }: Parking): string[] {
  const inHere = (history?.privatePaths ?? []).filter((file) => file.startsWith(`${HERE}/`));
  return [...new Set(inHere.map((file) => path.basename(file)))].filter((name) => name !== text);
}

export class Pool {
  /** Oldest first. */
  #all: Parked[] = [];
  /** The keys of the processes that could not stay, as for want of memory. */
  readonly refused = new LRUCache<Digest, true>({ max: 512, ttl: 600_000 });
  readonly #lastPrefixes = new LRUCache<Digest, Prefix[]>({ max: 512 });

  /** One that is in the state that a new process would reach on this text and these inputs. */
  find({ session, step }: Task, key: Digest, text: Buffer): Parked | undefined {
    this.#all = this.#all.filter(({ frontEnd }) => !frontEnd.hasEnded);
    return this.#all.findLast(
      ({ frontEnd: { history }, ...parked }) =>
        parked.key === key &&
        !parked.isBusy &&
        [...parked.inputs].every(([name, digest]) => step.inputs?.[name]?.digest === digest) &&
        startsWith(text, parked.prefix) &&
        stillPays(text, parked.prefix) &&
        history !== undefined &&
        !observe(session.resolver, history).changedSince(),
    );
  }

  /**
   * Where to park a new process, if that is likely to pay: before the part that changed since the last text, or
   * after all headers. A fork slows the run a little, so a build of many files parks few.
   */
  choosePrefix({ session, step }: Task, key: Digest, text: Buffer): Prefix | undefined {
    if (step.guess && this.refused.has(key)) return undefined;
    const prefixes = prefixesOf(text);
    const shared = sharedPrefix(prefixes, this.#lastPrefixes.get(key) ?? []);
    this.#lastPrefixes.set(key, prefixes);
    const signs = Number(session.isAlone) + Number(shared !== undefined);
    const pays = step.guess || signs === 2 || (signs === 1 && this.#neverResumed().length < MAX_NEVER_RESUMED);
    return pays ? (shared ?? prefixes.at(-1)) : undefined;
  }

  add(parked: Parked): void {
    const surplus = this.#neverResumed().slice(0, 1 - MAX_NEVER_RESUMED);
    for (const other of [...this.#all.filter(({ slot }) => slot === parked.slot), ...surplus]) {
      if (!other.isBusy) this.remove(other);
    }
    this.#all.push(parked);
  }

  remove(parked: Parked): void {
    parked.frontEnd.end();
    this.#all = this.#all.filter((one) => one !== parked);
  }

  #neverResumed(): Parked[] {
    return this.#all.filter(({ wasResumed, frontEnd }) => !wasResumed && !frontEnd.hasEnded);
  }
}
