import { digestOfRecord } from '../../base/digest.ts';
import { fileHolds, under } from '../../base/files.ts';
import { asBytes } from '../../base/roots.ts';
import { type Exposure, exposureOf, widest } from '../../command/harmless-options.ts';
import { DISCARDED, hidesPaths, seesPositions, unsplittableOption, without } from '../../command/options.ts';
import { Bypass } from '../../engine/bypass.ts';
import { LINKS } from '../../engine/call.ts';
import type { Step } from '../../engine/step.ts';
import type { Built } from '../../engine/whole-result.ts';
import { eachFact, type Facts } from '../../inputs/facts.ts';
import { compileDevice } from '../../optimise/cut-off/cicc.ts';
import { cudafeBefore, newForesight, runCudafe } from '../../optimise/side-by-side/index.ts';
import { askDriver, type DriverReply } from '../ask-driver.ts';
import { type CompilerCall, joinCosts, joinMessages, type PlannedCompile } from '../driver.ts';
import { type DryRun, dryRun, type Wrappers } from '../dry-run.ts';
import { type Done, Graph } from '../graph.ts';
import { runDependencyCall } from './dependency-call.ts';
import { depfileSource, formatDepfile, optionValue, ownOptions } from './depfile.ts';
import { isUsersError, leavesOutputsAlone } from './failure.ts';
import { frontDone, type NvccCompile, type NvccFile, preprocess } from './front.ts';
import { fatbinary, host } from './host.ts';
import { mustRunInPlace } from './host-in-place.ts';
import { type NvccCommand, type NvccPlan, parseNvccPlan } from './plan.ts';
import { ptxas } from './ptxas.ts';

/** nvlink reads only NVIDIA's sections of an object, so an edit to host code alone does not repeat it. */
function deviceLink({ session: { resolver }, exposure }: NvccCompile, step: Step): Step {
  if (exposure === 'unknown') return { ...step, key: {} };
  return {
    ...step,
    key: {},
    inspectOutputs(_file, _run, traced) {
      const facts = new Map(traced);
      for (const [kind, subject] of eachFact(traced)) {
        if (kind !== 'file' || !resolver.valueOf('device', subject)) continue;
        facts.delete(`file:${subject}`);
        resolver.note(facts, 'device', subject);
      }
      return { notes: undefined, facts };
    },
  };
}

async function runCommand(build: NvccCompile, command: NvccCommand): Promise<Done<NvccFile>> {
  const { session, graph, env } = build;
  if (command.role === 'preprocess') return preprocess(build, command, { yieldsTo: cudafeBefore(build, command) });
  if (command.role === 'host') return host(build, command);
  if (command.role === 'cicc') return frontDone(build, await compileDevice(build, command));
  const inputs = await graph.inputs(command.reads);
  const step = {
    name: command.name,
    argv: command.argv,
    env,
    inputs,
    outputs: [...command.makes.values()],
    stamps: command.role !== 'link',
  };
  switch (command.role) {
    case 'cudafe':
      return frontDone(build, await runCudafe(build, command, inputs));
    case 'fatbinary':
      return fatbinary(build, command, inputs);
    case 'ptxas':
      return ptxas(build, step);
    case 'nvlink':
      return session.run(session.settings.device_link ? deviceLink(build, { ...step, generatesCode: true }) : step);
    case 'link':
      return session.run({ ...step, writes: command.finals.map((final) => under(session.request.cwd, final)) });
  }
}

async function boundTo(
  build: NvccCompile,
  built: Pick<Built, 'outputs'>,
  userSeed: boolean,
): Promise<Built['boundTo']> {
  const [id] = build.moduleIds;
  const object = built.outputs[0]?.content;
  if (!id?.seeded || !object || Buffer.isBuffer(object)) return undefined;
  // Inside a fat binary the id is private to its module; only the host object's symbols can clash.
  const linkable = build.commands.some(({ role }) => role === 'host') && !userSeed;
  if (linkable && build.moduleIds.length === 1 && !fileHolds(await build.session.fileOf(object), [id.text]))
    return undefined;
  return userSeed ? 'call' : 'place';
}

/** With a variable, a user can give the front ends options that nvcc's own do not show. */
const FRONT_END_FLAGS = ['CUDAFE_FLAGS', 'NVVM_FLAGS'];

function exposureOfPlan(
  reply: DriverReply,
  options: string[],
  plan: NvccPlan,
  hostRuns: NvccCompile['hostRuns'],
): Pick<NvccCompile, 'exposure' | 'hostExposure'> {
  const ofCommand = (command: NvccCommand): Exposure => {
    const { role, argv } = command;
    if (role === 'link') return 'none';
    if (role !== 'host' && role !== 'preprocess')
      return hidesPaths(argv) ? 'unknown' : seesPositions(argv) ? 'debug' : 'none';
    const planned = hostRuns.get(command);
    const received = planned ? planned.compilers.at(-1)?.argv : argv;
    return received ? exposureOf(received.slice(1).filter((arg) => arg !== '-###')) : 'unknown';
  };
  const extended = FRONT_END_FLAGS.some((name) => (reply.env[name] ?? plan.env[name] ?? '').trim() !== '');
  const exposure = extended ? 'unknown' : widest([exposureOf(options, 'nvcc'), ...plan.commands.map(ofCommand)]);
  const forHost = plan.commands.filter(({ role }) => role === 'preprocess' || role === 'cudafe' || role === 'host');
  return { exposure, hostExposure: exposure === 'debug' ? widest(forHost.map(ofCommand)) : exposure };
}

