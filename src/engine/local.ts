// Runs one step on this machine: lays out its folder, waits for the scheduler, and traces it.
import fs from 'node:fs';
import path from 'node:path';
import { type Finished, HERE, runTraced } from '../inputs/trace.ts';
import { Bypass } from './bypass.ts';
import type { Session } from './session.ts';
import type { Step } from './step.ts';

export interface Task {
  session: Session;
  step: Step<unknown>;
  /** The files of the step's inputs. */
  inputs: (readonly [name: string, file: string])[];
  signal: AbortSignal;
}

export interface Executed {
  run: Finished;
  /** The real path of `HERE`. */
  here: string;
  /** Set when a build farm ran the step. */
  farm?: { worker: string; sentBytes: number; receivedBytes: number };
}

/** A compiler named in a plan may itself be a link to Kiln or to another cache. */
const NO_NESTED_CACHE = { KILN_DISABLE: '1', CCACHE_DISABLE: '1' };

export const PRELOAD = `${path.dirname(HERE)}/kiln-realpath.so`;

/** Makes a fresh folder that holds the step's inputs, and gives the real path of its `HERE`. */
export function layOut({ session, inputs }: Task): string {
  const here = `${session.scratch.fresh()}/${path.basename(HERE)}`;
  fs.mkdirSync(here, { recursive: true });
  for (const [name, file] of inputs) fs.linkSync(file, `${here}/${name}`);
  return here;
}

function attempt(task: Task, alone: boolean): Promise<Executed> {
  const { session, step } = task;
  const { engine, request, unit } = session;
  const tracer = engine.native('trace');
  if (!tracer) throw new Bypass('no C compiler to build the tracer');
  let observed = 0;
  const job = {
    path: [step.name, ...(step.before ?? [])].reduce((sum, name) => sum + engine.history.estimate(unit, name).ms, 0),
    expectedBytes: (): number => Math.max(observed, engine.history.estimate(unit, step.name).bytes),
    observedBytes(bytes: number): void {
      observed = Math.max(observed, bytes);
      engine.history.reached(unit, step.name, bytes);
    },
    alone,
    quotas: engine.quotasOf(request.pid, session.settings),
    slots: session.slots,
    signal: task.signal,
  };
  return engine.scheduler.run(job, async (signal, onStart) => {
    const here = layOut(task);
    const folder = path.dirname(here);
    const env: Record<string, string> = { ...step.env, ...NO_NESTED_CACHE, TMPDIR: folder };
    const preload = step.searchesHeaders && !env.LD_PRELOAD && engine.native('realpath');
    if (preload) {
      fs.symlinkSync(preload, `${folder}/${path.basename(PRELOAD)}`);
      env.LD_PRELOAD = PRELOAD;
    }
    const { cwd, umask, columns, pid: caller } = request;
    return {
      here,
      run: await runTraced({ tracer, argv: step.argv, cwd, env, umask, columns, folder, caller, signal, onStart }),
    };
  });
}

export async function runLocally(task: Task, alone = false): Promise<Executed> {
  const { session, step } = task;
  const executed = await attempt(task, alone);
  // The compiler is built for another C library, or the store has been removed, and the loader says so.
  if (step.searchesHeaders && executed.run.stderr.includes(PRELOAD))
    return runLocally({ ...task, step: { ...step, searchesHeaders: false } }, alone);
  if (alone || executed.run.status === 0 || !executed.run.killed) return executed;
  session.engine.counters.add('steps run again alone');
  return runLocally(task, true);
}
