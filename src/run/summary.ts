// The line that ends `kiln run`.
import path from 'node:path';
import type { RecordedCall } from '../record/format.ts';
import { OUTCOMES } from '../report/model.ts';
import { count, formatTime, printable } from '../report/phrases.ts';

const EXAMPLES = 2;

/** Links and questions to a compiler are nothing that a cache could have served. */
const isCompile = ({ outcome, causes }: RecordedCall): boolean =>
  outcome !== 'bypass' || !/^(links|does not compile|called by nvcc|unknown compiler)$/.test(causes[0]?.subject ?? '');

/** `seen` are the sources of the GPU compiles that the build started, through Kiln or not. */
export function summaryOf(calls: readonly RecordedCall[], seen: Iterable<string>): string {
  const compiles = calls.filter((call) => !call.probe && isCompile(call));
  const outcomes = Object.entries(OUTCOMES).flatMap(([outcome, names]) => {
    const { length } = compiles.filter((call) => call.outcome === outcome);
    return length > 0 ? count(length, ...names) : [];
  });
  const savedMs = calls.reduce((sum, call) => sum + (call.savedMs ?? 0), 0);
  const saved = `${formatTime(Math.abs(savedMs))} of CPU time ${savedMs < 0 ? 'lost' : 'saved'}`;
  const parts = compiles.length > 0 ? [outcomes.join(', '), saved] : ['no compile reached Kiln'];
  const known = new Set(
    calls.filter(({ causes }) => causes[0]?.subject !== 'called by nvcc').map(({ source }) => source),
  );
  const past = [...seen].filter((source) => !known.has(source)).map((source) => printable(path.basename(source)));
  const examples = [...past.slice(0, EXAMPLES), ...(past.length > EXAMPLES ? ['…'] : [])].join(', ');
  if (past.length > 0) parts.push(`${count(past.length, 'GPU compile')} went past Kiln (${examples}): see kiln doctor`);
  return parts.join('; ');
}
