import { digestOfRecord } from '../../base/digest.ts';
import { fileHolds, under } from '../../base/files.ts';
import { asBytes } from '../../base/roots.ts';
import { DISCARDED, listsDependencies, unsplittableOption, without } from '../../command/options.ts';
import { Bypass, Unsplittable } from '../../engine/bypass.ts';
import { LINKS } from '../../engine/call.ts';
import type { Built } from '../../engine/whole-result.ts';
import { type Facts, factName } from '../../inputs/facts.ts';
import { askDriver, type DriverReply } from '../ask-driver.ts';
import type { PlannedCompile } from '../driver.ts';
import { type DryRun, dryRun, type Wrappers } from '../dry-run.ts';
import { Graph } from '../graph.ts';
import { removeEarlierOutputs } from '../in-place.ts';
import { joinCosts, joinMessages } from '../join.ts';
import { listDependencies } from '../list-dependencies.ts';
import { type CompilerCall, made, type NvccCall, runNode, runStep } from '../nodes.ts';
import { reportFailure } from '../replay.ts';
import { runDependencyCall } from './dependency-call.ts';
import { depfileSource, formatDepfile, givenTarget, optionValue, ownOptions } from './depfile.ts';
import { exposureOfCommand, exposureOfPlan } from './exposure.ts';
import { isUsersError, removesOutputs } from './failure.ts';
import { type ModuleId, type NvccDone, sourcesOf } from './files.ts';
import { frontDone, runFront } from './front.ts';
import { fatbinary, host } from './host.ts';
import { mustRunInPlace } from './host-in-place.ts';
import { depfilesIn, type NvccCommand, type NvccPlan, parseNvccPlan, variablesIn } from './plan.ts';
import { ptxas } from './ptxas.ts';
import { preprocess } from './text.ts';
import { FAILED_IN_THREAD, feedsDepfile, knowsMissingText, missingTextMessage, roundsOf } from './threads.ts';
import { newToolkitOf, versionOf } from './toolkit.ts';
import { wholeCall } from './whole.ts';

async function runCommand(call: NvccCall, command: NvccCommand): Promise<NvccDone> {
  const { session, graph, env } = call;
  const { name, role, argv, reads } = command;
  const node = { call, name, command, exposure: exposureOfCommand(call, command) };
  if (role === 'preprocess') return runNode('nvcc preprocess', node, preprocess);
  if (role === 'host') return host(call, command);
  const inputs = graph.inputs(reads);
  const text = await Object.entries(inputs).find(([local]) => local.endsWith('.ii'))?.[1];
  const run = async (): Promise<NvccDone> => {
    const front = { ...node, inputs, scheduling: { onStart: graph.startOf(command).resolve } };
    if (role === 'cicc') return frontDone(await runNode('cicc', { ...front, text }, runFront));
    if (role === 'cudafe') return frontDone(await runFront(front));
    const step = {
      name,
      argv,
      env,
      inputs: await made(inputs),
      outputs: [...command.makes.values()],
      stamps: role !== 'link',
    };
    if (role === 'fatbinary') return fatbinary(call, command, step.inputs);
    if (role === 'ptxas') return ptxas(call, command, step);
    if (role === 'nvlink') return runNode('device link', { ...node, linker: role, step }, runStep);
    return session.run({ ...step, writes: command.finals.map((final) => under(session.request.cwd, final)) });
  };
  const done = await run();
  const sources = text?.sources;
  if (!sources) return done;
  return {
    ...done,
    outputs: Object.fromEntries(Object.entries(done.outputs).map(([local, file]) => [local, { ...file, sources }])),
  };
}

async function boundTo(
  { session, commands }: NvccCall,
  { outputs }: Pick<Built, 'outputs'>,
  ids: ModuleId[],
): Promise<Built['boundTo']> {
  const [id, another] = ids;
  const object = outputs[0]?.content;
  if (!id?.seeded || !object || Buffer.isBuffer(object)) return undefined;
  if (commands.some(({ argv }) => argv.includes('--frandom-seed'))) return 'call';
  // Inside a fat binary the id is private to its module; only the host object's symbols can clash.
  const isLinkable = commands.some(({ role }) => role === 'host');
  return isLinkable && !another && !fileHolds(await session.fileOf(object), [id.text]) ? undefined : 'place';
}