/** nvcc's dry run starts the host compiler once. If that met a wrapper, each of its commands gets a dry run of its own. */
async function planHost(
  { session }: CompilerCall,
  reply: DriverReply,
  { commands, env }: NvccPlan,
): Promise<NvccCompile['hostRuns']> {
  const ofHost = reply.nested ? commands.filter(({ role }) => role === 'host' || role === 'preprocess') : [];
  const run = async (command: NvccCommand): Promise<[NvccCommand, DryRun]> => [
    command,
    await dryRun(session, command.argv, env, ['-###'], false),
  ];
  return new Map(await Promise.all(ofHost.map(run)));
}

function wrappersOf(
  { session }: CompilerCall,
  reply: DriverReply,
  plan: NvccPlan,
  hostRuns: NvccCompile['hostRuns'],
): Wrappers | undefined {
  if (!reply.wrappers || !reply.nested) return reply.wrappers;
  const all = [reply.wrappers, ...[...hostRuns.values()].map(({ wrappers }) => wrappers)];
  // The plan follows from what the host compiler told nvcc.
  const commands = plan.commands.map(({ argv }) => argv.map((arg) => session.resolver.roots.text.mask(arg)));
  return {
    digest: digestOfRecord([commands, all.map((one) => one?.digest)]),
    facts: new Map(all.flatMap((one) => [...(one?.facts ?? [])])),
  };
}

/** Its purpose is temporary names that never vary, which every step has anyway. */
const MOVES_TEMPORARIES = /^(--objdir-as-tempdir|-objtemp)$/;

export async function nvcc(call: CompilerCall): Promise<PlannedCompile> {
  const { session } = call;
  const { cwd } = session.request;
  const reply = await askDriver({ ...call, argv: without(call.argv, MOVES_TEMPORARIES) }, ['--dryrun']);
  if (!reply.replayable) throw new Bypass('a wrapper does more than start the compiler');
  const options = ownOptions(reply.args, reply.env, cwd);
  const plan = parseNvccPlan(reply.stderr, reply.env, reply.temporary);
  const { commands } = plan;
  const ofHost = commands.filter(({ role }) => role === 'host');
  const refused = unsplittableOption([...options, ...ofHost.flatMap(({ argv }) => argv)], ofHost.every(mustRunInPlace));
  if (refused) throw new Bypass(...refused);
  const hostRuns = await planHost(call, reply, plan);
  return {
    wrappers: wrappersOf(call, reply, plan, hostRuns),
    build: () => runPlan(call, reply, options, plan, hostRuns),
  };
}

async function runPlan(
  call: CompilerCall,
  reply: DriverReply,
  options: string[],
  plan: NvccPlan,
  hostRuns: NvccCompile['hostRuns'],
): Promise<Built> {
  const { session } = call;
  const { cwd } = session.request;
  const { commands } = plan;
  const writesDepfile = plan.depfile !== undefined && plan.depfile !== DISCARDED;
  const listedSource = writesDepfile ? depfileSource(options, commands) : undefined;
  // cicc has libdevice built in and opens the file only in some modes; it is part of the toolchain in all.
  const libdevice = `${plan.env.NVVMIR_LIBRARY_DIR}/libdevice.10.bc`;
  const facts: Facts = new Map();
  session.resolver.note(facts, 'file', session.resolver.mask(libdevice));

  const graph = new Graph<NvccFile, NvccCommand>(session);
  const output = optionValue(options, ['-o', '--output-file']) ?? commands.at(-1)?.finals[0] ?? '';
  const build: NvccCompile = {
    ...call,
    graph,
    commands,
    env: plan.env,
    output,
    ...exposureOfPlan(reply, options, plan, hostRuns),
    hostRuns,
    moduleIds: [],
    sources: new Map(),
    facts,
    sideOutputs: [],
    fileTimes: new Map(),
    foresight: newForesight(),
  };
  for (const command of commands) graph.add(command, () => runCommand(build, command));
  const { succeeded, ...built } = await graph.finish(
    reply.temporary,
    (command, { status, stderr }) =>
      reply.hasLastWord &&
      !plan.isThreaded &&
      isUsersError(command.role, status, stderr) &&
      leavesOutputsAlone(build, command),
  );

  built.outputs.push(...build.sideOutputs);
  if (plan.depfile !== undefined && listedSource !== undefined && succeeded >= plan.depfileAfter) {
    const passes = commands.filter(({ role }) => role === 'preprocess');
    const texts = await Promise.all(
      passes.flatMap(({ makes }) => [...makes.keys()].map((planned) => graph.file(planned))),
    );
    const content = formatDepfile(
      options,
      listedSource,
      texts.flatMap(({ headers }) => headers ?? []),
    );
    built.outputs.push({ path: under(cwd, plan.depfile), content });
  }
  const listed = reply.dependencyCall ? [await runDependencyCall(session, build.sources, reply.dependencyCall)] : [];
  built.outputs.push(...listed.map(({ depfile }) => depfile));
  const userSeed = commands.some(({ argv }) => argv.includes('--frandom-seed'));
  const [id] = build.moduleIds;
  return {
    ...built,
    ...joinMessages([{ stdout: asBytes(reply.stdout), stderr: asBytes(plan.notices) }, built, ...listed]),
    ...joinCosts([reply, built, ...listed]),
    facts,
    verbatimTargets: [optionValue(options, ['-MT', '--dependency-target-name']) ?? output],
    fileTimes: [...build.fileTimes],
    uncacheableReason: commands.some(({ role }) => role === 'link') ? LINKS : undefined,
    boundTo: built.status === 0 ? await boundTo(build, built, userSeed) : undefined,
    pin: { args: id?.pin ?? [], source: id?.source },
  };
}
