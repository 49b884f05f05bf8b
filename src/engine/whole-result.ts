// A call's output files and messages as one stored result, so that an unchanged call starts no process.
import { type Digest, digestOf, digestOfRecord } from '../base/digest.ts';
import { errorMessage, NeedsWorker } from '../base/errors.ts';
import { escapeRegExp } from '../base/patterns.ts';
import { asBytes, type ByteString, bytesIn, type MaskedPath } from '../base/roots.ts';
import { check, type Stamp } from '../binary/rewrite/move.ts';
import { type Fact, type Facts, factName, factsWhere, type InputResolver } from '../inputs/facts.ts';
import { type Artifact, isOnDisk, isStored, type Output, publish, stored } from './artifact.ts';
import { Restart } from './bypass.ts';
import type { Made, Restored } from './call.ts';
import { withGivenNames } from './given-names.ts';
import { factsOfPlacement, hasMoved, isRestamped, moveFrom, type Placement } from './placement.ts';
import type { Session } from './session.ts';
import type { Context, Messages, Request } from './types.ts';

/** How to make the plain compiler choose the same unit id: options, and the source path that they hold for. */
export interface Pin {
  args: string[];
  source?: string | undefined;
  /** The fingerprint of a CUDA toolkit that is new to Kiln, whose verdicts a difference from the plain compiler revokes. */
  toolkit?: Digest | undefined;
  /** The symbols that Kiln has renamed in the object. */
  renamed?: [from: string, to: string][];
}

/** As it is stored. Paths and texts hold placeholders for the roots. */
export interface WholeResult extends Messages {
  outputs: { path: MaskedPath; artifact: Artifact; isText: boolean }[];
  cpuMs: number;
  pin: Pin | undefined;
  placement?: Placement | undefined;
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
  /** Set if the roots that the outputs only mention may be written anew on restore. */
  movable?: Pick<Placement, 'sources'>;
}

function placementOf({ roots }: InputResolver, { movable, stamps = [] }: Built, facts: Facts): Placement | undefined {
  const mentioned = movable ? roots.names.filter((name) => facts.has(factName('mention', name))) : [];
  if (mentioned.length + stamps.length === 0) return undefined;
  return { roots: Object.fromEntries(roots.list), mentioned, sources: movable?.sources ?? [], stamps };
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
  const { stdout, stderr, cpuMs, pin, boundTo, movable } = built;
  const placement = placementOf(resolver, built, facts);
  const result: WholeResult = {
    outputs,
    stdout: built.printsDependencies ? maskDepfile(stdout) : mask(stdout),
    stderr: mask(stderr),
    cpuMs,
    pin,
    placement,
  };
  if (stderr !== '' || (stdout !== '' && !built.printsDependencies))
    resolver.note(facts, 'given', 'display', conditionalInputs);
  if (boundTo) resolver.note(facts, 'given', boundTo, conditionalInputs);
  if (!movable || !placement) return engine.results.save(session, key, facts, result);
  // A checkout that cannot use another's result keeps its own beside it.
  const variant = digestOfRecord(placement.mentioned.toSorted().map((name) => roots.folder(name)));
  const elsewhere = factsWhere(facts, (kind) => kind !== 'mention');
  return engine.results.save(session, key, elsewhere, result, { variant });
}

const forCaller = (depfile: Buffer, { renamings }: Request): Buffer =>
  renamings ? withGivenNames(depfile, renamings) : depfile;

