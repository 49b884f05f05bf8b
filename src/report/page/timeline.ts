// The timeline's controls: zooming, moving, searching, and the details under the pointer.
import type { Report, ReportStep } from '../model.ts';
import { count, formatTime } from '../phrases.ts';
import { Chart, GUTTER } from './chart.ts';
import { colourOf, FAMILIES } from './colours.ts';
import { callDetails, stepSummary } from './details.ts';
import { button, el, swatch } from './dom.ts';

const SHORTEST_SPAN_MS = 10;

export class Timeline {
  readonly element: HTMLElement;
  readonly #chart: Chart;
  readonly #status = el('span.muted.status');
  readonly #tip = el('div.card.tip');
  readonly #details = el('div.details');
  readonly #search = Object.assign(document.createElement('input'), {
    type: 'search',
    placeholder: 'Find a file, step or cause',
  });
  #matches: Set<ReportStep> | undefined;
  #selected: number | undefined;
  #frame = 0;

  constructor(private readonly report: Report) {
    this.#chart = new Chart(report);
    const { canvas } = this.#chart;
    this.#chart.shows = (step): boolean => this.#matches?.has(step) ?? (this.#selected ?? step.call) === step.call;
    const used = new Set(report.steps.map(colourOf));
    const legend = FAMILIES.filter(([colour]) => used.has(colour)).map(([colour, label]) =>
      el('span', swatch(colour), label),
    );
    const zoom = [
      button('+', () => this.#zoom(0.5), 'Zoom in'),
      button('−', () => this.#zoom(2), 'Zoom out'),
      button('Fit', () => this.#fit()),
    ];
    const hint = el('span.muted.hint', 'Ctrl + wheel zooms, dragging moves, a click explains');
    const tools = el('div.tools', el('h2', 'Timeline'), this.#status, this.#search, ...zoom);
    const footer = el('div.legend', ...legend, hint);
    this.element = el('section.card.timeline', tools, canvas, footer, this.#details, this.#tip);
    this.#tip.hidden = true;
    canvas.tabIndex = 0;
    canvas.setAttribute('aria-label', 'Steps over time. The arrow keys move, + and - zoom, and 0 shows all.');
    this.#search.setAttribute('aria-label', this.#search.placeholder);
    this.#search.addEventListener('input', () => this.#find(this.#search.value.trim().toLowerCase()));
    this.#listen(canvas);
    new ResizeObserver(() => this.#redraw()).observe(canvas);
    matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => this.#redraw());
  }

  /** Brings a call into view. */
  reveal(position: number): void {
    const { startMs = 0, ms = 0 } = this.report.calls[position] ?? {};
    this.#select(position);
    this.#view(startMs - ms * 0.1, ms * 1.2);
    this.element.scrollIntoView({ block: 'nearest' });
  }

  #listen(canvas: HTMLCanvasElement): void {
    const chart = this.#chart;
    let drag: { x: number; from: number; moved: boolean } | undefined;
    canvas.addEventListener('pointerdown', ({ clientX, pointerId }) => {
      drag = { x: clientX, from: chart.from, moved: false };
      canvas.setPointerCapture(pointerId);
    });
    canvas.addEventListener('pointermove', (event) => {
      if (drag && Math.abs(event.clientX - drag.x) > 3) drag.moved = true;
      if (drag?.moved) this.#view(drag.from - (event.clientX - drag.x) * chart.msPerPixel, chart.span);
      this.#hover(drag?.moved ? undefined : chart.stepAt(event.offsetX, event.offsetY), event);
    });
    canvas.addEventListener('pointerup', ({ offsetX, offsetY }) => {
      if (!drag?.moved) this.#select(chart.stepAt(offsetX, offsetY)?.call);
      drag = undefined;
    });
    canvas.addEventListener('pointerleave', (event) => this.#hover(undefined, event));
    const onWheel = (event: WheelEvent): void => {
      const { deltaX, deltaY, offsetX, ctrlKey, metaKey } = event;
      const factor = Math.exp(Math.max(-0.4, Math.min(0.4, deltaY / 100)));
      if (ctrlKey || metaKey) this.#zoom(factor, (offsetX - GUTTER) / (canvas.clientWidth - GUTTER));
      else if (Math.abs(deltaX) > Math.abs(deltaY)) this.#view(chart.from + deltaX * chart.msPerPixel, chart.span);
      else return;
      event.preventDefault();
    };
    canvas.addEventListener('wheel', onWheel, { passive: false });
    canvas.addEventListener('keydown', ({ key }) => {
      if (key === '+' || key === '=' || key === '-') this.#zoom(key === '-' ? 2 : 0.5);
      else if (key === 'ArrowLeft' || key === 'ArrowRight')
        this.#view(chart.from + chart.span / (key === 'ArrowLeft' ? -5 : 5), chart.span);
      else if (key === '0' || key === 'Escape') this.#fit();
    });
  }

  #hover(step: ReportStep | undefined, { clientX, clientY }: PointerEvent): void {
    const tip = this.#tip;
    tip.hidden = !step;
    if (!step) return;
    tip.replaceChildren(el('div', ...stepSummary(this.report, step)));
    tip.style.left = `${Math.max(8, Math.min(clientX + 14, innerWidth - tip.offsetWidth - 24))}px`;
    tip.style.top = `${clientY + 16 + tip.offsetHeight > innerHeight ? clientY - 12 - tip.offsetHeight : clientY + 16}px`;
  }

  #select(position: number | undefined): void {
    this.#selected = position;
    if (position === undefined) this.#details.replaceChildren();
    else this.#details.replaceChildren(el('div', ...callDetails(this.report, position)));
    this.#redraw();
  }

  #find(text: string): void {
    const { calls, steps } = this.report;
    const has = (other: string): boolean => other.toLowerCase().includes(text);
    const found = calls.map(({ name, causes }) => has(name) || causes.some((cause) => has(cause.text)));
    this.#matches = text ? new Set(steps.filter(({ name, call }) => found[call] || has(name))) : undefined;
    this.#redraw();
  }

  #fit(): void {
    this.#select(undefined);
    this.#view(0, this.#chart.total);
  }

  /** Zooms around `anchor`, a fraction of the width: the time at that point does not move. */
  #zoom(factor: number, anchor = 0.5): void {
    const { from, span } = this.#chart;
    const next = Math.max(SHORTEST_SPAN_MS, span * factor);
    this.#view(from + (span - next) * anchor, next);
  }

  #view(from: number, span: number): void {
    const chart = this.#chart;
    chart.span = Math.min(chart.total, Math.max(SHORTEST_SPAN_MS, span));
    chart.from = Math.max(0, Math.min(from, chart.total - chart.span));
    this.#redraw();
  }

  #redraw(): void {
    const { from, span, total } = this.#chart;
    const steps = count(this.report.steps.length, 'step');
    const part = span < total ? ` · ${formatTime(span)} from ${formatTime(from)}` : '';
    this.#status.textContent = `${this.#matches ? `${this.#matches.size.toLocaleString('en')} of ` : ''}${steps}${part}`;
    cancelAnimationFrame(this.#frame);
    this.#frame = requestAnimationFrame(() => this.#chart.draw());
  }
}
