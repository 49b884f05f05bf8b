/** Bad usage or input. The message names the file, the place and the cure; the command exits with status 2. */
export class InputError extends Error {
  override readonly name = 'InputError';
}

export function errorMessage(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The system's name for a failure, such as `ENOENT`. */
export function errorCode(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}
