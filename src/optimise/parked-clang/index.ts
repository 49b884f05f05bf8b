// clang is parked after the `#include` lines that start a HIP or CUDA file, as a preprocessor and as a front end, and forked for
// any source that starts alike. It maps a whole source before it parses any, so it is given a stand-in (source.ts).
import { usesFarm } from '../../base/settings.ts';
import { seesMoreThanTokens, unlistedWarningIn } from '../../command/harmless-options.ts';
import { isUnlisted } from '../../cxx/reasons.ts';
import { lostInBitcode } from '../../drivers/hip/pass.ts';
import { type JobPreprocess, type Optimisation, Refused } from '../../drivers/nodes.ts';
import { isListedJob } from './conditions.ts';
import { frontOnStandIn } from './front.ts';
import { resumedPreprocess } from './preprocess.ts';
import { readSource } from './source.ts';

function refuse({ call: { session }, job, exposure, endsInCode }: JobPreprocess): string | undefined {
  if (!session.settings.park) return 'KILN_PARK is off';
  if (usesFarm(session.settings)) return 'steps may run on a build farm';
  if (!isListedJob(job))
    return 'this release of clang or this target was not compared, or the pass has a precompiled header or relocatable CUDA code';
  // A code generator's messages give offsets into the source, so a call that has had some needs the real ones.
  if (session.requiresSameLines && job.includes('-emit-llvm-bc')) return 'the code generator has messages';
  return (
    seesMoreThanTokens(exposure) ??
    unlistedWarningIn(job) ??
    (endsInCode ? undefined : 'the call makes no machine code from it')
  );
}

export const parkedClang: Optimisation = {
  name: 'parked clang',
  setting: 'snapshots',
  alsoReads: ['park'],
  rules: {
    'HIP preprocess': {
      refuse,
      async run(node, next) {
        const { session } = node.call;
        const source = readSource(node.job.at(-1) ?? '', session.request.cwd);
        if (!source) return new Refused('the source is too large or not UTF-8, or has an awkward name');
        return next({
          ...node,
          options: { ...node.options, leading: true, shortcut: resumedPreprocess(session, source) },
        });
      },
    },
    'HIP step': {
      async run(node, next) {
        const {
          call: { session },
          job,
          step,
          key,
          preprocessed,
        } = node;
        // A pass that cannot be split is parked whole. Any other runs whole only to give its back end's messages.
        const isParkable = node.isFront || lostInBitcode(job) !== undefined;
        // Only a preprocessor that ran under this optimisation has noted the leading includes.
        const source = isParkable && preprocessed.notes.leading && readSource(job.at(-1) ?? '', session.request.cwd);
        if (!source) return next(node);
        // An unlisted construct may see what a stand-in changes: offsets, physical lines and the file's identity.
        const unlisted = isUnlisted(preprocessed.notes.tokens);
        if (unlisted) return new Refused(unlisted);
        const shortcut = frontOnStandIn<boolean>(session, source, preprocessed, job);
        if (shortcut instanceof Refused) return shortcut;
        const result = await next({
          ...node,
          step: { ...step, shortcut },
          key: { ...key, others: [...key.others, 'stand-in'] },
        });
        // Bitcode holds the offsets of the stand-in's `asm` statements, not those of the source's.
        const hasOffsets = node.isFront ? result.notes : job.includes('-emit-llvm-bc');
        return { ...result, hasStaleLineInfo: result.hasStaleLineInfo || hasOffsets };
      },
    },
  },
};
