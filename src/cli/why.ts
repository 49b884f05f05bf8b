import type { Command } from 'commander';
import { InputError } from '../base/errors.ts';
import { formatDuration } from '../base/units.ts';
import type { RecordedCall } from '../record/format.ts';
import { cacheInFrontWarnings } from '../report/cache-in-front.ts';
import { printable } from '../report/phrases.ts';
import { callFor, endOf } from '../report/spans.ts';
import { reportOf } from '../report/summary.ts';
import { buildLines, callLines } from '../report/text.ts';
import { type JsonOption, report, reportingCommand } from './print.ts';
import { chosenSpan, recordedCalls, type SpanOptions, withSpanOptions } from './span.ts';

interface Options extends JsonOption, SpanOptions {
  last?: boolean;
}

/** A build with nothing to do leaves no record, so the last one may be older than the user thinks. */
const LONG_AGO_MS = 600_000;

function chosenCalls(all: RecordedCall[], output: string | undefined, options: Options): RecordedCall[] {
  const anyBuild = output !== undefined && options.build === undefined && options.since === undefined;
  const span = anyBuild ? all : chosenSpan(all, options);
  const calls = span.filter(({ kind }) => kind !== 'product');
  if (output === undefined) return options.last ? calls.toSorted((a, b) => endOf(a) - endOf(b)).slice(-1) : calls;
  const call = callFor(span, output, process.cwd());
  if (!call) {
    const cure = 'name an output or a source that went through kiln, or give no name for the last build';
    throw new InputError(`no recorded call made or compiled ${output}; ${cure}`);
  }
  const parts = new Set(call.parts);
  const isPart = ({ origin, outputs }: RecordedCall): boolean =>
    origin.id === call.origin.id && parts.has(outputs[0] ?? '');
  return call.kind === 'product' ? calls.filter(isPart) : [call];
}

async function why(output: string | undefined, options: Options): Promise<void> {
  const calls = chosenCalls(await recordedCalls(), output, options);
  const data = { ...reportOf(calls, process.cwd()), warnings: cacheInFrontWarnings(calls) };
  const age = Date.now() - Date.parse(data.startedAt) - data.ms;
  report(options, data, () => [
    ...(age > LONG_AGO_MS ? [`This ended ${formatDuration(age)} ago.`] : []),
    ...(data.calls.length === 1 ? callLines(data) : buildLines(data)),
    ...data.warnings.flatMap((warning) => ['', `Warning: ${printable(warning)}`]),
  ]);
}

export function register(program: Command): void {
  const command = reportingCommand(program, 'why', 'ninja && kiln why\n  kiln why attention.o')
    .description('explain the misses of the last compile or build, or of one output')
    .argument('[output]', 'an output or a source; the end of its path will do')
    .option('--last', 'only the call that ended last');
  withSpanOptions(command).action(why);
}
