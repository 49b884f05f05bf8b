import { asText } from '../base/roots.ts';

/** Ends a request in favour of the plain compiler. The reason is counted; the detail explains this one case. */
export class Bypass extends Error {
  override readonly name = 'Bypass';

  constructor(
    readonly reason: string,
    readonly detail = '',
  ) {
    super(detail ? `${reason}: ${detail}` : reason);
  }
}

/** A tool that was killed, perhaps for a full disk, says nothing of its input. The plain tool has the last word. */
export function bypassIfCutShort({ status, stderr }: { status: number; stderr: string }): void {
  if (status > 128 || (status !== 0 && /\bsignal\b|unable to execute command/.test(stderr)))
    throw new Bypass('a tool was killed', asText(stderr).slice(0, 300));
}

/**
 * Starts a request's steps again; those already stored cost nothing. `requireSameLines` asks for results
 * made from these very line numbers and paths, as is needed once a step has something to say.
 */
export class Restart extends Error {
  override readonly name = 'Redo';

  constructor(readonly requireSameLines: boolean) {
    super(requireSameLines ? 'messages need exact positions' : 'a stored file is missing or damaged');
  }
}
