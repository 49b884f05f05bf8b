import type { Command } from 'commander';
import { loadSettings } from '../base/config.ts';
import { formatDuration, formatSize } from '../base/units.ts';
import { ask } from '../server/client.ts';
import { Counters, type Counts } from '../store/counters.ts';
import { Store } from '../store/store.ts';
import { measure } from '../store/upkeep.ts';
import { type JsonOption, labelled, report } from './print.ts';

const EVENTS = [
  'device compiles cut off',
  'front ends resumed',
  'header snapshots used',
  'store errors',
  'results refused for their outputs',
  'steps stopped for memory',
  'steps run again alone',
  'workers that died',
  'hits that failed verification',
  'hits that could not be verified',
];

/** The counters under a prefix, commonest first. */
function group(counts: Counts, prefix: string): Record<string, number> {
  const rows = [...counts].filter(([name]) => name.startsWith(prefix)).sort(([, a], [, b]) => b - a);
  return Object.fromEntries(rows.map(([name, count]) => [name.slice(prefix.length), count]));
}

function remoteRows(remote: Record<string, unknown>): Record<string, number | string> {
  const of = (name: string): number => Number(remote[name]);
  if (of('hits') + of('misses') + of('uploads') + of('uploadsDropped') === 0) return {};
  return {
    Hits: `${of('hits')} (${formatSize(of('bytesDownloaded'))})`,
    Misses: `${of('misses')} (${of('lookupsSkipped')} lookups skipped while a cache was set aside)`,
    Uploads: `${of('uploads')} (${formatSize(of('bytesUploaded'))}), ${of('uploadsDropped')} dropped`,
  };
}

function farmRows(
  farm: Record<'steps' | 'cpuMs' | 'bytesUploaded' | 'bytesDownloaded', number>,
): Record<string, string> {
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
  const settings = loadSettings(process.env, process.cwd());
  const store = new Store(settings.dir);
  const counters = new Counters(store);
  await ask('flush');
  const counts = counters.read();
  if (options.zero && !(await ask('zero'))) counters.zero();
  const count = (name: string): number => counts.get(name) ?? 0;
  const data = {
    savedMs: count('saved ms'),
    hits: count('hits'),
    partialHits: count('partial hits'),
    misses: count('misses'),
    failures: count('failures'),
    steps: { reused: count('steps reused'), run: count('steps run') },
    bypasses: group(counts, 'bypass: '),
    notStored: group(counts, 'not stored: '),
    notSplit: group(counts, 'not split: '),
    remote: {
      hits: count('remote hits'),
      misses: count('remote misses'),
      lookupsSkipped: count('remote lookups skipped'),
      uploads: count('remote uploads'),
      uploadsDropped: count('remote uploads dropped'),
      bytesDownloaded: count('remote bytes down'),
      bytesUploaded: count('remote bytes up'),
      errors: group(counts, 'remote error: '),
    },
    farm: {
      steps: count('farm steps'),
      cpuMs: count('farm cpu ms'),
      bytesUploaded: count('farm bytes up'),
      bytesDownloaded: count('farm bytes down'),
      keptLocal: group(counts, 'kept local: '),
      errors: group(counts, 'farm error: '),
    },
    events: Object.fromEntries(EVENTS.filter(count).map((name) => [name, count(name)])),
    store: { dir: settings.dir, ...(await measure(store)), maxBytes: settings.max_size },
  };
  report(options, data, () => [
    ...labelled([
      ['Time saved', timeSaved(data.savedMs)],
      ['Hits', data.hits],
      ['Partial hits', data.partialHits],
      ['Misses', data.misses],
      ['Failed compiles', data.failures],
      ['Steps', `${data.steps.reused} reused, ${data.steps.run} run`],
      [
        'Store',
        `${formatSize(data.store.bytes)}${settings.max_size ? ` of ${formatSize(settings.max_size)}` : ''} in ${settings.dir}`,
      ],
    ]),
    ...section(`Run by the plain compiler (each call is in ${settings.dir}/bypass.log)`, data.bypasses),
    ...section('Compiled but not stored whole', data.notStored),
    ...section('Not split into steps, and so cached only whole', data.notSplit),
    ...section('Shared caches (whole results and steps)', remoteRows(data.remote)),
    ...section(`Errors of shared caches (examples are in ${settings.dir}/bypass.log)`, data.remote.errors),
    ...section('Build farm', farmRows(data.farm)),
    ...section('Steps that could have gone to the farm, and ran here', data.farm.keptLocal),
    ...section(`Errors of the build farm (examples are in ${settings.dir}/bypass.log)`, data.farm.errors),
    ...section('Events', data.events),
  ]);
}

export function register(program: Command): void {
  program
    .command('stats')
    .description('show the time saved, hits, misses and the reasons for bypasses')
    .option('--zero', 'after showing them, set the counters to zero')
    .option('--json', 'print JSON')
    .addHelpText('after', '\nExample:\n  kiln stats --zero && ninja && kiln stats')
    .action(stats);
}
