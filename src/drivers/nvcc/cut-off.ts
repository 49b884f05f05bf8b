import type { StepResult } from '../../engine/step.ts';
import { type Build, type FrontNotes, frontStep, type NvccFile } from './front.ts';
import type { NvccCommand } from './plan.ts';

export function compileDevice(
  build: Build,
  command: NvccCommand,
  inputs: Record<string, NvccFile>,
): Promise<StepResult<FrontNotes>> {
  return build.session.run(frontStep(build, command, inputs));
}
