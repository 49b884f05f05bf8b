// A step that the farm is slow with is also started on this machine. The first to finish counts.
import { stopperAfter } from '../../base/aborts.ts';

const LOOK_AGAIN_MS = 250;
const LOST = new Error('the step was done elsewhere');

export interface Race<Far, Near> {
  far(signal: AbortSignal): Promise<Far>;
  near(signal: AbortSignal): Promise<Near>;
  /** Asked now and then, until it says yes. */
  startsNear(): boolean;
  /** `far` has failed after `near` started, which goes on. */
  onFarFailure(error: unknown): void;
  signal: AbortSignal;
}

/** The loser has stopped by the time this ends. If `near` ended first, its outcome is passed on as it is. */
export async function race<Far, Near>(entrants: Race<Far, Near>): Promise<{ far: Far } | { near: Promise<Near> }> {
  const stopper = stopperAfter(entrants.signal);
  const far = entrants.far(stopper.signal);
  let near: Promise<Near> | undefined;
  let timer: NodeJS.Timeout | undefined;
  try {
    return await new Promise((resolve, reject) => {
      const failed = (error: unknown): void => {
        if (!near) reject(error);
        else if (!stopper.signal.aborted) entrants.onFarFailure(error);
      };
      far.then((value) => resolve({ far: value }), failed);
      timer = setInterval(() => {
        if (near || !entrants.startsNear()) return;
        const started = entrants.near(stopper.signal);
        const ended = (): void => resolve({ near: started });
        near = started;
        started.then(ended, ended);
      }, LOOK_AGAIN_MS);
    });
  } finally {
    clearInterval(timer);
    stopper.abort(LOST);
    await Promise.allSettled([far, near]);
  }
}
