// A step's key: one ordered record, used both to hash and to explain a miss.
import { processorId } from '../base/machine.ts';
import type { Settings } from '../base/settings.ts';
import { displayOf, keyedVariables } from '../inputs/environment.ts';
import type { ConditionalInputs, InputResolver } from '../inputs/facts.ts';
import { UNREADABLE } from '../inputs/file-cache.ts';
import { mappedParts } from '../inputs/prefix-maps.ts';
import { Bypass } from './bypass.ts';
import type { Step, StepKey, StepKeyRecord } from './step.ts';
import type { Context } from './types.ts';

/** Changes whenever a stored result could be wrong, or be read wrongly by this version. */
export const KEY_VERSION = 5;

export function recordOf(
  { resolver: { roots }, conditionalInputs, salt }: Context,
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
    folder: key.positional ? conditionalInputs.folder : undefined,
    salt,
    mapped: mappedParts(key.args ?? step.argv, roots),
  };
}

/** The contents of the files in KILN_EXTRA_FILES. */
export function extraFileContents(resolver: InputResolver, { extra_files }: Settings): string[] {
  return extra_files.map((file) => {
    const content = resolver.valueOf('file', resolver.roots.text.mask(file));
    if (content === UNREADABLE) throw new Bypass('a file cannot be read', file);
    return content;
  });
}

/** The values outside the key that the step's result may turn out to depend on. */
export function conditionalInputsOf({ conditionalInputs, request }: Context, step: Step<unknown>): ConditionalInputs {
  return { ...conditionalInputs, display: displayOf(step.env, request.columns), ...step.key?.conditionalInputs };
}
