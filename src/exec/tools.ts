// The identity of a `--tool`. Runs in the server.
import { type Digest, digestOfRecord } from '../base/digest.ts';
import { NO_ROOTS, Roots } from '../base/roots.ts';
import { driverFor } from '../compile/choose.ts';
import { fingerprintOf } from '../compile/fingerprint.ts';
import { Bypass } from '../engine/bypass.ts';
import { recall, remember } from '../engine/memo.ts';
import { KEY_VERSION } from '../engine/step-key.ts';
import type { Call } from '../engine/types.ts';
import { keyedVariables } from '../inputs/environment.ts';
import { type Facts, InputResolver } from '../inputs/facts.ts';
import { findCompiler } from '../toolchain/compiler.ts';
import { rootsOf, spellingsOf } from './key.ts';

type Caller = Pick<Call, 'engine' | 'request' | 'settings'>;

/** Taking a fingerprint costs a compile, so it is kept for as long as that compile's facts hold. */
async function rememberedFingerprint(caller: Caller, argv: string[]): Promise<Digest> {
  const { engine, request, settings } = caller;
  const { env, cwd, signal } = request;
  const scope = { ...caller, resolver: new InputResolver(engine.files, cwd, env, NO_ROOTS), conditionalInputs: {} };
  const variables = keyedVariables(env, NO_ROOTS, true);
  const key = digestOfRecord(['fingerprint', KEY_VERSION, argv, variables, argv.length > 1 && cwd]);
  const release = await engine.coordinator.lock(key, signal);
  try {
    const known = settings.recache ? undefined : await recall<Digest>(scope, key);
    if (known) return known.result;
    const { fingerprint, facts, resolver } = await fingerprintOf(caller, argv);
    // The sample's roots mean nothing to a later call, so its facts are taken again without them.
    const rootless: Facts = new Map();
    for (const [kind, subject] of facts ?? [])
      scope.resolver.note(rootless, kind, scope.resolver.mask(resolver.roots.text.expand(subject)));
    if (facts && !resolver.firstChange(facts, {})) await remember(scope, key, rootless, fingerprint);
    return fingerprint;
  } finally {
    release();
  }
}

/** A compiler counts by its toolchain and the variables that steer it; any other program by its content. */
export async function identifyTool(caller: Caller, argv: string[]): Promise<Digest> {
  const { env, cwd } = caller.request;
  const [name = '', ...options] = argv;
  const program = findCompiler(name, env, cwd);
  if (!program) throw new Bypass('a tool is missing', name);
  if (!driverFor(name)) {
    const content = caller.engine.files.content(program.file);
    if (content.length < 64) throw new Bypass('a tool cannot be read', program.file);
    return digestOfRecord([content, options]);
  }
  const fingerprint = await rememberedFingerprint(caller, [program.file, ...options]);
  const roots = new Roots({ W: rootsOf(spellingsOf(cwd, env)).folder('W'), T: program.root });
  const masked = options.map((option) => roots.text.mask(option));
  return digestOfRecord([fingerprint, masked, keyedVariables(env, roots, true)]);
}
