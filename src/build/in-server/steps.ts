// Runs one step of a build on the engine, and hands back a receipt for it.

import fs from 'node:fs';
import { loadSettings } from '../../base/config.ts';
import { digestOfRecord } from '../../base/digest.ts';
import { statOf, under } from '../../base/files.ts';
import { asText } from '../../base/roots.ts';
import { compile, type Declined, prepare } from '../../drivers/compile.ts';
import type { Messages } from '../../drivers/driver.ts';
import { findLayout } from '../../drivers/layout.ts';
import { restoreWhole, saveWhole, type WholeResult, wholeKey } from '../../drivers/whole-result.ts';
import { type Artifact, artifactOf, stored } from '../../engine/artifact.ts';
import { bypassIfCutShort } from '../../engine/bypass.ts';
import type { Engine } from '../../engine/engine.ts';
import { type Context, type Request, Session } from '../../engine/session.ts';
import { extraFileContents } from '../../engine/step-key.ts';
import { displayOf } from '../../inputs/environment.ts';
import { eachFact, type Facts, InputResolver } from '../../inputs/facts.ts';
import { findCompiler } from '../../toolchain/compiler.ts';
import { writeEmbedded } from '../embed.ts';
import type { Action } from '../model.ts';
import type { Stepped } from '../rpc.ts';
import { isOnDisk, recordAction, rootlessResolver } from './action-records.ts';
import { explainWrappers, findWrappersByDryRun } from './link-wrappers.ts';

/** Linking a larger file again is quicker than unpacking it, and it would evict much else. */
const LARGEST_STORED = 1 << 30;

const textOf = ({ stdout, stderr }: Messages): string => asText(stdout + stderr);

/** Whether a stored result holds now, and if its output is the file on disk, the answer that says so. */
async function lookUp(context: Context, key: string, output: string): Promise<{ stored: boolean; current?: Stepped }> {
  const { engine, resolver, conditionalInputs, settings } = context;
  const found = await engine.results.find<WholeResult>(
    key,
    resolver,
    conditionalInputs,
    () => true,
    'eager',
    context.request.recorder?.lookup,
  );
  const [made, another] = found?.result.outputs ?? [];
  if (!found || !made || another || !isOnDisk(engine, output, made.artifact)) return { stored: Boolean(found) };
  const actionRecord = settings.readonly
    ? undefined
    : await recordAction(engine, resolver, found.facts, { output, digest: made.artifact.digest, key });
  return { stored: true, current: { status: 0, messages: '', cached: true, cpuMs: found.result.cpuMs, actionRecord } };
}

async function compileStep(engine: Engine, request: Request, output: string): Promise<Stepped | Declined> {
  const look = async (): ReturnType<typeof lookUp> => {
    const { context, key } = prepare(engine, request);
    return lookUp(context, key, output);
  };
  const { recache, verify } = loadSettings(request.env, request.cwd);
  const before = recache ? undefined : await look();
  if (before?.current && !verify) return before.current;
  const outcome = await compile(engine, request);
  if ('reason' in outcome) return outcome;
  const after = outcome.status === 0 ? await look() : undefined;
  return { ...after?.current, status: outcome.status, messages: textOf(outcome), cached: Boolean(before?.stored) };
}

function linkContext(engine: Engine, request: Request, output: string): Context {
  const { cwd, env, argv } = request;
  const settings = loadSettings(env, cwd);
  const toolchain = findCompiler(argv[0] ?? '', env, cwd)?.root;
  const { roots } = findLayout(engine.files, { cwd, env, source: undefined, baseDir: settings.base_dir, toolchain });
  const resolver = new InputResolver(engine.files, cwd, env, roots);
  const salt = ['link', extraFileContents(resolver, settings)];
  const conditionalInputs = { folder: digestOfRecord(roots.text.mask(cwd)), display: displayOf(env, request.columns) };
  const context = { engine, request, settings, resolver, unit: roots.text.mask(output), salt, conditionalInputs };
  findWrappersByDryRun(context);
  return context;
}

async function linkAfresh(session: Session, key: string, output: string): Promise<Stepped> {
  const { engine, request, settings, resolver, facts } = session;
  // ar would add to an archive that is there.
  fs.rmSync(output, { force: true });
  const linked = await session.run({
    ...(await explainWrappers(session)),
    name: 'link',
    argv: request.argv,
    env: request.env,
    writes: [output],
    mayFail: true,
  });
  bypassIfCutShort(linked);
  request.recorder?.built(linked);
  const stepped = { status: linked.status, messages: textOf(linked), cached: false };
  if (linked.status === 0 && session.uncacheableReason) engine.counters.add(`not stored: ${session.uncacheableReason}`);
  if (linked.status !== 0 || session.uncacheableReason || settings.readonly) return stepped;
  const content = artifactOf(output);
  await engine.tryStoring(async () => {
    const built = { ...linked, outputs: [{ path: output, content }] };
    if (fs.statSync(output).size <= LARGEST_STORED) await saveWhole(session, key, built);
    engine.history.save(session.unit);
  });
  return {
    ...stepped,
    actionRecord: await recordAction(engine, resolver, eachFact(facts), { output, digest: content.digest, key }),
  };
}

async function linkStep(engine: Engine, request: Request, inputs: string[], output: string): Promise<Stepped> {
  const context = linkContext(engine, request, output);
  const key = wholeKey(context, request.argv, request.argv, inputs);
  if (!context.settings.recache && !context.settings.verify) {
    const restored = await restoreWhole(context, key, [output]);
    const { current } = restored ? await lookUp(context, key, output) : {};
    if (restored && current) return { ...current, messages: textOf(restored) };
  }
  const session = new Session(context);
  try {
    return await linkAfresh(session, key, output);
  } finally {
    await session.close();
  }
}

/** Only the object's digest is stored: writing it again costs no more than a copy. */
async function embedStep(engine: Engine, request: Request, input: string, output: string): Promise<Stepped> {
  const resolver = rootlessResolver(engine, request);
  const { recache, readonly } = loadSettings(request.env, request.cwd);
  const facts: Facts = new Map();
  const before = statOf(input);
  resolver.note(facts, 'file', input);
  const key = digestOfRecord(['embed', 1, process.arch, ...facts]);
  let artifact = recache ? undefined : engine.store.readEntry<Artifact>(key);
  const cached = artifact !== undefined && isOnDisk(engine, output, artifact);
  const stepped = { status: 0, messages: '', cached };
  if (!artifact || !cached) {
    await writeEmbedded(input, output, request.signal);
    const steady = statOf(input)?.ctimeMs === before?.ctimeMs && !resolver.firstChange([...eachFact(facts)], {});
    if (!steady || readonly) return stepped;
    artifact = stored({ digest: engine.files.content(output) });
    await engine.tryStoring(() => engine.store.writeEntry(key, artifact));
  }
  if (readonly) return stepped;
  return {
    ...stepped,
    actionRecord: await recordAction(engine, resolver, eachFact(facts), { output, digest: artifact.digest }),
  };
}

export function step(engine: Engine, asked: Request, action: Action): Promise<Stepped | Declined> {
  const request = { ...asked, argv: action.argv };
  const output = under(request.cwd, action.output);
  if (action.kind === 'compile') return compileStep(engine, request, output);
  if (action.kind === 'embed') return embedStep(engine, request, under(request.cwd, action.inputs[0] ?? ''), output);
  return linkStep(engine, request, action.inputs, output);
}
