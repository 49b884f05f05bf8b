// Turns the records of a build into its report.

import { groupBy, sum } from '../base/collections.ts';
import type { RecordedCall, RecordedStep } from '../record/format.ts';
import { remedyFor } from './cures.ts';
import { type CauseGroup, costOf, type Report, type ReportCall, type ReportStep, type Share } from './model.ts';
import { endOf } from './spans.ts';
import { criticalPath, rowsOf } from './timeline.ts';
import { explain, relativeTo, type Shorten } from './wording.ts';

const TOP = 20;
const EXAMPLES = 3;

function stepOf(step: RecordedStep, call: number, start: number, shorten: Shorten): ReportStep {
  const { name, where, at, ms, cpuMs = 0, savedMs = 0, peakBytes = 0, worker, sentBytes = 0, receivedBytes = 0 } = step;
  const [phase = '', target = ''] = name.split(' ');
  // The preprocessor's 800, cicc's compute_80 and ptxas's sm_80 are all shown as sm_80.
  const architecture =
    target.replace(/^(?:compute_(.*)|(\d+)0)$/, 'sm_$1$2') || (/^(host|cudafe)$/.test(phase) ? 'host' : '');
  const causes = (step.causes ?? []).map((cause) => explain(cause, shorten));
  const figures = { startMs: Math.max(0, at - start), ms, cpuMs, savedMs, peakBytes, worker, sentBytes, receivedBytes };
  return { call, name, phase, architecture, where, row: 0, ...figures, skippedMs: step.skippedMs, causes };
}

function callOf(call: RecordedCall, steps: ReportStep[], start: number, shorten: Shorten): ReportCall {
  const { kind, outcome, source, outputs, command, messages, notStored, comparedWith } = call;
  return {
    name: shorten(source ?? outputs[0] ?? command?.slice(0, 80) ?? kind),
    kind,
    outcome,
    outputs: outputs.map(shorten),
    startMs: call.at - start,
    ms: call.ms,
    costMs: sum(steps, costOf),
    savedMs: call.savedMs ?? 0,
    peakBytes: steps.reduce((most, { peakBytes }) => Math.max(most, peakBytes), 0),
    causes: call.causes.map((cause) => explain(cause, shorten)),
    moreCauses: call.moreCauses ?? 0,
    declarations: (call.declarations ?? []).map((one) => ({ ...one, file: shorten(one.file) })),
    comparedWith: comparedWith && shorten(comparedWith),
    notStored: notStored === undefined ? undefined : { reason: notStored, cure: remedyFor(notStored)?.cure },
    notSplit: call.notSplit,
    optimisationsOff: call.optimisationsOff ?? [],
    command,
    messages,
  };
}

const byCost = (a: { costMs: number }, b: { costMs: number }): number => b.costMs - a.costMs;

function causeGroups(calls: readonly ReportCall[], shorten: Shorten): CauseGroup[] {
  const blamed = calls.toSorted(byCost).flatMap((call) => call.causes.map((cause) => ({ call, cause })));
  const groups = groupBy(blamed, ({ cause }) => (cause.kind === 'bypass' ? `${cause.subject}` : cause.text));
  return [...groups.values()]
    .map((all) => {
      const [{ cause }] = all;
      const alike = all.every((other) => other.cause.detail === cause.detail);
      return {
        ...explain(alike ? cause : { ...cause, detail: undefined }, shorten),
        calls: all.length,
        costMs: Math.round(sum(all, ({ call }) => call.costMs / call.causes.length)),
        examples: [...new Set(all.map(({ call }) => call.name))].slice(0, EXAMPLES),
      };
    })
    .sort((a, b) => byCost(a, b) || b.calls - a.calls);
}

function costliest<T extends { costMs: number }>(items: readonly T[], nameOf: (item: T) => string) {
  return [...groupBy(items, nameOf)]
    .map(([name, all]) => ({ name, calls: all.length, costMs: sum(all, ({ costMs }) => costMs) }))
    .sort(byCost);
}

