// cudafe++ and cicc read their text from start to end as they parse it. Each is stopped after a file's headers, and
// forked for every later text that starts with the same bytes (engine/parking/).
import { COMPARED_TOOLKITS } from '../base/settings.ts';
import type { Optimisation } from '../drivers/nodes.ts';
import { sourceOf } from '../drivers/nvcc/front.ts';

export const parkedFrontEnds: Optimisation = {
  name: 'parked front ends',
  setting: 'park',
  rules: {
    'front-end step': {
      refuse({ call: { toolkit, env }, isSeededByText }) {
        if (!COMPARED_TOOLKITS.includes(toolkit)) return `CUDA ${toolkit} was not compared`;
        if (env.LD_PRELOAD) return 'LD_PRELOAD is set';
        return isSeededByText
          ? 'the unit has no symbol of its own, so its module id changes with every edit'
          : undefined;
      },
      run(node, next) {
        const { call, command, step } = node;
        const text = Object.keys(step.inputs).find((name) => name.endsWith('.ii'));
        const source = sourceOf(command);
        return next(
          text ? { ...node, step: { ...step, parking: { text, source, slot: `${source}\0${call.output}` } } } : node,
        );
      },
    },
  },
};
