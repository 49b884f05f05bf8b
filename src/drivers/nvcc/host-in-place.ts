// A host compile that reads or writes files named after its object: profiles, coverage notes, split debug information.
// It runs under the object's own name, and only a whole hit saves it. The steps before it are reused as ever.
import fs from 'node:fs';
import path from 'node:path';
import { under } from '../../base/files.ts';
import { hasSideOutputs } from '../../command/named-outputs.ts';
import { hasSeed, usesProfiles } from '../../command/options.ts';
import type { Step } from '../../engine/step.ts';
import { EPOCH } from '../../inputs/environment.ts';
import { HERE } from '../../inputs/trace.ts';
import { keepSideOutputs, withoutHalfOutputs } from '../in-place.ts';
import type { NvccCall } from '../nodes.ts';
import type { NvccDone, NvccFile } from './files.ts';
import type { NvccCommand } from './plan.ts';

/** An object that nvcc links itself has a temporary name. With a seed, gcc removes old counts. */
export const mustRunInPlace = ({ role, argv, finals }: NvccCommand): boolean =>
  role === 'host' && finals.length === 1 && !hasSeed(argv) && (usesProfiles(argv) || hasSideOutputs(argv));

export async function runInPlace(
  { session, env }: NvccCall,
  { name, argv, finals: [final = ''], makes }: NvccCommand,
  inputs: Record<string, NvccFile>,
): Promise<NvccDone> {
  const local = makes.get(final) ?? '';
  const object = under(session.request.cwd, final);
  // Coverage notes name the generated sources, and users' reports leave those out by their place in the temporary folder.
  const folder = session.scratch.fresh();
  fs.mkdirSync(folder);
  for (const [input, file] of Object.entries(inputs)) fs.linkSync(await session.fileOf(file), `${folder}/${input}`);
  const step: Step = {
    ...{ name, env, writes: [object], allowsSideOutputs: true },
    argv: argv.map((arg) => (arg === `${HERE}/${local}` ? final : arg.replace(HERE, () => folder))),
    inspectOutputs: (_file, _run, traced) => ({
      notes: undefined,
      facts: new Map([...traced].filter(([fact]) => !fact.includes(path.basename(path.dirname(folder))))),
      roots: session.resolver.roots.names,
      variables: [EPOCH],
    }),
  };
  const result = await withoutHalfOutputs([object], () => session.run(step));
  return {
    ...result,
    beside: keepSideOutputs(session, result.sideOutputs ?? []),
    outputs: { [local]: session.copyOf(object) },
  };
}
