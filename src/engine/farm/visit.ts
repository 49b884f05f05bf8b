// One step's run on a farm, from its parcel to a folder like the one that a local run leaves.
import fs from 'node:fs';
import { Fault } from '../../store/remote/backend.ts';
import { artifactOf, type Output } from '../artifact.ts';
import { type Executed, layOut, type Task } from '../local.ts';
import { parseReport } from '../trace.ts';
import type { Errand, Farm } from './farm.ts';
import type { Mirror } from './mirror.ts';
import { pack } from './parcel.ts';
import { asIfHere, CANNOT_MOVE, StaysHere } from './verdict.ts';

export interface Visited extends Executed {
  /** The step's `writes`, still to be put in place. */
  unwritten: Output[];
}

/** native/relocate.c ends with this when a tool is not the user's. */
const OTHER_TOOLS = 124;

export class OtherTools extends Fault {}

export async function visit(task: Task, farm: Farm, mirror: Mirror, errand: Errand): Promise<Visited> {
  const { session, step, signal } = task;
  const relocate = session.engine.native('relocate');
  if (!relocate) throw new StaysHere('this machine cannot build the program that workers run');
  const startedAt = Date.now();
  const parcel = await pack(task, mirror, relocate, farm.executor.workerTools);
  const returned = await farm.run(parcel, errand, signal, () => session.scratch.fresh());
  const [stdout, stderr] = [returned.stdout.toString('latin1'), returned.stderr.toString('latin1')];
  const said = returned.stderr.toString().trim().replace(/\s+/g, ' ').slice(-300);
  if (returned.exitCode === OTHER_TOOLS) throw new OtherTools('failed', said);
  const reported = returned.exitCode === 0 && parseReport(returned.report);
  if (!reported) throw new Fault('failed', `the worker cannot run steps (exit status ${returned.exitCode}): ${said}`);
  const trace = asIfHere(session, step, mirror, reported);

  const here = layOut(task);
  const unwritten: Output[] = [];
  for (const [output, name] of parcel.outputs) {
    const file = returned.files.get(output);
    if (!file) throw new StaysHere(CANNOT_MOVE, `${name} was not made`);
    if (name.startsWith('/')) unwritten.push({ path: name, content: artifactOf(file) });
    else fs.renameSync(file, `${here}/${name}`);
  }
  const { sentBytes, receivedBytes } = errand;
  return {
    run: { ...trace, stdout, stderr, startedAt, ms: Date.now() - startedAt },
    here,
    farm: { worker: returned.worker, sentBytes, receivedBytes },
    unwritten,
  };
}
