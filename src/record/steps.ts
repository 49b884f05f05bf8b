// The steps of one call: which were found and which ran, where, and why.
import type { Digest } from '../base/digest.ts';
import type { Artifact } from '../engine/artifact.ts';
import type { Executed } from '../engine/local.ts';
import type { Lookup } from '../engine/results.ts';
import type { Step, StepRecord, StepResult } from '../engine/step.ts';
import type { StepKeyRecord } from '../engine/step-key.ts';
import type { ConditionalInputs, Facts, InputResolver } from '../inputs/facts.ts';
import { causesOf, compare, spelledOut } from './changes.ts';
import type { Cause, RecordedStep } from './format.ts';
import { breakdownOf, changedParts, type KeyBreakdown, type Part } from './key-breakdown.ts';
import type { EarlierStep } from './key-history.ts';

/** One look for a step's result. */
export interface StepLookup {
  step: Step<unknown>;
  key: Digest;
  record: StepKeyRecord;
  resolver: InputResolver;
  conditionalInputs: ConditionalInputs;
  lookup: Lookup;
  at: number;
  /** A result was passed over for its line numbers. */
  lineInfoMismatch: boolean;
}

interface Entry {
  step: Step<unknown>;
  record: RecordedStep;
  search: StepLookup | undefined;
  outputs: Record<string, Artifact>;
  /** Found on the chance that it would do, and not used so far. */
  unused?: StepRecord<unknown> | undefined;
  facts?: Facts;
  notStored?: string | undefined;
}

/** Why a result was not stored, when nothing was wrong with it. */
export const REFUSED = 'the store did not take it';

const MAX_STEPS = 500;
const MAX_CAUSES = 5;
const architectureOf = (name: string): string => name.split(' ')[1] ?? '';

function breakdownOfStep({ record }: StepLookup): KeyBreakdown {
  const isPair = (item: unknown): item is [string, unknown] =>
    Array.isArray(item) && item.length === 2 && typeof item[0] === 'string';
  return breakdownOf(record, {
    content: (content): Part[] =>
      Array.isArray(content) && content.every(isPair)
        ? content.map(([name, digest]) => ['upstream', name, digest])
        : [['upstream', '', content]],
    outputs: (outputs) => [['options', 'outputs', outputs]],
    salt: (salt) => [['setting', 'KILN_EXTRA_FILES or KILN_ARCH_REUSE', salt]],
  });
}

export class Steps {
  entries: Entry[] = [];
  /** The CPU time of every step that ran, whether or not its result was used, and of its tracer. */
  spentMs = 0;
  readonly #misses: StepLookup[] = [];

  missed(search: StepLookup): void {
    this.#misses.push(search);
  }

  found(search: StepLookup, result: StepRecord<unknown>): void {
    // A request that starts again finds what it has just made.
    if (this.entries.some((entry) => entry.search?.key === search.key)) return;
    const { step, at, lookup } = search;
    const where = lookup.fetched ? 'shared' : 'store';
    const record = { name: step.name, where, at, ms: Date.now() - at, savedMs: step.extra ? 0 : result.cpuMs } as const;
    this.#add({ step, record, search, outputs: result.outputs, unused: result });
  }

  used(result: StepRecord<unknown>): void {
    for (const entry of this.entries) if (entry.unused === result) entry.unused = undefined;
  }

  /** The caller adds the result when it has one, and the reason if it is not to be stored. */
  ran(
    step: Step<unknown>,
    { run, farm }: Executed,
  ): { made(result: StepResult<unknown>, uncacheableReason?: string): void } {
    const { name } = step;
    // A driver may look for a step, then run it in another way under the same name.
    const search =
      this.#misses.findLast((miss) => miss.step === step) ?? this.#misses.findLast((miss) => miss.step.name === name);
    this.entries = this.entries.filter(({ unused, step: other }) => !(unused && other.name === name));
    const { startedAt: at, ms, cpuMs, tracerMs = 0, peakBytes } = run;
    this.spentMs += cpuMs + tracerMs;
    const record: RecordedStep = { name, where: farm ? 'farm' : 'local', at, ms, cpuMs, peakBytes, ...farm };
    const entry = this.#add({ step, record, search, outputs: {}, notStored: REFUSED });
    return {
      made: ({ outputs, facts }, uncacheableReason) =>
        Object.assign(entry, { outputs, facts, notStored: uncacheableReason || REFUSED }),
    };
  }

  saved(step: Step<unknown>): void {
    for (const entry of this.entries) if (entry.search?.step === step) entry.notStored = undefined;
  }

  /** Work that is not a step of the engine. */
  other(record: RecordedStep): void {
    this.#add({ step: { name: record.name, argv: [], env: {} }, record, search: undefined, outputs: {} });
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

  keyHistory(): EarlierStep[] {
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
    const makers = Object.entries(inputs).map(([local, { digest }]): [string, number] => [
      local,
      earlier.findLastIndex(({ outputs }) => Object.values(outputs).some((output) => output.digest === digest)),
    ]);
    if (/^(front|compile|snapshot) /.test(name))
      makers.push(['', earlier.findLastIndex(({ step }) => step.name === `preprocess ${architectureOf(name)}`)]);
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
    if (search.lineInfoMismatch) return [{ kind: 'positions' }];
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
    return causes.length > 0 ? causes : [{ kind: same ? 'evicted' : 'new' }];
  }
}
