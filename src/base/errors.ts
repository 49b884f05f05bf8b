/** Bad usage or input. The message names the file, the place and the cure; the command exits with status 2. */
export class InputError extends Error {
  override readonly name = 'InputError';
}

/** The server's main process has met more work than a quick hit, and passes the request to a worker. */
export class NeedsWorker extends Error {}

export function errorMessage(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The system's name for a failure, such as `ENOENT`. */
export function errorCode(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}

/** What `work` returns, or undefined if it throws. */
export function attempt<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
