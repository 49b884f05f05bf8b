// The steps of one attempt at a call: key, look up, run, store. Drivers express a graph by awaiting steps.
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { stopperAfter } from '../base/aborts.ts';
import { type Digest, digestOf, digestOfRecord } from '../base/digest.ts';
import { NeedsWorker } from '../base/errors.ts';
import type { ByteString, MaskedPath } from '../base/roots.ts';
import { type Facts, factsFrom, factsWhere, mergeFacts, type ReadonlyFacts } from '../inputs/facts.ts';
import { INPUT_CHANGED } from '../inputs/observe.ts';
import { type Artifact, artifactOf, copyOut, stored } from './artifact.ts';
import { Bypass, Restart } from './bypass.ts';
import { examine } from './examine.ts';
import { type Found, newLookup, tryStoring } from './results.ts';
import { Scratch } from './scratch.ts';
import { makesOnly, outputNames, type Step, type StepKey, type StepRecord, type StepResult } from './step.ts';
import { conditionalInputsOf, recordOf } from './step-key.ts';
import type { Context, StepContext, StepLookup } from './types.ts';

export interface Attempt {
  /** The keys of the steps that the call has run, in this attempt or an earlier one. */
  ranKeys: Set<Digest>;
  /** Reject stored results whose line numbers come from another version of the source. */
  requireSameLines: boolean;
}

export class Session implements StepContext {
  static readonly #open = new Set<Session>();
  declare readonly engine: Context['engine'];
  declare request: Context['request'];
  declare readonly settings: Context['settings'];
  declare readonly observer: Context['observer'];
  declare readonly behindReply: Context['behindReply'];
  declare readonly resolver: Context['resolver'];
  declare readonly unit: Context['unit'];
  declare readonly salt: Context['salt'];
  declare readonly conditionalInputs: Context['conditionalInputs'];
  readonly id = randomUUID();
  readonly optionFiles = new Set<MaskedPath>();
  readonly scratch: Scratch;
  readonly signal: AbortSignal;
  stepsRun = 0;
  stepsReused = 0;
  readonly #facts: Facts = new Map();
  #uncacheableReason: string | undefined;
  readonly #stopper: AbortController;
  /** Running steps, their stores, and copies out of the store. */
  readonly #pending: Promise<unknown>[] = [];
  readonly #unpacked = new Map<Digest, Promise<string>>();

  constructor(
    readonly context: Context,
    private readonly attempt: Attempt = { ranKeys: new Set(), requireSameLines: false },
  ) {
    Object.assign(this, context);
    this.scratch = new Scratch(context.request.env, context.request.cwd);
    this.#stopper = stopperAfter(context.request.signal);
    this.signal = this.#stopper.signal;
    Session.#open.add(this);
  }

  get isAlone(): boolean {
    return Session.#open.size === 1;
  }

  get requiresSameLines(): boolean {
    return this.attempt.requireSameLines;
  }

  get facts(): ReadonlyFacts {
    return this.#facts;
  }

  get uncacheableReason(): string | undefined {
    return this.#uncacheableReason;
  }

  /** The steps that start from now on run, and are looked up, as if the messages went to a file. */
  hideTerminal(): void {
    this.request = { ...this.request, columns: undefined };
  }

  /** Finds a step's result, or runs it. Unless the step ran on a guess, the call comes to depend on all that the result does. */
  async run<Notes>(step: Step<Notes>): Promise<StepResult<Notes>> {
    const key = step.guess?.isPlaceholder ? undefined : step.key;
    const result = key ? this.#findOrRun(step, key) : this.#execute(step.key ? { ...step, key } : step);
    this.#pending.push(result);
    return step.guess ? result : this.use(await result);
  }

