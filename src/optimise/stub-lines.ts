// Under host debug information, the lines in the stub reach the object, though no line reaches the device code.
// The stub has lines only where its markers name a source: for each kernel that is not a template. So the cicc that
// writes it keeps its token key, and depends on the lines of just those sources.
import fs from 'node:fs';
import { digestOf } from '../base/digest.ts';
import { bytesIn } from '../base/roots.ts';
import { mainFileOf, namedMarkers } from '../cxx/markers.ts';
import { splitByFile } from '../cxx/pieces.ts';
import { endsInRawString } from '../cxx/tokens.ts';
import type { NvccStep } from '../drivers/nodes.ts';
import type { FrontNotes } from '../drivers/nvcc/files.ts';
import { isStub } from '../drivers/nvcc/stub.ts';
import type { Step, StepResult } from '../engine/step.ts';

type Front = NvccStep<FrontNotes>;

/** The main file's own text, with its markers. What looks like a marker may be part of a raw string. */
function linesOfMainFile(text: string): string {
  const parts = splitByFile(text);
  return parts.some(endsInRawString) ? text : parts[0];
}

/** `node` is keyed on tokens. */
export async function withExactStub(
  node: Front,
  next: (node: Front) => Promise<StepResult<FrontNotes>>,
): Promise<StepResult<FrontNotes>> {
  const { step, call } = node;
  const input = Object.values(step.inputs).find(({ preprocessed }) => preprocessed);
  const stub = step.outputs?.find(isStub);
  if (!input || !stub) return next(node);
  const text = bytesIn(fs.readFileSync(await call.session.fileOf(input)));
  const main = mainFileOf(text);
  const key = {
    ...step.key,
    content: [step.key.content, 'exact stub'],
    conditionalInputs: { ...step.key.conditionalInputs, lines: digestOf(Buffer.from(linesOfMainFile(text), 'latin1')) },
  };
  const inspectOutputs: Step<FrontNotes>['inspectOutputs'] = (file, run, facts) => {
    const inspection = step.inspectOutputs?.(file, run, facts) ?? { notes: { tokens: {}, moduleId: undefined } };
    const sources = [...namedMarkers(bytesIn(file(stub).bytes()))].filter(({ file }) => !file.endsWith(stub));
    return {
      ...inspection,
      uses: [...(inspection.uses ?? []), ...(sources.length > 0 ? ['lines'] : [])],
      positional: Boolean(inspection.positional) || sources.some(({ file }) => file !== main),
    };
  };
  return { ...(await next({ ...node, step: { ...step, key, inspectOutputs } })), hasStaleLineInfo: false };
}