/** nvlink copies the paths that its objects hold, packed or not. Those do not follow a root to another checkout. */
function tiesOfDeviceLink({ session: { resolver, facts }, commands }: NvccCall): Facts {
  const ties: Facts = new Map();
  for (const name of commands.some(({ role }) => role === 'nvlink') ? resolver.roots.names : [])
    if (facts.has(factName('mention', name))) resolver.note(ties, 'root', name);
  return ties;
}

/** nvcc's dry run starts the host compiler once. If that met a wrapper, each of its commands gets a dry run of its own. */
async function planHost(
  { session }: CompilerCall,
  reply: DriverReply,
  { commands, env }: NvccPlan,
): Promise<NvccCall['hostRuns']> {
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
  hostRuns: NvccCall['hostRuns'],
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
  const reply = await askDriver({ ...call, argv: without(call.argv, MOVES_TEMPORARIES) }, ['--dryrun']);
  const { wrappers, build } = await planCall(call, reply);
  // nvcc runs each command through the shell, which expands any variable that an option names.
  const names = [...variablesIn(reply.stdout + reply.stderr)];
  if (names.length === 0) return { wrappers, build };
  const { resolver } = call.session;
  const values = names.map((name) => reply.env[name] && resolver.roots.text.mask(reply.env[name]));
  const withVariables = async (): Promise<Built> => {
    const built = await build();
    const facts = new Map(built.facts);
    for (const name of names) resolver.note(facts, 'variable', name);
    if (values.some((value) => value?.includes('=native'))) resolver.note(facts, 'processor', '');
    return { ...built, facts };
  };
  // A wrapper may give nvcc other values than the request has.
  return {
    wrappers: wrappers && { ...wrappers, digest: digestOfRecord([wrappers.digest, values]) },
    build: withVariables,
  };
}

async function planCall(call: CompilerCall, reply: DriverReply): Promise<PlannedCompile> {
  const { cwd } = call.session.request;
  const options = ownOptions(reply.args, reply.env, cwd);
  // A dry run does not show what a wrapper of the host compiler does in a run of the whole command.
  const wrappers = reply.nested ? undefined : reply.wrappers;
  if (listsDependencies(options)) {
    const targets = [givenTarget(options) ?? []].flat();
    return { wrappers, build: () => listDependencies(call, reply, depfilesIn(reply.stderr), targets) };
  }
  try {
    return await inSteps(call, reply, options);
  } catch (error) {
    if (!(error instanceof Unsplittable)) throw error;
    return { wrappers, build: wholeCall(call, reply, options, error.obstacle) };
  }
}

async function inSteps(call: CompilerCall, reply: DriverReply, options: string[]): Promise<PlannedCompile> {
  if (!reply.replayable) throw new Unsplittable('a wrapper does more than start the compiler');
  const plan = parseNvccPlan(reply.stderr, reply.env, reply.temporary);
  const { commands } = plan;
  const ofHost = commands.filter(({ role }) => role === 'host');
  const refused = unsplittableOption([...options, ...ofHost.flatMap(({ argv }) => argv)], ofHost.every(mustRunInPlace));
  if (refused) throw new Bypass(...refused);
  const writesDepfile = plan.depfile !== undefined && plan.depfile !== DISCARDED;
  const listedSource = writesDepfile ? depfileSource(options, commands) : undefined;
  const hostRuns = await planHost(call, reply, plan);
  const orWhole = (error: unknown): Promise<Built> => {
    const hasStray = error instanceof Bypass && error.reason === 'writes extra files';
    const obstacle =
      error instanceof Unsplittable ? error.obstacle : hasStray && 'a step writes a file that the plan does not name';
    // A step that writes the user's outputs itself may still be running.
    if (!obstacle || ofHost.some(mustRunInPlace) || commands.some(({ role }) => role === 'link')) throw error;
    return wholeCall(call, reply, options, obstacle)();
  };
  return {
    wrappers: wrappersOf(call, reply, plan, hostRuns),
    build: () => runPlan(call, reply, options, { ...plan, listedSource }, hostRuns).catch(orWhole),
  };
}

