// The steps of one call: which were found and which ran, where, and why.
import type { Artifact } from '../engine/artifact.ts';
import type { Step, StepRecord, StepResult } from '../engine/step.ts';
import type { Executed, KeyBreakdown, StepLookup, StepObserver } from '../engine/types.ts';
import type { Facts } from '../inputs/facts.ts';
import { causesOf, compare, spelledOut } from './changes.ts';
import type { Cause, RecordedStep } from './format.ts';
import { breakdownOf, changedParts, type KeyPart } from './key-breakdown.ts';
import type { EarlierStep } from './key-history.ts';
import { absenceOf } from './miss.ts';
import type { Overhead } from './overhead.ts';
import type { PathsInOutputs } from './paths.ts';

interface Entry {
  step: Step<unknown>;
  record: RecordedStep;
  search: StepLookup | undefined;
  outputs: Record<string, Artifact>;
  facts?: Facts;
  notStored?: string | undefined;
}

/** Why a result was not stored, when nothing was wrong with it. */
export const REFUSED = 'the store did not take it';

const MAX_STEPS = 500;
const MAX_CAUSES = 5;

function breakdownOfStep({ record }: StepLookup): KeyBreakdown {
  const isPair = (item: unknown): item is [string, unknown] =>
    Array.isArray(item) && item.length === 2 && typeof item[0] === 'string';
  return breakdownOf(record, {
    content: (content): KeyPart[] =>
      Array.isArray(content) && content.every(isPair)
        ? content.map(([name, digest]) => ['upstream', name, digest])
        : [['upstream', '', content]],
    outputs: (outputs) => [['options', 'outputs', outputs]],
    salt: (salt) => [['setting', "KILN_EXTRA_FILES or an optimisation's setting", salt]],
  });
}

/** The preprocessor's 800, cicc's compute_80 and ptxas's sm_80 all give 80. */
const architectureOf = (step: string): string =>
  (step.split(' ')[1] ?? '').replace(/^(?:[a-z]+_(\d+).*|(\d+)0)$/, '$1$2');

/** Steps for different architectures often make the same bytes, so a digest alone does not tell which one was read. */
function makerOf(input: Artifact, reader: string, earlier: readonly Entry[]): number {
  const made = ({ outputs }: Entry, field: 'file' | 'digest'): boolean =>
    input[field] !== undefined && Object.values(outputs).some((output) => output[field] === input[field]);
  const tests = [
    (entry: Entry): boolean => made(entry, 'file'),
    (entry: Entry): boolean => made(entry, 'digest') && architectureOf(entry.step.name) === architectureOf(reader),
    (entry: Entry): boolean => made(entry, 'digest'),
  ];
  return tests.map((test) => earlier.findLastIndex(test)).find((at) => at >= 0) ?? -1;
}

export class Steps implements StepObserver {
  readonly entries: Entry[] = [];
  /** The CPU time of every step that ran, whether or not its result was used, and of its tracer. */
  spentMs = 0;
  readonly #misses: StepLookup[] = [];

  constructor(
    private readonly overhead: Overhead,
    private readonly paths: PathsInOutputs,
  ) {}

  missed(search: StepLookup): void {
    this.#misses.push(search);
  }

  found(search: StepLookup, result: StepRecord<unknown>): void {
    // After a restart, a call finds the results that it made in its first attempt.
    if (this.entries.some((entry) => entry.search?.key === search.key)) return;
    const { step, at, lookup } = search;
    const where = lookup.fetched ? 'shared' : 'store';
    const record = { name: step.name, where, at, ms: Date.now() - at, savedMs: step.extra ? 0 : result.cpuMs } as const;
    this.#add({ step, record, search, outputs: result.outputs });
  }