/** Puts fresh outputs in place, and says how to store them. */
export async function deliverWhole(session: Session, key: Digest, built: Built): Promise<Made> {
  const { engine, request } = session;
  const { inPlace, boundTo: _boundTo, pin: _pin, verbatimTargets: _targets, movable: _movable, ...made } = built;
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

/** The outputs that are no text, for this checkout and its sources' times. Undefined if they cannot be rewritten. */
async function relocated(
  { engine, resolver, observer }: Context,
  { outputs }: WholeResult,
  placement: Placement,
  facts: readonly Fact[],
): Promise<Map<Artifact, Buffer> | undefined> {
  if (!engine.executor) throw new NeedsWorker();
  const { rewriteOutput } = await import('../binary/rewrite/output.ts');
  const contents = new Map<Artifact, Buffer>();
  for (const { artifact } of outputs.filter(({ isText }) => !isText)) {
    const content = await engine.store.readBytes(artifact.digest);
    if (!content) return undefined;
    contents.set(artifact, content);
  }
  const at = Date.now();
  try {
    // A result from elsewhere may list any file.
    const sources = placement.sources.filter((file) => facts.some(([kind, read]) => kind === 'file' && read === file));
    const was = hasMoved(resolver, placement) ? placement.roots : Object.fromEntries(resolver.roots.list);
    const move = moveFrom(resolver, was, sources);
    const unwritten = new Set<string>(placement.stamps.map(([file]) => asBytes(resolver.roots.text.expand(file))));
    const stamp = (file: string): Stamp => {
      unwritten.delete(file);
      return move.stamp(file);
    };
    for (const [artifact, content] of contents)
      contents.set(artifact, await rewriteOutput(content, { ...move, stamp }));
    // The host's LTO, for one, hides the fat binary.
    check(unwritten.size === 0, 'the output holds its line tables in an unknown form');
  } catch (error) {
    observer.optimisationOff('relocation', 'relocate', errorMessage(error));
    observer.lookup.rejected.unshift([...facts, ...factsOfPlacement(placement)]);
    observer.lookup.lost = false;
    return undefined;
  }
  observer.steps.other('relocate', at, Date.now() - at);
  return contents;
}

export async function restoreWhole(
  context: Context,
  key: Digest,
  { allowedOutputs, keepCurrent, mayOnlyPrint = false }: RestoreOptions,
): Promise<(Restored & { stored: WholeResult }) | undefined> {
  const { engine, resolver, request, observer } = context;
  const isFromHere = ({ placement }: WholeResult): boolean => !placement || !hasMoved(resolver, placement);
  const accept = ({ outputs, stdout, stderr, placement }: WholeResult, foreign: boolean): boolean => {
    if (!foreign) return true;
    if (placement && !factsOfPlacement(placement).every((fact) => fact.every((part) => typeof part === 'string')))
      return false;
    const isAllowed = allowedOutputs();
    if (outputs.every(({ path, artifact }) => isStored(artifact) && isAllowed(resolver.locate(path))))
      return (outputs.length > 0 || mayOnlyPrint) && typeof stdout === 'string' && typeof stderr === 'string';
    // The worker that gets the main process's miss meets the same result, and counts it.
    if (engine.executor) engine.counters.add('results refused for their outputs');
    observer.refused('it came from elsewhere, and has an output that the command does not name');
    return false;
  };
  // A cure for a path that ties the result must cover the roots in its debug information too.
  const explain = ({ placement }: WholeResult, facts: readonly Fact[]): readonly Fact[] => {
    const isTied = facts.some(([kind, name, folder]) => kind === 'root' && resolver.roots.folder(name) !== folder);
    return placement && isTied ? [...facts, ...factsOfPlacement({ ...placement, stamps: [] })] : facts;
  };
  const found = await engine.results.find(context, key, {
    accept,
    prefer: isFromHere,
    explain,
    lookup: observer.lookup,
  });
  if (!found) return undefined;
  const { result, facts } = found;
  const { bytes } = resolver.roots;
  const outputs = result.outputs.map(({ path, artifact }) => ({ path: resolver.locate(path), ...artifact }));
  const { placement } = result;
  const restored = { status: 0, outputs, facts, cpuMs: result.cpuMs, stamps: placement?.stamps, stored: result };
  const isOutdated = placement && (hasMoved(resolver, placement) || isRestamped(resolver, placement));
  const rewritten = isOutdated ? await relocated(context, result, placement, facts) : new Map<Artifact, Buffer>();
  if (!rewritten) return undefined;
  for (const [at, { path, artifact }] of result.outputs.entries()) {
    const content = rewritten.get(artifact);
    if (content) outputs[at] = { ...artifact, path: resolver.locate(path), digest: digestOf(content) };
  }
  if (keepCurrent && outputs.every((output) => isOnDisk(engine.files, output.path, output)))
    return { ...restored, stdout: '', stderr: '' };
  const contents: Output[] = [];
  for (const { path, artifact, isText } of result.outputs) {
    let content: Output['content'] | undefined = rewritten.get(artifact) ?? artifact;
    if (isText) {
      const text = await engine.store.readBytes(artifact.digest);
      content = text && forCaller(Buffer.from(bytes.expand(bytesIn(text)), 'latin1'), request);
    }
    if (!content) return undefined;
    contents.push({ path: resolver.locate(path), content, isExecutable: artifact.executable });
  }
  try {
    await publish(engine.store, contents, request.umask);
  } catch (error) {
    if (error instanceof Restart) return undefined;
    throw error;
  }
  return { ...restored, stdout: bytes.expand(result.stdout), stderr: bytes.expand(result.stderr) };
}
