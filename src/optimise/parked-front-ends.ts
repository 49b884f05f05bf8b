// cudafe++ and cicc read their text from start to end as they parse it. Each is stopped after a file's headers, and
// forked for every later text that starts with the same bytes (engine/parking/).
import { COMPARED_TOOLKITS } from '../base/settings.ts';
import { namedMarkers } from '../cxx/markers.ts';
import type { Optimisation } from '../drivers/nodes.ts';
import { sourceOf } from '../drivers/nvcc/front.ts';

/** The share of the headers that a prefix must hold. The rest is parsed again for every edit. */
const LEAST_SHARE = 0.85;

/** The ends of headers at which parking pays. None does in the first half of the text. */
export function endsOfHeaders(text: Buffer): number[] {
  const half = text.indexOf('\n', text.length >> 1) + 1 || text.length;
  const returns = [...namedMarkers(text.toString('latin1', half))].filter(({ flags }) => flags.startsWith(' 2'));
  const ends = returns.map(({ start }) => half + start);
  return ends.filter((end) => end >= LEAST_SHARE * (ends.at(-1) ?? 0));
}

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
        if (!text) return next(node);
        const source = sourceOf(command);
        const slot = `${source}\0${call.output}`;
        return next({
          ...node,
          step: { ...step, parking: { library: 'park', text, places: endsOfHeaders, source, slot } },
        });
      },
    },
  },
};
