// The prototypes and plain types in a project's headers that a file never names are left out of its keys
// (cxx/declarations/). Their errors and warnings must not be lost, so each must first have compiled silently (checked.ts).
import { findProgram } from '../../base/programs.ts';
import { asText, type MaskedPath } from '../../base/roots.ts';
import { seesMoreThanTokens, unlistedWarningIn } from '../../command/harmless-options.ts';
import { without } from '../../command/options.ts';
import type { JobPreprocess, NvccCall, NvccPreprocess, Optimisation, Rule, SourceStep } from '../../drivers/nodes.ts';
import type { NvccCommand } from '../../drivers/nvcc/plan.ts';
import {
  type Preprocessed,
  withoutDependencies,
  withoutDisplay,
  withoutPreprocessing,
} from '../../drivers/preprocess.ts';
import type { StepResult } from '../../engine/step.ts';
import { type Facts, factsWhere } from '../../inputs/facts.ts';
import { DeclarationCheck } from './checked.ts';

/** Before release 10, gcc names a static variable after the number of declarations before it. */
const numbersByDeclaration = (gcc: number | undefined): string | undefined =>
  gcc !== undefined && gcc < 10 ? `gcc ${gcc} numbers static variables by declaration` : undefined;

/** Those of a preprocessor's files that are not sources identify the compiler. A copy that `#pragma once` skips is a source too. */
function toolsIn(facts: Facts, sources: ReadonlySet<MaskedPath>): string[] {
  const ofSources = new Set(factsWhere(facts, (kind, file) => kind === 'file' && sources.has(file)).values());
  return [...factsWhere(facts, (kind) => kind === 'file').values()].filter((digest) => !ofSources.has(digest));
}

/** cicc compiles the declarations of its architecture's text, and cudafe++ and then the host compiler those of the host's. */
function compilersOf({ call: { commands }, command }: NvccPreprocess): NvccCommand[] {
  const readersOf = ({ makes }: NvccCommand): NvccCommand[] =>
    commands.filter(({ reads }) => [...makes.keys()].some((planned) => reads.has(planned)));
  return readersOf(command).flatMap((front) => [
    front,
    ...(front.role === 'cudafe' ? readersOf(front).filter(({ role }) => role === 'host') : []),
  ]);
}

/** The command that the compiler gets, behind any wrapper. */
const received = ({ hostRuns }: NvccCall, command: NvccCommand): string[] =>
  (hostRuns.get(command)?.compilers.at(-1) ?? command).argv;

const ofPreprocessor: Rule<JobPreprocess, Preprocessed> = {
  refuse: ({ exposure, gccRelease }) => seesMoreThanTokens(exposure) ?? numbersByDeclaration(gccRelease),
  run: (node, next) => next({ ...node, options: { ...node.options, omitsUnused: true } }),
};

const ofSources = <Notes>(): Rule<SourceStep<Notes>, StepResult<Notes>> => ({
  async run(node, next) {
    const {
      call: { session },
      job,
      env,
      preprocessed: { notes, facts },
    } = node;
    if (!notes.declarations) return next(node);
    const main = notes.sources[0] && session.resolver.roots.text.expand(notes.sources[0]);
    const options = without(
      withoutPreprocessing(withoutDisplay(withoutDependencies(job))),
      /^-cuid=|-compilation-dir=/,
      /^-(o|dump(base|dir|base-ext)|auxbase(-strip)?|main-file-name|fcuda-include-gpubinary)$/,
    );
    const checker = {
      commands: [options.filter((arg) => arg !== main)],
      tools: toolsIn(facts, new Set(notes.sources)),
      env,
    };
    const check = new DeclarationCheck(session, notes.declarations, checker);
    const result = await next({ ...node, key: { ...node.key, omitted: check.omitted } });
    await check.finish([result]);
    return result;
  },
});

export const unusedDeclarations: Optimisation = {
  name: 'unused declarations',
  setting: 'omit_unused',
  rules: {
    'nvcc preprocess': {
      refuse(node) {
        const { call, exposure } = node;
        const compilers = compilersOf(node);
        const [front, host] = compilers;
        const isWrapped = host && call.hostRuns.has(host) && !call.hostRuns.get(host)?.wrappers;
        if (isWrapped) return 'a wrapper does more than start the host compiler';
        if (!/^(cicc|cudafe( host)?)$/.test(compilers.map(({ role }) => role).join(' ')))
          return 'no one front end compiles the text';
        const gcc = front?.argv.find((arg) => arg.startsWith('--gnu_version='))?.split('=')[1];
        const ofHost = host && unlistedWarningIn(received(call, host));
        return (
          seesMoreThanTokens(exposure) ??
          ofHost ??
          numbersByDeclaration(gcc ? Math.floor(Number(gcc) / 10_000) : undefined)
        );
      },
      async run(node, next) {
        const { call } = node;
        const { session, env } = call;
        const { resolver } = session;
        const done = await next({ ...node, omitsUnused: true });
        const [[name, text] = []] = Object.entries(done.outputs);
        const { headers = [], declarations } = text?.preprocessed ?? {};
        if (!name || !text?.sources?.[0] || !declarations) return done;
        const compilers = compilersOf(node);
        const sources = new Set(headers.map(({ file }) => resolver.mask(asText(file))));
        const programs = compilers.map(({ argv }) =>
          resolver.mask(findProgram(argv[0] ?? '', env, session.request.cwd) ?? ''),
        );
        const check = new DeclarationCheck(session, declarations, {
          commands: compilers.map((one) =>
            without(received(call, one), /tmpxft_|^-D__CUDA_ARCH/, /^--orig_src_(file|path)_name$/),
          ),
          tools: [...toolsIn(text.sources[0], sources), ...programs.map((file) => resolver.valueOf('file', file))],
          env,
        });
        call.graph.after(compilers, (results) => check.finish(results));
        return { ...done, outputs: { [name]: { ...text, omitted: check.omitted } } };
      },
    },
    'host preprocess': ofPreprocessor,
    'HIP preprocess': ofPreprocessor,
    'HIP step': ofSources(),
    'host step': ofSources(),
  },
};
