// What a build asks of the server. Both ends are always the same version of Kiln.
import type { Digest } from '../base/digest.ts';
import type { RootFolders } from '../base/roots.ts';
import type { BuildStep } from './api.ts';
import type { Action } from './model.ts';

/** Records that a step wrote content `digest` to `output`, and which inputs it depended on. */
export interface ActionRecord {
  roots: RootFolders;
  /** The digests of blobs that each list observed inputs. */
  facts: Digest[];
  /** Absolute. */
  output: string;
  digest: Digest;
  /** The key of the step's stored result. */
  key: Digest;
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
  /** For each output: is it up to date, restorable from the store, or in need of its steps? */
  checkUpToDate: { ask: { wanted: Wanted[]; restore: boolean }; answer: Freshness[] };
  step: { ask: Action; answer: Stepped };
  /** Records that these steps made the output (the last one wrote it), and that it passed its checks. */
  markUpToDate: { ask: { wanted: Wanted; actionRecords: ActionRecord[]; cpuMs: number }; answer: boolean };
}

/** How records name the client. */
export const BUILD_TOOL = 'kiln build';
