// The server's part in `kiln miopen build`: one kernel's compile as a cached call of one step.
//
// The launcher's drivers first ask for the plan and preprocess, which adds half again to a small
// kernel, and a script such as clang-ocl has no plan to give. Here the command runs as it is, and
// its trace says what the code object depends on.
import fs from 'node:fs';
import { digestOf } from '../base/digest.ts';
import { asText, type ByteString, bytesIn, Roots } from '../base/roots.ts';
import { exposureOf } from '../command/harmless-options.ts';
import { hidesPaths, unsplittableOption } from '../command/options.ts';
import { callKey } from '../compile/call-key.ts';
import { type Artifact, isStored } from '../engine/artifact.ts';
import { Bypass, bypassIfCutShort } from '../engine/bypass.ts';
import { type Answerers, type Cacheable, mapAnswer, openContext, runCached, serveCall } from '../engine/call.ts';
import { Session } from '../engine/session.ts';
import { outputOf, type Step } from '../engine/step.ts';
import type { Context } from '../engine/types.ts';
import { eachFact, type Facts, type ReadonlyFacts } from '../inputs/facts.ts';
import { type Finished, HERE } from '../inputs/trace.ts';
import { findCompiler } from '../toolchain/compiler.ts';
import type { KernelRpc } from './compiler.ts';

interface StoredKernel extends Artifact {
  cpuMs: number;
}

const OBJECT = 'kernel.o';
const CLOCK_MACROS = ['__DATE__', '__TIME__', '__TIMESTAMP__'];
const NOT_A_SOURCE = /^(\0T|\/usr\/|\/lib)|\.(bc|so[.\d]*)$/;
/** clang asks the C library for the time zone when it expands a clock macro, however the name was put together. */
const TIME_ZONE = /^\/etc\/localtime$|^\/usr\/share\/zoneinfo\//;

function readsClock({ resolver, request }: Context, run: Finished, facts: ReadonlyFacts): boolean {
  if (run.accesses.some(({ path }) => TIME_ZONE.test(path))) return true;
  const sources = [...eachFact(facts)].filter(
    ([kind, subject, value]) => kind === 'file' && !NOT_A_SOURCE.test(subject) && !value.endsWith('x'),
  );
  return CLOCK_MACROS.some(
    (macro) =>
      request.argv.some((arg) => arg.includes(macro)) ||
      sources.some(([, subject]) => resolver.files.holds(resolver.locate(subject), macro)),
  );
}

function stepFor(context: Context): Step {
  const { argv, env } = context.request;
  return {
    name: 'kernel',
    argv: [...argv, '-o', `${HERE}/${OBJECT}`],
    env,
    outputs: [OBJECT],
    // clang-ocl leaves this behind.
    ignoredOutputs: [`${OBJECT}.orig.bc`],
    quiet: true,
    mayFail: true,
    inspectOutputs: (_file, run, facts) => ({
      notes: undefined,
      roots: hidesPaths(argv) || exposureOf(argv.slice(1)).unknown ? ['B', 'T'] : [],
      uncacheableReason: readsClock(context, run, facts) ? 'uses the date or time' : undefined,
    }),
  };
}

function cacheableKernel(context: Context): Cacheable {
  const { engine, request, observer } = context;
  const { results } = engine;
  const keyed = callKey(context, { argv: request.argv, args: request.argv, sources: request.argv.slice(-1) });
  return {
    ...keyed,
    family: () => `miopen ${context.unit}`,
    async restore() {
      const { lookup } = observer;
      const found = await results.find<StoredKernel>(context, keyed.key, { accept: isStored, lookup });
      const code = found && (await engine.store.readBytes(found.result.digest));
      if (!code) return undefined;
      const verify = async (): Promise<string | undefined> => {
        const session = new Session(context);
        const fresh = await session.run(stepFor(context)).finally(() => session.close());
        return fresh.outputs[OBJECT]?.digest === digestOf(code) ? undefined : 'the code objects differ';
      };
      const { facts, result } = found;
      return { status: 0, stdout: bytesIn(code), stderr: '', outputs: [], facts, cpuMs: result.cpuMs, verify };
    },
    async run(session) {
      const result = await session.run(stepFor(session));
      bypassIfCutShort(result);
      const { status, cpuMs } = result;
      const made = { status, cpuMs, reused: false, outputs: [] };
      if (status !== 0) return { ...made, stdout: '', stderr: (result.stdout + result.stderr) as ByteString };
      const code = fs.readFileSync(await session.fileOf(outputOf(result, OBJECT)));
      const store = async (facts: Facts) =>
        results.save<StoredKernel>(session, keyed.key, facts, { digest: await engine.store.putBytes(code), cpuMs });
      return { ...made, stdout: bytesIn(code), stderr: '', store };
    },
  };
}

export const KERNEL_ANSWERERS: Answerers<KernelRpc> = {
  compile(engine, request, argv) {
    const { cwd, env } = request;
    const source = argv.at(-1) ?? '';
    // A source is compiled with many lists of options, and each is a kernel of its own.
    const names = { tool: 'kiln miopen', source, slot: JSON.stringify([cwd, argv]) };
    const served = serveCall(engine, { ...request, argv }, { kind: 'kernel', ...names }, (call) => {
      const compiler = findCompiler(argv[0] ?? '', env, cwd);
      if (!compiler) throw new Bypass('unknown compiler', argv[0]);
      const refused = unsplittableOption(argv);
      if (refused) throw new Bypass(...refused);
      engine.files.newRound();
      const roots = new Roots({ B: cwd, T: compiler.root });
      const context = openContext(call, { roots, unit: source, salt: ['kernel'] });
      return runCached(context, cacheableKernel(context));
    });
    // The code object is the call's standard output.
    return mapAnswer(served, ({ status, stdout, stderr }) => ({
      code: status === 0 ? Buffer.from(stdout, 'latin1') : undefined,
      messages: asText(stderr),
    }));
  },
};