async function runPlan(
  call: CompilerCall,
  reply: DriverReply,
  options: string[],
  plan: NvccPlan & { listedSource: string | undefined },
  hostRuns: NvccCall['hostRuns'],
): Promise<Built> {
  const { session } = call;
  const { cwd } = session.request;
  const { commands, listedSource } = plan;
  // cicc has libdevice built in and opens the file only in some modes; it is part of the toolchain in all.
  const libdevice = `${plan.env.NVVMIR_LIBRARY_DIR}/libdevice.10.bc`;
  const facts: Facts = new Map();
  session.resolver.note(facts, 'file', session.resolver.mask(libdevice));
  const newToolkit = newToolkitOf(session, plan);
  if (newToolkit) session.resolver.note(facts, 'given', 'revocations', session.conditionalInputs);

  const graph: NvccCall['graph'] = new Graph(session);
  const output = optionValue(options, ['-o', '--output-file']) ?? commands.at(-1)?.finals[0] ?? '';
  const planned: NvccCall = {
    ...{ ...call, graph, commands, env: plan.env, toolkit: versionOf(plan), newToolkit, output, hostRuns },
    ...(await exposureOfPlan(session, reply, options, plan, hostRuns)),
  };
  // With threads nvcc collects its commands' messages in files, so none of them sees a terminal.
  if (plan.isThreaded) session.hideTerminal();
  for (const command of commands) graph.add(command, () => runCommand(planned, command));
  const { results, failed, ...built } = await graph.finish(reply.temporary, {
    rounds: plan.isThreaded ? roundsOf(planned, plan, options) : undefined,
    mayReport: (command, { status, stderr }) =>
      isUsersError(command.role, status, stderr) &&
      removesOutputs(planned, command) !== undefined &&
      (!feedsDepfile(plan, command) || knowsMissingText(planned, command)),
  });

  const beside = results.flatMap((done) => done.beside ?? []);
  const texts = results.flatMap(({ outputs }) => Object.values(outputs).filter(({ preprocessed }) => preprocessed));
  built.outputs.push(...beside.flatMap(({ outputs }) => outputs));
  if (plan.depfile !== undefined && listedSource !== undefined && results.length >= plan.depfileAfter) {
    const headers = texts.flatMap(({ preprocessed }) => preprocessed?.headers.slice(1) ?? []);
    built.outputs.push({ path: under(cwd, plan.depfile), content: formatDepfile(options, listedSource, headers) });
  }
  const preamble = { stdout: asBytes(reply.stdout), stderr: asBytes(plan.notices) };
  if (failed.length > 0) {
    removeEarlierOutputs(
      session,
      failed.flatMap((command) => (removesOutputs(planned, command) ? command.finals : [])),
    );
    const [missing] = failed.flatMap((command) => (feedsDepfile(plan, command) ? [...command.makes.keys()] : []));
    const last = missing ? missingTextMessage(missing.replace(reply.temporary, () => session.scratch.parent)) : '';
    return reportFailure(call, reply, {
      ...{ ...built, preamble, status: missing ? 1 : plan.isThreaded ? FAILED_IN_THREAD : built.status },
      ...joinMessages([built, { stdout: '', stderr: asBytes(last) }]),
      noticesIn: (printed, temporary) => parseNvccPlan(printed, reply.env, temporary).notices,
    });
  }
  const listed = reply.dependencyCall ? [await runDependencyCall(session, sourcesOf(texts), reply.dependencyCall)] : [];
  built.outputs.push(...listed.map(({ depfile }) => depfile));
  const ids = results.flatMap(({ moduleId }) => moduleId ?? []);
  return {
    ...built,
    ...joinMessages([preamble, built, ...listed]),
    ...joinCosts([reply, built, ...listed]),
    facts: new Map([...facts, ...tiesOfDeviceLink(planned), ...beside.flatMap((one) => [...one.facts])]),
    verbatimTargets: [givenTarget(options) ?? output],
    stamps: [...new Map(results.flatMap(({ stamps = [] }) => stamps.map((stamp) => [stamp.join(), stamp]))).values()],
    uncacheableReason: commands.some(({ role }) => role === 'link') ? LINKS : undefined,
    boundTo: await boundTo(planned, built, ids),
    pin: { args: ids[0]?.pin ?? [], source: ids[0]?.source, toolkit: newToolkit?.fingerprint },
  };
}
