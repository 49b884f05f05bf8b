// Runs a step as the child of a front end that is parked after the step's headers, and parks one if that will pay.
import fs from 'node:fs';
import { stopperAfter } from '../../base/aborts.ts';
import type { NativeProgram } from '../../base/install.ts';
import type { Finished } from '../../inputs/trace.ts';
import { Withdrawn } from '../bypass.ts';
import type { Launch } from '../run-traced.ts';
import type { Parking } from '../step.ts';
import type { Executed, StepJob, Task } from '../types.ts';
import { callOf } from './budget.ts';
import { FrontEnd } from './front-end.ts';
import { inputsOf, keyOf, namesUsed, type Parked, Pool } from './pool.ts';

export interface Prepared {
  here: string;
  launch: Launch;
}

/** What the local executor gives to a step that the scheduler has admitted. */
export interface Admitted {
  caller: StepJob['caller'];
  /** Makes a private folder with these inputs, and the launch that uses it and preloads `library`. */
  prepare(inputs: Task['inputs'], library?: string): Prepared;
  /** Undefined if it cannot be used. */
  library(name: NativeProgram): string | undefined;
}

interface ParkingTask extends Task, Admitted {
  parking: Parking;
}

const pool = new Pool();

/** False if the process has used an output, or a guess. Otherwise ties it to the inputs that it has read. */
function tieToInputs({ step, parking }: ParkingTask, { frontEnd, inputs }: Parked): boolean {
  return namesUsed(frontEnd, parking).every((name) => {
    const input = step.inputs?.[name];
    if (name === step.guess?.input) return frontEnd.awaitsInput;
    return input && inputs.set(name, input.digest);
  });
}

/** Call at each stop. */
async function askToKeep(task: ParkingTask, parked: Parked): Promise<void> {
  const { session, step, parking, caller } = task;
  const { request, settings, engine } = session;
  const { frontEnd } = parked;
  const about = { step: step.name, source: parking.source, call: callOf(request), timeoutMs: settings.park_timeout };
  parked.isKept = false;
  if (tieToInputs(task, parked) && frontEnd.canFork)
    parked.isKept = await engine.coordinator.keepParked({ ...about, pid: frontEnd.pid }, caller);
  if (parked.isKept) pool.refused.delete(parked.key);
  else pool.refused.set(parked.key, true);
}

/** Splits the process's time into what this run reports as spent and what it skipped. */
function withCosts({ session }: Task, parked: Parked, run: Finished, childMs: number): Finished {
  const { cpuMs = 0, tracerMs = 0, startedAt = run.startedAt } = parked.frontEnd.history ?? {};
  const skippedMs = parked.reportedMs;
  const fromEarlierCall = parked.startedBy !== session.id;
  parked.reportedMs = cpuMs;
  if (fromEarlierCall) session.engine.counters.add('front ends resumed');
  parked.wasResumed ||= fromEarlierCall;
  const costs = { cpuMs: childMs + cpuMs - skippedMs, resumed: { skippedMs, fromEarlierCall, startedAt } };
  if (skippedMs > 0) return { ...run, ...costs };
  const ownTracerMs = childMs > 0 ? (run.tracerMs ?? 0) : 0;
  return { ...run, ...costs, tracerMs: tracerMs + ownTracerMs, startedAt, ms: Date.now() - startedAt };
}

/** For a process that went on to its end. Undefined if it was killed, or refused its caller. */
function ownResult(task: Task, parked: Parked, here: string): Executed | undefined {
  const { history } = parked.frontEnd;
  return history && history.status < 125 ? { here, run: withCosts(task, parked, history, 0) } : undefined;
}

async function runFrom(task: ParkingTask, parked: Parked): Promise<Executed | undefined> {
  const { step, signal } = task;
  const { frontEnd } = parked;
  const { here, launch } = task.prepare(task.inputs);
  // A parent is never given a guess: it would be of no use for the real input.
  if (parked.isKept && frontEnd.awaitsInput && !step.guess) {
    parked.isKept = false;
    await frontEnd.proceed('stop', launch);
    if (frontEnd.hasEnded) return ownResult(task, parked, here);
    if (!frontEnd.awaitsInput) await askToKeep(task, parked);
  }
  if (!parked.isKept && step.guess) throw new Withdrawn();
  if (!parked.isKept) {
    await frontEnd.proceed('end', launch);
    return ownResult(task, parked, here);
  }
  if (frontEnd.awaitsInput || step.guess?.isWrong.aborted) throw new Withdrawn();
  const stopper = stopperAfter(signal, step.guess?.isWrong ?? signal);
  const run = await frontEnd.fork({ ...launch, signal: stopper.signal }).finally(() => stopper.abort());
  const parentsInputs = inputsOf(frontEnd, task.session.resolver);
  return run && { here, run: withCosts(task, parked, run, run.cpuMs), parentsInputs };
}

async function whileBusy(
  { session }: Task,
  parked: Parked,
  work: () => Promise<Executed | undefined>,
): Promise<Executed | undefined> {
  const { coordinator } = session.engine;
  const { frontEnd } = parked;
  parked.isBusy = true;
  if (parked.isKept) coordinator.setParkedBusy(frontEnd.pid, true);
  // The call that started it was charged for its time, even if it reported none.
  if (parked.startedBy !== session.id) parked.reportedMs = frontEnd.history?.cpuMs ?? 0;
  try {
    return await work();
  } finally {
    parked.isBusy = false;
    coordinator.setParkedBusy(frontEnd.pid, false);
    if (parked.isKept) frontEnd.becomeIdle();
    else pool.remove(parked);
  }
}

function runNew(task: ParkingTask, key: string, text: Buffer): Promise<Executed | undefined> | undefined {
  const { session, step, parking, signal } = task;
  const prefix = pool.choosePrefix(task, key, text);
  const library = prefix && task.library(parking.clang ? 'park-clang' : 'park');
  if (!prefix || !library) return undefined;
  signal.throwIfAborted();
  const known = task.inputs.filter(([name]) => name !== step.guess?.input);
  const { here, launch } = task.prepare(known, library);
  const parked: Parked = {
    frontEnd: new FrontEnd(launch, parking, prefix.length),
    ...{ key, prefix, slot: `${step.name} ${parking.slot}`, inputs: new Map() },
    ...{ startedBy: session.id, reportedMs: 0, wasResumed: false, isBusy: true, isKept: false },
  };
  pool.add(parked);
  return whileBusy(task, parked, async () => {
    await parked.frontEnd.reachStop(signal);
    if (parked.frontEnd.hasEnded) {
      // It never stopped, so it may have missed the input that was held back, or kept its placeholders.
      const keptPlaceholders = parking.clang && parked.frontEnd.history?.status === 0;
      if (keptPlaceholders) pool.refused.set(key, true);
      return step.guess || keptPlaceholders ? undefined : ownResult(task, parked, here);
    }
    await askToKeep(task, parked);
    return runFrom(task, parked);
  });
}

/** Undefined if the step is to run as a process of its own. */
export async function runParked(plain: Task, admitted: Admitted): Promise<Executed | undefined> {
  const { parking } = plain.step;
  const [, file] = plain.inputs.find(([name]) => name === parking?.text) ?? [];
  if (!parking || !file) return undefined;
  const task = { ...plain, ...admitted, parking };
  const key = keyOf(task);
  const parked = plain.session.settings.recache ? undefined : pool.find(task, key, fs.readFileSync(file));
  const resumed = parked && (await whileBusy(task, parked, () => runFrom(task, parked)));
  return resumed ?? runNew(task, key, fs.readFileSync(file));
}
