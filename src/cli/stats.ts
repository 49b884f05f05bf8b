import type { Command } from 'commander';
import { loadSettings } from '../base/config.ts';
import { formatDuration, formatSize } from '../base/units.ts';
import { readStatistics } from '../server/statistics.ts';
import { Store } from '../store/store.ts';
import { measure } from '../store/upkeep.ts';
import { type JsonOption, labelled, report, reportingCommand } from './print.ts';

type Statistics = Awaited<ReturnType<typeof readStatistics>>;

function remoteRows(remote: Statistics['remote']): Record<string, string> {
  if (remote.hits + remote.misses + remote.uploads + remote.uploadsDropped === 0) return {};
  return {
    Hits: `${remote.hits} (${formatSize(remote.bytesDownloaded)})`,
    Misses: `${remote.misses} (${remote.lookupsSkipped} lookups skipped while a cache was set aside)`,
    Uploads: `${remote.uploads} (${formatSize(remote.bytesUploaded)}), ${remote.uploadsDropped} dropped`,
  };
}

function farmRows(farm: Statistics['farm']): Record<string, string> {
  if (farm.steps + farm.bytesUploaded === 0) return {};
  return {
    Steps: `${farm.steps} (${formatDuration(farm.cpuMs)} of CPU time)`,
    Sent: formatSize(farm.bytesUploaded),
    Received: formatSize(farm.bytesDownloaded),
  };
}

function section(title: string, counts: Record<string, number | string>): string[] {
  const rows = Object.entries(counts);
  return rows.length === 0 ? [] : ['', title, ...labelled(rows, '  ')];
}

function timeSaved(ms: number): string {
  return ms < 0
    ? `none: Kiln took ${formatDuration(-ms)} more CPU time than the plain compilers would have`
    : `${formatDuration(ms)} of CPU time, net of Kiln's own`;
}

async function stats(options: JsonOption & { zero?: boolean }): Promise<void> {
  const { dir, max_size: maxBytes } = loadSettings(process.env, process.cwd());
  const store = new Store(dir);
  const statistics = await readStatistics(store, Boolean(options.zero));
  const data = { ...statistics, store: { dir, ...(await measure(store)), maxBytes } };
  report(options, data, () => [
    ...labelled([
      ['Time saved', timeSaved(data.savedMs)],
      ['Hits', data.hits],
      ['Partial hits', data.partialHits],
      ['Misses', data.misses],
      ['Failed compiles', data.failures],
      ['Steps', `${data.steps.reused} reused, ${data.steps.run} run`],
      ['Store', `${formatSize(data.store.bytes)}${maxBytes ? ` of ${formatSize(maxBytes)}` : ''} in ${dir}`],
    ]),
    ...section(`Run by the plain compiler (each call is in ${dir}/bypass.log)`, data.bypasses),
    ...section('Compiled but not stored whole', data.notStored),
    ...section('Not split into steps, and so cached only whole', data.notSplit),
    ...section('Shared caches (whole results and steps)', remoteRows(data.remote)),
    ...section(`Errors of shared caches (examples are in ${dir}/bypass.log)`, data.remote.errors),
    ...section('Build farm', farmRows(data.farm)),
    ...section('Steps that could have gone to the farm, and ran here', data.farm.keptLocal),
    ...section(`Errors of the build farm (examples are in ${dir}/bypass.log)`, data.farm.errors),
    ...section('Events', data.events),
  ]);
}

export function register(program: Command): void {
  reportingCommand(program, 'stats', 'kiln stats --zero && ninja && kiln stats')
    .description('show the time saved, hits, misses and the reasons for bypasses')
    .option('--zero', 'after showing them, set the counters to zero')
    .action(stats);
}
