// An inactivity timeout: transferred bytes extend the deadline.
import { setMaxListeners } from 'node:events';
import { Fault, type Watch } from './backend.ts';

const TICK_MS = 50;
/** A transfer slower than 32 KiB/s runs out of time, so a server that trickles cannot hold a build. */
const SLOWEST_BYTES_PER_MS = 32.768;

/**
 * Time is counted in ticks of a timer. While this process is busy, say hashing a compiler, an answer
 * may be waiting unread; such a pause counts as two ticks at most, and is not blamed on the cache.
 */
export function withDeadline<T>(limitMs: number, work: (watch: Watch) => Promise<T>): Promise<T> {
  const stopper = new AbortController();
  setMaxListeners(0, stopper.signal);
  let left = limitMs;
  let last = performance.now();
  return new Promise<T>((resolve, reject) => {
    const timer = setInterval(() => {
      const now = performance.now();
      left -= Math.min(now - last, 2 * TICK_MS);
      last = now;
      if (left > 0) return;
      const fault = new Fault('timeout', `no answer within ${limitMs / 1000} s`);
      clearInterval(timer);
      reject(fault);
      stopper.abort(fault);
    }, TICK_MS);
    const moved = (bytes: number): void => {
      left = Math.min(limitMs, left + bytes / SLOWEST_BYTES_PER_MS);
    };
    work({ signal: stopper.signal, moved })
      .finally(() => clearInterval(timer))
      .then(resolve, reject);
  });
}
