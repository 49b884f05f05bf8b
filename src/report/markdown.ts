// A report as a summary for a CI job. Names and messages go into code spans and fences, where no markup,
// link or mention takes effect.
import { formatSize } from '../base/units.ts';
import { criticalSteps, type Report, type ReportCall, type Share } from './model.ts';
import {
  count,
  criticalPathOf,
  formatTime,
  outcomesOf,
  placesOf,
  printable,
  timeSaved,
  treatmentLines,
} from './phrases.ts';

const ROWS = 10;
const LONGEST_CELL = 300;

function fenceFor(text: string, shortest: number): string {
  return '`'.repeat((text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length + 1), shortest));
}

/**
 * A code span for a table cell. Renderers disagree on `\|`, so a backslash before a bar is written as an escape code.
 */
function code(whole: string): string {
  const cut = whole.length > LONGEST_CELL ? `${whole.slice(0, LONGEST_CELL)}…` : whole;
  const text = printable(cut).replaceAll('\\|', '\\u005c|').replaceAll('|', '\\|');
  return `${fenceFor(text, 1)} ${text} ${fenceFor(text, 1)}`;
}

/** A heading that ends in a colon marks a right-aligned column of figures. */
function table(title: string, headings: string[], rows: string[][]): string[] {
  if (rows.length === 0) return [];
  const line = (cells: string[]): string => `| ${cells.join(' | ')} |`;
  const rule = headings.map((heading) => (heading.endsWith(':') ? '--:' : '---'));
  const more = rows.length > ROWS ? ['', `The first ${ROWS} are shown.`] : [];
  const head = headings.map((heading) => heading.replace(/:$/, ''));
  return ['', `### ${title}`, '', ...[head, rule, ...rows.slice(0, ROWS)].map(line), ...more];
}

function blamed(name: string, { calls, costMs }: { calls: number; costMs: number }, note: string): string[] {
  return [code(name), `${calls}`, formatTime(costMs), note];
}

function failure({ name, messages = '' }: ReportCall): string[] {
  const lines = messages.trimEnd().replaceAll('\t', ' ').split('\n').map(printable);
  const fence = fenceFor(messages, 3);
  return ['', `### Failed: ${code(name)}`, '', `${fence}text`, ...lines, fence];
}

export function markdownOf(report: Report): string {
  const { totals, calls } = report;
  const files = (positions: number[]): string[][] =>
    positions
      .flatMap((at) => calls[at] ?? [])
      .map((call) => [code(call.name), formatTime(call.costMs), call.peakBytes ? formatSize(call.peakBytes) : '']);
  const shares = (all: Share[]): string[][] =>
    all.map((one) => [code(one.name), `${one.steps}`, formatTime(one.costMs), formatTime(one.savedMs)]);
  const longest = criticalSteps(report).sort((a, b) => b.ms - a.ms);
  const lines = [
    `## Kiln: ${timeSaved(totals.savedMs)}, ${formatTime(totals.costMs)} spent`,
    '',
    `- ${count(totals.calls, 'call')} in ${formatTime(report.ms)}: ${outcomesOf(report)}.`,
    `- Steps: ${placesOf(report)}.`,
    `- ${criticalPathOf(report)}.`,
    ...table(
      'Causes of misses',
      ['Cause', 'Calls:', 'Cost:', 'What to do'],
      report.causes.map((one) => blamed(one.text, one, treatmentLines(one).join('. '))),
    ),
    ...table(
      'Headers that caused most rebuilding',
      ['Header', 'Calls:', 'Cost:', 'Declarations that changed'],
      report.headers.map((one) => blamed(one.name, one, one.declarations.map(code).join(', '))),
    ),
    ...table('Slowest files', ['File', 'CPU time:', 'Memory:'], files(report.slowest)),
    ...table('Hungriest files', ['File', 'CPU time:', 'Memory:'], files(report.hungriest)),
    ...table('Time by architecture', ['Architecture', 'Steps:', 'Spent:', 'Reused:'], shares(report.architectures)),
    ...table('Time by phase', ['Phase', 'Steps:', 'Spent:', 'Reused:'], shares(report.phases)),
    ...table(
      'Longest steps on the critical path',
      ['File', 'Step', 'Where', 'Time:'],
      longest.map(({ call, name, where, ms }) => [code(calls[call]?.name ?? ''), code(name), where, formatTime(ms)]),
    ),
    ...calls
      .filter(({ outcome }) => outcome === 'failed')
      .slice(0, ROWS)
      .flatMap(failure),
  ];
  return `${lines.join('\n')}\n`;
}
