// The client of one build farm: uploads an action's inputs, executes it, and downloads its outputs.
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { stopperAfter } from '../base/aborts.ts';
import { Fault, type Sink } from '../store/remote/backend.ts';
import { Breaker } from '../store/remote/breaker.ts';
import { redactedFault } from '../store/remote/configure.ts';
import { withDeadline } from '../store/remote/deadline.ts';
import { type Blob, Cas, ChangedMeanwhile } from '../store/remote/reapi/cas.ts';
import { type Capabilities, Channel, CODE, type RpcCall, refusedWith } from '../store/remote/reapi/channel.ts';
import type { ActionResult, BlobId } from '../store/remote/reapi/messages.ts';
import { BlobUploads } from './blob-uploads.ts';
import { actionOf } from './messages.ts';
import { executeAction, isTransient } from './operation.ts';
import { REPORT, type RemoteAction } from './remote-action.ts';
import type { FarmSettings } from './settings.ts';

/** The request metadata and progress of one step's remote execution. */
export interface RemoteRun {
  about: NonNullable<RpcCall['about']>;
  /** Updated during the run: whether the action is waiting for a worker, and the blob bytes transferred. */
  queued: boolean;
  sentBytes: number;
  receivedBytes: number;
}

export interface Returned {
  worker: string;
  exitCode: number;
  stdout: Buffer;
  stderr: Buffer;
  report: Buffer;
  /** The outputs that were made, by their path in the action. */
  files: Map<string, string>;
}

const ATTEMPTS = 3;
const LONGEST_PAUSE_MS = 10_000;
const MAX_TEXT_BYTES = 32 << 20;

export class Farm {
  readonly breaker: Breaker;
  readonly #channel: Channel;
  readonly #cas: Cas;
  readonly #uploads = new BlobUploads();

  constructor(readonly executor: FarmSettings) {
    this.#channel = new Channel(executor.location);
    this.#cas = new Cas(this.#channel);
    const answers = (): Promise<boolean> => this.check().then(Boolean, () => false);
    this.breaker = new Breaker(executor.timeoutMs, answers, () => {});
  }

  /** Throws a `Fault` unless the server answers and runs actions. */
  check(): Promise<Capabilities> {
    return withDeadline(this.executor.timeoutMs, (watch) => this.#capabilities(watch, true)).catch((error) =>
      this.#fail(error),
    );
  }

  /** `fresh` returns a new local path for each output. Retries transient faults, then throws a `Fault`. */
  async run(
    remoteAction: RemoteAction,
    remoteRun: RemoteRun,
    signal: AbortSignal,
    fresh: () => string,
  ): Promise<Returned> {
    for (let attempt = 1; ; attempt++) {
      try {
        const result = await this.#execute(remoteAction, remoteRun, signal);
        return await this.#fetch(result, remoteAction, remoteRun, signal, fresh);
      } catch (error) {
        const retryable = isTransient(error) || refusedWith(error, CODE.FAILED_PRECONDITION, CODE.NOT_FOUND);
        if (!retryable || attempt === ATTEMPTS || error.retryAfterMs > LONGEST_PAUSE_MS || this.breaker.open)
          this.#fail(error);
        const pause = Math.max(error.retryAfterMs, 100 * 2 ** attempt * (0.5 + Math.random()));
        await sleep(pause, undefined, { signal }).catch((aborted) => this.#fail(aborted));
      }
    }
  }

  close(): void {
    this.breaker.close();
    this.#channel.close();
  }

  #fail(error: unknown): never {
    if (error instanceof ChangedMeanwhile) throw error;
    const fault = redactedFault(error, this.executor.location, 300);
    // After a timeout the connection may be dead, and every later call on it would time out too. Reconnect.
    if (fault.kind === 'timeout') this.#channel.close();
    throw fault;
  }

