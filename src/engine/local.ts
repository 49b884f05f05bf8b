// Runs one step on this machine: lays out its folder, waits for the scheduler, and traces it.
import fs from 'node:fs';
import path from 'node:path';
import { HERE } from '../inputs/trace.ts';
import { Bypass } from './bypass.ts';
import { runTraced } from './run-traced.ts';
import type { Executed, StepJob, Task } from './types.ts';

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

type Admission = Pick<StepJob, 'alone' | 'ifCoreIsSpare'>;

function attempt(task: Task, admission: Admission): Promise<Executed | undefined> {
  const { session, step } = task;
  const { engine, request, settings, unit, id } = session;
  const tracer = engine.native('trace');
  if (!tracer) throw new Bypass('no C compiler to build the tracer');
  const { jobs, memory, jobserver } = settings;
  const caller = { id, pid: request.pid, makeflags: (jobserver && request.env.MAKEFLAGS) || '', jobs, memory };
  const job = { unit, name: step.name, before: step.before ?? [], caller, ...admission };
  return engine.coordinator.schedule(job, task.signal, async (signal, onStart) => {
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

async function run(task: Task, { alone, ifCoreIsSpare }: Admission): Promise<Executed | undefined> {
  const { session, step } = task;
  const executed = await attempt(task, { alone, ifCoreIsSpare });
  if (!executed) return undefined;
  // The loader refused the library: the compiler is built for another C library, or the store has been removed.
  if (step.searchesHeaders && executed.run.stderr.includes(PRELOAD))
    return run({ ...task, step: { ...step, searchesHeaders: false } }, { alone, ifCoreIsSpare: false });
  if (alone || executed.run.status === 0 || !executed.run.killed) return executed;
  session.engine.counters.add('steps run again alone');
  return run(task, { alone: true, ifCoreIsSpare: false });
}

export function runLocally(task: Task): Promise<Executed> {
  return run(task, { alone: false, ifCoreIsSpare: false }) as Promise<Executed>;
}

/** Undefined, at once, if the step would have to wait for a core. */
export function runOnSpareCore(task: Task): Promise<Executed | undefined> {
  return run(task, { alone: false, ifCoreIsSpare: true });
}
