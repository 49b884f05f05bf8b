// Each architecture's steps have keys of their own, so adding one compiles that one and dropping one compiles nothing.
// Two commands would spoil that: nvcc's host compile is told the architectures, and clang's linker wrapper builds them all.

import fs from 'node:fs';
import path from 'node:path';
import { fileHolds } from '../../base/files.ts';
import { LIBRARY } from '../../base/patterns.ts';
import { seesMoreThanTokens } from '../../command/harmless-options.ts';
import type { Optimisation } from '../../drivers/nodes.ts';
import { isExempt } from '../../inputs/exempt.ts';
import { generateCode } from './linker-wrapper.ts';

const ARCHITECTURE_MACRO = /^(-D__CUDA_ARCH\w*|-D__CUDA_ARCH_LIST__)=.*/;
const PLAIN_ARCHITECTURE = /(?<=^|")(-D__CUDA_ARCH(?:_LIST)?__)=[\d,]*/g;

/** Whether a file uses the architecture macros' values, as opposed to asking whether they are defined. */
function asksForArchitecture(file: string): boolean {
  if (!fileHolds(file, ['__CUDA_ARCH__', '__CUDA_ARCH_LIST__'])) return false;
  const harmless =
    /^#if defined\(__CUDACC_RTC__\) &&[^|\n]*$|^#[ \t]*(else|endif|ifn?def)\b.*|defined\s*\(\s*__CUDA_ARCH__\s*\)/gm;
  return /__CUDA_ARCH(_LIST)?__/.test(fs.readFileSync(file, 'latin1').replace(harmless, ''));
}

export const perArchitecture: Optimisation = {
  name: 'per architecture',
  setting: 'arch_reuse',
  sharesBetweenCommands: true,
  rules: {
    'linker wrapper': { run: generateCode },
    // The text is already preprocessed, so the architectures count only if it or a header asks for them.
    'nvcc host step': {
      refuse: ({ exposure }) => seesMoreThanTokens(exposure),
      run(node, next) {
        const { step } = node;
        const { files, cwd } = node.call.session.resolver;
        const architectures = step.argv.filter((arg) => ARCHITECTURE_MACRO.test(arg)).join(' ');
        const args = (step.key.args ?? step.argv).map((arg) => arg.replace(PLAIN_ARCHITECTURE, '$1'));
        const inspectOutputs: typeof step.inspectOutputs = (file, run, facts) => {
          const headers = run.accesses.filter(
            (access) => access.kind === 'r' && !isExempt(access) && !LIBRARY.test(access.path),
          );
          const texts = [
            ...Object.keys(step.inputs).map((name) => file(name).path),
            ...headers.map((header) => path.resolve(cwd, header.path)),
          ];
          const asks = texts.some((text) =>
            files.derive(text, 'architecture', () => (asksForArchitecture(text) ? 'yes' : '')),
          );
          return { notes: undefined, ...step.inspectOutputs?.(file, run, facts), uses: asks ? ['architectures'] : [] };
        };
        return next({
          ...node,
          step: { ...step, key: { ...step.key, args, conditionalInputs: { architectures } }, inspectOutputs },
        });
      },
    },
  },
};
