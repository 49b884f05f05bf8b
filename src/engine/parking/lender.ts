// How the main process lends parked processes to the steps of any worker. pool.ts is the lender, and run.ts borrows.
import type { Digest } from '../../base/digest.ts';
import type { Settings } from '../../base/settings.ts';
import type { Prefix } from './prefix.ts';

/** One step's use of parked processes. It has one at a time, and ends with `giveBack` or with its worker. */
export interface Loan {
  id: string;
  /** The process that runs the step. */
  worker: number;
  /** The client, whose quotas bound what may be parked for it. */
  caller: { pid: number } & Pick<Settings, 'jobs' | 'memory'>;
  /** The session's id. */
  call: string;
  /** The template, and all else that a process is started with. */
  key: Digest;
  step: string;
  source: string;
  slot: string;
}

export interface Parent {
  pid: number;
  /** Lets a tracer ask it for a child (native/parking.h). */
  token: string;
  prefix: Prefix;
  /** The digests of the inputs that it has read, besides the text, by name. */
  inputs: Record<string, Digest>;
  /** The id of the session that started it. */
  startedBy: string;
}

export interface Stopped extends Parent {
  /** Its run so far, serialised: only workers read it. */
  history: Uint8Array;
  timeoutMs: number;
}

/** What a step that found no parent knows of whether parking one will pay. */
export interface Prospects {
  /** Where it could park, shortest first. */
  prefixes: Prefix[];
  wasSeenBefore: boolean | undefined;
  onePerRoleAtFirst: boolean | undefined;
  /** Its worker serves no other call. */
  isAlone: boolean;
  isGuess: boolean;
  /** A stop costs time even if the process then goes on by itself. */
  isCostly: boolean;
}

/** A `stale` parent is of no more use. After an `unforkable` one, no process with its key is parked for a while. */
export type Fault = 'stale' | 'unforkable';

export interface Lender {
  /** The parents with the loan's key, the latest used first. */
  parentsFor(loan: Loan): Promise<Parent[]>;
  /** Undefined if that parent has gone. Gives its history only to a worker that asks. */
  borrow(loan: Loan, token: string, withHistory: boolean): Promise<Partial<Pick<Stopped, 'history'>> | undefined>;
  /** Where to park a new process, if that is likely to pay. */
  choosePrefix(loan: Loan, prospects: Prospects): Promise<Prefix | undefined>;
  /** Counts a process against the budget, and lends it to this loan first. False if there is no room, or no process that can fork. */
  keep(loan: Loan, stopped: Stopped | undefined): Promise<boolean>;
  giveBack(loan: Loan, fault?: Fault): void;
}
