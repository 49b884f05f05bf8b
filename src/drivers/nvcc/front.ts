// The front ends that read preprocessed text: cudafe++ and cicc.
import path from 'node:path';
import { asBytes, bytesIn, type RootName } from '../../base/roots.ts';
import { seesMoreThanTokens } from '../../command/harmless-options.ts';
import { valuesOf } from '../../command/options.ts';
import type { Tokens } from '../../cxx/tokens.ts';
import { Unsplittable } from '../../engine/bypass.ts';
import type { StepResult } from '../../engine/step.ts';
import { made, type NvccCall, type NvccStep, type NvccTool, runNode, runStep } from '../nodes.ts';
import { type FrontNotes, type NvccDone, type NvccFile, sourcesOf } from './files.ts';
import { type Seed, withSeed } from './module-id.ts';
import type { NvccCommand } from './plan.ts';
import { isStub, withoutCountedName } from './stub.ts';
import { scanForNvcc, textKey } from './text.ts';
import { COMPARED_TOOLKITS } from './toolkit.ts';

/** Keeps a revoked toolkit from its earlier results, which a parked process may have made. */
const NEVER_PARKED = '(never parked)';
const MARKED = /\.cudafe1\.(cpp|stub\.c)$/;
/** cicc writes these, and nothing reads them. */
export const UNUSED = /\.cudafe1\.(c|gpu)$/;

/** As `PWD`, it names the working folder without its path. Bazel sets it. */
export const ANY_FOLDER = '/proc/self/cwd';

/** Whether an output is packed IR, which varies with the source's path and cannot be searched for it. */
export const isPacked = ({ argv }: NvccCommand): boolean =>
  argv.some((arg) => /^(-olto|-lto|--emit-optix-ir)$/.test(arg));

/** In the bitcode of Kiln's own split, a path reaches the PTX only through line tables. */
const hasLinesInBitcode = ({ argv }: NvccCommand): boolean =>
  argv.includes('--emit-llvm-bc') && !argv.includes('--no-line-numbers');

/** Whether cicc is given `-lineinfo` or `-G`, whole or in halves. */
export const writesLineTables = (argv: readonly string[]): boolean =>
  argv.some((arg) => /^(--?generate-line-info|-g)$/.test(arg));

/** Under `-G` the PTX holds the source's and the working folder's paths as lists of numbers. */
export const describesDeviceCode = ({ role, argv }: NvccCommand): boolean => role === 'cicc' && argv.includes('-g');

/**
 * The stub holds only signatures, as the object's symbols do. But the front end's bitcode follows the source statement
 * by statement and names every variable, and `-show-src` copies source lines into the PTX.
 */
const makesOnlyCode = ({ role, argv }: NvccCommand): boolean =>
  role === 'cicc' && !argv.some((arg) => /^--?(emit-llvm-bc|show-src)$/.test(arg));

export const stepsAfter = ({ role, name }: NvccCommand): string[] =>
  role === 'cudafe' ? ['cicc', 'ptxas'] : [name.replace('cicc compute', 'ptxas sm'), 'host'];

/** For the C++ that cudafe++ and cicc write. */
export function tokensOfGenerated(call: NvccCall, name: string, text: Buffer): Tokens {
  const scan = (bytes: Buffer): Tokens => scanForNvcc(call, bytes, { dropSwitchedOff: true }).tokens;
  const tokens = scan(text);
  if (!isStub(name)) return tokens;
  // The counted name is like a line number: only debug information and messages show it, and `lines` keeps it.
  return { ...tokens, digest: scan(Buffer.from(withoutCountedName(bytesIn(text)), 'latin1')).digest };
}

/** Whether the sources' times are known to reach the output only through the line tables that ptxas writes. */
export const hasKnownFileTimes = ({ toolkit }: NvccCall): boolean => COMPARED_TOOLKITS.includes(toolkit);

export function sourceOf({ role, argv }: NvccCommand): string {
  const [source] = valuesOf(argv, '--orig_src_path_name');
  if (source === undefined) throw new Unsplittable(`${role} names no source`);
  return source;
}

