// A compile is split at its LLVM bitcode. The bitcode is all that the back end reads, so after an edit that leaves it
// the same, no code is optimised or assembled again.
import type { Optimisation } from '../../drivers/nodes.ts';
import { ciccInHalves } from './cicc.ts';
import { clangInHalves } from './clang.ts';

export const cutOff: Optimisation = {
  name: 'cut-off',
  setting: 'cut_off',
  rules: { cicc: ciccInHalves, 'HIP pass': clangInHalves },
};
