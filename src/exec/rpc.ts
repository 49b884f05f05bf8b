// What `kiln exec` asks of the server, as JSON. Both ends are always the same version of Kiln.
import type { Digest } from '../base/digest.ts';
import type { ByteString } from '../base/roots.ts';
import type { KeyBreakdown } from '../engine/types.ts';
import type { Fact } from '../inputs/facts.ts';
import type { Effect } from './effect.ts';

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
  /** It is the work of a Python `Step`, so a hit lists its files in the place of messages. */
  isStep?: boolean;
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

/**
 * `tool`: standard output is the tool's digest; with a status other than 0, standard error says why there is none.
 * `restore`: status 0 is a hit, with the command's messages; after a miss, standard output is the path of native/watch.c's program.
 * `ran`: standard output says why storing failed, if it did.
 */
export type Question =
  { ask: 'tool'; argv: string[] } | { ask: 'restore'; call: ExecCall } | { ask: 'ran'; call: ExecCall; ended: Ended };
