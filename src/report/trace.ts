// Steps in Chrome's trace event format, which Perfetto opens.
import type { Where } from '../record/format.ts';
import type { Report } from './model.ts';
import { rowsOf, type Timed } from './timeline.ts';

export interface Slice extends Timed {
  name: string;
  category: string;
  /** Each `Where` is shown as one process of the trace, with its own rows. */
  track: Where;
  args: object;
}

const TRACKS: Record<Where, [pid: number, name: string, row: string]> = {
  local: [1, 'This machine', 'core'],
  farm: [2, 'Farm', 'farm'],
  store: [3, 'Store', 'store'],
  shared: [4, 'Shared cache', 'shared'],
};

/** Slices that overlap in time get different rows. The rows are named unless all are this machine's. */
export function traceOfSlices(slices: readonly Slice[]): unknown {
  const names = new Map<string, object>();
  const events = [...rowsOf(slices, ({ track }) => track)].map(
    ([{ name, category, track, startMs, ms, args }, row]) => {
      const [pid, process, thread] = TRACKS[track];
      // Perfetto takes a thread's id to be unique among all processes.
      const tid = (pid - 1) * 100_000 + row + 1;
      names.set(track, { name: 'process_name', ph: 'M', pid, args: { name: process } });
      names.set(`${tid}`, { name: 'thread_name', ph: 'M', pid, tid, args: { name: `${thread} ${row + 1}` } });
      return { name, cat: category, ph: 'X', pid, tid, ts: startMs * 1000, dur: ms * 1000, args };
    },
  );
  const named = slices.some(({ track }) => track !== 'local');
  return { traceEvents: [...events, ...(named ? names.values() : [])], displayTimeUnit: 'ms' };
}

export function traceOfReport({ steps, calls, criticalPath }: Report): unknown {
  const critical = new Set(criticalPath.steps);
  return traceOfSlices(
    steps.map(({ call, name, phase, row: _, startMs, ms, causes, ...figures }, at) => {
      const { name: file, outcome } = calls[call] ?? {};
      const why = causes.map(({ text }) => text).join('; ');
      const args = { file, outcome, ...figures, why, critical: critical.has(at) };
      return { name: `${name} ${file}`, category: phase, track: figures.where, startMs, ms, args };
    }),
  );
}
