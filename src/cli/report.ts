import fs from 'node:fs';
import path from 'node:path';
import { type Command, Option } from 'commander';
import { errorCode, InputError } from '../base/errors.ts';
import { statOf, writeAtomically } from '../base/files.ts';
import { htmlOf } from '../report/html.ts';
import { markdownOf } from '../report/markdown.ts';
import type { Report } from '../report/model.ts';
import { rootOf } from '../report/spans.ts';
import { reportOf } from '../report/summary.ts';
import { traceOfReport } from '../report/trace.ts';
import { type JsonOption, reportingCommand } from './print.ts';
import { chosenSpan, recordedCalls, type SpanOptions, withSpanOptions } from './span.ts';

interface Options extends JsonOption, SpanOptions {
  output?: string;
  /** `--trace` and `--markdown` take an optional file, like `kiln build --trace FILE`. */
  trace?: string | true;
  markdown?: string | true;
}

/** The rendered report, and its default destination when there is no `--output`. */
function rendered(report: Report, { json, trace, markdown }: Options): [text: string, file: string] {
  if (json) return [`${JSON.stringify(report, null, 2)}\n`, '-'];
  if (markdown) return [markdownOf(report), markdown === true ? '-' : markdown];
  if (trace) return [`${JSON.stringify(traceOfReport(report))}\n`, trace === true ? '-' : trace];
  return [htmlOf(report), 'kiln-report.html'];
}

function write(file: string, text: string): void {
  try {
    // Renaming over a link or a device would replace it.
    if (statOf(file, false)?.isFile() === false) fs.writeFileSync(file, text);
    else writeAtomically(path.resolve(file), text);
  } catch (error) {
    throw new InputError(`${file} cannot be written (${errorCode(error)}); name a file in a folder that you can write`);
  }
}

async function report(options: Options): Promise<void> {
  const calls = chosenSpan(await recordedCalls(), options);
  const [text, usual] = rendered(reportOf(calls, rootOf(calls)), options);
  const file = options.output ?? usual;
  if (file !== '-') write(file, text);
  // A reader that has gone, such as `head`, is no error.
  process.stdout.on('error', () => {}).write(file === '-' ? text : `${file}\n`);
}

export function register(program: Command): void {
  const example = 'ninja && kiln report\n  kiln report --markdown >> "$GITHUB_STEP_SUMMARY"';
  const command = reportingCommand(program, 'report', example)
    .description('write a page that shows where the time of the last build went')
    .option('-o, --output <file>', 'where to write; - is standard output (default for the page: kiln-report.html)')
    .addOption(new Option('--trace [file]', 'a timeline for Perfetto instead').conflicts(['markdown', 'json']))
    .addOption(new Option('--markdown [file]', 'a summary for CI instead').conflicts('json'));
  withSpanOptions(command).action(report);
}
