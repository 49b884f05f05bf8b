// ptxas, whose line tables hold the time and size of each source.
import { seesMoreThanTokens } from '../../command/harmless-options.ts';
import type { Step } from '../../engine/step.ts';
import { type NvccCall, runNode, runStep } from '../nodes.ts';
import { type NvccDone, sourcesOf } from './files.ts';
import type { NvccCommand } from './plan.ts';

export function ptxas(call: NvccCall, command: NvccCommand, planned: Step): Promise<NvccDone> {
  const { session, deviceExposure: exposure } = call;
  const hasLineTables = seesMoreThanTokens(exposure) !== undefined;
  const remoteInputs = { sources: hasLineTables ? sourcesOf(planned.inputs ?? {}) : undefined };
  const step = { ...planned, key: {}, generatesCode: true, remoteInputs };
  return hasLineTables
    ? runNode('ptxas', { call, command, name: step.name, exposure, step }, runStep)
    : session.run(step);
}
