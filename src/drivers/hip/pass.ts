// One pass of clang over HIP or CUDA, for the host or for one architecture, as the step that reads its source.
import { bitcodePatterns, metadataKindPatterns } from '../../binary/bitcode.ts';
import { hasCompressedSections, holdsOutsideDebugInfo } from '../../binary/object-file.ts';
import {
  type Exposure,
  exposureOfJob,
  type SidedExposure,
  seesMoreThanTokens,
  widest,
} from '../../command/harmless-options.ts';
import { valuesOf, without } from '../../command/options.ts';
import { NAMED_BY_POSITION } from '../../cxx/unnamed-types.ts';
import type { Step, StepResult } from '../../engine/step.ts';
import { HERE } from '../../inputs/trace.ts';
import { type HipPass, made, runNode } from '../nodes.ts';
import { remoteInputsOf, withoutDisplay } from '../preprocess.ts';
import { runOnSources } from '../source-key.ts';
import { opensOf } from '../source-reads.ts';
import { rootsInUnitId } from '../unit-id.ts';
import { isCudaPass, recordsOptions } from './plan.ts';

const NAMED_IN_BITCODE = NAMED_BY_POSITION.flatMap(bitcodePatterns);
/** Bitcode holds the source offset of each `asm` statement, and of each call to a function that is marked `warning` or `error`. */
const HAS_OFFSETS = metadataKindPatterns('srcloc');
/** PTX spells a string as a list of numbers. */
const NAMED_IN_PTX = NAMED_BY_POSITION.map((text) => Buffer.from(text).join(', '));
const GENERATES_CODE = /^-(emit-(obj|llvm|llvm-bc)|S)$/;

/**
 * The new offload driver gives these to every device pass and to the host's. They hide no path or position besides
 * what bitcode always holds. A package that the host embeds is tied to a checkout by the passes that made it.
 */
const OF_THE_DRIVER = /^-(flto=full|flto-unit)$/;
const EMBEDS_PACKAGE = /^-fembed-offload-object=/;

export const architectureOf = (job: readonly string[]): string =>
  job.includes('-fcuda-is-device') ? (valuesOf(job, '-target-cpu')[0] ?? 'device') : 'host';

export function exposureOfPass(job: readonly string[], ofCall: SidedExposure): Exposure {
  const isDevice = job.includes('-fcuda-is-device');
  const ofSide = ofCall.sides?.[isDevice ? 'device' : 'host'] ?? ofCall;
  return widest([ofSide, exposureOfJob(without(job, isDevice ? OF_THE_DRIVER : EMBEDS_PACKAGE))]);
}

const makesPtx = (job: readonly string[]): boolean =>
  job.includes('-S') &&
  !job.includes('-emit-llvm') &&
  valuesOf(job, '-triple').some((triple) => triple.startsWith('nvptx'));

/** Whether the code generator may fuse any multiplication and addition, whatever their flags say. */
function contractsFast(job: readonly string[]): boolean {
  const given = job.findLast((arg) => arg.startsWith('-ffp-contract='));
  // OpenCL's options for fast math change the default in any language.
  return given ? given === '-ffp-contract=fast' : isCudaPass(job) || job.some((arg) => arg.startsWith('-cl-'));
}

/** Why the job would give another output from its own bitcode, if it would: clang ignores some options when it reads bitcode. */
export function lostInBitcode(job: readonly string[]): string | undefined {
  if (makesPtx(job)) return "from bitcode, clang keeps the optimiser's names for blocks, and PTX has them in comments";
  return contractsFast(job)
    ? 'bitcode does not hold all the effect of -ffp-contract=fast, which is part of -ffast-math'
    : undefined;
}

/** Whether machine code is made from the job's bitcode, as it is, within this call. */
export const endsInCode = (job: readonly string[], isTemporary: boolean): boolean =>
  (job.includes('-emit-obj') || makesPtx(job) || (isTemporary && job.includes('-emit-llvm-bc'))) &&
  // This option links the device libraries again after the optimiser.
  !job.includes('-mlink-builtin-bitcode-postopt');

/** The step is keyed on the exact sources. Its notes say whether its bitcode holds offsets into them. */
export async function compilePass(pass: HipPass): Promise<StepResult<boolean>> {
  const { call, job, env, exposure, architecture, preprocessed, output, isFront } = pass;
  const { roots } = call.session.resolver;
  const { tokens, computesWithNames, nameRoots } = preprocessed.notes;
  const inputs = await made(pass.inputs);
  const debug = seesMoreThanTokens(exposure) !== undefined;
  const bitcode = job.includes('-emit-llvm-bc');
  // Bitcode that is an output names its source file, and holds offsets into it.
  const published = bitcode && !isFront && !pass.isTemporary;
  // No search finds the paths that debug information or an unlisted construct puts into bitcode or PTX.
  const opaque = exposure.unknown || ((published || makesPtx(job)) && (debug || tokens.unlisted));
  // The host names the module of relocatable CUDA code after a hash of its source's path.
  const hashesSourceName = isCudaPass(job) && architecture === 'host' && job.includes('-fgpu-rdc');
  const step: Step<boolean> = {
    name: `${isFront ? 'front' : 'compile'} ${architecture}`,
    argv: [...job, '-o', `${HERE}/${output}`],
    ...{ env, inputs, outputs: [output] },
    outputsWithLineMarkers: bitcode && !published ? [output] : [],
    downstreamSteps: [`back ${architecture}`],
    // Unoptimised bitcode that names its variables is as good as the source.
    generatesCode: isFront ? job.includes('-discard-value-names') : job.some((arg) => GENERATES_CODE.test(arg)),
    sourceReads: opensOf([preprocessed]),
    inspectOutputs(file) {
      const named = file(output).holds(bitcode ? NAMED_IN_BITCODE : makesPtx(job) ? NAMED_IN_PTX : NAMED_BY_POSITION);
      const ofNames =
        named && (bitcode || makesPtx(job) || holdsOutsideDebugInfo(file(output).path, NAMED_BY_POSITION))
          ? nameRoots
          : [];
      const sourceRoots = published || hashesSourceName ? roots.within(job.at(-1) ?? '') : [];
      const offsets =
        published || isFront?.passEndsInBitcode
          ? file(output).holds(HAS_OFFSETS)
          : job.includes('-emit-llvm') && file(output).holds(['!srcloc']);
      const positional = named || (offsets && !isFront);
      return {
        notes: offsets,
        positional,
        roots: opaque ? roots.names : [...sourceRoots, ...rootsInUnitId(roots, job), ...ofNames],
        mentions: debug && (bitcode || hasCompressedSections(file(output).path)) ? roots.names : [],
      };
    },
  };
  // The preprocessor may have seen another version of a file, or another time, than this step will.
  if (preprocessed.uncacheableReason) return call.session.run(step);
  step.remoteInputs = remoteInputsOf(job, preprocessed.facts);
  const shown = recordsOptions(job) ? job : withoutDisplay(job);
  const key = {
    args: debug ? shown : without(shown, /-compilation-dir=/),
    others: Object.values(inputs).map(({ digest }) => digest),
    positional: debug || (computesWithNames ?? tokens.positional) !== undefined,
  };
  return runNode('HIP step', { ...pass, name: step.name, isFront: Boolean(isFront), step, key }, runOnSources);
}
