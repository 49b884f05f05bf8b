// One request's steps: key, look up, run, store. Drivers express a graph by awaiting steps.
import fs from 'node:fs';
import { stopperAfter } from '../base/aborts.ts';
import { type Digest, digestOf, digestOfRecord } from '../base/digest.ts';
import type { Environment } from '../base/files.ts';
import type { Settings } from '../base/settings.ts';
import { type ConditionalInputs, type Facts, factsFrom, type InputResolver, mergeFacts } from '../inputs/facts.ts';
import { INPUT_CHANGED } from '../inputs/observe.ts';
import type { Recorder } from '../record/recorder.ts';
import { type Artifact, copyOut, stored } from './artifact.ts';
import { Bypass, Restart } from './bypass.ts';
import type { Engine } from './engine.ts';
import { examine } from './examine.ts';
import { execute } from './execute.ts';
import { jobserverPipe, Slots } from './jobserver.ts';
import { newLookup } from './results.ts';
import { Scratch } from './scratch.ts';
import { makesOnly, type Step, type StepRecord, type StepResult } from './step.ts';
import { conditionalInputsOf, keyOf, recordOf } from './step-key.ts';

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
  resolver: InputResolver;
  /** Names the work in the history of times and memory. */
  unit: string;
  /** The part of every key that comes from the settings. */
  salt: unknown;
  conditionalInputs: ConditionalInputs;
}

export class Session implements Context {
  readonly engine: Engine;
  readonly request: Request;
  readonly settings: Settings;
  readonly resolver: InputResolver;
  readonly unit: string;
  readonly salt: unknown;
  readonly conditionalInputs: ConditionalInputs;
  readonly scratch: Scratch;
  readonly slots: Slots;
  readonly signal: AbortSignal;
  /** Everything that the steps so far depend on. */
  readonly facts: Facts = new Map();
  /** Why the request's result must not be stored as a whole: the reason of a result that it uses, or the driver's. */
  uncacheableReason: string | undefined;
  readonly tally = { ran: 0, reused: 0 };
  /** Reject stored results whose line numbers come from another version of the source. */
  requireSameLines = false;
  readonly #stopper: AbortController;
  readonly #pending = new Set<Promise<unknown>>();
  readonly #made = new Map<Digest, Promise<string>>();

  /** `ranKeys` are those of the steps that this request has run, in this attempt or an earlier one. */
  constructor(
    context: Context,
    private readonly ranKeys = new Set<Digest>(),
  ) {
    ({ engine: this.engine, request: this.request, settings: this.settings, resolver: this.resolver } = context);
    ({ unit: this.unit, salt: this.salt, conditionalInputs: this.conditionalInputs } = context);
    const { env, cwd, pid, signal } = this.request;
    this.scratch = new Scratch(env, cwd);
    this.slots = new Slots(this.settings.jobserver ? jobserverPipe(env.MAKEFLAGS ?? '', pid) : undefined);
    this.#stopper = stopperAfter(signal);
    this.signal = this.#stopper.signal;
  }

  /** Runs a step, or finds its result. The request comes to depend on all that the step depends on. */
  async run<Notes>(step: Step<Notes>): Promise<StepResult<Notes>> {
    return this.addDependency(await this.runSpeculative(step));
  }

  /** Like `run`, for a step whose result may go unused. */
  runSpeculative<Notes>(step: Step<Notes>): Promise<StepResult<Notes>> {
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

  addDependency<Notes>(result: StepResult<Notes>): StepResult<Notes> {
    const shared = new Map([...result.facts].filter(([name]) => !name.startsWith('given:')));
    if (!mergeFacts(this.facts, shared)) this.uncacheableReason ??= INPUT_CHANGED;
    this.uncacheableReason ??= result.uncacheableReason;
    this.request.recorder?.steps.used(result);
    return result;
  }

  /** A step's stored result, if it has one. */
  async find<Notes>(step: Step<Notes>): Promise<StepResult<Notes> | undefined> {
    const { key } = step;
    if (!key) return undefined;
    const { engine, resolver, settings, request } = this;
    const [record, conditionalInputs, lookup] = [
      recordOf(this, step, key),
      conditionalInputsOf(this, step),
      newLookup(),
    ];
    const search = {
      step,
      key: digestOfRecord(record),
      record,
      resolver,
      conditionalInputs,
      lookup,
      at: Date.now(),
      lineInfoMismatch: false,
    };
    const usable = (result: StepRecord<Notes>, foreign: boolean): boolean => {
      if (foreign && !makesOnly(result, step.outputs ?? [])) return false;
      search.lineInfoMismatch = result.positions !== key.positions && (result.positional || this.requireSameLines);
      return (
        !search.lineInfoMismatch && Object.values(result.outputs).every(({ digest }) => engine.store.touch(digest))
      );
    };
    const found =
      !settings.recache && (await engine.results.find(search.key, resolver, conditionalInputs, usable, 'lazy', lookup));
    if (!found) return void request.recorder?.steps.missed(search);
    const { result } = found;
    if (key.hasStaleLineInfo && result.positional) throw new Restart(true);
    const earlier = !this.ranKeys.has(search.key);
    if (earlier) this.tally.reused += 1;
    const hasStaleLineInfo = Boolean(key.hasStaleLineInfo) || result.positions !== key.positions;
    const facts = factsFrom(found.facts);
    const reused = { ...result, status: 0, facts, hasStaleLineInfo, uncacheableReason: undefined, reused: earlier };
    request.recorder?.steps.found(search, reused);
    return reused;
  }

  /** Stores a result as that of `step`, if it may be stored. */
  async save<Notes>(step: Step<Notes>, result: StepResult<Notes>): Promise<void> {
    const { key } = step;
    if (!key || result.uncacheableReason || result.status !== 0 || this.settings.readonly) return;
    const { store, results } = this.engine;
    const { facts, stdout, stderr, notes, cpuMs, positions, positional } = result;
    const record: StepRecord<Notes> = { outputs: result.outputs, stdout, stderr, notes, cpuMs, positions, positional };
    await this.engine.tryStoring(async () => {
      for (const { digest, file } of Object.values(record.outputs)) if (file) await store.putFile(digest, file);
      const outputs = Object.fromEntries(
        Object.entries(record.outputs).map(([name, output]) => [name, stored(output)]),
      );
      const own = new Map([...facts].filter(([name]) => !key.covered?.has(name)));
      await results.save(keyOf(this, step, key), this.resolver, own, { ...record, outputs }, record.positions);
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
    this.request.recorder?.sawSteps(this.facts, this.uncacheableReason);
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
    entry?.made(result, result.status === 0 ? result.uncacheableReason : 'the compile failed');
    await this.save(step, result);
    return result;
  }
}
