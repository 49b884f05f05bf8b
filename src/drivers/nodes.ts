// A driver turns its compiler's plan into nodes, and can run each kind exactly as planned. An optimisation (optimise/)
// stands between: it takes a node of some kind, and passes on a changed node or does the work in another way.
import type { Environment } from '../base/files.ts';
import type { MaskedPath } from '../base/roots.ts';
import { type SettingName, variableOf } from '../base/settings.ts';
import type { Exposure } from '../command/harmless-options.ts';
import type { Jobs } from '../command/jobs.ts';
import type { Layout } from '../command/layout.ts';
import type { Artifact } from '../engine/artifact.ts';
import type { Session } from '../engine/session.ts';
import type { Scheduling, Step, StepKey, StepResult } from '../engine/step.ts';
import type { Built } from '../engine/whole-result.ts';
import type { DriverReply } from './ask-driver.ts';
import type { Done, Graph, PlannedCommand } from './graph.ts';
import type { FrontNotes, HostNotes, NvccDone, NvccFile, NvccPlanned } from './nvcc/files.ts';
import type { NvccCommand } from './nvcc/plan.ts';
import type { Preprocessed, PreprocessOptions } from './preprocess.ts';

/** A compiler call. */
export interface CompilerCall {
  session: Session;
  layout: Layout;
  /** The command as it would run without Kiln. */
  argv: string[];
  /** distcc or icecc, if the call names one before the compiler. */
  distributor?: string | undefined;
  optimisations: readonly Optimisation[];
}

export type NvccCall = CompilerCall & NvccPlanned;

interface Node<Call = CompilerCall> {
  call: Call;
  /** The name of the step that it becomes. */
  name: string;
  exposure: Exposure;
}

export interface NvccPreprocess extends Node<NvccCall> {
  command: NvccCommand;
  omitsUnused?: boolean;
}

/** cudafe++, cicc or the host compiler, before all its inputs are made. */
export interface NvccTool extends Node<NvccCall> {
  command: NvccCommand;
  /** By local name. */
  inputs: Record<string, Promise<NvccFile>>;
  /** The preprocessed text among them, which is made. */
  text?: NvccFile | undefined;
  scheduling?: Scheduling;
  /** Replaces the call's. */
  env?: Environment;
  /** Set if a new toolkit has been seen to write paths and times only where Kiln rewrites them. */
  hasComparedLineTables?: boolean;
}

/** The same with its inputs, keyed on their exact lines. */
export interface NvccStep<Notes> extends Node<NvccCall> {
  command: NvccCommand;
  /** The seed of the module id, and so the command, changes with every edit. */
  isSeededByText?: boolean | undefined;
  step: Step<Notes> & { key: StepKey; inputs: Record<string, NvccFile> };
}

/** ptxas, if its cubin may have line tables. */
export interface Ptxas extends Node<NvccCall> {
  command: NvccCommand;
  step: Step;
}

/** A front-end job of gcc or clang. */
interface Job extends Node {
  job: string[];
  env: Environment;
}

/** A job that runs as a preprocessor, for the key of the job itself. */
export interface JobPreprocess extends Job {
  options: PreprocessOptions;
  /** Set for gcc. */
  gccRelease?: number | undefined;
  /** Set for a HIP pass whose code generator runs in the same call. */
  endsInCode?: boolean;
}

/** A pass of a HIP compile, for the host or for one architecture. */
export interface HipPass extends Job {
  architecture: string;
  preprocessed: Preprocessed;
  /** By local name: the device code that the host embeds. */
  inputs: Record<string, Promise<Artifact>>;
  output: string;
  /** Only a code generator of the same call reads its output, so the source's name in bitcode reaches nothing. */
  isTemporary: boolean;
  /** What it costs to start clang. */
  startMs: number;
  /** Set if the job is only the front half of a pass. */
  isFront?: { passEndsInBitcode: boolean };
}

/** What a step that reads sources is keyed on (source-key.ts). */
export interface SourceKey extends Pick<StepKey, 'positional' | 'omitted' | 'conditionalInputs'> {
  args: string[];
  /** Stands for the sources. By default their contents do. */
  code?: unknown;
  /** Whatever else decides the outputs. */
  others: unknown[];
  /** Whatever else decides the messages. */
  ofMessages?: unknown;
  /** The job that assembles, if that is another one. */
  assembler?: string[] | undefined;
}

export interface SourceStep<Notes> extends Job {
  preprocessed: Preprocessed;
  step: Step<Notes>;
  key: SourceKey;
  isFront?: boolean;
}

