// Shows a build on standard error: one line that is redrawn on a terminal, plain lines elsewhere.
import { formatDuration } from '../base/units.ts';
import type { BuildEvent, BuildResult, BuildStep } from '../build/api.ts';
import { isTerminal } from './print.ts';

const REMARKS: Partial<Record<BuildStep['state'], string>> = {
  cached: ' (cached)',
  failed: ' (failed)',
  split: ' (failed when merged; compiling its files separately)',
};
const SLOWEST_SHOWN = 20;

export class Progress {
  #terminal: boolean | undefined;
  #drawn = false;
  #remainingMs: number | undefined;
  #running: string[] = [];

  /** Each message is one write, so that those of parallel steps never mix. */
  show(event: BuildEvent): void {
    if (event.type === 'output') return;
    this.#terminal ??= isTerminal(process.stderr);
    if (event.type === 'note') this.print(`kiln: ${event.message}`);
    else if (event.type === 'failure') this.print(`FAILED: ${event.failure.label}\n${event.failure.message}\n`);
    else if (event.type === 'start') this.#running.push(event.label);
    else this.#finished(event);
    if (!this.#terminal || !('done' in event)) return;
    const estimate = this.#remainingMs ? ` about ${formatDuration(this.#remainingMs)} left:` : '';
    const line = `[${event.done}/${event.total}]${estimate} ${this.#running[0] ?? ''}`;
    process.stderr.write(`\r${line.slice(0, (process.stderr.columns || 80) - 1)}\x1b[K`);
    this.#drawn = true;
  }

  print(text: string): void {
    this.clear();
    process.stderr.write(`${text}\n`);
  }

  clear(): void {
    if (this.#drawn) process.stderr.write('\r\x1b[K');
    this.#drawn = false;
  }

  #finished({ step, done, total, remainingMs }: Extract<BuildEvent, { type: 'step' }>): void {
    const label = `${step.kind} ${step.label}`;
    this.#running.splice(this.#running.indexOf(label), 1);
    this.#remainingMs = remainingMs;
    const worked = step.state === 'ran' || step.state === 'cached';
    // CMake prints all its progress, so its output is shown only if it has a warning.
    const toShow =
      worked && (step.kind !== 'cmake' || /\bwarning\b/i.test(step.messages)) ? step.messages.trimEnd() : '';
    if (this.#terminal && !toShow && step.state !== 'split') return;
    this.print(`[${done}/${total}] ${label}${REMARKS[step.state] ?? ''}${toShow && `\n${toShow}`}`);
  }
}

export function timingsOf({ steps, ms }: BuildResult): string {
  const row = (time: number, text: string): string => `${`${(time / 1000).toFixed(2)} s`.padStart(10)}  ${text}`;
  const slowest = steps.toSorted((a, b) => b.ms - a.ms).slice(0, SLOWEST_SHOWN);
  const totals = [...new Set(steps.map(({ kind }) => kind))].map((kind) => {
    const own = steps.filter((step) => step.kind === kind);
    const cached = own.filter(({ state }) => state === 'cached').length;
    const time = own.reduce((sum, step) => sum + step.ms, 0);
    return row(time, `all ${kind} steps: ${own.length}, of which ${cached} cached`);
  });
  const lines = slowest.map((step) => row(step.ms, `${step.kind} ${step.label}${REMARKS[step.state] ?? ''}`));
  return [...lines, ...totals, row(ms, 'the build, on the clock')].join('\n');
}
