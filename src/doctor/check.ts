// What a check is given, and what it gives.
import type { Environment } from '../base/files.ts';
import type { Settings } from '../base/settings.ts';
import type { Counts } from '../store/counters.ts';
import type { Build } from './builds.ts';
import type { Candidate } from './compilers.ts';

/** `failed`: something cannot be cached or reached. `warning`: builds work, but gain less than they could. */
export type Status = 'ok' | 'warning' | 'failed';

export interface Finding {
  status: Status;
  message: string;
  cure?: string;
}

export interface Examination {
  env: Environment;
  cwd: string;
  /** Without those that are wrong. */
  settings: Settings & { dir: string };
  counts: Counts;
  /** The environment, then each build folder. */
  builds: Build[];
  compilers: Candidate[];
  /** A folder that is removed afterwards. */
  scratch: string;
  signal: AbortSignal;
}

/** An error that it throws is reported as a failure. */
export type Check = (examination: Examination) => Finding[] | Promise<Finding[]> | AsyncIterable<Finding>;

export const ok = (message: string): Finding => ({ status: 'ok', message });
export const warning = (message: string, cure: string): Finding => ({ status: 'warning', message, cure });
export const failed = (message: string, cure: string): Finding => ({ status: 'failed', message, cure });
