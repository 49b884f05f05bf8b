// `bypass.log`: why calls were not cached, and examples of faults. It shows commands, so only its owner may read it.
import fs from 'node:fs';
import { piecesOf, readIfPresent, statOf } from '../base/files.ts';

/** A log without this first line was written by a release that did not redact secrets. */
const HEADING = '# Kiln log, with secrets hidden\n';
const MAX_BYTES = 1 << 20;

/** In a store that several users share, `bypass.log` belongs to the first who logged. */
function logOf(dir: string): string {
  const uid = process.geteuid?.();
  const owner = statOf(`${dir}/bypass.log`, false)?.uid ?? uid;
  return owner === uid ? `${dir}/bypass.log` : `${dir}/bypass-${uid}.log`;
}

/**
 * Removes the user's log if it is unredacted. It cannot be redacted now: secrets from variables are no longer known.
 */
export function discardUnredactedLog(dir: string): void {
  const file = logOf(dir);
  try {
    if (!statOf(file, false)?.isFile()) return;
    const [start] = piecesOf(file, HEADING.length);
    if (start?.toString() !== HEADING) fs.rmSync(file);
  } catch {
    // The store is read-only or gone.
  }
}

/** The file is started afresh at 1 MiB. */
export function appendToLog(dir: string, text: string): void {
  discardUnredactedLog(dir);
  const file = logOf(dir);
  const stats = statOf(file);
  const fresh = !stats || stats.size > MAX_BYTES;
  try {
    if (stats?.isFile() && stats.mode & 0o077) fs.chmodSync(file, 0o600);
    const line = `${new Date().toISOString()} ${text}\n`;
    fs.writeFileSync(file, fresh ? HEADING + line : line, { flag: fresh ? 'w' : 'a', mode: 0o600 });
  } catch {
    // The store is read-only or gone.
  }
}

/** The first line that was logged, without its time. */
export function firstLogged(dir: string): string | undefined {
  return readIfPresent(logOf(dir))?.toString().split('\n')[1]?.replace(/^\S+ /, '');
}
