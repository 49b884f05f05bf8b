import os from 'node:os';

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

/** Lets `work` tidy up when the user interrupts it, then exits as the signal would have. A second signal ends it at once. */
export async function interruptibly(work: (signal: AbortSignal) => Promise<void>): Promise<void> {
  const stopper = new AbortController();
  const stopListening = (): void => {
    for (const name of SIGNALS) process.off(name, stop);
  };
  const stop = (name: NodeJS.Signals): void => {
    stopListening();
    stopper.abort(name);
  };
  for (const name of SIGNALS) process.on(name, stop);
  try {
    await work(stopper.signal);
  } catch (error) {
    if (!stopper.signal.aborted) throw error;
  } finally {
    stopListening();
  }
  if (stopper.signal.aborted) process.exitCode = 128 + os.constants.signals[stopper.signal.reason as NodeJS.Signals];
}
