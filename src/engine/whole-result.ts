// A call's output files and messages as one stored result, so that an unchanged call starts no process.
import { type Digest, digestOf } from '../base/digest.ts';
import { escapeRegExp } from '../base/patterns.ts';
import { asBytes, type ByteString, bytesIn, type MaskedPath } from '../base/roots.ts';
import type { Facts } from '../inputs/facts.ts';
import { type Artifact, isOnDisk, isStored, type Output, publish, stored } from './artifact.ts';
import { Restart } from './bypass.ts';
import type { Made, Restored } from './call.ts';
import { type FileTimes, hasFileTimes, withPresentTimes } from './file-times.ts';
import { withGivenNames } from './given-names.ts';
import type { Session } from './session.ts';
import type { Context, Messages, Request } from './types.ts';

/** How to make the plain compiler choose the same unit id: options, and the source path that they hold for. */
export interface Pin {
  args: string[];
  source?: string | undefined;
  /** The symbols that Kiln has renamed in the object. */
  renamed?: [from: string, to: string][];
}

/** As it is stored. Paths and texts hold placeholders for the roots. */
export interface WholeResult extends Messages {
  outputs: { path: MaskedPath; artifact: Artifact; isText: boolean }[];
  cpuMs: number;
  pin: Pin | undefined;
  fileTimes?: FileTimes | undefined;
}

export interface Built extends Omit<Made, 'outputs' | 'store'> {
  /** A dependency file's content is a Buffer, so that its paths can follow the checkout. */
  outputs: Output[];
  /** The targets that its dependency files hold as they were given, with no space escaped. */
  verbatimTargets?: string[];
  /** Its standard output is a dependency file's text, and no message. */
  printsDependencies?: boolean;
  /** The tool wrote the outputs itself. */
  inPlace?: boolean;
  /**
   * Where else the outputs may be used, given the unit id in them: at the same place in another
   * checkout (`place`), or only from this very call (`call`). Unset when the id cannot clash.
   */
  boundTo?: 'place' | 'call' | undefined;
  pin?: Pin | undefined;
}

async function save(session: Session, key: Digest, built: Built, facts: Facts): Promise<Digest> {
  const { engine, resolver, conditionalInputs, request } = session;
  const { roots } = resolver;
  const mask = (bytes: ByteString, makefile = false): ByteString => {
    const masked = roots.bytes.mask(bytes, makefile);
    // A root that could not be masked ties the result to this checkout.
    for (const name of roots.within(masked)) resolver.note(facts, 'root', name);
    return masked;
  };
  const maskRule = (text: string): ByteString => {
    const targetsEnd = text.search(/:\s/) + 1;
    const targets = (built.verbatimTargets ?? [])
      .map(asBytes)
      .reduce(
        (masked, target) =>
          masked.replace(new RegExp(`(?<!\\S)${escapeRegExp(target)}(?=:?(\\s|$))`), () => mask(target)),
        text.slice(0, targetsEnd),
      );
    return mask((targets + text.slice(targetsEnd)) as ByteString, true);
  };
  const maskDepfile = (text: ByteString): ByteString =>
    text
      .split(/(?<=[^\\]\n)/)
      .map(maskRule)
      .join('') as ByteString;
  const outputs: WholeResult['outputs'] = [];
  for (const { path, content } of built.outputs) {
    const isText = Buffer.isBuffer(content);
    const artifact = isText ? session.artifactFrom(maskDepfile(bytesIn(content))) : content;
    if (artifact.file) await engine.store.putFile(artifact.digest, artifact.file);
    const relative = path.startsWith(`${request.cwd}/`) ? path.slice(request.cwd.length + 1) : path;
    const spelledAbsolute = request.argv.some((arg) => arg.endsWith(path));
    outputs.push({ path: roots.text.mask(spelledAbsolute ? path : relative), artifact: stored(artifact), isText });
  }
  const { stdout, stderr, cpuMs, pin, boundTo, fileTimes } = built;
  const result: WholeResult = {
    outputs,
    stdout: built.printsDependencies ? maskDepfile(stdout) : mask(stdout),
    stderr: mask(stderr),
    cpuMs,
    pin,
  };
  if (fileTimes?.length) result.fileTimes = fileTimes;
  if (stderr !== '' || (stdout !== '' && !built.printsDependencies))
    resolver.note(facts, 'given', 'display', conditionalInputs);
  if (boundTo) resolver.note(facts, 'given', boundTo, conditionalInputs);
  return engine.results.save(session, key, facts, result);
}

