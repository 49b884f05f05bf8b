// The release rules and their result: the public types of `checkBinaries`.
import type { Unreadable } from './model.ts';

/** Each rule is the `kiln check` flag of the same name. One that is left out is not checked. */
export interface ReleaseRules {
  /** Every unit has code built for each of these. */
  arch?: readonly string[];
  /** Every unit can load on each of these GPUs. */
  runsOn?: readonly string[];
  /** No needed library matches. */
  forbidLib?: readonly RegExp[];
  /** No imported symbol matches, as it is or demangled. */
  forbidSymbol?: readonly RegExp[];
  /** RUNPATH is exactly this. The empty string means that there is none. */
  runpath?: string;
  /** Every needed library, bar the system's and the driver's, is found through `$ORIGIN`. */
  selfContained?: boolean;
  /** More libraries for `selfContained` to treat as the system's. */
  allowLib?: readonly RegExp[];
  /** In bytes, for each input. */
  maxSize?: number;
  maxRegisters?: number;
  maxSpills?: number;
  noExecStack?: boolean;
}

export interface Finding {
  rule:
    | 'arch'
    | 'runs-on'
    | 'forbid-lib'
    | 'forbid-symbol'
    | 'runpath'
    | 'self-contained'
    | 'max-size'
    | 'max-registers'
    | 'max-spills'
    | 'no-exec-stack';
  /** A member of an archive is `archive(member)`. */
  file: string;
  /** The unit's number in `kiln inspect`, for a rule about one. */
  unit?: number;
  message: string;
}

export interface CheckResult {
  /** Every file was read, and no rule is broken. */
  ok: boolean;
  violations: Finding[];
  /** What a rule that holds depends on, such as a compile at load time. */
  notes: Finding[];
  errors: Unreadable[];
}

export type Findings = Pick<CheckResult, 'violations' | 'notes'>;
