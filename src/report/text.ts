// What `kiln why` prints.

import { groupBy, sum } from '../base/collections.ts';
import { remedyFor, type Treatment } from './cures.ts';
import { costOf, hasRun, OUTCOMES, type Report, type ReportCall, type ReportStep } from './model.ts';
import {
  changeOf,
  count,
  formatTime,
  outcomesOf,
  placeOf,
  placesOf,
  printable,
  timeSaved,
  treatmentLines,
} from './phrases.ts';

const SHOWN_CAUSES = 15;
const OFF = 'Optimisations that were off';

function table(rows: string[][], rightAligned: number[]): string[] {
  const widths = rows[0]?.map((_, column) => Math.max(...rows.map((row) => row[column]?.length ?? 0))) ?? [];
  const pad = (cell: string, column: number): string =>
    rightAligned.includes(column) ? cell.padStart(widths[column] ?? 0) : cell.padEnd(widths[column] ?? 0);
  return rows.map((row) => `  ${row.map(pad).join('  ')}`.trimEnd());
}

const times = ({ costMs, savedMs }: Pick<ReportCall, 'costMs' | 'savedMs'>): string =>
  `${formatTime(costMs)} spent, ${timeSaved(savedMs)}`;

const indented = (indent: string, treatment: Treatment | undefined): string[] =>
  treatmentLines(treatment).map((line) => indent + line);

function stepRow(step: ReportStep): string[] {
  const resumed =
    step.skippedMs === undefined ? [] : [`resumed after the headers (${formatTime(step.skippedMs)} saved)`];
  const why = hasRun(step) ? [...step.causes.map(({ text }) => text), ...resumed].join('; ') : 'saved';
  return [step.name, placeOf(step), formatTime(hasRun(step) ? costOf(step) : step.savedMs), why];
}

/** For a report of one call. */
export function callLines({ calls: [call], steps }: Report): string[] {
  if (!call) return [];
  const { name, outputs, outcome, causes, moreCauses, comparedWith, notStored, messages } = call;
  const [whole] = steps.filter((step) => step.name === 'whole');
  const made = outputs[0] && outputs[0] !== name ? ` -> ${outputs[0]}` : '';
  const lines = [`${name}${made}: ${OUTCOMES[outcome][0]}${whole ? ` ${placeOf(whole)}` : ''}; ${times(call)}`];
  if (causes.length > 0) lines.push('', comparedWith ? `Why, compared with ${comparedWith}` : 'Why');
  for (const [at, cause] of causes.entries()) {
    // Print a cure once for neighbouring causes that share it, as the project's and the build folder's paths do.
    const next = causes[at + 1];
    const shared = next && next.cure === cause.cure && next.advice === cause.advice;
    lines.push(`  ${cause.text}`, ...(shared ? [] : indented('    ', cause)));
  }
  if (moreCauses > 0) lines.push(`  and ${moreCauses} more`);
  if (call.declarations.length > 0)
    lines.push('', 'Declarations', ...call.declarations.map((one) => `  ${changeOf(one)}`));
  if (notStored && !causes.some(({ kind, subject }) => kind === 'unstored' && subject === notStored.reason)) {
    lines.push('', `Not stored whole: ${notStored.reason}`, ...indented('  ', remedyFor(notStored.reason)));
  }
  if (call.notSplit) lines.push('', `Not split, so any edit compiles all of it: ${call.notSplit}`);
  const off = call.optimisationsOff.map((one) => `  ${one.optimisation}, for ${one.steps.join(', ')}: ${one.reason}`);
  if (off.length > 0) lines.push('', OFF, ...off);
  if (!whole && outcome !== 'bypass' && steps.length > 0)
    lines.push('', 'Steps', ...table(steps.toSorted((a, b) => a.startMs - b.startMs).map(stepRow), [2]));
  if (outcome === 'failed' && messages) lines.push('', ...messages.trimEnd().replaceAll('\t', ' ').split('\n'));
  return lines.map(printable);
}

export function buildLines(report: Report): string[] {
  const { totals, causes, tool, ms, calls } = report;
  const lines = [
    `${count(totals.calls, 'call')}${tool ? ` by ${tool}` : ''} in ${formatTime(ms)}: ${outcomesOf(report)}; ${times(totals)}`,
    `Steps: ${placesOf(report)}`,
  ];
  const rows = causes.slice(0, SHOWN_CAUSES).flatMap(({ text, cure, advice, costMs, calls: number, examples }) => {
    const named = examples.length === 1 && text.includes(` ${examples[0]} `);
    const list = `${examples.join(', ')}${number > examples.length ? ', …' : ''}`;
    const notes = [...(named ? [] : [list]), ...treatmentLines({ cure, advice })];
    return [[formatTime(costMs), count(number, 'call'), text], ...notes.map((note) => ['', '', `  ${note}`])];
  });
  const rest = causes.slice(SHOWN_CAUSES);
  const restMs = sum(rest, ({ costMs }) => costMs);
  if (rest.length > 0) rows.push([formatTime(restMs), '', `${count(rest.length, 'more cause')}; --json lists them`]);
  if (rows.length > 0) lines.push('', 'Causes, by the time that they cost', ...table(rows, [0, 1]));
  const named = report.headers.filter(({ declarations }) => declarations.length > 0).slice(0, SHOWN_CAUSES);
  const ofHeaders = named.map((one) => [
    formatTime(one.costMs),
    count(one.calls, 'call'),
    `${one.name}: ${one.declarations.join(', ')}`,
  ]);
  if (named.length > 0) lines.push('', 'Declarations that changed, by header', ...table(ofHeaders, [0, 1]));
  const unstored = calls.flatMap(({ notStored }) => notStored ?? []);
  if (unstored.length > 0) lines.push('', 'Not stored whole, so they will miss again');
  for (const [reason, { length }] of groupBy(unstored, (one) => one.reason))
    lines.push(`  ${count(length, 'call')}: ${reason}`, ...indented('    ', remedyFor(reason)));
  const tally = (title: string, texts: string[]): string[] => {
    const rows = [...groupBy(texts, String)].map(([text, { length }]) => `  ${count(length, 'call')}: ${text}`);
    return rows.length > 0 ? ['', title, ...rows.slice(0, SHOWN_CAUSES)] : [];
  };
  const off = calls.flatMap((call) => call.optimisationsOff.map((one) => `${one.optimisation}: ${one.reason}`));
  const notSplit = calls.flatMap((call) => call.notSplit ?? []);
  lines.push(...tally('Not split, so any edit compiles all of each', notSplit), ...tally(OFF, off));
  return lines.map(printable);
}
