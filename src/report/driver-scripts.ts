import type { RecordedCall } from '../record/format.ts';
import { isRunning } from '../record/processes.ts';

/** A call that compiles nothing, such as `--version`. */
const isQuery = ({ causes }: RecordedCall): boolean => causes.some(({ subject }) => subject === 'does not compile');

/** Returns a function that gives the process id of the outermost driver script above a call. */
export function driversOf(calls: readonly RecordedCall[]): (call: RecordedCall) => string | undefined {
  const aboveTools = new Set(calls.flatMap(({ origin }) => (origin.tool && origin.ancestors) || []));
  const candidates = calls
    .filter((call) => !call.origin.tool && !isQuery(call))
    .flatMap(
      ({ origin: { ancestors, callers } }) => ancestors?.slice(0, callers).find((id) => aboveTools.has(id)) ?? [],
    );
  const drivers = new Set([...new Set(candidates)].filter((id) => !isRunning(id)));
  return ({ origin }) => origin.ancestors?.findLast((id) => drivers.has(id));
}