  ran(step: Step<unknown>, { run, farm }: Executed): (result: StepResult<unknown>) => void {
    const { name } = step;
    // A step's shortcut runs under the step's name.
    const search =
      this.#misses.findLast((miss) => miss.step === step) ?? this.#misses.findLast((miss) => miss.step.name === name);
    const { startedAt: at, ms, cpuMs, tracerMs = 0, peakBytes, resumed } = run;
    this.spentMs += cpuMs + tracerMs;
    if (!farm) this.overhead.exclude(cpuMs + tracerMs);
    // It ran on a placeholder, and its result is not used.
    if (step.guess && !step.key) return () => {};
    const record: RecordedStep = { name, where: farm ? 'farm' : 'local', at, ms, cpuMs, peakBytes, ...farm };
    if (resumed?.fromEarlierCall) record.skippedMs = resumed.skippedMs;
    const entry = this.#add({ step, record, search, outputs: {}, notStored: REFUSED });
    return ({ status, outputs, facts, uncacheableReason, exceedsKey }) => {
      const notStored =
        status === 0 ? (uncacheableReason ?? (exceedsKey ? 'reads a file as data' : REFUSED)) : 'the compile failed';
      Object.assign(entry, { outputs, facts, notStored });
      this.paths.searchStep(step, outputs);
    };
  }

  saved(step: Step<unknown>): void {
    for (const entry of this.entries) if (entry.search?.step === step) entry.notStored = undefined;
  }

  other(name: string, at: number, ms: number): void {
    const record: RecordedStep = { name, where: 'local', at, ms, causes: [] };
    this.#add({ step: { name, argv: [], env: {} }, record, search: undefined, outputs: {} });
  }

  /** `forced` is the cause of every miss, if one is. */
  explain(before: readonly EarlierStep[] | undefined, forced: Cause | undefined): void {
    for (const [at, entry] of this.entries.entries()) {
      const { record, search } = entry;
      const makers = this.#makersOf(at);
      const after = new Set([...makers.values(), ...(at > 0 && this.entries[0]?.step.name === 'plan' ? [0] : [])]);
      if (after.size > 0) record.after = [...after];
      if (record.where === 'store' || record.where === 'shared') continue;
      if (!search) record.causes ??= [{ kind: 'always' }];
      else if (forced) record.causes = [forced];
      else
        record.causes = spelledOut(search.resolver, this.#causesOf(entry, search, before, makers)).slice(0, MAX_CAUSES);
    }
  }

  forKeyHistory(): EarlierStep[] {
    return this.entries.flatMap(({ step, search, notStored }) =>
      search ? { name: step.name, key: search.key, outline: breakdownOfStep(search), notStored } : [],
    );
  }

  #add(entry: Entry): Entry {
    if (this.entries.length < MAX_STEPS) this.entries.push(entry);
    return entry;
  }

  /** The position of the step that made each input. The empty name stands for tokens from a preprocessor. */
  #makersOf(at: number): Map<string, number> {
    const earlier = this.entries.slice(0, at);
    const { name = '', inputs = {} } = this.entries[at]?.step ?? {};
    const makers = Object.entries(inputs).map(([local, input]): [string, number] => [
      local,
      makerOf(input, name, earlier),
    ]);
    if (/^(front|compile)\b/.test(name))
      makers.push(['', earlier.findLastIndex(({ step }) => step.name === name.replace(/^\w+/, 'preprocess'))]);
    return new Map(makers.filter(([, maker]) => maker >= 0));
  }

  #causesOf(
    { step, facts }: Entry,
    search: StepLookup,
    before: readonly EarlierStep[] | undefined,
    makers: Map<string, number>,
  ): Cause[] {
    const { resolver, conditionalInputs, lookup, key } = search;
    const namesakes = (before ?? []).filter(({ name }) => name === step.name);
    const same = namesakes.find((one) => one.key === key);
    if (search.rejectedFor) return [{ kind: search.rejectedFor }];
    if (same?.notStored) return [{ kind: 'unstored', subject: same.notStored }];
    if (lookup.lost) return [{ kind: 'evicted' }];
    const outline = breakdownOfStep(search);
    const [changed] = namesakes.map((one) => changedParts(one.outline, outline)).sort((a, b) => a.length - b.length);
    if (changed?.length) {
      return changed.map(({ kind, subject, ...rest }) => {
        if (kind === 'upstream') return { kind, subject: this.entries[makers.get(subject ?? '') ?? -1]?.step.name };
        return kind === 'options' ? { kind } : { kind, subject, ...rest };
      });
    }
    // Another project's result under the same key says nothing of a file that is seen for the first time.
    const comparison = before && compare(resolver, conditionalInputs, lookup.rejected.slice(0, 1));
    const causes = comparison ? causesOf(resolver, comparison, facts) : [];
    return causes.length > 0 ? causes : [absenceOf(key, same, lookup)];
  }
}
