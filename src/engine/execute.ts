// Runs one step, on this machine or on a build farm, and remembers what it cost.
import { usesFarm } from '../base/settings.ts';
import { type Executed, runLocally } from './local.ts';
import type { Session } from './session.ts';
import type { Step } from './step.ts';

export async function execute(session: Session, step: Step<unknown>): Promise<Executed> {
  const { engine, unit, settings, signal } = session;
  const inputs = await Promise.all(
    Object.entries(step.inputs ?? {}).map(async ([name, input]) => [name, await session.fileOf(input)] as const),
  );
  const task = { session, step, inputs, signal };
  const executed = await (step.remoteInputs && usesFarm(settings)
    ? (await engine.dispatcher()).run(task)
    : runLocally(task));
  const { status, cpuMs, tracerMs = 0, peakBytes } = executed.run;
  if (session.request.recorder && !executed.farm) engine.journal.overhead.exclude(cpuMs + tracerMs);
  if (status === 0) engine.history.record(unit, step.name, { ms: cpuMs, bytes: peakBytes });
  return executed;
}
