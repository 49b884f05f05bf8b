// Runs a step as the child of a front end that is parked after the step's headers, and parks one if that will pay.
import fs from 'node:fs';
import { stopperAfter } from '../../base/aborts.ts';
import type { Finished } from '../../inputs/trace.ts';
import { Withdrawn } from '../bypass.ts';
import type { Launch } from '../run-traced.ts';
import type { Parking } from '../step.ts';
import type { Executed, StepJob, Task } from '../types.ts';
import { callOf } from './budget.ts';
import { FrontEnd } from './front-end.ts';
import { keyOf, namesUsed, type Parked, Pool } from './pool.ts';

export interface Prepared {
  here: string;
  launch: Launch;
}

/** What the local executor gives to a step that the scheduler has admitted. */
export interface Admitted {
  caller: StepJob['caller'];
  /** Makes a private folder with these inputs, and the launch that uses it and preloads `library`. */
  prepare(inputs: Task['inputs'], library?: string): Prepared;
  /** native/park.c, if it can be used. */
  library(): string | undefined;
}

interface ParkingTask extends Task, Admitted {
  parking: Parking;
}

const pool = new Pool();

/** Call at each stop. False if the process may not stay: it has used an output, cannot fork, or has no room. */
async function keep({ session, step, parking, caller }: ParkingTask, parked: Parked): Promise<boolean> {
  const { frontEnd } = parked;
  for (const name of namesUsed(frontEnd, parking)) {
    const input = step.inputs?.[name];
    if (!input || (name === step.guess?.input && !frontEnd.awaitsInput)) return false;
    if (name !== step.guess?.input) parked.inputs.set(name, input.digest);
  }
  const { request, settings, engine } = session;
  const description = { pid: frontEnd.pid, step: step.name, source: parking.source, call: callOf(request) };
  return (
    frontEnd.canFork && engine.coordinator.keepParked({ ...description, timeoutMs: settings.park_timeout }, caller)
  );
}

/** Splits the process's time into what this run reports as spent and what it skipped. */
function withCosts({ session }: Task, parked: Parked, run: Finished, childMs: number): Finished {
  const { cpuMs = 0, tracerMs = 0, startedAt = run.startedAt } = parked.frontEnd.history ?? {};
  const skippedMs = parked.reportedMs;
  const fromEarlierCall = parked.startedBy !== session.id;
  parked.reportedMs = cpuMs;
  if (fromEarlierCall) session.engine.counters.add('front ends resumed');
  parked.wasResumed ||= fromEarlierCall;
  const costs = { cpuMs: childMs + cpuMs - skippedMs, resumed: { skippedMs, fromEarlierCall } };
  if (skippedMs > 0) return { ...run, ...costs };
  const ownTracerMs = childMs > 0 ? (run.tracerMs ?? 0) : 0;
  return { ...run, ...costs, tracerMs: tracerMs + ownTracerMs, startedAt, ms: Date.now() - startedAt };
}

/** For a process that went on to its end. Undefined if it was killed, or refused its caller. */
function ownResult(task: Task, parked: Parked, here: string): Executed | undefined {
  const { history } = parked.frontEnd;
  return history && history.status < 125 ? { here, run: withCosts(task, parked, history, 0) } : undefined;
}

/** `isNew` is for a process that has just reached a stop. */
async function runFrom(task: ParkingTask, parked: Parked, isNew: boolean): Promise<Executed | undefined> {
  const { session, step, signal } = task;
  const { frontEnd } = parked;
  const { here, launch } = task.prepare(task.inputs);
  let isKept = !isNew || (await keep(task, parked));
  // A parent is never given a guess: it would be of no use for the real input.
  if (isKept && frontEnd.awaitsInput && !step.guess) {
    await frontEnd.proceed('stop', launch);
    if (frontEnd.hasEnded) return ownResult(task, parked, here);
    isKept = !frontEnd.awaitsInput && (await keep(task, parked));
  }
  if (!isKept && step.guess) return void pool.remove(parked);
  if (!isKept) {
    await frontEnd.proceed('end', launch);
    return ownResult(task, parked, here);
  }
  if (frontEnd.awaitsInput || step.guess?.isWrong.aborted) throw new Withdrawn();
  session.engine.coordinator.usesParked(frontEnd.pid);
  const stopper = stopperAfter(signal, step.guess?.isWrong ?? signal);
  const run = await frontEnd.fork({ ...launch, signal: stopper.signal }).finally(() => stopper.abort());
  return run && { here, run: withCosts(task, parked, run, run.cpuMs) };
}

async function whileBusy(parked: Parked, work: () => Promise<Executed | undefined>): Promise<Executed | undefined> {
  parked.isBusy = true;
  try {
    return await work();
  } finally {
    parked.isBusy = false;
    parked.frontEnd.becomeIdle();
  }
}

function runNew(task: ParkingTask, key: string, text: Buffer): Promise<Executed | undefined> | undefined {
  const { session, step, parking, signal } = task;
  const prefix = pool.choosePrefix(task, key, text);
  const library = prefix && task.library();
  if (!prefix || !library) return undefined;
  signal.throwIfAborted();
  const known = task.inputs.filter(([name]) => name !== step.guess?.input);
  const { here, launch } = task.prepare(known, library);
  const parked: Parked = {
    frontEnd: new FrontEnd(launch, parking.text, prefix.length),
    ...{ key, prefix, slot: JSON.stringify([parking.source, parking.output, step.name]), inputs: new Map() },
    ...{ startedBy: session.id, reportedMs: 0, wasResumed: false, isBusy: true },
  };
  pool.add(parked);
  return whileBusy(parked, async () => {
    await parked.frontEnd.reachStop(signal);
    if (!parked.frontEnd.hasEnded) return runFrom(task, parked, true);
    // It never stopped, and may have missed the input that was held back.
    return step.guess ? undefined : ownResult(task, parked, here);
  });
}

/** Undefined if the step is to run as a process of its own. */
export async function runParked(plain: Task, admitted: Admitted): Promise<Executed | undefined> {
  const { parking } = plain.step;
  const [, file] = plain.inputs.find(([name]) => name === parking?.text) ?? [];
  if (!parking || !file || !plain.session.settings.park) return undefined;
  const task = { ...plain, ...admitted, parking };
  const key = keyOf(task);
  const parked = plain.session.settings.recache ? undefined : pool.find(task, key, fs.readFileSync(file));
  const resumed = parked && (await whileBusy(parked, () => runFrom(task, parked, false)));
  return resumed ?? runNew(task, key, fs.readFileSync(file));
}
