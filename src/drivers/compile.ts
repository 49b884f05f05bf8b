// A compiler call from start to finish: a whole stored result, else the driver's steps, else the plain compiler.
import path from 'node:path';
import { loadSettings } from '../base/config.ts';
import { type Digest, digestOfRecord } from '../base/digest.ts';
import { under } from '../base/files.ts';
import { asBytes } from '../base/roots.ts';
import { publish } from '../engine/artifact.ts';
import { Bypass, Restart } from '../engine/bypass.ts';
import type { Engine } from '../engine/engine.ts';
import { type Context, type Request, Session } from '../engine/session.ts';
import { extraFileContents } from '../engine/step-key.ts';
import { displayOf } from '../inputs/environment.ts';
import { InputResolver } from '../inputs/facts.ts';
import { Recorder } from '../record/recorder.ts';
import { findCompiler } from '../toolchain/compiler.ts';
import { driverFor, isHipLink } from './choose.ts';
import { decline } from './decline.ts';
import type { Driver, Messages } from './driver.ts';
import { findWrapperCommands, noteWrapperCommands } from './dry-run.ts';
import { findLayout, type Layout } from './layout.ts';
import { likelySources, uncacheableOption } from './options.ts';
import { verifyHit } from './verify.ts';
import { restoreWhole, saveWhole, wholeKey } from './whole-result.ts';
import { expandResponseFiles } from './words.ts';

export interface Compiled extends Messages {
  status: number;
}

/** The client is to run the compiler itself. `warning` is for a mistake that the user must hear of. */
export interface Declined {
  reason: string;
  warning?: string;
}

interface Prepared {
  context: Context;
  layout: Layout;
  driver: Driver;
  argv: string[];
  sources: string[];
  key: Digest;
}

const MAX_ATTEMPTS = 4;
const OUTPUT_OPTION = /^(--output-file(=|$)|-o(=|$|(?=.*\.(o|obj|cubin|ptx|fatbin|hsaco|co|s)$)))/;
const DEVICE_LINK = /^(-dlink|--device-link)$/;

/** Names the call in its record, as far as the arguments tell. */
function introduce({ recorder }: Request, args: readonly string[]): void {
  if (!recorder) return;
  const at = args.findLastIndex((arg) => OUTPUT_OPTION.test(arg));
  const named = args[at]?.replace(OUTPUT_OPTION, '') || (at < 0 ? undefined : args[at + 1]);
  recorder.args = args;
  [recorder.source] = likelySources(args);
  const implied = args.includes('-c') && recorder.source ? `${path.parse(recorder.source).name}.o` : undefined;
  recorder.outputs = [named ?? implied ?? []].flat();
}

export function prepare(engine: Engine, request: Request): Prepared {
  const { cwd, env } = request;
  const [name = '', ...given] = request.argv;
  introduce(request, given);
  const settings = loadSettings(env, cwd);
  if (settings.disable) throw new Bypass('disabled');
  const driver = driverFor(name);
  const compiler = driver && findCompiler(name, env, cwd);
  if (!compiler) throw new Bypass('unknown compiler', name);
  const args = expandResponseFiles(given, cwd);
  if (given.some((arg) => arg[0] === '@')) introduce(request, args);
  const refused = uncacheableOption(args);
  if (refused) throw new Bypass(...refused);
  if (env.DEPENDENCIES_OUTPUT || env.SUNPRO_DEPENDENCIES) throw new Bypass('writes extra files', 'DEPENDENCIES_OUTPUT');
  const sources = likelySources(args);
  const mayCompile = sources.length > 0 || args.some((arg) => /^(-[cSx]|--x$|--genco$)/.test(arg));
  const linksDeviceCode =
    args.some((arg) => DEVICE_LINK.test(arg) || /^--?(dlto|rdc|relocatable-device-code)/.test(arg)) || isHipLink(args);
  if (!mayCompile && !(linksDeviceCode && settings.device_link)) throw new Bypass('links');

  const place = { cwd, env, source: sources[0], baseDir: settings.base_dir, toolchain: compiler.root };
  const layout = findLayout(engine.files, place);
  const resolver = new InputResolver(engine.files, cwd, env, layout.roots);
  const mask = (text: string): string => layout.roots.text.mask(text);
  const argv = [name.includes('/') && under(cwd, name) === compiler.file ? name : compiler.file, ...given];
  const call = [layout.folder, ...argv];
  const conditionalInputs = {
    // Bazel's PWD is a path in /proc, which compilers write into debug information as it is.
    folder: digestOfRecord([mask(cwd), env.PWD?.startsWith('/proc/') ? env.PWD : mask(layout.folder)]),
    display: displayOf(env, request.columns),
    place: digestOfRecord(call.map((word) => layout.marked.text.mask(word))),
    call: digestOfRecord(call),
  };
  // Snapshots can give wrong code, so what they make is kept apart, down to the last step.
  const salt = [extraFileContents(resolver, settings), settings.arch_reuse ? [] : args.map(mask), settings.snapshots];
  const unit = mask(under(layout.folder, sources[0] ?? args.at(-1) ?? ''));
  const context = { engine, request, settings, resolver, unit, salt, conditionalInputs };
  resolver.findWrapperCommands = () =>
    findWrapperCommands(context, argv, async (session) => (await driver({ session, layout, argv })).wrappers);
  return { context, layout, driver, argv, sources, key: wholeKey(context, argv, args, sources, layout.projectName) };
}