  async #capabilities(call: RpcCall, afresh = false): Promise<Capabilities> {
    const capabilities = await this.#channel.capabilities(call, afresh);
    if (!capabilities.executes) throw new Fault('failed', 'it does not run actions with SHA-256 digests');
    return capabilities;
  }

  #watched<T>({ about }: RemoteRun, signal: AbortSignal, work: (call: RpcCall) => Promise<T>): Promise<T> {
    return withDeadline(this.executor.timeoutMs, (watch) => {
      // When one transfer fails, abort the concurrent ones too.
      const stopper = stopperAfter(signal, watch.signal);
      return work({ signal: stopper.signal, moved: watch.moved, about }).finally(() => stopper.abort());
    });
  }

  async #execute(remoteAction: RemoteAction, remoteRun: RemoteRun, signal: AbortSignal): Promise<ActionResult> {
    const { minor } = await this.#watched(remoteRun, signal, (call) => this.#capabilities(call));
    const { id, blobs } = actionOf(remoteAction, this.executor.platform, minor);
    remoteRun.about.actionId = id.hash;
    const send = async (some: Blob[], call: RpcCall): Promise<void> => {
      const ids = some.map((blob) => blob.id);
      const missing = await this.#cas.missing(ids, call);
      const unsent = some.filter((blob) => missing.has(blob.id.hash));
      await this.#cas.write(unsent, call);
      remoteRun.sentBytes += unsent.reduce((sum, blob) => sum + blob.id.sizeBytes, 0);
    };
    await this.#uploads.ensure(blobs, (some) => this.#watched(remoteRun, signal, (call) => send(some, call)), signal);
    const { about } = remoteRun;
    // The action counts as queued until the server reports another stage.
    remoteRun.queued = true;
    return executeAction(this.#channel, id, { signal, about, moved: () => {} }, remoteRun).catch((error) => {
      // Servers report an evicted blob in different ways, so after any error ask again which blobs are missing.
      this.#uploads.forget(blobs);
      throw error;
    });
  }

  async #fetch(
    result: ActionResult,
    remoteAction: RemoteAction,
    remoteRun: RemoteRun,
    signal: AbortSignal,
    fresh: () => string,
  ): Promise<Returned> {
    const wanted: [BlobId, Sink][] = [];
    const text = (id: BlobId | null | undefined, inline?: Buffer): Uint8Array[] => {
      const pieces: Uint8Array[] = inline?.length ? [inline] : [];
      if (id && id.sizeBytes > MAX_TEXT_BYTES) throw new Fault('failed', 'a step printed more than 32 MiB');
      if (id && pieces.length === 0) wanted.push([id, (piece) => pieces.push(piece)]);
      return pieces;
    };
    const outputs = new Map(result.outputFiles.map((output) => [output.path, output]));
    const stdout = text(result.stdoutDigest, result.stdoutRaw);
    const stderr = text(result.stderrDigest, result.stderrRaw);
    const report = text(outputs.get(REPORT)?.digest);
    const files = new Map<string, string>();
    for (const name of remoteAction.outputs.keys()) {
      const { digest, isExecutable } = outputs.get(name) ?? {};
      if (!digest) continue;
      const file = fresh();
      fs.writeFileSync(file, '', { mode: isExecutable ? 0o755 : 0o644 });
      files.set(name, file);
      wanted.push([digest, (piece) => fs.appendFileSync(file, piece)]);
    }
    await this.#watched(remoteRun, signal, (call) => this.#cas.read(wanted, call));
    for (const [{ hash, sizeBytes }] of wanted) {
      // The server has these outputs, so a later step that reads them need not upload them.
      this.#uploads.arrived(hash);
      remoteRun.receivedBytes += sizeBytes;
    }
    return {
      worker: result.executionMetadata?.worker.slice(0, 200) || this.executor.location.label,
      exitCode: result.exitCode,
      stdout: Buffer.concat(stdout),
      stderr: Buffer.concat(stderr),
      report: Buffer.concat(report),
      files,
    };
  }
}