/** A command of gcc or clang that runs unchanged. */
export interface WholeCompile extends Node {
  reply: DriverReply;
  plan: Jobs;
  step: Step;
  /** Set once its front-end jobs have been started as preprocessors. */
  passes?: Promise<PromiseSettledResult<Preprocessed>[]>;
}

export interface DeviceLink extends Node {
  linker: 'nvlink' | 'lld' | 'linker wrapper';
  step: Step;
}

/** The job of clang's new offload driver that generates the code of all architectures from a package of bitcode. */
export interface LinkerWrapper extends Node {
  env: Environment;
  graph: Graph<Artifact>;
  packager: PlannedCommand;
  wrapper: PlannedCommand;
}

/** A call's outputs before they are stored, if they mention a root. */
export interface WholeResultNode extends Omit<Node, 'exposure'> {
  built: Built;
}

/** Each kind of node, and what running one gives. */
interface Kinds {
  'nvcc preprocess': [NvccPreprocess, NvccDone];
  cicc: [NvccTool, StepResult<FrontNotes>];
  'nvcc host': [NvccTool, StepResult<HostNotes>];
  'front-end step': [NvccStep<FrontNotes>, StepResult<FrontNotes>];
  'nvcc host step': [NvccStep<HostNotes>, StepResult<HostNotes>];
  ptxas: [Ptxas, NvccDone];
  'host preprocess': [JobPreprocess, Preprocessed];
  'HIP preprocess': [JobPreprocess, Preprocessed];
  'HIP host pass': [HipPass, StepResult<unknown>];
  'HIP pass': [HipPass, StepResult<unknown>];
  /** The notes say whether its bitcode holds offsets into the source. */
  'HIP step': [SourceStep<boolean>, StepResult<boolean>];
  'whole compile': [WholeCompile, { compiled: StepResult; passes: PromiseSettledResult<Preprocessed>[] }];
  'host step': [SourceStep<undefined>, StepResult];
  'device link': [DeviceLink, Done<Artifact>];
  'linker wrapper': [LinkerWrapper, Done<Artifact>];
  'whole result': [WholeResultNode, Built];
}

export type Run<Kind extends keyof Kinds> = (node: Kinds[Kind][0]) => Promise<Kinds[Kind][1]>;

/** An optimisation has found, on the way, that it does not apply. `node` keeps what it has done so far. */
export class Refused<Kept = never> {
  constructor(
    readonly reason: string,
    readonly node?: Kept,
  ) {}
}

export interface Rule<Given, Result> {
  /** Pure. Gives the reason why the optimisation does not apply, if it does not. */
  refuse?(node: Given): string | undefined;
  run(node: Given, next: (node: Given) => Promise<Result>): Promise<Result | Refused<Given>>;
}

export interface Optimisation {
  name: string;
  /** The switch that turns it off. */
  setting: SettingName;
  /** Its other settings. */
  alsoReads?: SettingName[];
  /** While it is off, steps serve only the very same command. */
  sharesBetweenCommands?: boolean;
  rules: { [Kind in keyof Kinds]?: Rule<Kinds[Kind][0], Kinds[Kind][1]> };
}

/** Passes a node through the optimisations for its kind, in their order, and records each refusal. `exactly` comes last. */
export function runNode<Kind extends keyof Kinds>(
  kind: Kind,
  first: Kinds[Kind][0],
  exactly: Run<Kind>,
): ReturnType<Run<Kind>> {
  const { session, optimisations } = first.call;
  const through = (next: Run<Kind>, { name, setting, rules }: Optimisation): Run<Kind> => {
    const rule: Rule<Kinds[Kind][0], Kinds[Kind][1]> | undefined = rules[kind];
    if (!rule) return next;
    return async (node) => {
      const reason = session.settings[setting] ? rule.refuse?.(node) : `${variableOf(setting)} is off`;
      const outcome = reason ? new Refused(reason) : await rule.run(node, next);
      if (!(outcome instanceof Refused)) return outcome;
      session.observer.optimisationOff(
        name,
        node.name,
        session.resolver.roots.text.expand(outcome.reason as MaskedPath),
      );
      return next(outcome.node ?? node);
    };
  };
  return optimisations.reduceRight(through, exactly)(first);
}

export const runStep = <Notes>({ call, step }: { call: CompilerCall; step: Step<Notes> }): Promise<StepResult<Notes>> =>
  call.session.run(step);

/** Waits for a node's inputs. */
export async function made<File>(inputs: Record<string, Promise<File>>): Promise<Record<string, File>> {
  return Object.fromEntries(await Promise.all(Object.entries(inputs).map(async ([name, file]) => [name, await file])));
}
