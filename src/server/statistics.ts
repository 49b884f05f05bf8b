// The counters of a store and of its servers, as `kiln stats` gives them.
import { Counters, type Counts } from '../store/counters.ts';
import type { Store } from '../store/store.ts';
import { askAll, type Caller } from './client.ts';

const EVENTS = [
  'device compiles cut off',
  'front ends resumed',
  'front ends compared',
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

/** `zero` sets them to zero afterwards. */
export async function readStatistics(store: Store, zero: boolean, caller: Caller = {}) {
  const counters = new Counters(store);
  await askAll('flush', caller);
  const counts = counters.read();
  if (zero && (await askAll('zero', caller)).length === 0) counters.zero();
  const count = (name: string): number => counts.get(name) ?? 0;
  return {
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
  };
}