async function hit({ context, argv, sources, key }: Prepared): Promise<Compiled | undefined> {
  const { engine, settings, request } = context;
  const restored = settings.recache ? undefined : await restoreWhole(context, key);
  if (!restored) return undefined;
  request.recorder?.hit(restored.result.cpuMs, restored.outputs);
  const difference = settings.verify ? await verifyHit(context, argv, restored, sources) : undefined;
  if (difference) {
    engine.counters.add('hits that failed verification');
    const cure = 'compile with KILN_RECACHE=1 to replace it, and please report this';
    return {
      status: 1,
      stdout: '',
      stderr: asBytes(`kiln: the cached result is not the plain compiler's: ${difference}; ${cure}\n`),
    };
  }
  engine.counters.add('hits');
  return { status: 0, stdout: restored.stdout, stderr: restored.stderr };
}

async function build(session: Session, { layout, driver, argv, key }: Prepared): Promise<Compiled> {
  const { engine, settings, request, tally } = session;
  const planned = await driver({ session, layout, argv });
  if (planned.wrappers) await noteWrapperCommands(session, argv, planned.wrappers);
  const built = await planned.build();
  request.recorder?.built(built);
  const { status, stdout, stderr } = built;
  if (status !== 0) {
    engine.counters.add('failures');
    return { status, stdout, stderr };
  }
  request.signal.throwIfAborted();
  if (!built.inPlace) await publish(engine.store, built.outputs, request.umask);
  request.recorder?.made(
    built.outputs.map((output) => output.path),
    built.linked ? 'links' : undefined,
  );
  if (!settings.readonly) {
    await engine.tryStoring(async () => {
      if (!session.uncacheableReason && !built.linked) await saveWhole(session, key, built);
      engine.history.save(session.unit);
    });
  }
  if (session.uncacheableReason && !built.linked) engine.counters.add(`not stored: ${session.uncacheableReason}`);
  engine.counters.add(built.reused ? 'partial hits' : 'misses');
  engine.counters.add('steps run', tally.ran);
  engine.counters.add('steps reused', tally.reused);
  return { status, stdout, stderr };
}

async function miss(prepared: Prepared): Promise<Compiled> {
  let requireSameLines = false;
  const ranKeys = new Set<Digest>();
  for (let attempt = 1; ; attempt++) {
    const session = new Session(prepared.context, ranKeys);
    session.requireSameLines = requireSameLines;
    try {
      return await build(session, prepared);
    } catch (error) {
      if (!(error instanceof Restart) || attempt === MAX_ATTEMPTS) throw error;
      requireSameLines ||= error.requireSameLines;
    } finally {
      await session.close();
    }
  }
}

async function cached(engine: Engine, request: Request): Promise<Compiled | Declined> {
  try {
    const prepared = prepare(engine, request);
    return await engine.once(
      prepared.key,
      request.signal,
      () => hit(prepared),
      () => miss(prepared),
    );
  } catch (error) {
    return decline(engine, request, error);
  }
}

/** Never fails: whatever goes wrong, the plain compiler can still do the job. A caller's recorder is its own to finish. */
export async function compile(engine: Engine, request: Request): Promise<Compiled | Declined> {
  if (request.recorder) return cached(engine, request);
  const recorder = new Recorder(engine, request, 'compile');
  const outcome = await cached(engine, { ...request, recorder });
  await recorder.finish(outcome);
  return outcome;
}