  /** Makes the call depend on all that a result depends on. */
  use<Notes>(result: StepResult<Notes>): StepResult<Notes> {
    const shared = factsWhere(result.facts, (kind) => kind !== 'given');
    if (!mergeFacts(this.#facts, shared)) this.#uncacheableReason ??= INPUT_CHANGED;
    if (!result.lastsOneDay) this.#uncacheableReason ??= result.uncacheableReason;
    return result;
  }

  /** An artifact's content on disk, to be read and not changed. */
  fileOf(artifact: Artifact): Promise<string> {
    if (artifact.file) return Promise.resolve(artifact.file);
    let unpacked = this.#unpacked.get(artifact.digest);
    if (!unpacked) {
      const file = this.scratch.fresh();
      unpacked = copyOut(this.engine.store, artifact, file).then(() => file);
      this.#unpacked.set(artifact.digest, unpacked);
      this.#pending.push(unpacked);
    }
    return unpacked;
  }

  artifactFrom(bytes: ByteString | Buffer): Artifact {
    const file = this.scratch.fresh();
    const content = Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes, 'latin1');
    fs.writeFileSync(file, content);
    return { digest: digestOf(content), file };
  }

  /** A private copy of one of the user's files, which the build may change as soon as it has the reply. */
  copyOf(file: string): Artifact {
    const copy = this.scratch.fresh();
    fs.copyFileSync(file, copy, fs.constants.COPYFILE_FICLONE);
    return artifactOf(copy);
  }

  /** Stops what still runs, waits for the steps' stores, runs `last`, and removes the temporary files. */
  async close(last?: () => Promise<void>): Promise<void> {
    Session.#open.delete(this);
    this.#stopper.abort(new Bypass('the request ended'));
    await yieldToEventLoop();
    while (this.#pending.length > 0) await Promise.allSettled(this.#pending.splice(0));
    await last?.();
    await this.scratch.remove();
  }

  /** The key stays locked until the result is stored, which the steps after this one do not wait for. */
  async #findOrRun<Notes>(step: Step<Notes>, stepKey: StepKey): Promise<StepResult<Notes>> {
    const record = recordOf(this, step, stepKey);
    const search: StepLookup = {
      ...{ step, record, key: digestOfRecord(record), resolver: this.resolver, lookup: newLookup() },
      ...{ conditionalInputs: conditionalInputsOf(this, step), at: Date.now() },
    };
    const release = await this.engine.coordinator.lock(search.key, this.signal);
    let storing: Promise<unknown> = Promise.resolve();
    try {
      const found = this.settings.recache ? undefined : await this.#find<Notes>(search, stepKey);
      if (found) return found;
      this.observer.steps.missed(search);
      const result = (await step.shortcut?.(step, (other) => this.#execute(other))) ?? (await this.#execute(step));
      this.stepsRun += 1;
      this.attempt.ranKeys.add(search.key);
      if (result.status === 0 && !result.uncacheableReason && !result.exceedsKey && !this.settings.readonly)
        storing = tryStoring(this.engine, () => this.#store(search, stepKey, result));
      return result;
    } finally {
      this.#pending.push(storing.finally(release));
    }
  }

  async #find<Notes>(search: StepLookup, key: StepKey): Promise<StepResult<Notes> | undefined> {
    const { store, results } = this.engine;
    let omittedIsHarmless = false;
    const accept = (result: StepRecord<Notes>, foreign: boolean): boolean => {
      if (foreign && !makesOnly(result, outputNames(search.step))) return false;
      if (result.positions !== key.positions && (result.positional || this.attempt.requireSameLines))
        search.rejectedFor ??= 'positions';
      else if (result.omitted !== key.omitted?.digest && !omittedIsHarmless) search.rejectedFor = 'unchecked';
      else return Object.values(result.outputs).every(({ digest }) => store.touch(digest));
      return false;
    };
    const { conditionalInputs, lookup } = search;
    const where = { settings: this.settings, resolver: this.resolver, conditionalInputs };
    const find = (): Promise<Found<StepRecord<Notes>> | undefined> =>
      results.find(where, search.key, { accept, reach: 'lazy', lookup });
    let found = await find();
    if (!found && search.rejectedFor === 'unchecked' && (await key.omitted?.isHarmless())) {
      omittedIsHarmless = true;
      found = await find();
    }
    if (!found) return undefined;
    const { result } = found;
    if (key.hasStaleLineInfo && result.positional) throw new Restart(true);
    const reused = !this.attempt.ranKeys.has(search.key);
    if (reused) this.stepsReused += 1;
    this.observer.steps.found(search, result);
    const hasStaleLineInfo = Boolean(key.hasStaleLineInfo) || result.positions !== key.positions;
    return { ...result, status: 0, facts: factsFrom(found.facts), hasStaleLineInfo, reused };
  }

  async #execute<Notes>(step: Step<Notes>): Promise<StepResult<Notes>> {
    const { executor, coordinator } = this.engine;
    if (!executor) throw new NeedsWorker();
    const inputs = await Promise.all(
      Object.entries(step.inputs ?? {}).map(async ([name, input]) => [name, await this.fileOf(input)] as const),
    );
    const executed = await executor({ session: this, step, inputs, signal: this.signal });
    if (executed.run.status === 0 && step.failsWith?.test(executed.run.stderr)) executed.run.status = 1;
    const { status, cpuMs, peakBytes, resumed } = executed.run;
    if (status === 0)
      coordinator.recordCost(this.unit, step.name, { ms: cpuMs + (resumed?.skippedMs ?? 0), bytes: peakBytes });
    const sourceReads = await step.sourceReads;
    const examined = this.observer.steps.ran(step, executed);
    const result = examine(this, step, executed, sourceReads);
    examined(result);
    return result;
  }

  async #store({ step, key }: StepLookup, { covered }: StepKey, result: StepResult<unknown>): Promise<void> {
    const { store, results } = this.engine;
    const { facts, stdout, stderr, notes, cpuMs, positions, positional, omitted } = result;
    // Let the steps that wait for this one start first.
    await yieldToEventLoop();
    for (const { digest, file } of Object.values(result.outputs)) if (file) await store.putFile(digest, file);
    const outputs = Object.fromEntries(Object.entries(result.outputs).map(([name, output]) => [name, stored(output)]));
    const record: StepRecord<unknown> = { outputs, stdout, stderr, notes, cpuMs, positions, positional, omitted };
    const own = new Map([...facts].filter(([name]) => !covered?.has(name)));
    await results.save(this, key, own, { ...record, isCode: step.generatesCode }, { variant: positions });
    this.observer.steps.saved(step);
  }
}
