// The messages between the server's main process and a worker. Numbers name requests, locks and steps.
import type { ChildProcess } from 'node:child_process';
import { type BirpcReturn, createBirpc } from 'birpc';
import type { Digest } from '../base/digest.ts';
import type { Environment } from '../base/files.ts';
import type { Settings } from '../base/settings.ts';
import type { Lender } from '../engine/parking/lender.ts';
import type { Coordinator, Declined, Reply, Request, StepJob } from '../engine/types.ts';
import type { Records } from '../record/records.ts';
import type { Message, Work } from './protocol.ts';

export type WorkRequest = Request & Pick<Message, 'question'>;
/** `bytes` answer a typed request. */
export type Outcome = Reply | Declined | { bytes: Uint8Array };

export interface ToWorker {
  /** `markedAt` is the store's, which `kiln stats --zero` moves. */
  serve(id: number, work: Work, request: Omit<WorkRequest, 'signal'>, markedAt: number): Promise<Outcome>;
  /** The client has gone. */
  abort(id: number): void;
  /** The scheduler has admitted the step. Resolves when its processes have ended. */
  runStep(id: number): Promise<void>;
  /** The scheduler needs the step's memory, and will admit it again. */
  stopStep(id: number): void;
  connect(settings: Settings, env: Environment): void;
  /** Answered only to show that the worker does not hang. */
  ping(): void;
  pendingUploads(): number;
  /** The pending uploads to shared caches that answer. */
  uploadsUnderWay(): number;
  spawnersMs(): number;
  /** Gives the number of uploads that were given up. */
  finishUploads(withinMs: number): Promise<number>;
}

export interface ToMain
  extends Pick<Coordinator, 'hasCoreToSpare' | 'expectedCost' | 'recordCost' | 'saveCosts'>,
    Lender,
    Records {
  /** Resolves when the key is locked, until `release`. `client` is the process that the lock is held for. */
  lock(id: number, key: Digest, client: number): Promise<void>;
  /** Resolves after the last `runStep`, or at once if the step is not admitted. */
  schedule(id: number, job: StepJob): Promise<void>;
  stepStarted(id: number, group: number): void;
  /** Ends a lock, or a wait for a lock or for the scheduler. */
  release(id: number): void;
  count(name: string, amount?: number): void;
  /** The request's results are stored and it is recorded. `addedBytes` is the growth of the store since the last one. */
  done(id: number, addedBytes: number): void;
}

/** `events` are the other side's functions that have no answer. */
export function connectTo<Remote extends object, Local extends object>(
  channel: ChildProcess | NodeJS.Process,
  functions: Local,
  events: (keyof Remote)[],
): BirpcReturn<Remote, Local> {
  // Waking the other process costs more than a message does, so those of one turn of the event loop go together.
  const batch: unknown[] = [];
  // A channel that has closed is noticed by the other side's exit.
  const send = (): void => void (channel as ChildProcess).send?.(batch.splice(0), () => {});
  return createBirpc<Remote, Local>(functions, {
    post(message) {
      if (batch.push(message) === 1) process.nextTick(send);
    },
    on: (receive) =>
      void channel.on('message', (messages: unknown[]) => {
        for (const message of messages) receive(message);
      }),
    eventNames: events,
    timeout: -1,
  });
}
