// A build's report. `kiln report --json` prints it; the page, the trace and the summary are drawn from it.
import type { ChangedDeclaration, OptimisationOff, RecordedCall, RecordedStep, Where } from '../record/format.ts';
import type { Explained } from './wording.ts';

export interface ReportCall
  extends Pick<RecordedCall, 'kind' | 'outcome' | 'outputs' | 'comparedWith' | 'notSplit' | 'command' | 'messages'> {
  /** The source, else the output, else the command. */
  name: string;
  /** Since the start of the build. */
  startMs: number;
  ms: number;
  /** The CPU time of the steps that ran; the elapsed time of those whose CPU time is not known. */
  costMs: number;
  savedMs: number;
  peakBytes: number;
  causes: Explained[];
  moreCauses: number;
  declarations: ChangedDeclaration[];
  optimisationsOff: OptimisationOff[];
  notStored?: { reason: string; cure: string | undefined } | undefined;
}

export interface ReportStep extends Pick<RecordedStep, 'name' | 'where' | 'ms' | 'skippedMs' | 'worker'> {
  /** An index into `calls`. */
  call: number;
  phase: string;
  /** Empty for a step that is not specific to one architecture. */
  architecture: string;
  /** The timeline row, from 0 among the steps of the same `where`: a core, or a slot on the farm. */
  row: number;
  startMs: number;
  cpuMs: number;
  savedMs: number;
  peakBytes: number;
  sentBytes: number;
  receivedBytes: number;
  causes: Explained[];
}

export interface CauseGroup extends Explained {
  calls: number;
  /** The cost of a call with several causes is divided equally among them. */
  costMs: number;
  /** The names of the costliest few calls. */
  examples: string[];
}

export interface Share {
  name: string;
  steps: number;
  costMs: number;
  savedMs: number;
}

export interface Report {
  version: 1;
  /** Names are relative to this folder. */
  root: string;
  tool: string | undefined;
  startedAt: string;
  ms: number;
  totals: Record<RecordedCall['outcome'], number> & {
    calls: number;
    costMs: number;
    savedMs: number;
    steps: Record<Where, number>;
    sentBytes: number;
    receivedBytes: number;
  };
  causes: CauseGroup[];
  /** Each header is charged the whole cost of every call that it caused to miss. Its declarations are the costliest few. */
  headers: { name: string; calls: number; costMs: number; declarations: string[] }[];
  architectures: Share[];
  phases: Share[];
  /** Indexes into `calls`. */
  slowest: number[];
  hungriest: number[];
  /** Indexes into `steps`, first to last, and the sum of their durations. */
  criticalPath: { steps: number[]; ms: number };
  calls: ReportCall[];
  steps: ReportStep[];
}

export const criticalSteps = ({ criticalPath, steps }: Report): ReportStep[] =>
  criticalPath.steps.flatMap((at) => steps[at] ?? []);

export const hasRun = ({ where }: { where: Where }): boolean => where === 'local' || where === 'farm';

export const costOf = (step: ReportStep): number => (hasRun(step) ? step.cpuMs || step.ms : 0);

export const PLACES: Record<Where, string> = {
  local: 'this machine',
  farm: 'the farm',
  store: 'the store',
  shared: 'a shared cache',
};

export const OUTCOMES: Record<RecordedCall['outcome'], [one: string, many: string]> = {
  hit: ['hit', 'hits'],
  partial: ['partial hit', 'partial hits'],
  miss: ['miss', 'misses'],
  bypass: ['bypass', 'bypasses'],
  failed: ['failure', 'failures'],
};
