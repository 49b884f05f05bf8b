// The input and result types of `kiln doctor`'s checks.
import type { Environment } from '../base/files.ts';
import type { Settings } from '../base/settings.ts';
import type { Counts } from '../store/counters.ts';
import type { ConfiguredBuild } from './builds.ts';
import type { CompilerCandidate } from './compilers.ts';

/** `failed`: something cannot be cached or reached. `warning`: builds work, but gain less than they could. */
export type CheckStatus = 'ok' | 'warning' | 'failed';

export interface DoctorFinding {
  status: CheckStatus;
  message: string;
  cure?: string;
}

export type Result = DoctorFinding & { check: string };

export interface Examination {
  env: Environment;
  cwd: string;
  /** Invalid settings are left out. */
  settings: Settings & { dir: string };
  counts: Counts;
  /** The environment, then each build folder. */
  builds: ConfiguredBuild[];
  compilers: CompilerCandidate[];
  /** A folder that is removed afterwards. */
  scratch: string;
  signal: AbortSignal;
}

/** An error that it throws is reported as a failure. */
export type Check = (examination: Examination) => Findings | Promise<Findings>;
type Findings = Iterable<DoctorFinding> | AsyncIterable<DoctorFinding>;

export const ok = (message: string): DoctorFinding => ({ status: 'ok', message });
export const warning = (message: string, cure: string): DoctorFinding => ({ status: 'warning', message, cure });
export const failed = (message: string, cure: string): DoctorFinding => ({ status: 'failed', message, cure });
