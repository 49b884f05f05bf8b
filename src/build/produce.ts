// Takes a plan's out-of-date products through their steps, checks and publication.
import path from 'node:path';
import { digestOfRecord } from '../base/digest.ts';
import { errorMessage } from '../base/errors.ts';
import { parseDuration } from '../base/units.ts';
import type { BuildOutput } from './api.ts';
import { filesOf } from './cmake.ts';
import { anyHasDeviceCode, deliver } from './deliver.ts';
import { hasNewData, keptBy } from './kept-data.ts';
import type { Action, Plan, Product, Unit } from './model.ts';
import type { Freshness, Wanted } from './rpc.ts';
import type { Made, Outcome, Runner, RunnerOptions } from './runner.ts';

type State = BuildOutput['state'];
type Found = Map<Product, Freshness>;

/** A product's actions in order, assuming that no merged unit fails. */
export function actionsOf({ units, combine }: Product): Action[] {
  const actions = units.map(({ action }) => action);
  return combine ? [...actions, combine(actions.map(({ output }) => output))] : actions;
}

/**
 * Whether an up-to-date record may skip the product's steps. CMake tracks changes itself, and `self_contained` depends
 * on files that no step reads. A record is checked in the build's environment, not in a target's own.
 */
function canBeUpToDate({ variant, rules }: Product): boolean {
  return variant.target.kind !== 'cmake' && !rules.selfContained && !variant.target.env;
}

export function wantedOf(product: Product): Wanted {
  const { rules, output, needs, mayLackKernels, variant } = product;
  const checks = JSON.stringify(rules, (_, value) => (value instanceof RegExp ? value.source : value));
  const plan = digestOfRecord([actionsOf(product), checks, mayLackKernels, variant.target.check?.arch]);
  return { plan, output, needs: needs.map((need) => need.output) };
}

interface BuildContext extends RunnerOptions {
  runner: Runner;
  timeoutMs: number | undefined;
  /** The outputs that are planned, and those that globs have matched so far. */
  claimed: Set<string>;
  /** The controller of `signal`. */
  stop: AbortController;
}

const isMade = (outcome: Outcome): outcome is Made => typeof outcome === 'object';

function timeoutOf({ timeoutMs }: BuildContext, { variant }: Product): number | undefined {
  return timeoutMs ?? parseDuration(variant.target.timeout ?? '');
}

async function compileUnit(runner: Runner, { action, separately }: Unit, timeout?: number): Promise<Outcome[]> {
  const outcome = await runner.run(action, timeout, separately !== undefined);
  if (outcome !== 'failed' || !separately) return [outcome];
  return Promise.all(separately.map((single) => runner.run(single, timeout)));
}

async function publish(context: BuildContext, product: Product, file: string, made: Made[]): Promise<State> {
  const { root, runner, tools, signal, emit } = context;
  const label = path.relative(root, product.output);
  const delivery = await deliver(file, product, signal).catch((error) => {
    const message = `${errorMessage(error)}; make sure that the output can be written`;
    if (!signal.aborted) runner.fail({ reason: 'step', label: `publish ${label}`, message, errors: [] });
  });
  if (!delivery) return 'failed';
  for (const message of delivery.notes) emit({ type: 'note', message });
  if (delivery.problems.length > 0) {
    const message = [...delivery.problems, `It was not published. To examine it: kiln inspect ${file}`].join('\n');
    runner.fail({ reason: 'check', label: `check ${label}`, message, errors: [] });
    return 'failed';
  }
  const actionRecords = made.flatMap(({ actionRecord }) => actionRecord ?? []);
  // To the record, a kept object is one more input of the link.
  const isRecorded = actionRecords.length > 0 && actionRecords.length === made.length - keptBy(product).length;
  if (isRecorded && canBeUpToDate(product)) {
    const cpuMs = made.reduce((sum, step) => sum + step.cpuMs, 0);
    await tools.ask('markUpToDate', { wanted: wantedOf(product), actionRecords, cpuMs }, signal);
  }
  return delivery.changed ? 'built' : 'unchanged';
}

/** A glob gives a product several outputs. */
type Produced = Pick<BuildOutput, 'path' | 'state'>[];