function frontStep(
  { call, command, exposure, scheduling, env = call.env, hasComparedLineTables }: NvccTool,
  inputs: Record<string, NvccFile>,
  seed: Seed | undefined,
): NvccStep<FrontNotes>['step'] {
  const { session, layout } = call;
  const { roots } = session.resolver;
  const { name, argv, makes } = command;
  const wanted = (planned: string): boolean =>
    !planned.endsWith('.module_id') || call.commands.some(({ reads }) => reads.has(planned));
  const outputs = [...makes]
    .filter(([planned, local]) => wanted(planned) && !UNUSED.test(local))
    .map(([, local]) => local);
  const idName = seed && path.basename(valuesOf(argv, '--module_id_file_name')[0] ?? '');
  const text = Object.keys(inputs).find((local) => local.endsWith('.ii'));
  const hidesPaths = isPacked(command);
  const hasLineTables = seesMoreThanTokens(exposure) !== undefined;
  const isOfUnknownForm =
    !hasKnownFileTimes(call) && !hasComparedLineTables && (writesLineTables(argv) || Boolean(exposure.unknown));
  return {
    ...{ name, argv: argv.toSpliced(1, 0, ...(seed?.args ?? [])), env, inputs, outputs },
    // The bitcode names its source, and the PTX that is made from it does not.
    outputsWithLineMarkers: outputs.filter((local) => MARKED.test(local) || (local.endsWith('.bc') && !hidesPaths)),
    ignoredOutputs: [...makes.values()],
    // The source's time only seeds the module id.
    statsForExistence: true,
    stamps: isOfUnknownForm,
    generatesCode: makesOnlyCode(command),
    remoteInputs: { sources: hasLineTables ? sourcesOf(inputs) : undefined },
    downstreamSteps: stepsAfter(command),
    ...scheduling,
    // Run alone, cicc's front end ends with 0 after errors in the source.
    failsWith: /^\d+ errors? detected in the compilation of /m,
    key: {
      ...textKey(inputs),
      args: call.newToolkit?.isRevoked ? [...argv, NEVER_PARKED] : argv,
      conditionalInputs: { unit: seed?.unit ?? '' },
    },
    inspectOutputs(file) {
      const id = idName && outputs.includes(idName) ? file(idName).bytes().toString('latin1') : '';
      // Where the id is not written out, as with -ptx, the seed shows in the output if it was used.
      const [, number] = seed?.args ?? [];
      const shows = (local: string): boolean => file(local).holds([Number(number).toString(16)]);
      const seeded = id
        ? seed?.suffix.test(id)
        : !number || hidesPaths || hasLinesInBitcode(command) || outputs.some(shows);
      const pin = number && seeded ? [`-frandom-seed=${number}`] : [];
      const moduleId = seed && { text: id, seeded: Boolean(seeded), pin, source: sourceOf(command) };
      const generated = outputs.filter((local) => MARKED.test(local));
      const tokens = Object.fromEntries(
        generated.map((local) => [local, tokensOfGenerated(call, local, file(local).bytes())]),
      );
      // Line tables take their paths from the text's line markers and from PWD.
      const folders = env.PWD === ANY_FOLDER ? [] : roots.within(asBytes(`${session.request.cwd} ${layout.folder}`));
      const rootsInLines = (): RootName[] =>
        roots.list.flatMap(([root, folder]) =>
          !text || folders.includes(root) || file(text).holds([folder]) ? root : [],
        );
      return {
        notes: { tokens, moduleId },
        uses: moduleId?.seeded ? ['unit'] : [],
        roots: hidesPaths || call.exposure.unknown ? roots.names : isOfUnknownForm ? rootsInLines() : [],
        mentions: hasLinesInBitcode(command) || describesDeviceCode(command) ? rootsInLines() : [],
        // The front end names some local variables after their line.
        positional: outputs.some((local) => file(local).holds(['__cuda_local_var_'])),
      };
    },
  };
}

export async function runFront(tool: NvccTool): Promise<StepResult<FrontNotes>> {
  const inputs = await made(tool.inputs);
  return withSeed(tool.call, tool.command, sourceOf(tool.command), (seed) =>
    runNode(
      'front-end step',
      { ...tool, step: frontStep(tool, inputs, seed), isSeededByText: seed?.followsText },
      runStep,
    ),
  );
}

export function frontDone(result: StepResult<FrontNotes>): NvccDone {
  const { notes, hasStaleLineInfo } = result;
  const outputs = Object.entries(result.outputs).map(([name, output]): [string, NvccFile] => {
    const tokens = notes.tokens[name];
    return [name, tokens ? { ...output, tokens, hasStaleLineInfo } : output];
  });
  return { ...result, outputs: Object.fromEntries(outputs), moduleId: notes.moduleId };
}
