import { setMaxListeners } from 'node:events';

/** Waits for a promise to settle either way. Rejects only when the signal fires. */
export function settledOrAborted(promise: Promise<unknown>, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const abort = (): void => reject(signal.reason);
    const done = (): void => {
      signal.removeEventListener('abort', abort);
      resolve();
    };
    signal.addEventListener('abort', abort);
    promise.then(done, done);
  });
}

/** The reason for aborting a controller whose work has ended. Node's default reason is costly to make. */
export const WORK_ENDED = new Error('the work has ended');

/** A controller that aborts when any source does. Abort it when the work ends, to remove its listeners from them. */
export function stopperAfter(...sources: AbortSignal[]): AbortController {
  const stopper = new AbortController();
  setMaxListeners(0, stopper.signal);
  for (const source of sources) {
    if (source.aborted) stopper.abort(source.reason);
    source.addEventListener('abort', () => stopper.abort(source.reason), { signal: stopper.signal });
  }
  return stopper;
}

/** Calls `stop` if the signal fires before `work` has settled, and then rejects once it has. */
export async function stoppedBy<T>(signal: AbortSignal, stop: () => void, work: Promise<T>): Promise<T> {
  if (signal.aborted) stop();
  signal.addEventListener('abort', stop);
  return work.finally(() => {
    signal.removeEventListener('abort', stop);
    signal.throwIfAborted();
  });
}

/** A fresh promise each time: a shared one would keep every callback that was ever attached to it. */
export const never = (): Promise<never> => new Promise(() => {});

export interface Deferred<T> {
  promise: Promise<T>;
  resolve(value: T): void;
}

export function deferred<T>(): Deferred<T> {
  let resolve: (value: T) => void = () => {};
  const promise = new Promise<T>((settle) => {
    resolve = settle;
  });
  return { promise, resolve };
}
