// A link of relocatable device code is keyed on the device code alone, so it survives an edit to host code.
import { type DeviceLink, type Optimisation, Refused } from '../../drivers/nodes.ts';
import type { Inspection } from '../../engine/step.ts';
import { factName, filesIn, type ReadonlyFacts } from '../../inputs/facts.ts';
import { linkRelocatable } from './relocatable.ts';

/** nvlink reads only NVIDIA's sections of an object. */
function ofDeviceSections({ call }: DeviceLink, traced: ReadonlyFacts): Inspection<undefined> {
  const { resolver } = call.session;
  const facts = new Map(traced);
  for (const subject of filesIn(traced)) {
    if (!resolver.valueOf('device', subject)) continue;
    facts.delete(factName('file', subject));
    resolver.note(facts, 'device', subject);
  }
  return { notes: undefined, facts };
}

export const deviceLink: Optimisation = {
  name: 'device link',
  setting: 'device_link',
  rules: {
    'device link': {
      async run(node, next) {
        const { call, linker, exposure } = node;
        if (linker === 'linker wrapper') return linkRelocatable(call.session, node.step);
        const step = { ...node.step, key: {}, generatesCode: true };
        // All of each object then counts.
        if (linker === 'nvlink' && exposure.unknown) return new Refused(exposure.unknown, { ...node, step });
        if (linker === 'nvlink') step.inspectOutputs = (_file, _run, traced) => ofDeviceSections(node, traced);
        return next({ ...node, step });
      },
    },
  },
};
