// Scanning is half of the server's own work on a miss. With many cores, or a farm, one thread could
// not keep them fed, so large texts go to a few threads of their own.
import fs from 'node:fs';
import { pathToFileURL } from 'node:url';
import type { Tinypool } from 'tinypool';
import { DIST } from '../base/install.ts';
import { hasAddressSpaceLimit } from '../base/processes.ts';
import type { Session } from '../engine/session.ts';
import scan, { type Scanned, type ScanOptions } from './text/scan.ts';

const WORTH_A_THREAD_BYTES = 512 << 10;
const CORES_PER_THREAD = 4;
const MAX_THREADS = 6;
const IDLE_MS = 10_000;

let pool: Promise<Tinypool> | undefined;

async function startPool(maxThreads: number): Promise<Tinypool> {
  const { Tinypool } = await import('tinypool');
  const filename = pathToFileURL(`${DIST}/scan.js`).href;
  return new Tinypool({ filename, minThreads: 0, maxThreads, idleTimeout: IDLE_MS });
}

export async function scanText(
  { engine, settings, resolver }: Session,
  file: string,
  options: ScanOptions,
): Promise<Scanned> {
  const task = { ...options, file, folders: Object.fromEntries(resolver.roots.list) };
  const threads = Math.min(MAX_THREADS, Math.floor((settings.jobs ?? engine.scheduler.budget.jobs) / CORES_PER_THREAD));
  if (threads === 0 || fs.statSync(file).size < WORTH_A_THREAD_BYTES) return scan(task);
  // Each thread reserves hundreds of MiB of address space, and Node aborts if it cannot.
  if (hasAddressSpaceLimit()) return scan(task);
  pool ??= startPool(threads);
  return (await pool).run(task);
}
