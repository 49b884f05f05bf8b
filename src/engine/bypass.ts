import { asText, type ByteString } from '../base/roots.ts';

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

/** The driver's plan cannot be run step by step. Unless the driver then runs the command whole, the plain compiler does. */
export class Unsplittable extends Bypass {
  constructor(readonly obstacle: string) {
    super('unfamiliar plan', obstacle);
  }
}

/** A step's tool failed. The plain compiler runs, unless the driver can tell that it would only say the same. */
export class StepFailed extends Bypass {
  constructor(
    readonly step: { name: string; extra?: boolean },
    readonly run: { status: number; stdout: ByteString; stderr: ByteString; cpuMs: number; reused: boolean },
  ) {
    super('the compile failed', `${step.name}: ${asText(run.stderr).slice(0, 300)}`);
  }
}

/** A step that the call can do without, such as one on a guessed input, was not started or not finished. */
export class Withdrawn extends Error {
  override readonly name = 'Withdrawn';
}

/** The failure of a tool that was killed, perhaps for a full disk, is no error in its input, so the plain tool runs. */
export function bypassIfCutShort({ status, stderr }: { status: number; stderr: ByteString }): void {
  if (status > 128 || (status !== 0 && /\bsignal\b|unable to execute command/.test(stderr)))
    throw new Bypass('a tool was killed', asText(stderr).slice(0, 300));
}

/**
 * Starts a call's steps again; those already stored cost nothing. `requireSameLines` rejects stored results whose
 * line numbers come from another version of the source, since a later step is about to print or embed them.
 */
export class Restart extends Error {
  constructor(readonly requireSameLines: boolean) {
    super(requireSameLines ? 'messages need exact positions' : 'a stored file is missing or damaged');
  }
}
