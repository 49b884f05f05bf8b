// The identity of a `--tool`. Runs in the server.
import { type Digest, digestOfRecord } from '../base/digest.ts';
import { isInside } from '../base/files.ts';
import { Roots } from '../base/roots.ts';
import type { Settings } from '../base/settings.ts';
import { driverFor } from '../drivers/choose.ts';
import { fingerprintOf } from '../drivers/fingerprint.ts';
import { Bypass } from '../engine/bypass.ts';
import type { Engine } from '../engine/engine.ts';
import type { Request, Session } from '../engine/session.ts';
import { KEY_VERSION } from '../engine/step-key.ts';
import { keyedVariables } from '../inputs/environment.ts';
import { eachFact, type Facts, InputResolver } from '../inputs/facts.ts';
import { findCompiler } from '../toolchain/compiler.ts';
import { rootsOf, spellingsOf } from './key.ts';

/** What the sample compile depended on apart from the sample, as seen without roots. */
function lastingFacts(
  { facts, resolver: traced, conditionalInputs, uncacheableReason }: Session,
  sample: string,
  resolver: InputResolver,
): Facts | undefined {
  const lasting: Facts = new Map();
  const kept = traced.inThisEnvironment(eachFact(facts)).filter(([kind, subject]) => {
    if (kind === 'root' || kind === 'given' || kind === 'copies') return false;
    const isPath = kind !== 'env' && kind !== 'environment' && kind !== 'which';
    if (isPath && isInside(sample, traced.locate(subject))) return false;
    resolver.note(lasting, kind, traced.roots.text.expand(subject));
    return true;
  });
  return uncacheableReason || traced.firstChange(kept, conditionalInputs) ? undefined : lasting;
}

/** Taking a fingerprint costs a compile, so it is kept for as long as that compile's facts hold. */
function rememberedFingerprint(engine: Engine, request: Request, settings: Settings, argv: string[]): Promise<Digest> {
  const { env, cwd, signal } = request;
  const [compiler = '', ...options] = argv;
  const resolver = new InputResolver(engine.files, cwd, env, new Roots({}));
  const variables = keyedVariables(env, resolver.roots, true);
  const key = digestOfRecord(['fingerprint', KEY_VERSION, argv, variables, options.length > 0 && cwd]);
  const find = async (): Promise<Digest | undefined> =>
    settings.recache ? undefined : (await engine.results.find<Digest>(key, resolver, {}, () => true, 'local'))?.result;
  return engine.once(key, signal, find, async () => {
    const seen: { facts?: Facts | undefined } = {};
    const { fingerprint } = await fingerprintOf(engine, compiler, options, env, cwd, (session, sample) => {
      seen.facts = lastingFacts(session, sample, resolver);
    });
    const { facts } = seen;
    if (facts && !settings.readonly)
      await engine.tryStoring(() => engine.results.save(key, 'local', facts, fingerprint));
    return fingerprint;
  });
}

/** A compiler counts by its toolchain and the variables that steer it; any other program by its content. */
export async function identifyTool(
  engine: Engine,
  request: Request,
  settings: Settings,
  argv: string[],
): Promise<Digest> {
  const { env, cwd } = request;
  const [name = '', ...options] = argv;
  const program = findCompiler(name, env, cwd);
  if (!program) throw new Bypass('a tool is missing', name);
  if (!driverFor(name)) {
    const content = engine.files.content(program.file);
    if (content.length < 64) throw new Bypass('a tool cannot be read', program.file);
    return digestOfRecord([content, options]);
  }
  const fingerprint = await rememberedFingerprint(engine, request, settings, [program.file, ...options]);
  const roots = new Roots({ W: rootsOf(spellingsOf(cwd, env)).folder('W'), T: program.root });
  return digestOfRecord([
    fingerprint,
    options.map((option) => roots.text.mask(option)),
    keyedVariables(env, roots, true),
  ]);
}
