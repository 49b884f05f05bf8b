// The flags by which `kiln why` and `kiln report` choose their calls.
import { type Command, Option } from 'commander';
import { loadSettings } from '../base/config.ts';
import { InputError } from '../base/errors.ts';
import { parseDuration } from '../base/units.ts';
import type { RecordedCall } from '../record/format.ts';
import { count } from '../report/phrases.ts';
import { buildsIn, endOf } from '../report/spans.ts';
import { askAll } from '../server/client.ts';

export interface SpanOptions {
  build?: string;
  since?: string;
}

export function withSpanOptions(command: Command): Command {
  return command
    .addOption(new Option('--build <n>', 'an earlier build: 1 is the last, 2 the one before').conflicts('since'))
    .option('--since <time>', 'every call in this time, such as 90s or 2h, whichever build made it');
}

/** Never empty. Probes of a compiler are left out. */
export async function recordedCalls(): Promise<RecordedCall[]> {
  const { dir, readonly, records_size, disable } = loadSettings(process.env, process.cwd());
  await askAll('flush');
  const calls = (await import('../report/read.ts')).readCalls(dir).filter(({ probe }) => !probe);
  const off =
    (readonly && 'KILN_READONLY is on') ||
    (disable && 'KILN_DISABLE is on') ||
    (!records_size && 'KILN_RECORDS_SIZE is 0');
  if (calls.length === 0) {
    throw new InputError(
      `${dir} has no record of a compile or other work; ${off ? `none is made while ${off}` : 'compile or build through kiln first'}`,
    );
  }
  if (off) console.error(`kiln: nothing is recorded while ${off}, so this may be of an earlier build`);
  return calls;
}

export function chosenSpan(calls: readonly RecordedCall[], { build = '1', since }: SpanOptions): RecordedCall[] {
  if (since !== undefined) {
    const age = parseDuration(since);
    if (age === undefined) throw new InputError(`--since is "${since}"; use a time such as 90s, 12h or 7d`);
    const recent = calls.filter((call) => endOf(call) >= Date.now() - age);
    if (recent.length === 0)
      throw new InputError(`no call was recorded in the last ${since}; give --since a longer time`);
    return recent;
  }
  if (!/^[1-9]\d*$/.test(build))
    throw new InputError(`--build is "${build}"; use 1 for the last build, 2 for the one before`);
  const builds = buildsIn(calls);
  const chosen = builds.at(-Number(build));
  if (!chosen)
    throw new InputError(
      `--build is ${build}, but the records hold ${count(builds.length, 'build')}; use a lower number`,
    );
  return chosen;
}
