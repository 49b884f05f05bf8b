// What a build asks of the server, as JSON. Both ends are always the same version of Kiln.
import type { Digest } from '../base/digest.ts';
import type { RootFolders } from '../base/roots.ts';
import type { BuildStep } from './api.ts';
import type { Action } from './model.ts';

/** Proof that a step made `digest` at `output`, and of all that it depended on. */
export interface ActionRecord {
  roots: RootFolders;
  /** Blobs, each a list of facts. */
  facts: Digest[];
  /** Absolute. */
  output: string;
  digest: Digest;
  /** Of the step's stored result, if it may have one. */
  key?: Digest | undefined;
}

export interface Wanted {
  /** A digest of everything in the plan that bears on the output. */
  plan: Digest;
  /** Absolute. */
  output: string;
  /** The outputs that it links, which come earlier in the list. */
  needs: string[];
}

export type Freshness = 'unchanged' | 'restored' | 'stale';

export interface Stepped extends Pick<BuildStep, 'where' | 'sentBytes' | 'receivedBytes'> {
  status: number;
  messages: string;
  cached: boolean;
  cpuMs?: number | undefined;
  actionRecord?: ActionRecord | undefined;
}

export interface BuildRpc {
  /** Which outputs need no step at all? */
  checkUpToDate: { ask: { wanted: Wanted[]; restore: boolean }; answer: Freshness[] };
  step: { ask: Action; answer: Stepped };
  /** These steps, the last of which made this output, and it passed its checks. */
  markUpToDate: { ask: { wanted: Wanted; actionRecords: ActionRecord[]; cpuMs: number }; answer: boolean };
}

/** How records name the client. */
export const BUILD_TOOL = 'kiln build';
