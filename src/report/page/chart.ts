// Draws the timeline on a canvas, which stays quick with any number of steps, and finds the step at a point.

import type { Where } from '../../record/format.ts';
import { criticalSteps, hasRun, type Report, type ReportStep } from '../model.ts';
import { formatTime, printable } from '../phrases.ts';
import { colourOf, FAMILIES } from './colours.ts';

interface Lane {
  label: string;
  top: number;
  height: number;
  steps: ReportStep[];
}

export const GUTTER = 92;
const AXIS = 24;
const GAP = 10;
const TICKS_MS = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000, 20_000],
  ...[1, 2, 5, 10, 30, 60, 240, 1440].map((minutes) => minutes * 60_000),
];
const LABELS: Record<Where, string> = { local: 'core', farm: 'farm', store: 'store', shared: 'shared cache' };

function lanesOf(report: Report): Lane[] {
  const { steps } = report;
  const lanes: Lane[] = [{ label: 'critical path', top: AXIS, height: 26, steps: criticalSteps(report) }];
  const busyRows = new Set(steps.filter(hasRun).map(({ where, row }) => `${where} ${row}`)).size;
  const rowHeight = Math.max(6, Math.min(26, Math.floor(600 / busyRows)));
  let top = AXIS + 26;
  for (const [where, label] of Object.entries(LABELS) as [Where, string][]) {
    // Hits take no core, and any number may overlap, so each source of them has one row.
    const byRow = hasRun({ where });
    const rows: ReportStep[][] = [];
    for (const step of steps.filter((one) => one.where === where)) {
      const row = byRow ? step.row : 0;
      rows[row] ??= [];
      rows[row].push(step);
    }
    const height = byRow ? rowHeight : 18;
    if (rows.length > 0) top += GAP;
    for (const [row, own = []] of rows.entries()) {
      const labelled = row % Math.ceil(13 / height) === 0;
      lanes.push({ label: !byRow ? label : labelled ? `${label} ${row + 1}` : '', top, height, steps: own });
      top += height;
    }
  }
  return lanes;
}

function tickLabel(ms: number, spacing: number): string {
  if (spacing >= 60_000) return `${ms / 60_000} min`;
  return spacing < 100 && ms < 1000 ? formatTime(ms) : `${Number((ms / 1000).toFixed(3))} s`;
}

export class Chart {
  readonly canvas = document.createElement('canvas');
  readonly total: number;
  /** The span in view, in milliseconds. */
  from = 0;
  span: number;
  /** Steps for which this returns false are drawn faint. */
  shows: (step: ReportStep) => boolean = () => true;
  readonly #lanes: Lane[];
  readonly #height: number;
  readonly #colours: Map<ReportStep, string>;

  constructor(private readonly report: Report) {
    this.total = Math.max(1, report.ms);
    this.span = this.total;
    this.#lanes = lanesOf(report);
    this.#height = Math.max(...this.#lanes.map(({ top, height }) => top + height)) + 4;
    this.#colours = new Map(report.steps.map((step) => [step, colourOf(step)]));
    this.canvas.style.height = `${this.#height}px`;
  }

  get msPerPixel(): number {
    return this.span / Math.max(1, this.canvas.clientWidth - GUTTER);
  }

  stepAt(x: number, y: number): ReportStep | undefined {
    const lane = this.#lanes.find(({ top, height }) => y >= top && y < top + height);
    const scale = this.msPerPixel;
    const time = this.from + (x - GUTTER) * scale;
    const within = (slack: number): ReportStep | undefined =>
      lane?.steps.find(({ startMs, ms }) => time >= startMs - slack && time <= startMs + ms + slack);
    return x < GUTTER ? undefined : (within(0) ?? within(3 * scale));
  }

  draw(): void {
    const { canvas, from, span } = this;
    const [width, scale] = [canvas.clientWidth, this.msPerPixel];
    canvas.width = width * devicePixelRatio;
    canvas.height = this.#height * devicePixelRatio;
    const pen = canvas.getContext('2d');
    if (!pen) return;
    const style = getComputedStyle(canvas);
    const names = ['muted', 'line', 'ink', ...FAMILIES.map(([name]) => name)];
    const palette = new Map(names.map((name) => [name, style.getPropertyValue(`--${name}`)]));
    const use = (name = ''): void => {
      pen.fillStyle = palette.get(name) ?? '';
    };
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${style.fontFamily}`;
    pen.textBaseline = 'middle';
    const spacing = TICKS_MS.find((ms) => ms / scale > 70) ?? span;
    for (let ms = Math.ceil(from / spacing) * spacing; ms <= from + span; ms += spacing) {
      const x = Math.round(GUTTER + (ms - from) / scale);
      use('line');
      pen.fillRect(x, AXIS - 6, 1, this.#height);
      use('muted');
      if (x < width - 30) pen.fillText(tickLabel(ms, spacing), x, 9);
    }
    for (const { label, top, height, steps } of this.#lanes) {
      use('muted');
      pen.fillText(label, 0, top + height / 2);
      // Between its steps, the critical path waits for a core or for work outside Kiln.
      if (top === AXIS) pen.fillRect(GUTTER, top + height / 2, width, 0.5);
      for (const step of steps) {
        if (step.startMs + step.ms < from || step.startMs > from + span) continue;
        const left = Math.max(GUTTER, GUTTER + (step.startMs - from) / scale);
        const length = Math.min(width, GUTTER + (step.startMs + step.ms - from) / scale) - left;
        pen.globalAlpha = this.shows(step) ? 1 : 0.15;
        use(this.#colours.get(step));
        const drawnLength = Math.max(scale * 2 > step.ms ? 1.5 : 1, length > 4 ? length - 1 : length);
        pen.fillRect(Math.min(left, width - 2), top + 1, drawnLength, height - 2);
        if (length > 36 && height >= 14) {
          use('ink');
          this.#label(pen, step, left + 4, top + height / 2, length - 9);
        }
      }
      pen.globalAlpha = 1;
    }
  }

  /** Draws the longest label that fits. */
  #label(pen: CanvasRenderingContext2D, step: ReportStep, x: number, y: number, room: number): void {
    const file = this.report.calls[step.call]?.name.split('/').at(-1);
    const text = [`${step.name} · ${file}`, step.name, step.phase].find((one) => pen.measureText(one).width <= room);
    if (text) pen.fillText(printable(text), x, y);
  }
}
