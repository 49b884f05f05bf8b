// A build's steps as a trace. A step of which any part ran on the farm is on the farm's rows.
import { traceOfSlices } from '../report/trace.ts';
import type { BuildStep } from './api.ts';

export function traceOf(steps: readonly BuildStep[]): unknown {
  return traceOfSlices(
    steps.map(({ kind, label, command, state, startMs, ms, where = 'local', sentBytes = 0, receivedBytes = 0 }) => ({
      name: `${kind} ${label}`,
      category: kind,
      track: where === 'farm' ? 'farm' : 'local',
      startMs,
      ms,
      args: { state, command, where, sentBytes, receivedBytes },
    })),
  );
}
