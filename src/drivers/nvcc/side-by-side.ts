// cicc waits for cudafe++ only to get the module id, which cudafe++ writes last, and the host compile waits for
// cicc only to get its stub. So cicc starts beside cudafe++, with the id of the source's last compile or with a
// placeholder. If that was wrong, its stub with the real id put in is a guess at the real stub.
import fs from 'node:fs';
import { LRUCache } from 'lru-cache';
import { never } from '../../base/aborts.ts';
import type { Digest } from '../../base/digest.ts';
import { memoized } from '../../base/memoize.ts';
import { type ByteString, bytesIn } from '../../base/roots.ts';
import { usesFarm } from '../../base/settings.ts';
import type { Artifact } from '../../engine/artifact.ts';
import type { StepResult } from '../../engine/step.ts';
import { runOnGuess } from '../guess.ts';
import {
  type Announcement,
  type FrontNotes,
  frontStep,
  linksDeviceCode,
  type NvccCompile,
  type NvccFile,
  tokensOfGenerated,
  withModuleId,
} from './front.ts';
import type { NvccCommand } from './plan.ts';
import { runWithSharedId } from './shared-id.ts';

const PLACEHOLDER = '_0a1b2c3d_4_k_cu_4e5f6a7b' as ByteString;
/** The names that are made from the id. A mangled name gives each with its length. */
const NAME_PREFIXES = ['_INTERNAL', '_GLOBAL__N_'];

const lastIds = new LRUCache<string, ByteString>({ max: 4096 });

function announcement<T>(): Announcement<T> {
  let make: (value: T) => void = () => {};
  const made = new Promise<T>((resolve) => {
    make = resolve;
  });
  return { made, make };
}

export function newForesight(): NvccCompile['foresight'] {
  const [starts, guesses] = [new Map<string, Announcement<void>>(), new Map<string, Announcement<NvccFile>>()];
  return {
    startOf: (planned) => memoized(starts, planned, announcement<void>),
    guessAt: (planned) => memoized(guesses, planned, announcement<NvccFile>),
  };
}

export function withOtherId(text: string, from: string, to: string): ByteString {
  const mangled = (prefix: string, id: string): string => `${prefix.length + id.length}${prefix}${id}`;
  const pairs = [...NAME_PREFIXES.map((prefix) => [mangled(prefix, from), mangled(prefix, to)]), [from, to]];
  return pairs.reduce((changed, [old = '', fresh = '']) => changed.replaceAll(old, () => fresh), text) as ByteString;
}

const moduleIdIn = (files: NvccCommand['reads']): [planned: string, name: string] | undefined =>
  [...files].find(([planned]) => planned.endsWith('.module_id'));

export function runCudafe(
  build: NvccCompile,
  command: NvccCommand,
  inputs: Record<string, NvccFile>,
): Promise<StepResult<FrontNotes>> {
  const [planned = ''] = moduleIdIn(command.makes) ?? [];
  const onStart = build.foresight.startOf(planned).make;
  return withModuleId(build, command, (identity) =>
    runWithSharedId(build.session, { ...frontStep(build, command, inputs, identity), onStart }),
  );
}

/**
 * Settles when the cudafe++ that nvcc runs before `command` has started or has a result. It finds most errors, so
 * on one core a lone compile reports them before it preprocesses for the device, as nvcc does.
 */
export function cudafeBefore(
  { session, commands, graph, foresight }: NvccCompile,
  command: NvccCommand,
): Promise<unknown> | undefined {
  const cudafe = commands.slice(0, commands.indexOf(command)).find(({ role }) => role === 'cudafe');
  const [planned] = (cudafe && moduleIdIn(cudafe.makes)) ?? [];
  // cudafe++ may wait for the device's text, to seed the module id of relocatable code.
  if (!planned || !session.isAlone || usesFarm(session.settings) || linksDeviceCode(commands)) return undefined;
  return Promise.race([foresight.startOf(planned).made, Promise.allSettled([graph.file(planned)])]);
}

/** The inputs of a cicc command but for the module id. */
export function textInputs({ graph }: NvccCompile, { reads }: NvccCommand): Promise<Record<string, NvccFile>> {
  return graph.inputs([...reads].filter(([planned]) => planned !== moduleIdIn(reads)?.[0]));
}

/**
 * The stub holds only signatures, as the object's symbols do. But the front end's bitcode follows the source statement
 * by statement and names every variable, and `-show-src` copies source lines into the PTX.
 */
const makesOnlyCode = ({ argv }: NvccCommand): boolean => !argv.some((arg) => /^--?(emit-llvm-bc|show-src)$/.test(arg));

/** `before` names steps that wait for this one besides the usual. */
export async function runCicc(
  build: NvccCompile,
  command: NvccCommand,
  before: string[] = [],
): Promise<StepResult<FrontNotes>> {
  const { session, graph, foresight } = build;
  const texts = await textInputs(build, command);
  const stepFor = (inputs: Record<string, NvccFile>, identity?: Digest): ReturnType<typeof frontStep> => {
    const step = frontStep(build, command, { ...inputs, ...texts }, identity);
    return { ...step, generatesCode: makesOnlyCode(command), before: [...before, ...(step.before ?? [])] };
  };
  const [planned, name] = moduleIdIn(command.reads) ?? [];
  if (!planned || !name)
    return withModuleId(build, command, (identity) => runWithSharedId(session, stepFor({}, identity)));
  const read = async (file: Artifact): Promise<ByteString> => bytesIn(fs.readFileSync(await session.fileOf(file)));
  const unit = JSON.stringify([session.request.cwd, command.argv, build.output]);
  const last = lastIds.get(unit);
  const actual = graph.file(planned);
  const started = session.settings.park ? foresight.startOf(planned).made : never();
  const guess = started.then(() => ({ file: session.artifactFrom(last ?? PLACEHOLDER), isPlaceholder: !last }));
  const onWrong = async (
    { outputs, hasStaleLineInfo }: StepResult<FrontNotes>,
    guessed: Artifact,
    real: Artifact,
  ): Promise<void> => {
    const [plannedStub = '', stubName = ''] = [...command.makes].find(([path]) => path.endsWith('.stub.c')) ?? [];
    const stub = outputs[stubName];
    if (!stub) return;
    const text = withOtherId(await read(stub), await read(guessed), await read(real));
    const tokens = tokensOfGenerated(build, Buffer.from(text, 'latin1'));
    foresight.guessAt(plannedStub).make({ ...session.artifactFrom(text), tokens, hasStaleLineInfo });
  };
  const input = { name, actual, guess, onWrong };
  const result = await runOnGuess(session, input, (id) => stepFor({ [name]: id }));
  if (session.settings.park) lastIds.set(unit, await read(await actual));
  return result;
}