const forCaller = (depfile: Buffer, { renamings }: Request): Buffer =>
  renamings ? withGivenNames(depfile, renamings) : depfile;

/** Puts fresh outputs in place, and says how to store them. */
export async function deliverWhole(session: Session, key: Digest, built: Built): Promise<Made> {
  const { engine, request } = session;
  const { inPlace, boundTo: _boundTo, pin: _pin, verbatimTargets: _targets, ...made } = built;
  request.signal.throwIfAborted();
  const delivered = built.outputs.map(({ path, content }) => ({
    path,
    content: Buffer.isBuffer(content) ? forCaller(content, request) : content,
  }));
  if (!inPlace || request.renamings) await publish(engine.store, delivered, request.umask);
  const outputs = built.outputs.map(({ path, content }) => ({
    path,
    digest: Buffer.isBuffer(content) ? undefined : content.digest,
  }));
  return { ...made, outputs, store: (facts) => save(session, key, built, facts) };
}

export interface RestoreOptions {
  /** Which absolute paths a result from a shared cache or an import may write. */
  allowedOutputs(): (file: string) => boolean;
  /** The command need write no file. */
  mayOnlyPrint?: boolean;
  /** Leave an output alone, with its time, if it is already right. Its messages are then not shown again. */
  keepCurrent?: boolean | undefined;
}

export async function restoreWhole(
  context: Context,
  key: Digest,
  { allowedOutputs, keepCurrent, mayOnlyPrint = false }: RestoreOptions,
): Promise<(Restored & { stored: WholeResult }) | undefined> {
  const { engine, resolver, request, observer } = context;
  const accept = ({ outputs, stdout, stderr }: WholeResult, foreign: boolean): boolean => {
    if (!foreign) return true;
    const isAllowed = allowedOutputs();
    if (outputs.every(({ path, artifact }) => isStored(artifact) && isAllowed(resolver.locate(path))))
      return (outputs.length > 0 || mayOnlyPrint) && typeof stdout === 'string' && typeof stderr === 'string';
    // The worker that gets the main process's miss meets the same result, and counts it.
    if (engine.executor) engine.counters.add('results refused for their outputs');
    observer.refused('it came from elsewhere, and has an output that the command does not name');
    return false;
  };
  const found = await engine.results.find(context, key, { accept, lookup: observer.lookup });
  if (!found) return undefined;
  const { result, facts } = found;
  const { bytes } = resolver.roots;
  const outputs = result.outputs.map(({ path, artifact }) => ({ path: resolver.locate(path), ...artifact }));
  const restored = { status: 0, outputs, facts, cpuMs: result.cpuMs, fileTimes: result.fileTimes, stored: result };
  const isRedated = !hasFileTimes(request.cwd, result.fileTimes);
  if (keepCurrent && !isRedated && outputs.every((output) => isOnDisk(engine.files, output.path, output)))
    return { ...restored, stdout: '', stderr: '' };
  const contents: Output[] = [];
  for (const [at, { path, artifact, isText }] of result.outputs.entries()) {
    let content: Output['content'] | undefined = artifact;
    if (isText) {
      const text = await engine.store.readBytes(artifact.digest);
      content = text && forCaller(Buffer.from(bytes.expand(bytesIn(text)), 'latin1'), request);
    } else if (isRedated) {
      content = await withPresentTimes(context, artifact);
      if (content) outputs[at] = { path: resolver.locate(path), digest: digestOf(content) };
    }
    if (!content) return undefined;
    contents.push({ path: resolver.locate(path), content });
  }
  try {
    await publish(engine.store, contents, request.umask);
  } catch (error) {
    if (error instanceof Restart) return undefined;
    throw error;
  }
  return { ...restored, stdout: bytes.expand(result.stdout), stderr: bytes.expand(result.stderr) };
}
