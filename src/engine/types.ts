// What the engine is given. The server supplies the implementations (server/wiring.ts).
import type { Digest } from '../base/digest.ts';
import type { Environment } from '../base/files.ts';
import type { ByteString, MaskedPath } from '../base/roots.ts';
import type { Settings } from '../base/settings.ts';
import type { ConditionalInputs, Facts, InputResolver, ReadonlyFacts } from '../inputs/facts.ts';
import type { FileCache } from '../inputs/file-cache.ts';
import type { Observed } from '../inputs/observe.ts';
import type { Finished } from '../inputs/trace.ts';
import type { Counter } from '../store/counters.ts';
import type { Store } from '../store/store.ts';
import type { Cost } from './history.ts';
import type { Lender } from './parking/lender.ts';
import type { Lookup, Results } from './results.ts';
import type { JobWork } from './scheduler.ts';
import type { Scratch } from './scratch.ts';
import type { Step, StepKeyRecord, StepRecord, StepResult } from './step.ts';

/** How a rewritten command's inputs relate to the caller's. */
export interface Renamings {
  /** The relative start of a path, and the absolute one that it replaced. */
  changed: [relative: string, given: string][];
  /** The include paths and sources' folders that the caller gave as relative. */
  kept: string[];
}

/** A client's command. */
export interface Request {
  argv: string[];
  /** Set if KILN_RELATIVE_PATHS made inputs relative. */
  renamings?: Renamings | undefined;
  /** Kiln has changed the command's options or paths, so a failure may be Kiln's. */
  isRewritten?: boolean;
  /** The real path. */
  cwd: string;
  env: Environment;
  umask: number;
  /** Set when the client's standard error is a terminal; 0 when its width is unknown. */
  columns: number | undefined;
  pid: number;
  /** Fires if the client leaves before the reply. */
  signal: AbortSignal;
}

export interface Messages {
  stdout: ByteString;
  stderr: ByteString;
}

export interface Reply extends Messages {
  status: number;
}

/** The client is to run the plain tool itself. `warning` is for a mistake that the user must hear of. */
export interface Declined {
  reason: string;
  warning?: string;
}

/** The part of some work that the plain tool does too. */
export interface PlainCost {
  /** Its CPU time, when it ran. */
  cpuMs: number;
  /** Some of it came from a cache. */
  reused: boolean;
}

export type CallKind = 'compile' | 'link' | 'archive' | 'embed' | 'exec' | 'kernel' | 'output' | 'product';

/** The services of one process. */
export interface Engine {
  store: Store;
  files: FileCache;
  results: Results;
  counters: Counter;
  coordinator: Coordinator;
  /** Absent in the server's main process, which serves only hits from the store. */
  executor: Executor | undefined;
  /** `tool` names a client that is a build tool itself. */
  observe(request: Request, kind: CallKind, settings: Settings | undefined, tool?: string): CallObserver;
  /** Adds a line to bypass.log. */
  log(text: string): void;
}

/** One request while it is served. */
export interface Call {
  engine: Engine;
  request: Request;
  settings: Settings;
  observer: CallObserver;
  /** Work that the reply need not wait for. The call's record, and commands that read the store, do. */
  behindReply(work: Promise<unknown>): void;
}

/** A call whose roots are known, so that keys can be made. */
export interface Context extends Call {
  resolver: InputResolver;
  /** Names the work in the history of times and memory. */
  unit: MaskedPath;
  /** Part of every key: the contents of KILN_EXTRA_FILES, then whatever the caller adds. */
  salt: [extraFiles: string[], ...unknown[]];
  conditionalInputs: ConditionalInputs;
}

/** A step as the scheduler sees it. */
export interface StepJob {
  unit: string;
  name: string;
  /** The names of the longest chain of steps that wait for this one. */
  before: string[];
  /** Nothing else may run beside it. */
  alone: boolean;
  /** Run it only if a core is spare now, or only if nothing waits and it can start at once. */
  only?: 'on a spare core' | 'at once' | undefined;
  /** `id` is the same for the steps of one request, which share its jobserver tokens. */
  caller: { id: string; pid: number; makeflags: string } & Pick<Settings, 'jobs' | 'memory'>;
}

/** The state that all of a server's requests share. It lives in the main process, and workers reach it by messages. */
export interface Coordinator {
  /** Waits until the key's present holder, if any, has released it. */
  released(key: Digest, signal: AbortSignal): Promise<void>;
  /** Waits for one holder at most: if its result does not serve the waiters, they run side by side. Gives the release. */
  lock(key: Digest, signal: AbortSignal): Promise<() => void>;
  /** Runs `work` when the job is admitted, and again if it is stopped to make room. Undefined if `only` kept it out. */
  schedule<T>(job: StepJob, signal: AbortSignal, work: JobWork<T>): Promise<T | undefined>;
  hasCoreToSpare(jobs: Settings['jobs']): Promise<boolean>;
  expectedCost(unit: string, step: string): Promise<Cost>;
  recordCost(unit: string, step: string, cost: Cost): void;
  saveCosts(unit: string): void;
  readonly parked: Lender;
}

