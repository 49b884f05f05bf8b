// Finds driver scripts: processes that ran a build tool and also compiled or linked by themselves.
// One that is still running does not count: it may be a test harness, an editor or a notebook, with many builds behind it.
import * as v from 'valibot';
import type { Origin, RecordedCall } from '../record/format.ts';
import { type Ancestry, isRunning } from '../record/processes.ts';

const ANCESTRY = v.object({ ancestors: v.array(v.string()), callers: v.number() });

/** Empty for a record that has none. */
export const ancestryOf = (origin: Origin): Ancestry =>
  v.is(ANCESTRY, origin) ? origin : { ancestors: [], callers: 0 };

/** A call that compiles nothing, such as `--version`. */
const isQuery = ({ causes }: RecordedCall): boolean => causes.some(({ subject }) => subject === 'does not compile');

/** Returns a function that gives the process id of the outermost driver script above a call. */
export function driversOf(calls: readonly RecordedCall[]): (call: RecordedCall) => string | undefined {
  const aboveTools = new Set(calls.flatMap(({ origin }) => (origin.tool ? ancestryOf(origin).ancestors : [])));
  const candidates = calls
    .filter((call) => !call.origin.tool && !isQuery(call))
    .flatMap(({ origin }) => {
      const { ancestors, callers } = ancestryOf(origin);
      return ancestors.slice(0, callers).find((id) => aboveTools.has(id)) ?? [];
    });
  const drivers = new Set([...new Set(candidates)].filter((id) => !isRunning(id)));
  return ({ origin }) => ancestryOf(origin).ancestors.findLast((id) => drivers.has(id));
}
