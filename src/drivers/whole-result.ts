// A request's result as one stored piece, so that an unchanged compile starts no process.
import { type Digest, digestOfRecord } from '../base/digest.ts';
import { processorId } from '../base/machine.ts';
import { variableOf } from '../base/settings.ts';
import { type Artifact, isStored, type Output, publish, stored } from '../engine/artifact.ts';
import { Restart } from '../engine/bypass.ts';
import type { Context, Session } from '../engine/session.ts';
import { KEY_VERSION } from '../engine/step-key.ts';
import { keyedVariables } from '../inputs/environment.ts';
import { breakdownOf, extraFileParts, type Names } from '../record/key-breakdown.ts';
import { Redactor } from '../record/redactor.ts';
import type { Built, Messages } from './driver.ts';
import { namedOutputs } from './named-outputs.ts';
import { expandResponseFiles } from './words.ts';

/** Paths and texts hold placeholders for the roots. */
export interface WholeResult extends Messages {
  outputs: { path: string; artifact: Artifact; isText: boolean }[];
  cpuMs: number;
  pin: Built['pin'];
}

const OPTIMISATIONS = ['token_keys', 'detach_host', 'cut_off', 'snapshots', 'device_link'] as const;

/**
 * `args` are with response files expanded. The sources' digests keep each key's list of results short.
 * The call's recorder is given the same record, to explain a miss by. `project` gives the project's name.
 */
export function wholeKey(
  context: Context,
  argv: string[],
  args: string[],
  sources: string[],
  project = (): string => '',
): Digest {
  const { request, resolver, settings, salt, conditionalInputs, unit } = context;
  const mask = (text: string): string => resolver.roots.text.mask(text);
  const variables = keyedVariables(request.env, resolver.roots, true);
  const record = {
    version: KEY_VERSION,
    argv: argv.map(mask),
    folder: conditionalInputs.folder,
    variables,
    sources: sources.map((source) => resolver.valueOf('file', mask(source))),
    processor: [...args, ...variables].some((arg) => arg.includes('=native')) ? processorId() : undefined,
    levers: OPTIMISATIONS.map((name) => settings[name]),
    salt,
  };
  const names: Names<typeof record> = {
    sources: (contents) =>
      sources.map((file, at) => [/\.(o|a|so)$/.test(file) ? 'input' : 'source', mask(file), contents[at]]),
    levers: (values) => OPTIMISATIONS.map((name, at) => ['setting', variableOf(name), values[at]]),
    // It holds the extra files' contents, and the arguments when architectures are not to be reused.
    salt: (value) => [
      ...extraFileParts(context, [value].flat().find(Array.isArray) ?? []),
      ['setting', variableOf('arch_reuse'), settings.arch_reuse],
    ],
  };
  const key = digestOfRecord(record);
  request.recorder?.identify({
    context,
    key,
    outline: () => breakdownOf(record, names, new Redactor(request.env)),
    family: () => (project() ? `${project()} ${unit}` : resolver.locate(unit)),
  });
  return key;
}

export async function saveWhole(session: Session, key: Digest, built: Built): Promise<void> {
  const { engine, resolver, facts, conditionalInputs, request } = session;
  const { roots } = resolver;
  const mask = (bytes: string, makefile = false): string => {
    const masked = roots.bytes.mask(bytes, makefile);
    // What could not be masked cannot follow another checkout.
    for (const name of roots.within(masked)) resolver.note(facts, 'root', name);
    return masked;
  };
  const outputs: WholeResult['outputs'] = [];
  for (const { path, content } of built.outputs) {
    const isText = Buffer.isBuffer(content);
    const artifact = isText ? session.artifactFrom(mask(content.toString('latin1'), true)) : content;
    if (artifact.file) await engine.store.putFile(artifact.digest, artifact.file);
    const relative = path.startsWith(`${request.cwd}/`) ? path.slice(request.cwd.length + 1) : path;
    const spelledAbsolute = request.argv.some((arg) => arg.endsWith(path));
    outputs.push({ path: roots.text.mask(spelledAbsolute ? path : relative), artifact: stored(artifact), isText });
  }
  const result: WholeResult = {
    outputs,
    stdout: mask(built.stdout),
    stderr: mask(built.stderr),
    cpuMs: built.cpuMs,
    pin: built.pin,
  };
  if (built.stdout + built.stderr !== '') resolver.note(facts, 'given', 'display', conditionalInputs);
  if (built.boundTo) resolver.note(facts, 'given', built.boundTo, conditionalInputs);
  const factsBlob = await engine.results.save(key, resolver, facts, result);
  request.recorder?.stored(factsBlob);
}

export interface Restored extends Messages {
  outputs: string[];
  result: WholeResult;
}

/**
 * Writes the outputs of a stored result that holds here, if there is one. A result from elsewhere may
 * write only the `expected` absolute paths; by default, those that a compiler's arguments name.
 */
export async function restoreWhole(
  { engine, resolver, conditionalInputs, request }: Context,
  key: Digest,
  expected?: readonly string[],
): Promise<Restored | undefined> {
  const accept = ({ outputs, stdout, stderr }: WholeResult, foreign: boolean): boolean => {
    if (!foreign) return true;
    const named = expected
      ? (file: string): boolean => expected.includes(file)
      : namedOutputs(expandResponseFiles(request.argv.slice(1), request.cwd), request.env, request.cwd);
    const allowed = outputs.every(({ path, artifact }) => isStored(artifact) && named(resolver.locate(path)));
    if (!allowed) {
      engine.counters.add('results refused for their outputs');
      request.recorder?.refused('it came from elsewhere, and has an output that the command does not name');
    }
    return allowed && outputs.length > 0 && typeof stdout === 'string' && typeof stderr === 'string';
  };
  const found = await engine.results.find(key, resolver, conditionalInputs, accept, 'eager', request.recorder?.lookup);
  if (!found) return undefined;
  const { result } = found;
  const { bytes } = resolver.roots;
  const outputs: Output[] = [];
  for (const { path, artifact, isText } of result.outputs) {
    const text = isText ? await engine.store.readBytes(artifact.digest) : undefined;
    if (isText && !text) return undefined;
    outputs.push({
      path: resolver.locate(path),
      content: text ? Buffer.from(bytes.expand(text.toString('latin1')), 'latin1') : artifact,
    });
  }
  try {
    await publish(engine.store, outputs, request.umask);
  } catch (error) {
    if (error instanceof Restart) return undefined;
    throw error;
  }
  return {
    stdout: bytes.expand(result.stdout),
    stderr: bytes.expand(result.stderr),
    outputs: outputs.map(({ path }) => path),
    result,
  };
}
