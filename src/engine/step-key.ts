// A step's key: one ordered record, used both to hash and to explain a miss.
import { type Digest, digestOfRecord } from '../base/digest.ts';
import { displayOf, keyedVariables } from './environment.ts';
import type { Givens } from './facts.ts';
import { processorId } from './machine.ts';
import type { Context } from './session.ts';
import type { Step, StepKey } from './step.ts';

/** Changes whenever a stored result could be read wrongly by this version. */
export const KEY_VERSION = 1;

/** Hashed as it stands, so the order of its fields is part of the store's format. */
export interface StepKeyRecord {
  version: number;
  role: string | undefined;
  args: string[];
  variables: string[];
  content: unknown;
  outputs: string[] | undefined;
  processor: string | undefined;
  folder: string | undefined;
  salt: unknown;
}

export function recordOf(
  { world: { roots }, givens, salt }: Context,
  step: Step<unknown>,
  key: StepKey,
): StepKeyRecord {
  const args = (key.args ?? step.argv).map((arg) => roots.text.mask(arg));
  return {
    version: KEY_VERSION,
    role: step.name.split(' ')[0],
    args,
    variables: keyedVariables(step.env, roots, false),
    content: key.content ?? Object.entries(step.inputs ?? {}).map(([name, { digest }]) => [name, digest]),
    outputs: step.outputs,
    processor: args.some((arg) => arg.endsWith('=native')) ? processorId() : undefined,
    // Debug information names the working folder.
    folder: key.positional ? givens.folder : undefined,
    salt,
  };
}

export function keyOf(context: Context, step: Step<unknown>, key: StepKey): Digest {
  return digestOfRecord(recordOf(context, step, key));
}

/** The values outside the key that the step's result may turn out to depend on. */
export function givensOf({ givens, request }: Context, step: Step<unknown>): Givens {
  return { ...givens, display: displayOf(step.env, request.columns), ...step.key?.givens };
}
