// Runs each step of one build once, a limited number at a time, and collects the steps and failures to report.
import path from 'node:path';
import pLimit, { type LimitFunction } from 'p-limit';
import { stopperAfter } from '../base/aborts.ts';
import { statOf } from '../base/files.ts';
import { memoized } from '../base/memoize.ts';
import { formatDuration } from '../base/units.ts';
import type { BuildEvent, BuildFailure, BuildStep } from './api.ts';
import type { BuildLog } from './build-log.ts';
import { describeErrors } from './diagnostics.ts';
import { type Action, commandOf } from './model.ts';
import type { ActionRecord, Stepped } from './rpc.ts';
import type { Tools } from './tools.ts';

export interface Made {
  output: string;
  actionRecord: ActionRecord | undefined;
  cpuMs: number;
}

export type Outcome = Made | 'failed' | 'skipped';

export interface RunnerOptions {
  root: string;
  tools: Tools;
  buildLog: BuildLog;
  jobs: number;
  keepGoing: boolean;
  signal: AbortSignal;
  /** On the clock of `performance.now`. */
  startedAt: number;
  emit(event: BuildEvent): void;
}

/** Node's timers overflow above this. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export class Runner {
  readonly steps: BuildStep[] = [];
  readonly failures: BuildFailure[] = [];
  readonly #limit: LimitFunction;
  readonly #outcomes = new Map<string, Promise<Outcome>>();
  readonly #expected = new Set<string>();
  /** For the time estimate: the recorded milliseconds of each unfinished step, or 0 if it has none. */
  readonly #ahead = new Map<string, number>();
  #spentMs = 0;

  constructor(private readonly options: RunnerOptions) {
    this.#limit = pLimit(options.jobs);
  }

  /** Counts a step towards the total before it can start. */
  expect(action: Action): void {
    const id = idOf(action);
    if (this.#expected.has(id)) return;
    this.#expected.add(id);
    this.#ahead.set(id, this.recordedMs(action));
  }

  /** 0 when it is not known. */
  recordedMs({ kind, inputs }: Action): number {
    const { times } = this.options.buildLog.notes;
    return kind === 'compile' ? Math.max(0, ...inputs.map((file) => times[file] ?? 0)) : 0;
  }

  /** With `mayFail`, a failure does not fail the build: the caller compiles the merged unit's files separately. */
  run(action: Action, timeoutMs: number | undefined, mayFail = false): Promise<Outcome> {
    this.expect(action);
    return memoized(this.#outcomes, idOf(action), () => this.#limit(() => this.#attempt(action, timeoutMs, mayFail)));
  }

  fail(failure: BuildFailure): void {
    this.failures.push(failure);
    this.options.emit({ type: 'failure', failure });
  }

  async #attempt(action: Action, timeoutMs: number | undefined, mayFail: boolean): Promise<Outcome> {
    const { root, buildLog, keepGoing, signal, startedAt, emit } = this.options;
    if (signal.aborted || (this.failures.length > 0 && !keepGoing)) return 'skipped';
    const { kind, label, output, inputs } = action;
    const command = commandOf(action);
    emit({ type: 'start', label: `${kind} ${label}`, done: this.steps.length, total: this.#expected.size });
    const startMs = Math.round(performance.now() - startedAt);
    const stepped = await this.#perform(action, timeoutMs);
    if (signal.aborted) return 'skipped';
    const ms = Math.round(performance.now() - startedAt) - startMs;
    const made = stepped?.status === 0 && (kind === 'cmake' || statOf(path.resolve(root, output))?.isFile());
    const state = made ? (stepped.cached ? 'cached' : 'ran') : mayFail ? 'split' : 'failed';
    const step: BuildStep = { kind, label, command, state, startMs, ms, messages: stepped?.messages ?? '' };
    const { where, sentBytes, receivedBytes } = stepped ?? {};
    this.steps.push(where ? Object.assign(step, { where, sentBytes, receivedBytes }) : step);
    this.#ahead.delete(idOf(action));
    this.#spentMs += ms;
    emit({ type: 'step', step, done: this.steps.length, total: this.#expected.size, remainingMs: this.#remainingMs() });
    if (made) {
      const time = stepped.cpuMs ?? (stepped.cached ? 0 : ms);
      if (kind === 'compile' && inputs.length === 1 && time) buildLog.notes.times[inputs[0] ?? ''] = time;
      return { output, actionRecord: stepped.actionRecord, cpuMs: time };
    }
    if (!mayFail) this.fail(this.#failureOf(action, stepped, timeoutMs ?? 0));
    return 'failed';
  }

  /** Undefined if the step timed out or was aborted. */
  async #perform(action: Action, timeoutMs: number | undefined): Promise<Stepped | undefined> {
    const stopper = stopperAfter(this.options.signal);
    const timer = timeoutMs ? setTimeout(() => stopper.abort(), Math.min(timeoutMs, LONGEST_TIMER_MS)) : undefined;
    try {
      return await this.options.tools.perform(action, stopper.signal);
    } catch (error) {
      if (stopper.signal.aborted) return undefined;
      throw error;
    } finally {
      clearTimeout(timer);
      stopper.abort();
    }
  }

  #failureOf({ kind, label: what, output }: Action, stepped: Stepped | undefined, timeoutMs: number): BuildFailure {
    const label = `${kind} ${what}`;
    if (!stepped) {
      const message = `timed out after ${formatDuration(timeoutMs)} and was stopped; raise the timeout if it needs longer`;
      return { reason: 'timeout', label, message, errors: [] };
    }
    const silence = stepped.status === 0 ? `it did not make ${output}` : `it exited with status ${stepped.status}`;
    const messages = stepped.status === 0 || !stepped.messages.trim() ? silence : stepped.messages;
    return { reason: 'step', label, ...describeErrors(messages, this.options.root) };
  }

  /** A step with no recorded time is taken to last as long as the average so far. */
  #remainingMs(): number {
    let ms = 0;
    for (const recorded of this.#ahead.values()) ms += recorded || this.#spentMs / this.steps.length;
    return Math.round(ms / Math.max(1, Math.min(this.options.jobs, this.#ahead.size)));
  }
}

/** An action's identity: its output, or for CMake its command, since one CMake build makes several outputs. */
export function idOf({ kind, argv, output }: Action): string {
  return kind === 'cmake' ? JSON.stringify(argv) : output;
}
