// Starts a step before one of its inputs exists, on a guess at that input. The result is used only if the real
// input has the guess's bytes, so a wrong guess costs time on an idle core and nothing else.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Artifact } from '../../engine/artifact.ts';
import { StepFailed, Withdrawn } from '../../engine/bypass.ts';
import type { Session } from '../../engine/session.ts';
import type { Scheduling, StepResult } from '../../engine/step.ts';

export interface LateInput<File extends Artifact, Notes> {
  name: string;
  actual: Promise<File>;
  /** It may never settle. A placeholder is sure to be wrong. Without `onWrong`, a front end only parses its headers on one. */
  guess: Promise<{ file: File; isPlaceholder?: boolean }>;
  /** Is given the result for a wrong guess, if that run ended in time. */
  onWrong?: ((result: StepResult<Notes>, guessed: File, actual: File) => Promise<void>) | undefined;
}

/** A run on a wrong guess may go on for this share of the time that it has had. */
const GRACE = 0.2;
const RETRY_AFTER_MS = [50, 250, 1000];

/** One of the call's own short steps may hold the idle core just when it is asked for. */
async function onIdleCore<Notes>(
  session: Session,
  run: (onStart: () => void) => Promise<StepResult<Notes>>,
  until: Promise<unknown>,
): Promise<StepResult<Notes>> {
  let hasStarted = false;
  const onStart = (): void => {
    hasStarted = true;
  };
  for (let attempt = 0; ; attempt++) {
    try {
      return await run(onStart);
    } catch (error) {
      const ms = RETRY_AFTER_MS[attempt];
      if (!(error instanceof Withdrawn) || hasStarted || !ms || !session.isAlone) throw error;
      if (await Promise.race([until.then(() => true), sleep(ms, false, { ref: false })])) throw error;
    }
  }
}

export async function runOnGuess<File extends Artifact, Notes>(
  session: Session,
  input: LateInput<File, Notes>,
  run: (file: File, scheduling?: Scheduling) => Promise<StepResult<Notes>>,
): Promise<StepResult<Notes>> {
  const guess = await Promise.race([input.actual.then(() => undefined), input.guess.catch(() => undefined)]);
  if (!guess) return run(await input.actual);
  const startedAt = Date.now();
  const wrong = new AbortController();
  if (guess.isPlaceholder && !input.onWrong) wrong.abort();
  const guessed = { input: input.name, isWrong: wrong.signal, isPlaceholder: guess.isPlaceholder };
  const running = onIdleCore(session, (onStart) => run(guess.file, { guess: guessed, onStart }), input.actual);
  const early = running.catch(() => undefined);
  input.actual.catch(() => wrong.abort());
  const actual = await input.actual;
  if (actual.digest === guess.file.digest) {
    const result = await running.catch((error) => (error instanceof StepFailed ? Promise.reject(error) : undefined));
    if (result) return session.use(result);
  } else {
    if (input.onWrong) await Promise.race([early, sleep(GRACE * (Date.now() - startedAt), undefined, { ref: false })]);
    wrong.abort();
    const result = await early;
    if (result) await input.onWrong?.(result, guess.file, actual);
  }
  return run(actual);
}
