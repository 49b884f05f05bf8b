// The server's part in `kiln miopen build`: one kernel's compile as one step of the engine.
//
// The launcher's drivers first ask for the plan and preprocess, which adds half again to a small
// kernel, and a script such as clang-ocl has no plan to give. Here the command runs as it is, and
// its trace says what the code object depends on.

import fs from 'node:fs';
import { loadSettings } from '../base/config.ts';
import { digestOfRecord } from '../base/digest.ts';
import { Roots } from '../base/roots.ts';
import type { Compiled, Declined } from '../drivers/compile.ts';
import { decline } from '../drivers/decline.ts';
import { exposureOf } from '../drivers/harmless-options.ts';
import { hidesPaths, uncacheableOption } from '../drivers/options.ts';
import { Bypass, bypassIfCutShort, Restart } from '../engine/bypass.ts';
import type { Engine } from '../engine/engine.ts';
import { type Request, Session } from '../engine/session.ts';
import { outputOf, type Step } from '../engine/step.ts';
import { extraFileContents, recordOf } from '../engine/step-key.ts';
import { keyedVariables } from '../inputs/environment.ts';
import { eachFact, type Facts, InputResolver } from '../inputs/facts.ts';
import { type Finished, HERE } from '../inputs/trace.ts';
import { breakdownOf, extraFileParts, type Names, variableParts } from '../record/key-breakdown.ts';
import { Recorder } from '../record/recorder.ts';
import { Redactor } from '../record/redactor.ts';
import { findCompiler } from '../toolchain/compiler.ts';

const OBJECT = 'kernel.o';
/** clang-ocl leaves this behind. */
const IGNORED_OUTPUTS = [`${OBJECT}.orig.bc`];
const CLOCK_MACROS = ['__DATE__', '__TIME__', '__TIMESTAMP__'];
const NOT_A_SOURCE = /^(\0T|\/usr\/|\/lib)|\.(bc|so[.\d]*)$/;

/** clang asks the C library for the time zone when it expands one of those, however the name was put together. */
const TIME_ZONE = /^\/etc\/localtime$|^\/usr\/share\/zoneinfo\//;

function readsClock(resolver: InputResolver, argv: string[], { accesses }: Finished, facts: Facts): boolean {
  if (accesses.some(({ path }) => TIME_ZONE.test(path))) return true;
  const sources = [...eachFact(facts)].filter(([kind, subject]) => kind === 'file' && !NOT_A_SOURCE.test(subject));
  return CLOCK_MACROS.some(
    (macro) =>
      argv.some((arg) => arg.includes(macro)) ||
      sources.some(
        ([, subject, value]) => !value.endsWith('x') && resolver.files.holds(resolver.locate(subject), macro),
      ),
  );
}

function stepFor({ request, resolver }: Session): Step {
  const { argv, env } = request;
  const source = resolver.valueOf('file', argv.at(-1) ?? '');
  return {
    name: 'kernel',
    argv: [...argv, '-o', `${HERE}/${OBJECT}`],
    env,
    outputs: [OBJECT],
    ignoredOutputs: IGNORED_OUTPUTS,
    quiet: true,
    mayFail: true,
    // The driver runs inside the step, so its variables count too.
    key: { content: [source, keyedVariables(env, resolver.roots, true)] },
    inspectOutputs: (_file, run, facts) => ({
      notes: undefined,
      roots: hidesPaths(argv) || exposureOf(argv.slice(1)) === 'unknown' ? ['B', 'T'] : [],
      uncacheableReason: readsClock(resolver, argv, run, facts) ? 'uses the date or time' : undefined,
    }),
  };
}

function openSession(engine: Engine, request: Request): Session {
  const { argv, cwd, env } = request;
  const settings = loadSettings(env, cwd);
  const compiler = findCompiler(argv[0] ?? '', env, cwd);
  if (!compiler) throw new Bypass('unknown compiler', argv[0]);
  const refused = uncacheableOption(argv);
  if (refused) throw new Bypass(...refused);
  engine.files.newRound();
  const resolver = new InputResolver(engine.files, cwd, env, new Roots({ B: cwd, T: compiler.root }));
  const salt = extraFileContents(resolver, settings);
  const conditionalInputs = { folder: digestOfRecord(cwd) };
  return new Session({ engine, request, settings, resolver, unit: `miopen ${argv.at(-1)}`, salt, conditionalInputs });
}

/** The step's key is the call's. A source is compiled with many lists of options, and each is a kernel of its own. */
function identify(session: Session, step: Step): void {
  const { recorder, argv, env } = session.request;
  if (!recorder) return;
  const record = recordOf(session, step, step.key ?? {});
  const names: Names<typeof record> = {
    content(content) {
      const [source, variables] = content as [string, string[]];
      return [['source', argv.at(-1) ?? '', source], ...variableParts(variables)];
    },
    salt: (contents) => extraFileParts(session, contents as string[]),
  };
  recorder.slot = JSON.stringify([session.request.cwd, argv]);
  recorder.identify({
    context: session,
    key: digestOfRecord(record),
    outline: () => breakdownOf(record, names, new Redactor(env)),
    family: () => session.unit,
  });
}

async function compile(session: Session): Promise<Compiled> {
  const { engine, settings } = session;
  const step = stepFor(session);
  identify(session, step);
  const result = await session.run(step);
  bypassIfCutShort(result);
  session.request.recorder?.built(result);
  if (result.status !== 0) {
    engine.counters.add('failures');
    return { status: result.status, stdout: '', stderr: result.stdout + result.stderr };
  }
  const object = outputOf(result, OBJECT);
  const code = object.file ? fs.readFileSync(object.file) : await engine.store.readBytes(object.digest);
  // Reading has removed the damaged blob, so this time the step runs.
  if (!code) throw new Restart(false);
  const hit = result.reused;
  if (hit && settings.verify) {
    const fresh = await session.run({ ...step, key: undefined });
    if (fresh.outputs[OBJECT]?.digest !== object.digest) {
      engine.counters.add('hits that failed verification');
      const stderr = "the cached code is not the compiler's; build with KILN_RECACHE=1, and please report this";
      return { status: 1, stdout: '', stderr };
    }
  }
  if (!hit && !settings.readonly) await engine.tryStoring(() => engine.history.save(session.unit));
  if (session.uncacheableReason) engine.counters.add(`not stored: ${session.uncacheableReason}`);
  engine.counters.add(hit ? 'hits' : 'misses');
  return { status: 0, stdout: code.toString('latin1'), stderr: '' };
}

async function attempt(engine: Engine, request: Request, retries: number): Promise<Compiled | Declined> {
  let session: Session | undefined;
  try {
    session = openSession(engine, request);
    return await compile(session);
  } catch (error) {
    const again = error instanceof Restart && retries > 0 && !request.signal.aborted;
    return again ? await attempt(engine, request, retries - 1) : decline(engine, request, error);
  } finally {
    await session?.close();
  }
}

/** `argv` is a compile without `-o`, its source last. The code object is the answer's standard output. */
export async function compileKernel(engine: Engine, request: Request): Promise<Compiled | Declined> {
  const recorder = new Recorder(engine, request, 'kernel', 'kiln miopen');
  recorder.source = request.argv.at(-1);
  const outcome = await attempt(engine, { ...request, recorder }, 1);
  await recorder.finish(outcome);
  return outcome;
}
