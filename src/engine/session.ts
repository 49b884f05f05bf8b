// One request's steps: key, look up, run, store. Drivers express a graph by awaiting steps.
import fs from 'node:fs';
import { stopperAfter } from '../base/aborts.ts';
import { type Digest, digestOf, digestOfRecord } from '../base/digest.ts';
import type { Environment } from '../base/files.ts';
import type { Settings } from '../base/settings.ts';
import { type Artifact, copyOut, stored } from './artifact.ts';
import { Bypass, Redo } from './bypass.ts';
import type { Engine } from './engine.ts';
import { examine } from './examine.ts';
import { execute } from './execute.ts';
import { type Facts, factsFrom, type Givens, mergeFacts, type World } from './facts.ts';
import { jobserverPipe, Slots } from './jobserver.ts';
import { INPUT_CHANGED } from './observe.ts';
import type { Recorder } from './record/recorder.ts';
import { newLookup } from './results.ts';
import { Scratch } from './scratch.ts';
import { makesOnly, type Step, type StepRecord, type StepResult } from './step.ts';
import { givensOf, keyOf, recordOf } from './step-key.ts';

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
  /** Set when the call is recorded for `kiln why` and `kiln report`. */
  recorder?: Recorder | undefined;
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
  /** Why the request's result must not be stored as a whole: the reason of a result that it uses, or the driver's. */
  unstable: string | undefined;
  readonly tally = { ran: 0, reused: 0 };
  /** Reject stored results whose line numbers come from another version of the source. */
  exact = false;
  readonly #stopper: AbortController;
  readonly #pending = new Set<Promise<unknown>>();
  readonly #made = new Map<Digest, Promise<string>>();

  /** `ranKeys` are those of the steps that this request has run, in this attempt or an earlier one. */
  constructor(
    context: Context,
    private readonly ranKeys = new Set<Digest>(),
  ) {
    ({ engine: this.engine, request: this.request, settings: this.settings, world: this.world } = context);
    ({ unit: this.unit, salt: this.salt, givens: this.givens } = context);
    const { env, cwd, pid, signal } = this.request;
    this.scratch = new Scratch(env, cwd);
    this.slots = new Slots(this.settings.jobserver ? jobserverPipe(env.MAKEFLAGS ?? '', pid) : undefined);
    this.#stopper = stopperAfter(signal);
    this.signal = this.#stopper.signal;
  }

  /** Runs a step, or finds its result. The request comes to depend on all that the step depends on. */
  async run<Notes>(step: Step<Notes>): Promise<StepResult<Notes>> {
    return this.adopt(await this.aside(step));
  }

  /** Like `run`, for a step whose result may go unused. */
  aside<Notes>(step: Step<Notes>): Promise<StepResult<Notes>> {
    const { key } = step;
    const make = (): Promise<StepResult<Notes>> => this.#make(step);
    const find = async (): Promise<StepResult<Notes> | undefined> => {
      const found = await this.find(step);
      if (found) this.request.recorder?.steps.used(found);
      return found;
    };
    const result = key ? this.engine.once(keyOf(this, step, key), this.signal, find, make) : make();
    this.#pending.add(result);
    return result;
  }

  adopt<Notes>(result: StepResult<Notes>): StepResult<Notes> {
    const shared = new Map([...result.facts].filter(([name]) => !name.startsWith('given:')));
    if (!mergeFacts(this.facts, shared)) this.unstable ??= INPUT_CHANGED;
    this.unstable ??= result.unstable;
    this.request.recorder?.steps.used(result);
    return result;
  }

  /** A step's stored result, if it has one. */
  async find<Notes>(step: Step<Notes>): Promise<StepResult<Notes> | undefined> {
    const { key } = step;
    if (!key) return undefined;
    const { engine, world, settings, request } = this;
    const [record, givens, lookup] = [recordOf(this, step, key), givensOf(this, step), newLookup()];
    const search = {
      step,
      key: digestOfRecord(record),
      record,
      world,
      givens,
      lookup,
      at: Date.now(),
      misplaced: false,
    };
    const usable = (result: StepRecord<Notes>, foreign: boolean): boolean => {
      if (foreign && !makesOnly(result, step.outputs ?? [])) return false;
      search.misplaced = result.positions !== key.positions && (result.positional || this.exact);
      return !search.misplaced && Object.values(result.outputs).every(({ digest }) => engine.store.keep(digest));
    };
    const found = !settings.recache && (await engine.results.find(search.key, world, givens, usable, 'lazy', lookup));
    if (!found) return void request.recorder?.steps.missed(search);
    const { result } = found;
    if (key.shifted && result.positional) throw new Redo(true);
    const earlier = !this.ranKeys.has(search.key);
    if (earlier) this.tally.reused += 1;
    const shifted = Boolean(key.shifted) || result.positions !== key.positions;
    const facts = factsFrom(found.facts);
    const reused = { ...result, status: 0, facts, shifted, unstable: undefined, reused: earlier };
    request.recorder?.steps.found(search, reused);
    return reused;
  }

  /** Stores a result as that of `step`, if it may be stored. */
  async save<Notes>(step: Step<Notes>, result: StepResult<Notes>): Promise<void> {
    const { key } = step;
    if (!key || result.unstable || result.status !== 0 || this.settings.readonly) return;
    const { store, results } = this.engine;
    const { facts, stdout, stderr, notes, cpuMs, positions, positional } = result;
    const record: StepRecord<Notes> = { outputs: result.outputs, stdout, stderr, notes, cpuMs, positions, positional };
    await this.engine.tryStoring(async () => {
      for (const { digest, file } of Object.values(record.outputs)) if (file) await store.putFile(digest, file);
      const outputs = Object.fromEntries(
        Object.entries(record.outputs).map(([name, output]) => [name, stored(output)]),
      );
      const own = new Map([...facts].filter(([name]) => !key.covered?.has(name)));
      await results.save(keyOf(this, step, key), this.world, own, { ...record, outputs }, record.positions);
      this.request.recorder?.steps.saved(step);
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
    this.request.recorder?.sawSteps(this.facts, this.unstable);
    this.#stopper.abort(new Bypass('the request ended'));
    await Promise.allSettled([...this.#pending, ...this.#made.values()]);
    this.slots.close();
    await this.scratch.remove();
  }

  async #make<Notes>(step: Step<Notes>): Promise<StepResult<Notes>> {
    const { recorder } = this.request;
    await recorder?.missed();
    const executed = await execute(this, step);
    const entry = recorder?.steps.ran(step, executed);
    const result = await examine(this, step, executed);
    if (step.key) {
      this.tally.ran += 1;
      this.ranKeys.add(keyOf(this, step, step.key));
    }
    entry?.made(result, result.status === 0 ? result.unstable : 'the compile failed');
    await this.save(step, result);
    return result;
  }
}
