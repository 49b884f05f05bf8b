// The records of a build, for `kiln why` and `kiln report`.
import type { Declined } from '../../drivers/compile.ts';
import { Bypass } from '../../engine/bypass.ts';
import type { Engine } from '../../engine/engine.ts';
import type { Request } from '../../engine/session.ts';
import type { RecordedStep } from '../../record/format.ts';
import { Recorder } from '../../record/recorder.ts';
import type { Action } from '../model.ts';
import type { BuildRpc, Stepped } from '../rpc.ts';
import { step } from './steps.ts';
import { checkUpToDate, markUpToDate } from './up-to-date.ts';

const TOOL = 'kiln build';
const MAX_PARTS = 20_000;
/** A step is said to be at the first of these where any part of it was. */
const PLACES = ['farm', 'local', 'shared', 'store'] as const;

function whereabouts(steps: readonly RecordedStep[]): Pick<Stepped, 'where' | 'sentBytes' | 'receivedBytes'> {
  return {
    where: PLACES.find((place) => steps.some(({ where }) => where === place)),
    sentBytes: steps.reduce((sum, { sentBytes = 0 }) => sum + sentBytes, 0),
    receivedBytes: steps.reduce((sum, { receivedBytes = 0 }) => sum + receivedBytes, 0),
  };
}

export async function recordedStep(engine: Engine, request: Request, action: Action): Promise<Stepped | Declined> {
  const { kind, argv, label, output, inputs } = action;
  const recorder = new Recorder(engine, { ...request, argv }, kind === 'cmake' ? 'compile' : kind, TOOL);
  recorder.outputs = [output];
  recorder.source = kind === 'compile' || kind === 'embed' ? inputs[0] : label;
  // The name of an intermediate file changes with its command.
  if (kind !== 'compile') recorder.slot = JSON.stringify([request.cwd, kind, label]);
  try {
    const stepped = await step(engine, { ...request, recorder }, action);
    if (!('reason' in stepped) && stepped.cached && recorder.steps.entries.length === 0)
      recorder.hit(stepped.cpuMs ?? 0);
    else if (kind === 'embed')
      recorder.steps.other({ name: kind, where: 'local', at: recorder.at, ms: Date.now() - recorder.at });
    const steps = await recorder.finish(stepped);
    return 'reason' in stepped ? stepped : { ...stepped, ...whereabouts(steps) };
  } catch (error) {
    recorder.declined(error);
    await recorder.finish({ reason: error instanceof Bypass ? error.reason : 'an error in Kiln' });
    throw error;
  }
}

/** A survey starts each build. The outputs that it settles have no steps to speak for them. */
export async function recordedCheck(
  engine: Engine,
  request: Request,
  question: BuildRpc['checkUpToDate']['ask'],
): ReturnType<typeof checkUpToDate> {
  engine.journal.origins.restart(request.pid, TOOL);
  const settled: Recorder[] = [];
  const states = await checkUpToDate(engine, request, question, (output, savedMs) => {
    const recorder = new Recorder(engine, request, 'output', TOOL);
    recorder.hit(savedMs, [output]);
    settled.push(recorder);
  });
  if (question.restore) for (const recorder of settled) await recorder.finish({ status: 0 });
  return states;
}

/** Lets `kiln why` get from a product to its steps. */
export async function recordedMark(
  engine: Engine,
  request: Request,
  question: BuildRpc['markUpToDate']['ask'],
): Promise<boolean> {
  const recorder = new Recorder(engine, request, 'product', TOOL);
  recorder.outputs = [question.wanted.output];
  recorder.parts = question.actionRecords.slice(-MAX_PARTS).map(({ output }) => output);
  await recorder.finish({ status: 0 });
  return markUpToDate(engine, request, question);
}
