// Runs one step on this machine: lays out its folder, waits for the scheduler, and traces it.
import fs from 'node:fs';
import path from 'node:path';
import { settledOrAborted, stopperAfter } from '../base/aborts.ts';
import { type NativeProgram, nativeProgram } from '../base/install.ts';
import { HERE } from '../inputs/trace.ts';
import { Bypass, Withdrawn } from './bypass.ts';
import type { Prepared } from './parking/admitted.ts';
import { runParked } from './parking/run.ts';
import { runTraced } from './run-traced.ts';
import type { Executed, StepJob, Task } from './types.ts';

/** A compiler named in a plan may itself be a link to Kiln or to another cache. */
export const NO_NESTED_CACHE = { KILN_DISABLE: '1', KILN_RELATIVE_PATHS: '0', CCACHE_DISABLE: '1' };

export const PRELOAD = `${path.dirname(HERE)}/kiln-preload.so`;

/** Makes a fresh folder that holds the step's inputs, and gives the real path of its `HERE`. */
export function layOut({ session, inputs }: Task): string {
  const here = `${session.scratch.fresh()}/${path.basename(HERE)}`;
  fs.mkdirSync(here, { recursive: true });
  for (const [name, file] of inputs) fs.linkSync(file, `${here}/${name}`);
  return here;
}

type Admission = Pick<StepJob, 'alone' | 'only'>;

function attempt(task: Task, admission: Admission): Promise<Executed | undefined> {
  const { session, step } = task;
  const { engine, request, settings, unit, id } = session;
  const tracer = nativeProgram('trace');
  if (!tracer) throw new Bypass('the tracer is missing');
  const { jobs, memory, jobserver } = settings;
  const caller = { id, pid: request.pid, makeflags: (jobserver && request.env.MAKEFLAGS) || '', jobs, memory };
  const job = { unit, name: step.name, before: step.downstreamSteps ?? [], caller, ...admission };
  return engine.coordinator.schedule(job, task.signal, async (signal, onStart) => {
    const prepare = (inputs: Task['inputs'], library?: string): Prepared => {
      const here = layOut({ ...task, inputs });
      const folder = path.dirname(here);
      const env: Record<string, string> = { ...step.env, ...NO_NESTED_CACHE, TMPDIR: folder };
      if (library) {
        fs.symlinkSync(library, `${folder}/${path.basename(PRELOAD)}`);
        env.LD_PRELOAD = PRELOAD;
      }
      const { cwd, umask, columns, pid } = request;
      return {
        here,
        launch: { tracer, argv: step.argv, cwd, env, umask, columns, folder, caller: pid, signal, onStart },
      };
    };
    const library = (name: NativeProgram): string | undefined =>
      step.env.LD_PRELOAD ? undefined : nativeProgram(name);
    step.onStart?.();
    const parked = await runParked({ ...task, signal }, { caller, prepare, library });
    if (parked) return parked;
    if (step.parking && (step.guess || step.parking.isRequired)) throw new Withdrawn();
    const { here, launch } = prepare(task.inputs, step.searchesHeaders ? library('realpath') : undefined);
    if (!step.guess) return { here, run: await runTraced(launch) };
    const stopper = stopperAfter(signal, step.guess.isWrong);
    return { here, run: await runTraced({ ...launch, signal: stopper.signal }).finally(() => stopper.abort()) };
  });
}

async function run(task: Task, admission: Admission): Promise<Executed | undefined> {
  const { session, step } = task;
  const executed = await attempt(task, admission);
  if (!executed) return undefined;
  const { status, killed, stderr } = executed.run;
  // The loader refused the library: the compiler is built for another C library, or Kiln has been removed.
  const refused = (step.searchesHeaders || step.parking) && stderr.includes(PRELOAD);
  if (!refused && (admission.alone || status === 0 || !killed)) return executed;
  if (step.guess) return undefined;
  if (refused)
    return run({ ...task, step: { ...step, searchesHeaders: false, parking: undefined } }, { alone: admission.alone });
  session.engine.counters.add('steps run again alone');
  return run({ ...task, step: { ...step, parking: undefined } }, { alone: true });
}

export async function runLocally(task: Task): Promise<Executed> {
  const { guess, yieldsTo } = task.step;
  const executed = await run(task, { alone: false, only: guess || yieldsTo ? 'at once' : undefined });
  if (executed) return executed;
  if (!yieldsTo) throw new Withdrawn();
  await settledOrAborted(yieldsTo, task.signal);
  return runLocally({ ...task, step: { ...task.step, yieldsTo: undefined } });
}

/** Undefined, at once, if the step would have to wait for a core. */
export function runOnSpareCore(task: Task): Promise<Executed | undefined> {
  return run(task, { alone: false, only: 'on a spare core' });
}
