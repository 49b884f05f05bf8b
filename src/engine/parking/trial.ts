// Parks a tool only to see what that does to its result. The parent is lent to nobody, and ends with its one child.
import fs from 'node:fs';
import type { Parking } from '../step.ts';
import type { Executed, Task } from '../types.ts';
import type { Admitted } from './admitted.ts';
import { awaitsInput, joined, ParkableProcess } from './process.ts';

/** Undefined if the tool does not stop at the last place in its text, or cannot be forked there. */
export async function runTrial(
  { session, inputs, signal }: Task,
  { prepare, library }: Admitted,
  parking: Parking,
  text: Buffer,
): Promise<Executed | undefined> {
  const [offset, preloaded] = [parking.places(text).at(-1), library(parking.library)];
  if (offset === undefined || !preloaded) return undefined;
  // The parent's text goes on differently, so a tool that has looked ahead gives another result.
  const earlier = session.scratch.fresh();
  fs.writeFileSync(earlier, Buffer.concat([text.subarray(0, offset), Buffer.from('an earlier version\n')]));
  const ofParent = inputs.map(([name, file]) => [name, name === parking.text ? earlier : file] as const);
  const parent = new ParkableProcess(prepare(ofParent, preloaded).launch, parking, { offset });
  try {
    const history = await parent.advance(signal);
    if (history.killed) throw new Error('the parent was killed');
    if (parent.hasEnded || awaitsInput(history) || history.programs.length !== 1 || !parent.canFork) return undefined;
    parent.stay();
    const { here, launch } = prepare(inputs);
    const run = joined(history, await new ParkableProcess(launch, parking, { parent, mayStop: false }).advance(signal));
    return { here, run: { ...run, resumed: { skippedMs: 0, fromEarlierCall: true, startedAt: run.startedAt } } };
  } finally {
    parent.end();
  }
}
