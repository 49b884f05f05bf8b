// A step is keyed on the tokens that its tool reads, so that a comment, a moved line or an unused `-D` costs one preprocess.
// nvcc's tools read preprocessed text, and their keys leave out its line numbers. gcc and clang read the source, and
// theirs leave out its comments and the options whose effect the preprocessor shows.
import path from 'node:path';
import { statOf } from '../base/files.ts';
import { hasCompressedSections, holdsOutsideDebugInfo } from '../binary/object-file.ts';
import {
  type Exposure,
  exposureOfJob,
  seesMoreThanTokens,
  unlistedWarningIn,
  widest,
} from '../command/harmless-options.ts';
import { isClangFrontEnd, isGccFrontEnd } from '../command/jobs.ts';
import { without } from '../command/options.ts';
import { expandsInPragma, isUnlisted, seesItsLines } from '../cxx/reasons.ts';
import { NAMED_BY_COUNT, NAMED_BY_POSITION } from '../cxx/unnamed-types.ts';
import { runDistributed } from '../drivers/host/distributed.ts';
import { OBJECT, outputsOf } from '../drivers/host/driver.ts';
import {
  type NvccStep,
  type Optimisation,
  Refused,
  type Rule,
  runNode,
  type SourceKey,
  type WholeCompile,
} from '../drivers/nodes.ts';
import { makesHostStub } from '../drivers/nvcc/stub.ts';
import { type Preprocessed, withoutDependencies, withoutDisplay, withoutPreprocessing } from '../drivers/preprocess.ts';
import { contentsOfSources, preprocessForKey, runOnSources } from '../drivers/source-key.ts';
import { opensOf } from '../drivers/source-reads.ts';
import type { Session } from '../engine/session.ts';
import type { Step, StepResult } from '../engine/step.ts';
import { keyedVariables } from '../inputs/environment.ts';
import { eachFact } from '../inputs/facts.ts';
import { withExactStub } from './stub-lines.ts';

/** These record macros or the command line in the output, or choose C90, in which `//` is an extension. */
const NEEDS_EXACT_KEY =
  /^-(g(gdb)?3|dD|debug-info-macro|dwarf-debug-flags|ansi|std=((c|gnu)(89|90)|iso9899:199[04].*))$/;
const SHOWS_IN_MESSAGES = /^-f((no-)?(color-diagnostics|diagnostics-color)(=.*)?|message-length=.*)$/;
/** No listed option has a side output, or writes the output's name into the object. */
const NAMES_OUTPUTS = /^-(o|dump(base|dir|base-ext)|auxbase(-strip)?)$/;

function makesOneObject([first = [], second, ...more]: string[][]): boolean {
  if (isClangFrontEnd(first)) return !second && first.includes('-emit-obj') && /^c(\+\+)?$/.test(first.at(-2) ?? '');
  const assembles = second !== undefined && /(^|-)as$/.test(path.basename(second[0] ?? ''));
  return isGccFrontEnd(first) && !first.includes('-E') && assembles && more.length === 0;
}

/** Whether a precompiled header lies where the preprocessor looked. It passes over them, and the compiler does not. */
const mayReadGccPch = ({ facts, resolver }: Session): boolean =>
  [...eachFact(facts)].some(
    ([kind, subject]) => (kind === 'file' || kind === 'kind') && statOf(`${resolver.locate(subject)}.gch`),
  );

const onTokens = <Notes>(node: NvccStep<Notes>): NvccStep<Notes> => ({
  ...node,
  step: { ...node.step, key: { ...node.step.key, positional: false } },
});

const ofText = <Notes>(): Rule<NvccStep<Notes>, StepResult<Notes>> => ({
  refuse: ({ exposure, step }) =>
    seesMoreThanTokens(exposure) ??
    Object.values(step.inputs)
      .map(({ tokens }) => seesItsLines(tokens))
      .find(Boolean),
  run: (node, next) => next(onTokens(node)),
});

const exposureOfWhole = ({ exposure, plan }: WholeCompile): Exposure =>
  widest([exposure, exposureOfJob(plan.jobs.flat())]);

function hostKey(node: WholeCompile, preprocessed: Preprocessed): SourceKey {
  const {
    call: { session },
    reply,
    plan: { jobs },
  } = node;
  const { tokens, code, positions, computesWithNames } = preprocessed.notes;
  const { roots } = session.resolver;
  const { debug } = exposureOfWhole(node);
  const [job = []] = jobs;
  const common = without(withoutDisplay(withoutDependencies(jobs.flat())), SHOWS_IN_MESSAGES, NAMES_OUTPUTS);
  // The preprocessed text shows what these do.
  const keepsFolders = isGccFrontEnd(job) && mayReadGccPch(session);
  const options = keepsFolders
    ? without(common, /^-[DU]./, /^-[DU]$/)
    : without(common, /^-[DUI]./, /^-([DUI]|i(system|quote|dirafter)|source-date-epoch)$/);
  const byLine = debug || tokens.positional || computesWithNames;
  return {
    args: (debug ? options : without(options, /-compilation-dir=/)).map((arg) =>
      arg.startsWith(reply.temporary) ? '' : arg,
    ),
    code: [
      byLine ? [positions, session.conditionalInputs.folder] : tokens.digest,
      // clang's debug information holds each source's checksum.
      debug && isClangFrontEnd(job) ? contentsOfSources(preprocessed) : [],
      code,
    ],
    others: [
      roots.bytes.mask(reply.printed),
      keyedVariables(reply.env, roots, true),
      // gcc's debug information records this option.
      debug && isGccFrontEnd(job) ? job.filter((arg) => arg.startsWith('-fmessage-length')) : [],
    ],
    assembler: jobs[1],
    ofMessages: [reply.printed, job.filter((arg) => SHOWS_IN_MESSAGES.test(arg))],
  };
}

