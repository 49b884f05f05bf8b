// Runs a step as the child of a process that is parked on the start of the step's text, and parks one if that will pay.
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import v8 from 'node:v8';
import { stopperAfter } from '../../base/aborts.ts';
import { type Digest, digestOfRecord } from '../../base/digest.ts';
import { statOf } from '../../base/files.ts';
import { runningProcess } from '../../base/processes.ts';
import { wholeEnvironment } from '../../inputs/environment.ts';
import { type Observed, observe } from '../../inputs/observe.ts';
import { type Finished, HERE } from '../../inputs/trace.ts';
import { Withdrawn } from '../bypass.ts';
import type { Parking } from '../step.ts';
import type { Executed, Task } from '../types.ts';
import type { Admitted } from './admitted.ts';
import type { Lender, Loan, Parent } from './lender.ts';
import { prefixesOf, startsWith } from './prefix.ts';
import { awaitsInput, joined, ParkableProcess } from './process.ts';
import { runTrial } from './trial.ts';

interface ParkingTask extends Task, Admitted {
  parking: Parking;
  text: Buffer;
  places: number[];
  lender: Lender;
  loan: Loan;
  startedAt: number;
}

/** A process's run up to its stop, as this worker knows it. */
interface Past extends Pick<Parent, 'prefix' | 'startedBy'> {
  history: Finished;
  /** The part of that run's time that a step has been charged for. */
  charged: Pick<Finished, 'cpuMs' | 'tracerMs'>;
  observed?: Observed;
}

/** By the parent's token. */
const pasts = new Map<string, { pid: number; past: Past }>();
/** A library or tracer that gives up ends with this status, and a signal gives a higher one. */
const GAVE_UP = 125;

/** All that a process is started with, but for its caller's rights, which native/stops.c compares. */
function keyOf({ session: { request, resolver }, step }: Task, { library, template = step.argv }: Parking): Digest {
  // pip names a new temporary folder in every build.
  const { PIP_BUILD_TRACKER: _, ...env } = step.env;
  const { cwd, umask, columns } = request;
  const { dev, ino } = statOf(cwd) ?? {};
  const variables = wholeEnvironment(env, resolver.roots);
  return digestOfRecord([library, template, variables, resolver.roots.id, cwd, dev, ino, umask, columns]);
}

function remember({ token, pid }: Parent, past: Past): void {
  for (const [other, known] of pasts) if (!runningProcess(known.pid)) pasts.delete(other);
  pasts.set(token, { pid, past });
}

function observedOf({ session }: Task, past: Past): Observed {
  past.observed ??= observe(session.resolver, past.history);
  return past.observed;
}

/** The inputs that a process has read, besides its text. Undefined if it has used an output, or a guess. */
function inputsRead({ step, parking }: ParkingTask, history: Finished): Parent['inputs'] | undefined {
  const inputs: Parent['inputs'] = {};
  for (const file of history.privatePaths ?? []) {
    const name = path.basename(file);
    if (!file.startsWith(`${HERE}/`) || name === parking.text || name === parking.output) continue;
    const isGuessed = name === step.guess?.input;
    const input = isGuessed ? undefined : step.inputs?.[name];
    if (input) inputs[name] = input.digest;
    else if (!isGuessed || !awaitsInput(history)) return undefined;
  }
  return inputs;
}

/** Splits a whole run's time into what this step reports as spent and what it skipped. */
function withCosts({ session, startedAt }: ParkingTask, past: Past, run: Finished): Finished {
  const { cpuMs: skippedMs, tracerMs = 0 } = past.charged;
  const fromEarlierCall = past.startedBy !== session.id;
  past.charged = past.history;
  if (fromEarlierCall) session.engine.counters.add('front ends resumed');
  const spent = { cpuMs: run.cpuMs - skippedMs, tracerMs: (run.tracerMs ?? 0) - tracerMs, ms: Date.now() - startedAt };
  return { ...run, ...spent, startedAt, resumed: { skippedMs, fromEarlierCall, startedAt: run.startedAt } };
}

/** Makes a stopped process a parent if it can be one, and gives the step's result. */
async function runFromStop(
  task: ParkingTask,
  started: ParkableProcess,
  past: Past,
  here: string,
): Promise<Executed | undefined> {
  const { session, step, signal, lender, loan } = task;
  const { history, prefix, startedBy } = past;
  let run = history;
  if (!started.hasEnded) {
    const inputs = history.programs.length === 1 && started.canFork ? inputsRead(task, history) : undefined;
    const parent = inputs && { pid: started.pid, token: started.token, prefix, inputs, startedBy };
    const stopped = parent && { ...parent, history: v8.serialize(history), timeoutMs: session.settings.park_timeout };
    if ((await lender.keep(loan, stopped)) && parent) {
      started.stay();
      remember(parent, past);
      const executed = await runChild(task, parent, past);
      if (!executed) lender.giveBack(loan, 'unforkable');
      return executed;
    }
    if (step.guess) started.end();
    if (step.guess) throw new Withdrawn();
    run = joined(history, await started.goOn(signal));
  }
  return run.status < GAVE_UP ? { here, run: withCosts(task, past, run) } : undefined;
}

