// The script of the report's page. It runs in the browser.
import type { Report } from '../model.ts';
import { criticalPathOf, formatTime, outcomesOf, placesOf, printable } from '../phrases.ts';
import { el } from './dom.ts';
import { lists } from './lists.ts';
import { Timeline } from './timeline.ts';

const report: Report = JSON.parse(document.getElementById('report')?.textContent ?? '');
const { totals, criticalPath, root, tool } = report;

const figure = (classes: string, label: string, value: string, note: string): HTMLElement =>
  el(`div.card.figure${classes}`, el('div.muted', label), el('div.value', value), el('div.muted', note));

const share = Math.round((100 * totals.savedMs) / Math.max(1, totals.savedMs + totals.costMs));
const waitedMs = Math.max(0, report.ms - criticalPath.ms);
const when = new Date(report.startedAt).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'short' });
const timeline = new Timeline(report);

document.title = printable(`${root} · Kiln build report`);
document.body.append(
  el(
    'header',
    el('h1', el('span.brand', 'Kiln'), root || 'build report'),
    el('span.muted', [tool, when].filter(Boolean).join(' · ')),
  ),
  el(
    'main',
    el(
      'div.figures',
      totals.savedMs < 0
        ? figure('', 'Time lost', formatTime(-totals.savedMs), "Kiln's own work cost more than it saved")
        : figure('.saved', 'Time saved', formatTime(totals.savedMs), `${share}% of the compilers' work`),
      figure('', 'Time spent', formatTime(totals.costMs), `Steps: ${placesOf(report)}`),
      figure('', 'Elapsed', formatTime(report.ms), `${criticalPathOf(report)}, ${formatTime(waitedMs)} between them`),
      figure('', 'Calls', totals.calls.toLocaleString('en'), outcomesOf(report)),
    ),
    timeline.element,
    el('div.lists', ...lists(report, (call) => timeline.reveal(call))),
  ),
);
