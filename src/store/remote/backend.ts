// What every kind of shared cache provides: named byte strings of any size.
import { errorCode, errorMessage } from '../../base/errors.ts';

/** An operation's deadline. The operation must stop when `signal` fires; calling `moved` extends the deadline. */
export interface Watch {
  signal: AbortSignal;
  moved(bytes: number): void;
}

/** Bytes to send, read on demand to bound memory use. */
export interface Payload {
  size: number;
  read(start: number, end: number): Buffer;
}

export type Sink = (piece: Uint8Array) => void;

/** Names are made of letters, digits and slashes. A back end puts them under the prefix `kiln/`. */
export interface Backend {
  /** False when the value, or any part of it, is absent. */
  get(name: string, sink: Sink, watch: Watch): Promise<boolean>;
  /** Also counts as a use, where the cache keeps track of that. */
  has(name: string, watch: Watch): Promise<boolean>;
  put(name: string, payload: Payload, watch: Watch): Promise<void>;
  close(): void;
}

export type FaultKind = 'unreachable' | 'timeout' | 'denied' | 'full' | 'damaged' | 'evicted' | 'unsigned' | 'failed';

export class Fault extends Error {
  override readonly name = 'Fault';

  /** `mayBeAbsent`: S3 denies a read of a missing object to those who may not list the bucket. */
  constructor(
    readonly kind: FaultKind,
    message: string,
    readonly mayBeAbsent = false,
  ) {
    super(message);
  }
}

const SYSTEM_FAULTS: [RegExp, FaultKind][] = [
  [/^(ENOSPC|EDQUOT|EFBIG)$/, 'full'],
  [/^(EACCES|EPERM|EROFS)$/, 'denied'],
  [/^(ECONN\w+|E(HOST|NET)\w+|ENOTFOUND|EAI_AGAIN|EPIPE|ETIMEDOUT|ENOENT|ESTALE|EIO)$/, 'unreachable'],
];

export function asFault(error: unknown): Fault {
  if (error instanceof Fault) return error;
  const code = String(errorCode(error) ?? '');
  return new Fault(SYSTEM_FAULTS.find(([codes]) => codes.test(code))?.[1] ?? 'failed', errorMessage(error) || code);
}

export function payloadOf(bytes: Buffer): Payload {
  return { size: bytes.length, read: (start, end) => bytes.subarray(start, end) };
}

export function* piecesIn(payload: Payload, size: number): Generator<Buffer> {
  for (let at = 0; at < payload.size; at += size) yield payload.read(at, Math.min(at + size, payload.size));
}
