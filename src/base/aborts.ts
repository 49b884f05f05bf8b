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
