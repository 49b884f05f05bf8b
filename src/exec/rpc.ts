// What `kiln exec` asks of the server. Both ends are always the same version of Kiln.
import type { Digest } from '../base/digest.ts';
import type { ByteString } from '../base/roots.ts';
import type { KeyBreakdown } from '../engine/types.ts';
import type { Fact } from '../inputs/facts.ts';
import type { Effect } from './effect.ts';

/** Reasons why a run is not stored. */
export const UNWATCHED = 'the command cannot be watched';
export const INPUT_CHANGED = 'an input changed during the run';

/** What a run left, as the caller hands it over. */
export interface Draft {
  effect: Effect;
  facts: Fact[];
  stdout: ByteString;
  stderr: ByteString;
  /** The folders outside the working folder that relative inputs and outputs lead to. */
  outside: string[];
  /** The path of one of those, or of the working folder, is in an output. */
  namesFolder: boolean;
}

export interface ExecCall {
  /** Tells this call from the others of its process. */
  id: string;
  command: readonly string[];
  /** As the user named them. */
  names: readonly string[];
  /** In the form of `nameOutputs`. */
  outputs: string[];
  /** Absent if the inputs give no key. */
  keyed?: { key: Digest; breakdown: KeyBreakdown } | undefined;
}

/** How the command ended after a miss. */
export interface Ended {
  at: number;
  ms: number;
  status: number;
  notStored: string | undefined;
  /** Holds the `Draft` of a result to store, which may be larger than a request can be. */
  draftFile: string | undefined;
}

export interface Hit {
  stdout: Buffer;
  stderr: Buffer;
  /** The files that were restored, absolute. */
  files: string[];
}

export interface ExecRpc {
  /** The question is a tool and its options. */
  tool: { ask: string[]; answer: { digest: Digest } | { failure: string } };
  restore: { ask: ExecCall; answer: { hit?: Hit } };
  /** Follows each `restore` that missed. `failure` says why the draft was not stored. */
  ran: { ask: { call: ExecCall; ended: Ended }; answer: { failure?: string | undefined } };
}