async function publishAll(context: BuildContext, product: Product, made: Made[]): Promise<Produced> {
  const { root, runner, claimed } = context;
  const fail = (output: string, message: string): State => {
    runner.fail({ reason: 'step', label: `publish ${path.relative(root, output)}`, message, errors: [] });
    return 'failed';
  };
  const last = actionsOf(product).at(-1)?.output ?? '';
  const files = await filesOf(root, product, last);
  const lacking = `it did not make ${last}; correct the target's outputs`;
  if (files.length === 0) return [{ path: product.output, state: fail(product.output, lacking) }];
  // A glob may match host libraries beside those with device code.
  const mayBeMixed = files.length > 1 && Boolean(product.rules.arch?.length);
  const mayLackKernels =
    product.mayLackKernels || (mayBeMixed && (await anyHasDeviceCode(files.map(([file]) => file))));
  const produced: Produced = [];
  for (const [file, output] of files) {
    const isTaken = product.globFolder !== undefined && claimed.has(output);
    claimed.add(output);
    const state = isTaken
      ? fail(output, 'it would be made twice; give each glob and each variant its own folder')
      : await publish(context, { ...product, output, mayLackKernels }, file, made);
    produced.push({ path: output, state });
  }
  return produced;
}

/** Compiles start at once. Only the link waits for `needs`. */
async function produce(context: BuildContext, product: Product, needs: Promise<Produced>[]): Promise<Produced> {
  const unmade = (state: State): Produced => [{ path: product.output, state }];
  const timeout = timeoutOf(context, product);
  const outcomes = (await Promise.all(product.units.map((unit) => compileUnit(context.runner, unit, timeout)))).flat();
  if (outcomes.includes('failed')) return unmade('failed');
  const made = outcomes.filter(isMade);
  const lacks = (await Promise.all(needs)).flat().some(({ state }) => state === 'failed' || state === 'skipped');
  if (lacks || made.length < outcomes.length) return unmade('skipped');
  if (product.combine) {
    const combined = await context.runner.run(product.combine(made.map(({ output }) => output)), timeout);
    if (!isMade(combined)) return unmade(combined);
    made.push(combined);
  }
  return publishAll(context, product, made);
}

export function outputOf({ variant, output }: Product, state: State, path = output): BuildOutput {
  return { target: variant.name, variant: variant.values, path, state };
}

export async function checkUpToDate({ tools, signal }: BuildContext, plan: Plan, restore: boolean): Promise<Found> {
  const asked = plan.products.filter((product) => canBeUpToDate(product) && !hasNewData(plan.root, product));
  const answers = await tools.ask('checkUpToDate', { wanted: asked.map(wantedOf), restore }, signal);
  const known = new Map(asked.map((product, index) => [product, answers?.[index]]));
  return new Map(plan.products.map((product) => [product, known.get(product) ?? 'stale']));
}

export async function produceAll(context: BuildContext, found: Found): Promise<BuildOutput[]> {
  const { runner, stop, emit } = context;
  const stale = [...found].flatMap(([product, freshness]) => (freshness === 'stale' ? [product] : []));
  for (const action of stale.flatMap(actionsOf)) runner.expect(action);
  // Start the slowest compiles first, so that the build does not end with one of them running alone.
  const units = stale.flatMap((product) =>
    product.units.map((unit) => ({ ...unit, product, ms: runner.recordedMs(unit.action) })),
  );
  for (const { action, separately, product } of units.sort((a, b) => b.ms - a.ms)) {
    runner.run(action, timeoutOf(context, product), separately !== undefined).catch(() => {});
  }

  const states = new Map<Product, Promise<Produced>>();
  const outputs = [...found].map(async ([product, freshness]) => {
    const needs = product.needs.flatMap((need) => states.get(need) ?? []);
    const state =
      freshness === 'stale'
        ? produce(context, product, needs)
        : Promise.resolve([{ path: product.output, state: freshness }]);
    states.set(product, state);
    const own = (await state).map((one) => outputOf(product, one.state, one.path));
    for (const output of stop.signal.aborted ? [] : own) emit({ type: 'output', output });
    return own;
  });
  // An error of Kiln's own, or of a listener, ends the build like an abort: nothing is left running.
  await Promise.all(outputs.map((output) => output.catch((error) => stop.abort(error))));
  stop.signal.throwIfAborted();
  return (await Promise.all(outputs)).flat();
}
