import type { Digest } from '../base/digest.ts';
import type { Environment } from '../base/files.ts';
import type { NativeProgram } from '../base/install.ts';
import type { ByteString, RootName } from '../base/roots.ts';
import type { OpenCounts } from '../inputs/data-reads.ts';
import type { ConditionalInputs, Facts, ReadonlyFacts } from '../inputs/facts.ts';
import type { Access, Finished } from '../inputs/trace.ts';
import { type Artifact, isStored } from './artifact.ts';
import type { StepFile } from './step-file.ts';

/** What runs, and on which files. It runs in the request's folder, and its own files are in `HERE`. */
interface Command {
  /** The role, then perhaps a space and the architecture. */
  name: string;
  argv: string[];
  env: Environment;
  /** Placed in `HERE`, by name. */
  inputs?: Record<string, Artifact>;
  /** Names in `HERE`. */
  outputs?: string[];
  /** Other names that the tool may leave in `HERE`. Anything else there is an output that Kiln does not know. */
  ignoredOutputs?: string[];
  /** Absolute paths that the tool writes itself. */
  writes?: string[];
  /** The tool may write other files too, each from its start. Not for a step with a key. */
  allowsSideOutputs?: boolean;
  /** Those of `writes` whose copies are outputs too, by name. A result that is found does not put them in place. */
  copies?: Record<string, string>;
  /** The tool's messages are not for the user. */
  quiet?: boolean;
  /** A failure is returned rather than thrown. */
  mayFail?: boolean;
  /** Matches the messages of a run that failed though its tool ended with 0. Its status is then 1. */
  failsWith?: RegExp | undefined;
}

/** How the trace of a run becomes the facts of its result. */
interface TracePolicy<Notes> {
  /** Outputs that carry source paths in line markers only, so that a path in them binds nothing. */
  outputsWithLineMarkers?: string[];
  /** Absolute paths that the tool may look at without depending on them. */
  ignores?: string[];
  /** Files that Kiln read to make the inputs. They count as the tool's own reads. */
  alsoRead?: Access[];
  /** The opens by which the tool reads source text. Any other file counts as data (inputs/data-reads.ts). */
  sourceReads?: OpenCounts | Promise<OpenCounts> | undefined;
  /** The tool looks for headers on the command's search path (inputs/search-path.ts). */
  followsSearchPath?: boolean;
  /** The step is a driver's dry run, so the plan shows the whole effect of the files that it reads. */
  readsOptions?: boolean;
  /** The sizes and times of files that the tool looks at without reading may reach its output. */
  stamps?: boolean;
  /** The tool is known to ask `stat` only whether a file exists. Otherwise such a file counts by its content. */
  statsForExistence?: boolean;
  /**
   * Whether the key, or the request's `wrappers` fact, stands for all that the wrappers did in this run.
   * If not, a run with a wrapper in it holds only for the whole environment.
   */
  explainsWrappers?: ((run: Finished) => boolean) | undefined;
  /** Examines a fresh result. `file` takes a name in `HERE`. */
  inspectOutputs?(file: (name: string) => StepFile, run: Finished, facts: ReadonlyFacts): Inspection<Notes>;
}

/** Where and when a step runs. None of this changes its result. */
export interface Scheduling {
  /** The names of the longest chain of steps that wait for this one. */
  downstreamSteps?: string[];
  /** Unless a core is idle, the step waits for this to settle before it asks for one. */
  yieldsTo?: Promise<unknown> | undefined;
  /** Set when a build farm may run the step. */
  remoteInputs?: RemoteInputs;
  /** The tool may run gcc's preprocessor over many headers, which native/realpath.c makes cheaper to trace. */
  searchesHeaders?: boolean;
  /** Set if the tool may be parked after the headers, and forked for later texts (engine/parking/). */
  parking?: Parking | undefined;
  /** Set if an input is a guess. The step runs only on an idle core, and rejects with `Withdrawn` if it does not finish. */
  guess?: Guess;
  /** Called when the tool starts on this machine. */
  onStart?: (() => void) | undefined;
}

interface Reuse<Notes> {
  /** Without a key the step runs every time. */
  key?: StepKey | undefined;
  /** Tried on a miss, before the step itself. Its result is stored as the step's. */
  shortcut?: Shortcut<Notes> | undefined;
  /** The plain compiler has no such step: it is Kiln's own work, and reusing it saves nothing. */
  extra?: boolean;
  /** The outputs are generated code, without source text. Only such a result goes to shared caches and exports by default. */
  generatesCode?: boolean;
}

/** One run of one tool. */
export interface Step<Notes = undefined> extends Command, TracePolicy<Notes>, Scheduling, Reuse<Notes> {}

/** `execute` runs a step without looking it up or storing it. */
export type Shortcut<Notes> = {
  run(
    step: Step<Notes>,
    execute: <Other>(step: Step<Other>) => Promise<StepResult<Other>>,
  ): Promise<StepResult<Notes> | undefined>;
}['run'];

/** How a tool is stopped part of the way through a text, and forked for each text that starts with the same bytes. */
export interface Parking {
  /** The preloaded library that stops the tool (native/parking.h). */
  library: NativeProgram;
  /** The command of the parked process, if that is not the step's. Only steps with one template share a process. */
  template?: string[];
  /**
   * Each placeholder of the template, and this step's value of the same length, which a child has in its place.
   * The messages of a tool that fails before it stops have the placeholders.
   */
  substitutions?: [placeholder: string, value: string][];
  /** The input that the tool reads from start to end. */
  text: string;
  /** The offsets in that text at which parking pays, in order. A process that is parked before the first is not used. */
  places(text: Buffer): number[];
  /** Whether an earlier text had the same bytes up to the last place. By default, the last text of this template shows that. */
  wasSeenBefore?: boolean;
  /** Until an earlier call has had this template, a call parks for one architecture only. */
  onePerRoleAtFirst?: boolean;
  /** The file in `HERE` that the tool opens before it stops. Each child gets a copy. */
  output?: string;
  /** The tool reads only at offsets that it gives, so its children can share the files that it has left open. */
  readsAtOffsets?: boolean;
  /** If nothing is parked for it, the step rejects with `Withdrawn`. */
  isRequired?: boolean;
  /** A process is parked for this step alone, whether or not that pays (parking/trial.ts). */
  isTrial?: boolean;
  /** The absolute path of the text's source. */
  source: string;
  /** A process that is parked for the same slot and step replaces the earlier one. */
  slot: string;
}