/** The command writes its object itself, and the step keeps a copy. */
function hostStep({ call: { session, distributor }, step }: WholeCompile, preprocessed: Preprocessed): Step {
  const { nameRoots, isSelfContained } = preprocessed.notes;
  const distributes = distributor && isSelfContained && !mayReadGccPch(session);
  return {
    ...{
      ...step,
      copies: { [OBJECT]: step.writes?.[0] ?? '' },
      generatesCode: true,
      sourceReads: opensOf([preprocessed]),
    },
    shortcut: distributes ? (keyed) => runDistributed(session, distributor, keyed) : undefined,
    inspectOutputs(file) {
      const named = file(OBJECT).holds(NAMED_BY_POSITION);
      return {
        notes: undefined,
        positional: named || file(OBJECT).holds(NAMED_BY_COUNT),
        roots: named && holdsOutsideDebugInfo(file(OBJECT).path, NAMED_BY_POSITION) ? nameRoots : [],
        mentions: hasCompressedSections(file(OBJECT).path) ? session.resolver.roots.names : [],
      };
    },
  };
}

export const tokenKeys: Optimisation = {
  name: 'token keys',
  setting: 'token_keys',
  rules: {
    'front-end step': {
      ...ofText(),
      run(node, next) {
        const needsLines = seesMoreThanTokens(node.call.hostExposure) && makesHostStub(node.call, node.command);
        return needsLines ? withExactStub(onTokens(node), next) : next(onTokens(node));
      },
    },
    'nvcc host step': ofText(),
    'HIP step': {
      refuse: ({ exposure, job, preprocessed: { notes } }) =>
        seesMoreThanTokens(exposure) ??
        unlistedWarningIn(job) ??
        seesItsLines(notes.tokens) ??
        expandsInPragma(notes.tokens) ??
        (notes.computesWithNames && `${notes.computesWithNames} can name a lambda by its line`),
      run(node, next) {
        const { tokens, code } = node.preprocessed.notes;
        return next({
          ...node,
          key: { ...node.key, args: withoutPreprocessing(node.key.args), code: [tokens.digest, code] },
        });
      },
    },
    'whole compile': {
      refuse(node) {
        const { jobs } = node.plan;
        if (!node.reply.replayable) return 'a wrapper does more than start the compiler';
        const option = jobs[0]?.find((arg) => NEEDS_EXACT_KEY.test(arg) || /^-(include-pch|fpreprocessed)$/.test(arg));
        const ofOptions =
          exposureOfWhole(node).unknown ??
          unlistedWarningIn(jobs[0] ?? []) ??
          (option && `${option} lets the output see more than tokens`);
        const isOneObject = makesOneObject(jobs) && outputsOf(jobs, node.reply.temporary).objects.length === 1;
        return (
          ofOptions ??
          (isOneObject ? undefined : 'the call makes something other than one object from one C or C++ source')
        );
      },
      async run(node) {
        const { call, reply, plan } = node;
        const [job = []] = plan.jobs;
        const exposure = exposureOfWhole(node);
        const clang = isClangFrontEnd(job);
        const options = {
          ...{ name: 'preprocess', clang, code: true, keepsLines: exposure.debug !== undefined },
          ...{ dependencies: (node.step.writes?.length ?? 0) > 1, checksAssembly: call.distributor !== undefined },
        };
        const base = { call, name: node.name, exposure, job, env: reply.env };
        const passes = await Promise.allSettled([
          preprocessForKey('host', { ...base, options, gccRelease: clang ? undefined : (plan.release ?? 0) }),
        ]);
        const kept = { ...node, passes: Promise.resolve(passes) };
        if (passes[0].status === 'rejected') return new Refused('the source cannot be preprocessed', kept);
        const preprocessed = passes[0].value;
        const { tokens } = preprocessed.notes;
        const reason = preprocessed.uncacheableReason ?? isUnlisted(tokens) ?? expandsInPragma(tokens);
        if (reason) return new Refused(reason, kept);
        const keyed = { ...base, preprocessed, step: hostStep(node, preprocessed), key: hostKey(node, preprocessed) };
        return { compiled: await runNode('host step', keyed, runOnSources), passes };
      },
    },
  },
};
