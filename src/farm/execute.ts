// Runs one step on the farm: packs the action, validates its trace, and lays out the outputs as a local run would.
import fs from 'node:fs';
import { nativeProgram } from '../base/install.ts';
import { bytesIn } from '../base/roots.ts';
import { artifactOf, type Output } from '../engine/artifact.ts';
import { layOut } from '../engine/local.ts';
import type { Executed, Task } from '../engine/types.ts';
import { parseReport } from '../inputs/trace.ts';
import { Fault } from '../store/remote/backend.ts';
import type { Farm, RemoteRun } from './farm.ts';
import type { InputRoot } from './input-root.ts';
import { pack } from './remote-action.ts';
import { CANNOT_MOVE, MustRunLocally, validateRemoteTrace } from './validate-trace.ts';

export interface RemotelyExecuted extends Executed {
  /** The step's `writes`, still to be put in place. */
  unwritten: Output[];
}

/** The exit status of native/relocate.c when a tool on the worker differs from the user's. */
const OTHER_TOOLS = 124;

export class OtherTools extends Fault {}

export async function executeRemotely(
  task: Task,
  farm: Farm,
  inputRoot: InputRoot,
  remoteRun: RemoteRun,
): Promise<RemotelyExecuted> {
  const { session, step, signal } = task;
  const relocate = nativeProgram('relocate');
  if (!relocate) throw new MustRunLocally('this installation lacks the program that workers run');
  const startedAt = Date.now();
  const remoteAction = await pack(task, inputRoot, relocate, farm.executor.workerTools);
  const returned = await farm.run(remoteAction, remoteRun, signal, () => session.scratch.fresh());
  const [stdout, stderr] = [bytesIn(returned.stdout), bytesIn(returned.stderr)];
  const said = returned.stderr.toString().trim().replace(/\s+/g, ' ').slice(-300);
  if (returned.exitCode === OTHER_TOOLS) throw new OtherTools('failed', said);
  const reported = returned.exitCode === 0 && parseReport(returned.report);
  if (!reported) throw new Fault('failed', `the worker cannot run steps (exit status ${returned.exitCode}): ${said}`);
  const trace = validateRemoteTrace(session, step, inputRoot, reported);

  const here = layOut(task);
  const unwritten: Output[] = [];
  for (const [output, name] of remoteAction.outputs) {
    const file = returned.files.get(output);
    if (!file) throw new MustRunLocally(CANNOT_MOVE, `${name} was not made`);
    if (name.startsWith('/')) unwritten.push({ path: name, content: artifactOf(file) });
    else fs.renameSync(file, `${here}/${name}`);
  }
  const { sentBytes, receivedBytes } = remoteRun;
  return {
    run: { ...trace, stdout, stderr, startedAt, ms: Date.now() - startedAt },
    here,
    farm: { worker: returned.worker, sentBytes, receivedBytes },
    unwritten,
  };
}
