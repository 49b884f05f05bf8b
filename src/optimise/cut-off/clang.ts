// clang in two steps, as under -save-temps: a front end that writes unoptimised bitcode, and the same job on that bitcode.
import fs from 'node:fs';
import path from 'node:path';
import { namedModuleOf } from '../../binary/bitcode.ts';
import { seesMoreThanTokens } from '../../command/harmless-options.ts';
import { without } from '../../command/options.ts';
import { enablesUnlistedWarning } from '../../cxx/reasons.ts';
import { endsInCode, lostInBitcode } from '../../drivers/hip/pass.ts';
import { joinCosts } from '../../drivers/join.ts';
import { type HipPass, Refused, type Rule } from '../../drivers/nodes.ts';
import { withoutDisplay, withoutPreprocessing } from '../../drivers/preprocess.ts';
import type { Artifact } from '../../engine/artifact.ts';
import { StepFailed } from '../../engine/bypass.ts';
import { outputOf, type Step, type StepResult } from '../../engine/step.ts';
import { HERE } from '../../inputs/trace.ts';

const BITCODE = 'front.bc';
const FRONT_HALF = ['-emit-llvm-bc', '-disable-llvm-passes', '-emit-llvm-uselists'];
const READ_BY_FRONT_END = /^(-mlink-builtin-bitcode|-mlink-bitcode-file|-fcuda-include-gpubinary)$/;

/** The bitcode less its source's folder, which the code does not hold. */
async function contentOf({ session }: HipPass['call'], bitcode: Artifact): Promise<unknown> {
  const module = namedModuleOf(fs.readFileSync(await session.fileOf(bitcode)));
  return module ? [path.basename(module.sourceName), module.digest] : bitcode.digest;
}

async function backEnd({ call, job, env, architecture, output }: HipPass, bitcode: Artifact): Promise<Step> {
  const options = without(
    withoutPreprocessing(withoutDisplay(job.slice(0, -3))),
    /^-(cuid|fembed-offload-object)=/,
    READ_BY_FRONT_END,
  );
  const argv = [...options, '-o', `${HERE}/${output}`, '-x', 'ir', `${HERE}/${BITCODE}`];
  return {
    ...{ name: `back ${architecture}`, argv, env, inputs: { [BITCODE]: bitcode }, outputs: [output] },
    outputsWithLineMarkers: argv.includes('-emit-llvm-bc') ? [output] : [],
    key: { args: without(argv, /-compilation-dir=/), content: [[BITCODE, await contentOf(call, bitcode)]] },
    ...{ generatesCode: true, remoteInputs: {}, mayFail: true, quiet: true },
  };
}

export const clangInHalves: Rule<HipPass, StepResult<unknown>> = {
  refuse: ({ exposure, job, isTemporary, preprocessed }) =>
    seesMoreThanTokens(exposure) ??
    lostInBitcode(job) ??
    (endsInCode(job, isTemporary)
      ? enablesUnlistedWarning(preprocessed.notes.tokens)
      : 'the call makes no machine code from it'),
  async run(pass, next) {
    const job = pass.job.flatMap((arg) => (/^-(emit-obj|emit-llvm-bc)$/.test(arg) ? FRONT_HALF : arg));
    const isFront = { passEndsInBitcode: pass.job.includes('-emit-llvm-bc') };
    const front = await next({ ...pass, job, output: BITCODE, isFront }).catch((error) =>
      // The bitcode writer parses file-scope assembly, without the search path of `.incbin`.
      error instanceof StepFailed && error.run.stderr.includes('<inline asm>') ? undefined : Promise.reject(error),
    );
    if (!front) return new Refused('the front end alone fails on an asm statement');
    const back = await pass.call.session.run(await backEnd(pass, outputOf(front, BITCODE)));
    if (back.status !== 0 || back.stdout + back.stderr !== '')
      return new Refused('the back end has a message, and alone cannot say where in the source it belongs');
    const { cpuMs, reused } = joinCosts([front, back]);
    const { stdout, stderr, hasStaleLineInfo } = front;
    // The plain compile starts clang only once.
    return { ...back, stdout, stderr, hasStaleLineInfo, cpuMs: cpuMs - Math.min(pass.startMs, back.cpuMs), reused };
  },
};
