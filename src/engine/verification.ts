// KILN_VERIFY: which calls are compared with the plain tool, and what one that differs is told.
import { type Digest, digestOfRecord } from '../base/digest.ts';
import { asBytes } from '../base/roots.ts';
import type { Call, Reply } from './types.ts';

/** Runs the plain tool, and says how its result differs, if it does. */
export type Verify = () => Promise<string | undefined>;

/** The main process and the worker draw the same lot for a request. Another client, or another day, draws anew. */
export function isSampled({ settings, request }: Pick<Call, 'settings' | 'request'>, key: Digest): boolean {
  if (settings.verify === 0) return false;
  const lot = digestOfRecord([key, request.pid, new Date().toDateString()]);
  return Number.parseInt(lot.slice(0, 8), 16) / 2 ** 32 < settings.verify;
}

export function failedVerification(difference: string): Reply {
  const cure = 'compile with KILN_RECACHE=1 to replace it, and please report this';
  const stderr = asBytes(`kiln: the cached result is not the plain compiler's: ${difference}; ${cure}\n`);
  return { status: 1, stdout: '', stderr };
}
