// `bypass.log`: why calls were not cached, and examples of faults. It shows commands, so only its owner may read it.
import fs from 'node:fs';
import { readIfPresent, statOf } from '../base/files.ts';
import { makeStoreFolder } from '../base/store-folder.ts';

const MAX_BYTES = 1 << 20;

/** In a store that several users share, `bypass.log` belongs to the first who logged. */
function logOf(dir: string): string {
  const uid = process.geteuid?.();
  const owner = statOf(`${dir}/bypass.log`, false)?.uid ?? uid;
  return owner === uid ? `${dir}/bypass.log` : `${dir}/bypass-${uid}.log`;
}

/** The file is started afresh at 1 MiB. */
export function appendToLog(dir: string, text: string): void {
  const file = logOf(dir);
  const stats = statOf(file);
  const fresh = !stats || stats.size > MAX_BYTES;
  try {
    makeStoreFolder(dir);
    if (stats?.isFile() && stats.mode & 0o077) fs.chmodSync(file, 0o600);
    fs.writeFileSync(file, `${new Date().toISOString()} ${text}\n`, { flag: fresh ? 'w' : 'a', mode: 0o600 });
  } catch {
    // The store is read-only or full.
  }
}

/** The first line that was logged, without its time. */
export function firstLogged(dir: string): string | undefined {
  return readIfPresent(logOf(dir))?.toString().split('\n')[0]?.replace(/^\S+ /, '');
}
