// What nvcc's commands hand to each other and to the driver.
import type { Environment } from '../../base/files.ts';
import type { Exposure } from '../../command/harmless-options.ts';
import type { Declarations } from '../../cxx/declarations/unused.ts';
import type { Header } from '../../cxx/pieces.ts';
import type { Tokens } from '../../cxx/tokens.ts';
import type { Artifact, Output } from '../../engine/artifact.ts';
import type { FileStamp } from '../../engine/placement.ts';
import type { StepKey } from '../../engine/step.ts';
import type { Facts } from '../../inputs/facts.ts';
import type { DryRun } from '../dry-run.ts';
import type { Done, Graph } from '../graph.ts';
import type { NvccCommand } from './plan.ts';
import type { NewToolkit } from './toolkit.ts';

/** A file between two of nvcc's steps. Text with line markers has `tokens`. */
export interface NvccFile extends Artifact {
  tokens?: Tokens | undefined;
  /** The file's line markers are those of an earlier version or another checkout. */
  hasStaleLineInfo?: boolean;
  /** What the preprocessors looked at whose texts it was made from. */
  sources?: Facts[];
  /** Set for a preprocessor's own output. The first header is the source. */
  preprocessed?: { headers: Header[]; declarations: Declarations | undefined };
  /** What `tokens` leaves out besides positions. */
  omitted?: StepKey['omitted'];
}

/** nvcc's name for a translation unit, which appears in the names of its internal entities. */
export interface ModuleId {
  text: string;
  /** Made from a seed, not from a symbol that no other unit can define. */
  seeded: boolean;
  /** Options that make plain nvcc use the same seed. */
  pin: string[];
  /** The source path that it hashes. */
  source: string;
}

export interface FrontNotes {
  tokens: Record<string, Tokens>;
  moduleId: ModuleId | undefined;
}

export interface NvccDone extends Done<NvccFile> {
  moduleId?: ModuleId | undefined;
  /** The files that the host compiler wrote beside the object, and the facts under which a hit may write them. */
  beside?: { outputs: Output[]; facts: Facts };
  /** The times and sizes that a cubin's line tables hold, if they are no facts. */
  stamps?: FileStamp[];
}

/** What the plan and the options say of a call. */
export interface NvccPlanned {
  readonly graph: Graph<NvccFile, NvccCommand, NvccDone>;
  readonly commands: readonly NvccCommand[];
  readonly env: Environment;
  /** The CUDA version, as in `13.0`. */
  readonly toolkit: string;
  readonly newToolkit: NewToolkit | undefined;
  /** The user's output, or the empty string. */
  readonly output: string;
  /** What any option lets the output see. */
  readonly exposure: Exposure;
  /** The same for cudafe++ and the host compiler, whose commands `-lineinfo` leaves as they are. */
  readonly hostExposure: Exposure;
  /** The same for the device's steps, whose commands `-g` leaves as they are. */
  readonly deviceExposure: Exposure;
  /** The dry run of each command of the host compiler, if that may be a wrapper. */
  readonly hostRuns: ReadonlyMap<NvccCommand, DryRun>;
}

/** The facts of the preprocessors that some files come from. */
export const sourcesOf = (files: Record<string, NvccFile> | NvccFile[]): Facts =>
  new Map([...new Set(Object.values(files).flatMap(({ sources = [] }) => sources))].flatMap((facts) => [...facts]));

/** If they were noted: the names that the host compiler looked for on its search path. */
export type HostNotes = string[] | undefined;