/** What a step's executor may know of the steps around it. */
export interface StepContext extends Context {
  id: string;
  /** This process serves no other call, as when a user compiles one file. */
  isAlone: boolean;
  scratch: Scratch;
  signal: AbortSignal;
  /** All that the results used so far depend on. */
  facts: ReadonlyFacts;
  /** What the compiler's driver and its wrappers have read to make the plan. */
  optionFiles: Set<MaskedPath>;
  /** Why one of those results may not be stored. */
  uncacheableReason: string | undefined;
}

export interface Task {
  session: StepContext;
  step: Step<unknown>;
  /** The files of the step's inputs. */
  inputs: (readonly [name: string, file: string])[];
  signal: AbortSignal;
}

export interface Executed {
  /** For the child of a parked process: what the accesses before the fork come to. */
  parentsInputs?: Observed | undefined;
  run: Finished;
  /** The real path of `HERE`. */
  here: string;
  /** Set when a build farm ran the step. */
  farm?: { worker: string; sentBytes: number; receivedBytes: number };
}

/** Runs a step: local.ts on this machine, src/farm on a build farm. */
export type Executor = (task: Task) => Promise<Executed>;

export type KeyPartKind =
  ('source' | 'input' | 'tool' | 'variable' | 'setting' | 'folder' | 'processor') | ('key' | 'options' | 'upstream');

/** A key split into named parts, so that a later miss can say which part changed. */
export interface KeyBreakdown {
  /** The arguments, less any secrets. */
  words: string[];
  /** Values are short digests. */
  parts: [kind: KeyPartKind, subject: string, value: string][];
}

/** Each masked file name, with a line for each declaration: `?` if it is unused, its checksum, a space and its name. */
export type Outline = [file: string, declarations: string][];

export interface CallKey {
  key: Digest;
  breakdown(): KeyBreakdown;
  /** Names the source, alike in every checkout of its project. */
  family(): string;
}

/** How a call's record names it. Paths are absolute, or relative to the request's folder. */
export interface CallNames {
  source?: string | undefined;
  outputs?: readonly string[] | undefined;
  /** The arguments with response files expanded, whose secrets messages may repeat. */
  args?: readonly string[];
  /** Identifies what the call makes from one build to the next. By default, its first output does. */
  slot?: string;
  /** For a product of `kiln build`: the outputs of its steps. */
  parts?: string[];
  /** Tells whether the command only probes its compiler. */
  probe?(): Probe | undefined;
}

/** One look-up of a step's result. */
export interface StepLookup {
  step: Step<unknown>;
  key: Digest;
  record: StepKeyRecord;
  resolver: InputResolver;
  conditionalInputs: ConditionalInputs;
  lookup: Lookup;
  at: number;
  /** A result's facts held, but it holds other line numbers, or the key's `omitted` is not known to be harmless. */
  rejectedFor?: 'positions' | 'unchecked';
}

export interface StepObserver {
  missed(lookup: StepLookup): void;
  found(lookup: StepLookup, result: StepRecord<unknown>): void;
  /** Gives the function to call once the outputs have been examined. */
  ran(step: Step<unknown>, executed: Executed): (result: StepResult<unknown>) => void;
  saved(step: Step<unknown>): void;
  /** Work of the call that was no step, such as the command of `kiln exec`. */
  other(name: string, at: number, ms: number): void;
}

/** Where a call's work was done, and what it moved over the network. */
export interface Whereabouts {
  where: 'local' | 'farm' | 'store' | 'shared' | undefined;
  sentBytes: number;
  receivedBytes: number;
}

/** A `question` asks a compiler about itself, as `gcc -v` does. A `check` is a trial compile by a build system. */
export type Probe = 'question' | 'check';

/** Follows one call, for `kiln why`, `kiln report` and the time saved. No method throws. */
export interface CallObserver {
  readonly steps: StepObserver;
  /** Filled in by the look-up of the whole result. */
  readonly lookup: Lookup;
  /** Set if the call only probes the compiler. */
  readonly probe: Probe | undefined;
  name(names: CallNames): void;
  keyed(context: Context, key: CallKey): void;
  /** The declarations of one of the call's passes. */
  declared(outline: Outline): void;
  /** An optimisation did not apply to a step. */
  optimisationOff(optimisation: string, step: string, reason: string): void;
  /** `savedMs` is undefined for a result that does not hold its own cost. */
  hit(savedMs: number | undefined): void;
  /** A stored result holds, but is not to be used here. */
  refused(detail: string): void;
  /** Call before anything runs: afterwards the files may have changed again. */
  missed(): Promise<unknown>;
  ran(cost: PlainCost, facts: Facts, notStored: string | undefined, notSplit?: string): void;
  /** `facts` is the digest of their blob. */
  stored(facts: Digest | undefined): void;
  /** Logs the error, and keeps it for the record. */
  failed(error: unknown): void;
  /** Call at the reply. The record is written once `stored` has settled. */
  finish(ending: Reply | Declined, stored?: Promise<unknown>): Promise<Whereabouts>;
}
