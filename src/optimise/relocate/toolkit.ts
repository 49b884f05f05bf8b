// Paths and times are rewritten only for a toolkit that is known to write them nowhere but in the listed fields.
import type { NvccCall } from '../../drivers/nodes.ts';
import { hasKnownFileTimes } from '../../drivers/nvcc/front.ts';
import type { NvccCommand } from '../../drivers/nvcc/plan.ts';
import { verdictOn } from '../new-toolkit/verdict.ts';

/** `cicc` is the command that makes the PTX, if the plan has one. */
export async function whyNotRewritten(call: NvccCall, cicc: NvccCommand | undefined): Promise<string | undefined> {
  if (hasKnownFileTimes(call)) return undefined;
  return call.newToolkit ? (await verdictOn(call, cicc)).whyNotRewritten : "the plan does not show nvcc's version";
}
