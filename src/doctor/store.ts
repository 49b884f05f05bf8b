// Checks the store's size and health, and what its counters show of past builds.
import fs from 'node:fs';
import { errorCode } from '../base/errors.ts';
import { formatDuration, formatSize } from '../base/units.ts';
import { readEvictions } from '../store/evictions.ts';
import { Store } from '../store/store.ts';
import { measure } from '../store/upkeep.ts';
import { type DoctorFinding, type Examination, failed, ok, warning } from './check.ts';

const GIB = 2 ** 30;
const WEEK_MS = 7 * 86_400_000;
/** These calls are not compiles, or are not meant to be cached. */
const EXPECTED_BYPASS = /^(does not compile|links|runs the program|disabled)$/;
const TOLERATED_SHARE = 0.1;

/** The error code of a test write to the store, or undefined if it succeeds. */
function writeError(store: Store): string | undefined {
  try {
    const probe = store.temporary();
    try {
      fs.writeFileSync(probe, Buffer.alloc(4096));
    } finally {
      fs.rmSync(probe, { force: true });
    }
    return undefined;
  } catch (error) {
    return errorCode(error) ?? 'unknown';
  }
}

function tooSmall(store: Store, limit: number): DoctorFinding[] {
  const evicted = readEvictions(store);
  // Raising the limit clears the warning, until the new limit also evicts files in use.
  if (!evicted || limit === 0 || limit > evicted.maxBytes || Date.now() - evicted.at > WEEK_MS) return [];
  const enough = Math.ceil((2 * (evicted.maxBytes + evicted.bytes)) / GIB);
  const message =
    `smaller than one build: to stay under ${formatSize(evicted.maxBytes)} it evicted ${formatSize(evicted.bytes)} ` +
    `that was in use, some of it ${formatDuration(evicted.unusedMs)} after its last use`;
  return [warning(message, `set KILN_MAX_SIZE=${enough}GiB, or max_size in ~/.config/kiln/config.toml`)];
}

function shortOfDisk(store: Store, room: number): DoctorFinding[] {
  const { bavail, bsize } = fs.statfsSync(store.root);
  if (bavail * bsize >= Math.min(room, GIB)) return [];
  const message = `its disk has only ${formatSize(bavail * bsize)} free`;
  return [warning(message, 'free some space, or set KILN_DIR to a folder on another disk')];
}

export async function checkStore({ settings, counts }: Examination): Promise<DoctorFinding[]> {
  const { dir, max_size: limit, readonly } = settings;
  const store = new Store(dir);
  const refused = readonly ? undefined : writeError(store);
  if (refused) return [failed(`${dir} cannot be written (${refused})`, 'set KILN_DIR to a folder that you can write')];
  const { bytes } = await measure(store);
  const usage = ok(`${formatSize(bytes)}${limit ? ` of ${formatSize(limit)}` : ''} in ${dir}`);
  if (readonly) return [usage];
  const errors = counts.get('store errors');
  const cure = 'see to its space and permissions, then run kiln stats --zero';
  const failures = errors ? [warning(`${errors} writes to it have failed`, cure)] : [];
  return [usage, ...tooSmall(store, limit), ...shortOfDisk(store, limit ? limit - bytes : GIB), ...failures];
}

export function checkBypasses({ counts }: Examination): DoctorFinding[] {
  const reasons = [...counts]
    .flatMap(([name, count]) => (name.startsWith('bypass: ') ? { reason: name.slice(8), count } : []))
    .filter(({ reason }) => !EXPECTED_BYPASS.test(reason))
    .sort((a, b) => b.count - a.count);
  const bypassed = reasons.reduce((sum, { count }) => sum + count, 0);
  const total = ['hits', 'partial hits', 'misses'].reduce((sum, name) => sum + (counts.get(name) ?? 0), bypassed);
  if (total === 0) return [];
  const message = `${bypassed} of ${total} compiles went to the plain compiler`;
  if (bypassed <= total * TOLERATED_SHARE) return [ok(message)];
  return [warning(`${message}, most often for this reason: ${reasons[0]?.reason}`, 'kiln why gives each cure')];
}
