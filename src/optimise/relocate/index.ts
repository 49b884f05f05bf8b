// A path, time or size that only debug information or line tables hold is no miss: it is written anew (binary/rewrite/).
import type { Optimisation } from '../../drivers/nodes.ts';
import { ciccWithoutFolder } from './cicc.ts';
import { withoutDebugMaps } from './debug-maps.ts';
import { ptxasOnItsText } from './ptxas.ts';
import { movableResult } from './result.ts';

export const relocate: Optimisation = {
  name: 'relocation',
  setting: 'relocate',
  rules: {
    cicc: ciccWithoutFolder,
    ptxas: ptxasOnItsText,
    'host step': withoutDebugMaps,
    'whole result': movableResult,
  },
};