export interface Guess {
  input: string;
  /** The guess is sure to be wrong, so its result is neither looked up nor stored. */
  isPlaceholder?: boolean | undefined;
  /** Fires when the guess has turned out wrong. A front end still goes on to where it can be parked. */
  isWrong: AbortSignal;
}

/** What a step opens besides its inputs, its program and that program's libraries. A wrong guess there costs time only. */
export interface RemoteInputs {
  /** What a preprocessor or driver was seen to look at. Its programs and libraries are left out. */
  sources?: ReadonlyFacts | undefined;
  /** Other files that its options name. */
  files?: string[];
  /** Names in `HERE` that `inspectOutputs` reads, though they are not outputs. */
  inspected?: string[];
  /** Other programs that it starts. */
  programs?: string[];
  /** Quick commands that open what it opens. They run on this machine, once for all steps of a kind. */
  discoveryCommands?: string[][];
}

export interface StepKey {
  /** Stands for `argv` where some arguments cannot change the output. */
  args?: string[];
  /** Stands for the inputs' digests: tokens, where positions may not matter. */
  content?: unknown;
  /** With `content`: the inputs exactly, line numbers and paths included. */
  positions?: Digest;
  /** An input's line markers come from another version of the source. */
  hasStaleLineInfo?: boolean;
  /** Positions are known to reach the output. */
  positional?: boolean;
  /**
   * What `content` leaves out besides positions. A result that was made with other such text is used
   * only if `isHarmless` says that the present text would change nothing.
   */
  omitted?: { digest: Digest; isHarmless(): Promise<boolean> } | undefined;
  /** Facts that `content` already reflects, which are left out of the stored result. */
  covered?: Facts;
  /** With `covered`: the folders in which the assembler looks for files, which `args` may leave out. */
  searchPath?: readonly string[];
  /** Values outside the key, which count only if `inspectOutputs` says that they were used. */
  conditionalInputs?: ConditionalInputs;
}

/** Hashed as it stands, so the order of its fields is part of the store's format. */
export interface StepKeyRecord {
  version: number;
  role: string | undefined;
  args: string[];
  variables: string[];
  content: unknown;
  outputs: string[] | undefined;
  processor: string | undefined;
  folder: string | undefined;
  salt: unknown;
  mapped: string[] | undefined;
}

export interface Inspection<Notes> {
  /** Kept with the result. */
  notes: Notes;
  /** Line numbers reached the output. */
  positional?: boolean;
  /** Roots that may have reached the output in a form that no search finds. */
  roots?: RootName[];
  /** Roots that its debug information or line tables may hold in such a form. */
  mentions?: RootName[];
  /** The names of the conditional inputs that it used. */
  uses?: string[];
  /** Variables outside the key that it used. */
  variables?: string[];
  /** The dates in its text that may have come from the clock. */
  presentDates?: string[];
  /** Replaces the step's `sourceReads`. */
  sourceReads?: OpenCounts;
  /** Replaces the facts that the trace gave. */
  facts?: Facts | undefined;
  /** Why this result must not be stored, if it must not. */
  uncacheableReason?: string | undefined;
}

/** A step's result as it is stored. */
export interface StepRecord<Notes> {
  outputs: Record<string, Artifact>;
  stdout: ByteString;
  stderr: ByteString;
  notes: Notes;
  cpuMs: number;
  positions?: Digest | undefined;
  positional: boolean;
  /** The digest of the key's `omitted`. */
  omitted?: Digest | undefined;
  /** The step's `generatesCode`. */
  isCode?: boolean | undefined;
}

export interface StepResult<Notes = undefined> extends StepRecord<Notes> {
  status: number;
  facts: Facts;
  /** Its line markers come from another version of the source: the code is right, but later messages would not be. */
  hasStaleLineInfo: boolean;
  /** Why neither this result nor one that is keyed on its notes may be stored. */
  uncacheableReason?: string | undefined;
  /** That reason is only today's date, which is among its facts. The call's whole result may be stored. */
  lastsOneDay?: boolean;
  /** It read as data a file that its key does not stand for. Only the call's whole result may be stored. */
  exceedsKey?: boolean;
  /** The absolute paths of the other files that it wrote. */
  sideOutputs?: string[];
  /** An earlier request made it, or parsed its headers. */
  reused: boolean;
}

export const outputNames = ({ outputs = [], copies = {} }: Step<unknown>): string[] => [
  ...outputs,
  ...Object.keys(copies),
];

/** The names of outputs become file names, so a result from elsewhere must have exactly the step's own. */
export function makesOnly({ outputs }: StepRecord<unknown>, names: readonly string[]): boolean {
  const made = Object.entries(outputs);
  return (
    made.length === new Set(names).size && made.every(([name, output]) => names.includes(name) && isStored(output))
  );
}

export function outputOf(result: StepRecord<unknown>, name: string): Artifact {
  const artifact = result.outputs[name];
  if (!artifact) throw new Error(`a step did not make ${name}`);
  return artifact;
}
