// One request's steps: key, look up, run, store. Drivers express a graph by awaiting steps.
import { setMaxListeners } from 'node:events';
import fs from 'node:fs';
import { type Digest, digestOf, digestOfRecord } from '../base/digest.ts';
import { type Environment, fileHolds } from '../base/files.ts';
import type { Settings } from '../base/settings.ts';
import { type Artifact, artifactOf, copyOut, stored } from './artifact.ts';
import { Bypass, Redo } from './bypass.ts';
import type { Engine } from './engine.ts';
import { displayOf, keyedVariables } from './environment.ts';
import { execute } from './execute.ts';
import { type Facts, type Givens, mergeFacts, type World } from './facts.ts';
import { jobserverPipe, Slots } from './jobserver.ts';
import { processorId } from './machine.ts';
import { observe } from './observe.ts';
import { Scratch } from './scratch.ts';
import { makesOnly, type Review, type Step, type StepKey, type StepRecord, type StepResult } from './step.ts';

export interface Request {
  argv: string[];
  /** The real path. */
  cwd: string;
  env: Environment;
  umask: number;
  /** Set when the client's standard error is a terminal; 0 when its width is unknown. */
  columns: number | undefined;
  pid: number;
  signal: AbortSignal;
}

export interface Context {
  engine: Engine;
  request: Request;
  settings: Settings;
  world: World;
  /** Names the work in the history of times and memory. */
  unit: string;
  /** The part of every key that comes from the settings. */
  salt: unknown;
  givens: Givens;
}

/** Changes whenever a stored result could be read wrongly by this version. */
export const KEY_VERSION = 1;

export class Session implements Context {
  readonly engine: Engine;
  readonly request: Request;
  readonly settings: Settings;
  readonly world: World;
  readonly unit: string;
  readonly salt: unknown;
  readonly givens: Givens;
  readonly scratch: Scratch;
  readonly slots: Slots;
  readonly signal: AbortSignal;
  /** Everything that the steps so far depend on. */
  readonly facts: Facts = new Map();
  /** Why the request's result must not be stored as a whole. */
  unstable: string | undefined;
  readonly tally = { ran: 0, reused: 0, cpuMs: 0, savedMs: 0 };
  /** Only results made from these very positions will do. */
  exact = false;
  readonly #stopper = new AbortController();
  readonly #pending = new Set<Promise<unknown>>();
  readonly #made = new Map<Digest, Promise<string>>();
  readonly #stop = (): void => this.#stopper.abort(this.request.signal.reason);