/** Undefined if the parent has died, or refuses the caller. */
async function runChild(task: ParkingTask, parent: Parent, past: Past): Promise<Executed | undefined> {
  const { step, signal, parking } = task;
  // A parent that awaits an input is replaced by its child, which reads that input and goes on to the offset.
  // It is never given a guess: it would be of no use for the real input.
  const mayStop = awaitsInput(past.history);
  if (step.guess && (mayStop || step.guess.isWrong.aborted)) throw new Withdrawn();
  const { here, launch } = task.prepare(task.inputs);
  const child = new ParkableProcess(launch, parking, { parent, mayStop });
  const stopper = stopperAfter(signal, step.guess?.isWrong ?? signal);
  const run = joined(past.history, await child.advance(stopper.signal).finally(() => stopper.abort()));
  if (!child.hasEnded) {
    const { prefix, startedBy, charged } = past;
    return runFromStop(task, child, { prefix, startedBy, charged, history: run }, here);
  }
  if (run.status === GAVE_UP || !child.pid) return undefined;
  return { here, run: withCosts(task, past, run), parentsInputs: observedOf(task, past) };
}

/** Uses a parent that is in the state that a new process would reach on this text and these inputs. */
async function runOnParent(task: ParkingTask): Promise<Executed | undefined> {
  const { session, step, text, places, lender, loan } = task;
  for (const parent of await lender.parentsFor(loan)) {
    const { token, prefix, inputs, startedBy } = parent;
    const hasSameInputs = Object.entries(inputs).every(([name, digest]) => step.inputs?.[name]?.digest === digest);
    if (!hasSameInputs || prefix.length < (places[0] ?? 0) || !startsWith(text, prefix)) continue;
    const known = pasts.get(token)?.past;
    const lent = await lender.borrow(loan, token, !known);
    if (!lent) continue;
    const history: Finished = known?.history ?? v8.deserialize(lent.history as Uint8Array);
    const past = known ?? { prefix, startedBy, history, charged: history };
    // The call that started it was charged for its time, even if it reported none.
    if (startedBy !== session.id) past.charged = history;
    if (!known) remember(parent, past);
    const executed = observedOf(task, past).changedSince() ? undefined : await runChild(task, parent, past);
    if (executed) return executed;
    lender.giveBack(loan, 'stale');
  }
  return undefined;
}

async function runNew(task: ParkingTask): Promise<Executed | undefined> {
  const { session, step, parking, signal, lender, loan } = task;
  const { wasSeenBefore, onePerRoleAtFirst, substitutions } = parking;
  const library = task.library(parking.library);
  if (!library) return undefined;
  const prefix = await lender.choosePrefix(loan, {
    ...{ prefixes: prefixesOf(task.text, task.places), wasSeenBefore, isAlone: session.isAlone },
    ...{ isGuess: Boolean(step.guess), isCostly: Boolean(substitutions), onePerRoleAtFirst },
  });
  if (!prefix) return undefined;
  const known = task.inputs.filter(([name]) => name !== step.guess?.input);
  const { here, launch } = task.prepare(known, library);
  const started = new ParkableProcess(launch, parking, { offset: prefix.length });
  const history = await started.advance(signal);
  // One that never stopped has kept its placeholders, and may have missed the input that was held back.
  const keptPlaceholders = started.hasEnded && substitutions && history.status === 0;
  if (keptPlaceholders) await lender.keep(loan, undefined);
  if (keptPlaceholders || (started.hasEnded && step.guess)) return undefined;
  return runFromStop(task, started, { prefix, startedBy: session.id, history, charged: { cpuMs: 0 } }, here);
}

/** Undefined if the step is to run as a process of its own. */
export async function runParked(plain: Task, admitted: Admitted): Promise<Executed | undefined> {
  const { session, step } = plain;
  const { parking } = step;
  const [, file] = plain.inputs.find(([name]) => name === parking?.text) ?? [];
  if (!parking || !file) return undefined;
  if (parking.isTrial) return runTrial(plain, admitted, parking, fs.readFileSync(file));
  const { source, slot } = parking;
  const lender = session.engine.coordinator.parked;
  const key = keyOf(plain, parking);
  const borrower = { id: randomUUID(), worker: process.pid, caller: admitted.caller, call: session.id };
  const loan = { ...borrower, key, step: step.name, source, slot };
  const [startedAt, text] = [Date.now(), fs.readFileSync(file)];
  const task = { ...plain, ...admitted, parking, text, places: parking.places(text), lender, loan, startedAt };
  try {
    return (session.settings.recache ? undefined : await runOnParent(task)) ?? (await runNew(task));
  } finally {
    lender.giveBack(loan);
  }
}