function headersOf(calls: readonly ReportCall[], shorten: Shorten): Report['headers'] {
  const blamed = calls.flatMap(({ causes, costMs }) =>
    causes.flatMap(({ kind, subject = '' }) => (kind === 'header' || kind === 'appeared' ? { subject, costMs } : [])),
  );
  const changed = calls.flatMap(({ declarations, costMs }) => declarations.map((one) => ({ ...one, costMs })));
  const byFile = groupBy(changed, ({ file }) => file);
  const declarationsOf = (header: string): string[] =>
    costliest(byFile.get(header) ?? [], ({ name }) => name).map(({ name }) => name);
  return costliest(blamed, ({ subject }) => shorten(subject))
    .slice(0, TOP)
    .map((header) => ({ ...header, declarations: declarationsOf(header.name).slice(0, EXAMPLES) }));
}

function sharesOf(steps: readonly ReportStep[], nameOf: (step: ReportStep) => string): Share[] {
  return [...groupBy(steps, nameOf)]
    .map(([name, all]) => ({
      name,
      steps: all.length,
      costMs: sum(all, costOf),
      savedMs: sum(all, (one) => one.savedMs),
    }))
    .sort((a, b) => byCost(a, b) || b.savedMs - a.savedMs);
}

function top(calls: readonly ReportCall[], measure: 'costMs' | 'peakBytes'): number[] {
  const ranked = calls.map((call, at) => ({ at, value: call[measure] })).filter(({ value }) => value > 0);
  return ranked
    .sort((a, b) => b.value - a.value)
    .slice(0, TOP)
    .map(({ at }) => at);
}

/** Paths under `root` are shown relative to it. */
export function reportOf(recorded: readonly RecordedCall[], root: string): Report {
  const records = recorded.filter(({ kind }) => kind !== 'product');
  const shorten = relativeTo(root);
  const start = records.reduce((first, { at }) => Math.min(first, at), records[0]?.at ?? 0);
  const steps: ReportStep[] = [];
  const after: number[][] = [];
  const calls = records.map((call, index) => {
    const own = call.steps.map((step) => stepOf(step, index, start, shorten));
    // A step that names no input is taken to follow the one before it, if that had ended.
    after.push(
      ...call.steps.map((step, at) => (step.after ?? (at > 0 ? [at - 1] : [])).map((one) => steps.length + one)),
    );
    steps.push(...own);
    return callOf(call, own, start, shorten);
  });
  for (const [step, row] of rowsOf(steps, ({ where }) => where)) step.row = row;
  const chain = criticalPath(
    steps.map(({ call, startMs, ms }, at) => ({ call, startMs, ms, after: after[at] ?? [] })),
    calls,
  );
  const ended = (outcome: ReportCall['outcome']): number => sum(calls, (call) => Number(call.outcome === outcome));
  const from = (where: ReportStep['where']): number => sum(steps, (step) => Number(step.where === where));
  const parts = steps.filter(({ name }) => name !== 'whole');
  return {
    version: 1,
    root,
    tool: records.find(({ origin }) => origin.tool)?.origin.tool,
    startedAt: new Date(Math.min(start, 8.64e15)).toISOString(),
    ms: records.reduce((last, call) => Math.max(last, endOf(call)), start) - start,
    totals: {
      calls: calls.length,
      ...{ hit: ended('hit'), partial: ended('partial'), miss: ended('miss') },
      ...{ bypass: ended('bypass'), failed: ended('failed') },
      costMs: sum(steps, costOf),
      savedMs: sum(recorded, ({ savedMs = 0 }) => savedMs),
      steps: { local: from('local'), farm: from('farm'), store: from('store'), shared: from('shared') },
      sentBytes: sum(steps, ({ sentBytes }) => sentBytes),
      receivedBytes: sum(steps, ({ receivedBytes }) => receivedBytes),
    },
    causes: causeGroups(calls, shorten),
    headers: headersOf(calls, shorten),
    architectures: sharesOf(parts, ({ architecture }) => architecture || 'other'),
    phases: sharesOf(parts, ({ phase }) => phase),
    slowest: top(calls, 'costMs'),
    hungriest: top(calls, 'peakBytes'),
    criticalPath: { steps: chain, ms: sum(chain, (at) => steps[at]?.ms ?? 0) },
    calls,
    steps,
  };
}