  constructor(context: Context) {
    ({ engine: this.engine, request: this.request, settings: this.settings, world: this.world } = context);
    ({ unit: this.unit, salt: this.salt, givens: this.givens } = context);
    const { env, cwd, pid, signal } = this.request;
    this.scratch = new Scratch(env, cwd);
    this.slots = new Slots(this.settings.jobserver ? jobserverPipe(env.MAKEFLAGS ?? '', pid) : undefined);
    this.signal = this.#stopper.signal;
    setMaxListeners(0, this.signal);
    signal.addEventListener('abort', this.#stop);
    if (signal.aborted) this.#stop();
  }

  /** Runs a step, or finds its result. The request comes to depend on all that the step depends on. */
  async run<Notes>(step: Step<Notes>): Promise<StepResult<Notes>> {
    return this.adopt(await this.aside(step));
  }

  /** Like `run`, for a step whose result may go unused. */
  aside<Notes>(step: Step<Notes>): Promise<StepResult<Notes>> {
    const { key } = step;
    const make = (): Promise<StepResult<Notes>> => this.#make(step);
    const result = key ? this.engine.once(this.#keyOf(step, key), this.signal, () => this.find(step), make) : make();
    this.#pending.add(result);
    return result;
  }

  adopt<Notes>(result: StepResult<Notes>): StepResult<Notes> {
    const shared = new Map([...result.facts].filter(([name]) => !name.startsWith('given:')));
    if (!mergeFacts(this.facts, shared)) this.unstable = 'an input changed during the compile';
    this.tally.cpuMs += result.cpuMs;
    return result;
  }

  /** A step's stored result, if it has one. */
  async find<Notes>(step: Step<Notes>): Promise<StepResult<Notes> | undefined> {
    const { key } = step;
    if (!key || this.settings.recache) return undefined;
    const usable = (record: StepRecord<Notes>, foreign: boolean): boolean =>
      (!foreign || makesOnly(record, step.outputs ?? [])) &&
      (record.positions === key.positions || !(record.positional || this.exact)) &&
      Object.values(record.outputs).every(({ digest }) => this.engine.store.keep(digest));
    const found = await this.engine.results.find(
      this.#keyOf(step, key),
      this.world,
      this.#givensOf(step),
      usable,
      'lazy',
    );
    if (!found) return undefined;
    const { result } = found;
    if (key.shifted && result.positional) throw new Redo(true);
    this.tally.reused += 1;
    this.tally.savedMs += result.cpuMs;
    const facts = new Map(found.facts.map(([kind, subject, value]) => [`${kind}:${subject}`, value]));
    return { ...result, status: 0, facts, shifted: Boolean(key.shifted) || result.positions !== key.positions };
  }

  /** Stores a result as that of `step`. */
  async save<Notes>(step: Step<Notes>, result: StepResult<Notes>): Promise<void> {
    const { key } = step;
    if ([...(key?.covered ?? [])].some(([name, value]) => (result.facts.get(name) ?? value) !== value)) {
      this.unstable = 'an input changed during the compile';
      return;
    }
    if (!key || this.settings.readonly) return;
    const { store, results } = this.engine;
    const { status: _status, facts, shifted: _shifted, ...record } = result;
    await this.engine.tryStoring(async () => {
      for (const { digest, file } of Object.values(record.outputs)) if (file) await store.putFile(digest, file);
      const outputs = Object.fromEntries(
        Object.entries(record.outputs).map(([name, output]) => [name, stored(output)]),
      );
      const own = new Map([...facts].filter(([name]) => !key.covered?.has(name)));
      await results.save(this.#keyOf(step, key), this.world, own, { ...record, outputs }, record.positions);
    });
  }

  /** An artifact's content on disk, to be read and not changed. */
  fileOf(artifact: Artifact): Promise<string> {
    if (artifact.file) return Promise.resolve(artifact.file);
    let made = this.#made.get(artifact.digest);
    if (!made) {
      const file = this.scratch.fresh();
      made = copyOut(this.engine.store, artifact, file).then(() => file);
      this.#made.set(artifact.digest, made);
    }
    return made;
  }

  /** `bytes` is a byte string. */
  artifactFrom(bytes: string): Artifact {
    const file = this.scratch.fresh();
    const content = Buffer.from(bytes, 'latin1');
    fs.writeFileSync(file, content);
    return { digest: digestOf(content), file };
  }

  /** Stops what still runs, and removes the temporary files. */
  async close(): Promise<void> {
    this.request.signal.removeEventListener('abort', this.#stop);
    this.#stopper.abort(new Bypass('the request ended'));
    await Promise.allSettled([...this.#pending, ...this.#made.values()]);
    this.slots.close();
    await this.scratch.remove();
  }

  #keyOf(step: Step<unknown>, key: StepKey): Digest {
    const { roots } = this.world;
    const args = (key.args ?? step.argv).map((arg) => roots.text.mask(arg));
    return digestOfRecord({
      version: KEY_VERSION,
      role: step.name.split(' ')[0],
      args,
      variables: keyedVariables(step.env, roots, false),
      content: key.content ?? Object.entries(step.inputs ?? {}).map(([name, { digest }]) => [name, digest]),
      outputs: step.outputs,
      processor: args.some((arg) => arg.endsWith('=native')) ? processorId() : undefined,
      // Debug information names the working folder.
      folder: key.positional ? this.givens.folder : undefined,
      salt: this.salt,
    });
  }

  #givensOf(step: Step<unknown>): Givens {
    return { ...this.givens, display: displayOf(step.env, this.request.columns), ...step.key?.givens };
  }

  async #make<Notes>(step: Step<Notes>): Promise<StepResult<Notes>> {
    const { key, outputs = [], writes = [] } = step;
    const { run, here } = await execute(this, step);
    const { status, stdout, stderr, cpuMs } = run;
    if (status !== 0 && !step.mayFail) throw new Bypass('the compile failed', `${step.name}: ${stderr.slice(0, 300)}`);
    const { facts, strays, ...observed } = observe(this.world, run, [...writes, ...(step.ignores ?? [])], step.stamps);
    const known = new Set([...Object.keys(step.inputs ?? {}), ...outputs, ...(step.scrap ?? [])]);
    const stray = strays[0] ?? fs.readdirSync(here).find((name) => !known.has(name));
    if (stray && !step.writes) throw new Bypass('writes extra files', `${step.name} wrote ${stray}`);

    const file = (name: string): string => `${here}/${name}`;
    const made = status === 0 ? outputs : [];
    const review = (status === 0 && (await step.review?.(file, run, facts))) || ({} as Review<Notes>);
    const spoke = !step.quiet && stdout + stderr !== '';
    const positional = Boolean(key?.positional || review.positional || (spoke && key?.positions));
    if (positional && key?.shifted) throw new Redo(true);

    const visible = [...made.filter((name) => !step.marked?.includes(name)).map(file), ...writes.slice(0, 1)];
    for (const [name, folder] of this.world.roots.list) {
      const reached =
        review.roots?.includes(name) || visible.some((path) => fs.existsSync(path) && fileHolds(path, [folder]));
      if (reached) this.world.note(facts, 'root', name);
    }
    for (const name of [...(review.uses ?? []), ...(spoke ? ['display'] : [])]) {
      this.world.note(facts, 'given', name, this.#givensOf(step));
    }
    const unstable = observed.unstable ?? review.unstable ?? (stray && 'writes extra files');
    const artifacts = Object.fromEntries(made.map((name) => [name, artifactOf(file(name))]));
    const record = {
      outputs: artifacts,
      stdout,
      stderr,
      notes: review.notes,
      cpuMs,
      positions: key?.positions,
      positional,
    };
    const result = { ...record, status, facts, shifted: Boolean(key?.shifted) };
    if (key) this.tally.ran += 1;
    if (unstable) this.unstable = unstable;
    else if (status === 0) await this.save(step, result);
    return result;
  }
}
