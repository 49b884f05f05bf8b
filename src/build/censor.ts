// A build's result as it is reported: with the secrets in its commands hidden, also where messages repeat them.
import { Censor } from '../engine/record/secrets.ts';
import type { BuildResult } from './api.ts';

export function censored(result: BuildResult): BuildResult {
  const censor = new Censor(process.env);
  const steps = result.steps.map((step) => ({ ...step, command: censor.words(step.command) }));
  return {
    ...result,
    steps: steps.map((step) => ({ ...step, messages: censor.text(step.messages) })),
    failures: result.failures.map((failure) => ({
      ...failure,
      message: censor.text(failure.message),
      errors: failure.errors.map((error) => ({ ...error, message: censor.text(error.message) })),
    })),
  };
}
