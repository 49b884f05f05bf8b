// The ranked lists under the timeline.

import { sum } from '../../base/collections.ts';
import { formatSize } from '../../base/units.ts';
import { criticalSteps, type Report, type Share } from '../model.ts';
import { count, formatTime, treatmentLines } from '../phrases.ts';
import { colourOf, colourOfPhase } from './colours.ts';
import { button, type Child, el, prose, swatch } from './dom.ts';

interface Row {
  label: string;
  aside?: string;
  note?: Child;
  figure: string;
  /** A colour and a length for each part of the bar. */
  bar: [string, number][];
  /** The call that a click shows. */
  call?: number;
}

const FIRST_ROWS = 6;
const MORE_ROWS = 50;

type Reveal = (call: number) => void;

function ranked(id: string, title: string, rows: Row[], none: string, reveal: Reveal): HTMLElement {
  const lengthOf = ({ bar }: Row): number => sum(bar, ([, length]) => length);
  const longest = rows.reduce((most, row) => Math.max(most, lengthOf(row)), 1);
  const item = ({ label, aside, note, figure, bar, call }: Row): HTMLElement => {
    const parts = bar.map(([colour, length]) => swatch(colour, `${(100 * length) / longest}%`));
    const name = call === undefined ? el('span', label) : button(label, () => reveal(call));
    return el('li', el('div.line', name, el('span.muted', aside), el('b', figure)), el('div.bar', ...parts), note);
  };
  const list = el('ol.ranked');
  const more = button('Show more', () => extend(MORE_ROWS));
  const extend = (number: number): void => {
    list.append(...rows.slice(list.children.length, list.children.length + number).map(item));
    more.hidden = list.children.length >= rows.length;
  };
  extend(FIRST_ROWS);
  more.classList.add('more');
  return Object.assign(el('section.card', el('h2', title), rows.length > 0 ? list : el('p.muted', none), more), { id });
}

export function lists(report: Report, reveal: Reveal): HTMLElement[] {
  const { calls } = report;
  const shares = (all: Share[], colour: (name: string) => string): Row[] =>
    all.map(({ name, costMs, savedMs }) => ({
      label: name,
      aside: savedMs > 0 ? `${formatTime(savedMs)} reused` : '',
      figure: formatTime(costMs),
      bar: [
        [colour(name), costMs],
        ['found', savedMs],
      ],
    }));
  const files = (positions: number[], measure: 'costMs' | 'peakBytes', format: (value: number) => string): Row[] =>
    positions.map((call) => {
      const value = calls[call]?.[measure] ?? 0;
      return { label: calls[call]?.name ?? '', figure: format(value), bar: [['compile', value]], call };
    });
  const blamed = (label: string, { calls: number, costMs }: { calls: number; costMs: number }, note: Child): Row => {
    return { label, aside: count(number, 'call'), note, figure: formatTime(costMs), bar: [['back', costMs]] };
  };
  const causes = report.causes.map((one) =>
    blamed(one.text, one, (one.cure || one.advice) && prose('div.muted.note', treatmentLines(one).join('. '))),
  );
  const headers = report.headers.map((one) =>
    blamed(one.name, one, one.declarations.length > 0 && el('div.muted.note', one.declarations.join(', '))),
  );
  const critical = criticalSteps(report)
    .sort((a, b) => b.ms - a.ms)
    .map((step): Row => {
      const { call, name, ms } = step;
      return { label: calls[call]?.name ?? '', aside: name, figure: formatTime(ms), bar: [[colourOf(step), ms]], call };
    });
  const withMessages = calls.flatMap(({ name, outcome, messages, costMs }, call): Row[] => {
    if (!messages && outcome !== 'failed') return [];
    const note = messages && el('pre', messages);
    return [
      { label: name, aside: outcome === 'failed' ? 'failed' : '', figure: formatTime(costMs), bar: [], note, call },
    ];
  });
  withMessages.sort((a, b) => Number(Boolean(b.aside)) - Number(Boolean(a.aside)));
  const architectures = shares(report.architectures, () => 'compile');
  const idle = 'No step ran.';
  return [
    ranked('causes', 'Causes of misses', causes, 'Nothing missed.', reveal),
    ranked('headers', 'Headers that caused most rebuilding', headers, 'No header caused a miss.', reveal),
    ranked('critical', 'Longest steps on the critical path', critical, idle, reveal),
    ranked('architectures', 'Time by architecture', architectures, idle, reveal),
    ranked('phases', 'Time by phase', shares(report.phases, colourOfPhase), idle, reveal),
    ranked('slowest', 'Slowest files', files(report.slowest, 'costMs', formatTime), idle, reveal),
    ranked('hungriest', 'Hungriest files', files(report.hungriest, 'peakBytes', formatSize), idle, reveal),
    ranked('messages', 'Compiler messages', withMessages, 'No compile that ran had any.', reveal),
  ];
}
