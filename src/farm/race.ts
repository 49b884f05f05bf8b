// A step that the farm is slow with is also started on this machine. The first to finish counts.
import { stopperAfter } from '../base/aborts.ts';

const LOOK_AGAIN_MS = 250;
const LOST = new Error('the step was done elsewhere');

export interface Race<Remote, Local> {
  remote(signal: AbortSignal): Promise<Remote>;
  local(signal: AbortSignal): Promise<Local>;
  /** Asked now and then, until it says yes. */
  startsLocal(): Promise<boolean>;
  /** `remote` has failed after `local` started, which goes on. */
  onRemoteFailure(error: unknown): void;
  signal: AbortSignal;
}

/** The loser has stopped by the time this ends. If `local` ended first, its outcome is passed on as it is. */
export async function race<Remote, Local>(
  entrants: Race<Remote, Local>,
): Promise<{ remote: Remote } | { local: Promise<Local> }> {
  const stopper = stopperAfter(entrants.signal);
  const remote = entrants.remote(stopper.signal);
  let local: Promise<Local> | undefined;
  let timer: NodeJS.Timeout | undefined;
  try {
    return await new Promise((resolve, reject) => {
      const failed = (error: unknown): void => {
        if (!local) reject(error);
        else if (!stopper.signal.aborted) entrants.onRemoteFailure(error);
      };
      remote.then((value) => resolve({ remote: value }), failed);
      timer = setInterval(async () => {
        if (local || !(await entrants.startsLocal()) || local || stopper.signal.aborted) return;
        const started = entrants.local(stopper.signal);
        const ended = (): void => resolve({ local: started });
        local = started;
        started.then(ended, ended);
      }, LOOK_AGAIN_MS);
    });
  } finally {
    clearInterval(timer);
    stopper.abort(LOST);
    await Promise.allSettled([remote, local]);
  }
}
