// cudafe++ and cicc read their text from start to end as they parse it. Each is stopped after a file's headers, and
// forked for every later text that starts with the same bytes (engine/parking/).
import { type Optimisation, Refused } from '../drivers/nodes.ts';
import { sourceOf } from '../drivers/nvcc/front.ts';
import { isLargeText } from '../drivers/nvcc/text.ts';
import { endsOfHeaders } from './ends-of-headers.ts';
import { verdictOn } from './new-toolkit/verdict.ts';

export const parkedFrontEnds: Optimisation = {
  name: 'parked front ends',
  setting: 'park',
  rules: {
    'front-end step': {
      refuse({ call: { env }, isSeededByText }) {
        if (env.LD_PRELOAD) return 'LD_PRELOAD is set';
        return isSeededByText
          ? 'the unit has no symbol of its own, so its module id changes with every edit'
          : undefined;
      },
      async run(node, next) {
        const { call, command, step } = node;
        const [text, file] = Object.entries(step.inputs).find(([name]) => name.endsWith('.ii')) ?? [];
        if (!text || !file) return next(node);
        // The command may be only the front half of the one in the plan, whose verdict covers that too.
        const planned = call.commands.find(({ reads }) => reads === command.reads);
        const { whyNotParked } = await verdictOn(call, planned);
        if (whyNotParked) return new Refused(whyNotParked);
        const source = sourceOf(command);
        const slot = `${source}\0${call.output}`;
        const onePerRoleAtFirst = !(await isLargeText(call, file));
        return next({
          ...node,
          step: { ...step, parking: { library: 'park', text, places: endsOfHeaders, source, slot, onePerRoleAtFirst } },
        });
      },
    },
  },
};
