// Preprocessed text: the step that makes it, and the key of a step that reads it.
import fs from 'node:fs';
import { digestOfRecord } from '../../base/digest.ts';
import { asBytes } from '../../base/roots.ts';
import { usesFarm } from '../../base/settings.ts';
import { type Scanned, type ScanOptions, scanText } from '../../cxx/scan.ts';
import { outputOf, type Step, type StepKey } from '../../engine/step.ts';
import type { NvccCall, NvccPreprocess } from '../nodes.ts';
import { ofDates } from '../preprocess.ts';
import { enteredSources } from '../source-reads.ts';
import type { NvccDone, NvccFile } from './files.ts';
import { seedNeedsTexts } from './module-id.ts';
import { hasClangHost, type NvccCommand } from './plan.ts';

/** PyTorch's headers make a text of this size, and CUB's or CUTLASS's do not. */
const LARGE_TEXT_BYTES = 8 << 20;

/** Whether a text takes so long to parse that even its first compile should spend CPU time on guesses and parking. */
export const isLargeText = async ({ session }: NvccCall, text: NvccFile): Promise<boolean> =>
  fs.statSync(await session.fileOf(text)).size >= LARGE_TEXT_BYTES;

/** For the preprocessor's text, and for the C++ that the front ends make of it for the host compiler. */
export function scanForNvcc(call: NvccCall, text: Buffer, options: ScanOptions): Scanned {
  const scanned = scanText(call.session.resolver.roots, text, {
    ...options,
    clang: hasClangHost(call),
    readsThisText: true,
    // nvcc spells the paths of its own headers from `TOP`.
    toolkit: asBytes(`${call.env.TOP}/`),
  });
  scanned.tokens.positional ??= scanned.computesWithNames;
  return scanned;
}

/**
 * Settles when the front end that makes the module id has started or has a result, if nvcc runs that before `command`.
 * It finds most errors, so a compile without an idle core reports them before it preprocesses the other passes, as nvcc does.
 */
function frontEndBefore(call: NvccCall, command: NvccCommand): Promise<unknown> | undefined {
  const { session, commands, graph } = call;
  const earlier = commands.slice(0, Math.max(0, commands.indexOf(command)));
  const id = earlier.flatMap(({ makes }) => [...makes.keys()]).find((planned) => planned.endsWith('.module_id'));
  const front = id && graph.makerOf(id);
  if (!front || usesFarm(session.settings)) return undefined;
  return Promise.race([
    graph.startOf(front).promise,
    seedNeedsTexts(call).promise,
    Promise.allSettled([graph.file(id)]),
  ]);
}

export async function preprocess(
  { call, command, omitsUnused }: NvccPreprocess,
  more: Pick<Step, 'extra' | 'explainsWrappers'> = {},
): Promise<NvccDone> {
  const { session, env, hostRuns } = call;
  const [name = ''] = command.makes.values();
  const result = await session.run({
    explainsWrappers: hostRuns.get(command)?.predicts,
    ...{ ...more, name: command.name, argv: command.argv, env, outputs: [name], outputsWithLineMarkers: [name] },
    followsSearchPath: true,
    searchesHeaders: true,
    yieldsTo: frontEndBefore(call, command),
    downstreamSteps: ['cudafe', 'cicc', 'ptxas'].slice(command.name === 'preprocess' ? 0 : 1),
    inspectOutputs(file, { startedAt }) {
      const { tokens, main, reduced, ...scanned } = scanForNvcc(call, file(name).bytes(), {
        startedAt,
        omitsUnused,
      });
      const headers = [{ file: main, system: false }, ...scanned.headers];
      const sourceReads = enteredSources(
        session.resolver,
        headers.map((header) => header.file),
      );
      const notes = { tokens, preprocessed: { headers, declarations: reduced?.declarations } };
      return { notes, sourceReads, roots: tokens.roots, ...ofDates(tokens) };
    },
  });
  return { ...result, outputs: { [name]: { ...outputOf(result, name), ...result.notes, sources: [result.facts] } } };
}

/** The key of a step that reads these files. It holds for their exact lines and paths. */
export function textKey(inputs: Record<string, NvccFile>): StepKey {
  const files = Object.entries(inputs);
  return {
    content: files.map(([name, { tokens, digest }]) => [name, tokens?.digest ?? digest]),
    positions: digestOfRecord(files.map(([, { tokens, digest }]) => tokens?.lines ?? digest)),
    hasStaleLineInfo: files.some(([, { hasStaleLineInfo }]) => hasStaleLineInfo),
    omitted: files.find(([, { omitted }]) => omitted)?.[1].omitted,
    positional: true,
  };
}
