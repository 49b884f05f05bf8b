// Reads the journal. Records that are damaged, truncated or fail the schema are skipped.
import * as v from 'valibot';
import { listIfPresent, readIfPresent, statOf } from '../base/files.ts';
import { ROOT_TITLES } from '../record/changes.ts';
import { recordsFolder, unframe } from '../record/folder.ts';
import { CALL, type RecordedCall } from '../record/format.ts';
import { withCheckoutCures } from './checkout-cures.ts';

/** Far above any file that a server writes. */
const LARGEST_FILE = 256 << 20;
/** A file server's clock may be behind this machine's. */
const CLOCK_SLACK_MS = 3_600_000;

/** A record keeps the placeholder of a root whose folder was not known. */
const withRootsNamed = (_: string, value: unknown): unknown =>
  typeof value === 'string'
    ? value.replace(/\0([A-Z])/gi, (_, name) => `(the ${ROOT_TITLES[name.toUpperCase()]})`)
    : value;

/** In the order in which they started. Files that were last written well before `since` are not read. */
export function readCalls(storeDir: string, since = 0): RecordedCall[] {
  const folder = `${recordsFolder(storeDir)}/calls`;
  const calls = new Map<string, RecordedCall>();
  for (const name of listIfPresent(folder).sort()) {
    const stats = statOf(`${folder}/${name}`);
    if (!stats?.isFile() || stats.size > LARGEST_FILE || stats.mtimeMs < since - CLOCK_SLACK_MS) continue;
    for (const line of String(readIfPresent(`${folder}/${name}`)).split('\n')) {
      const call = line && unframe(line, line.includes('\\u0000') ? withRootsNamed : undefined);
      if (!v.is(CALL, call)) continue;
      if (call.ms >= (calls.get(call.id)?.ms ?? 0)) calls.set(call.id, call);
    }
  }
  return [...calls.values()].map(withCheckoutCures).sort((a, b) => a.at - b.at);
}
