import { fileHolds, under } from '../../base/files.ts';
import { asBytes } from '../../base/roots.ts';
import { Bypass } from '../../engine/bypass.ts';
import { eachFact, type World } from '../../engine/facts.ts';
import type { Step } from '../../engine/step.ts';
import { type Built, type Call, joinMessages } from '../driver.ts';
import { type Done, Graph } from '../graph.ts';
import { seesPositions, uncacheableOption } from '../options.ts';
import { probe } from '../probe.ts';
import { compileDevice } from './cut-off.ts';
import { formatDepfile, optionValue, ownOptions } from './depfile.ts';
import { type Build, frontDone, frontStep, type NvccFile, preprocess } from './front.ts';
import { fatbinary, host } from './host.ts';
import { type NvccCommand, parseNvccPlan } from './plan.ts';

/** nvlink reads only NVIDIA's sections of an object, so an edit to host code alone does not repeat it. */
function deviceLink(world: World, step: Step): Step {
  return {
    ...step,
    key: {},
    review(_file, _run, facts) {
      for (const [kind, subject] of [...eachFact(facts)]) {
        if (kind !== 'file' || !world.valueOf('device', subject)) continue;
        facts.delete(`file:${subject}`);
        world.note(facts, 'device', subject);
      }
      return { notes: undefined };
    },
  };
}

async function runCommand(build: Build, command: NvccCommand): Promise<Done<NvccFile>> {
  const { session, graph, env } = build;
  if (command.role === 'preprocess') return preprocess(build, command);
  if (command.role === 'host') return host(build, command);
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
      return frontDone(build, await session.run(frontStep(build, command, inputs)));
    case 'cicc':
      return frontDone(build, await compileDevice(build, command, inputs));
    case 'fatbinary':
      return fatbinary(build, command, inputs);
    case 'ptxas':
      // Line tables hold each source's size and time.
      return session.run({ ...step, key: {}, portable: { reads: build.positional ? 'sources' : undefined } });
    case 'nvlink':
      return session.run(session.settings.device_link ? deviceLink(session.world, step) : step);
    case 'link':
      return session.run({ ...step, writes: command.finals.map((final) => under(session.request.cwd, final)) });
  }
}

async function boundTo(build: Build, built: Pick<Built, 'outputs'>, userSeed: boolean): Promise<Built['boundTo']> {
  const [id] = build.moduleIds;
  const object = built.outputs[0]?.content;
  if (!id?.seeded || !object || Buffer.isBuffer(object)) return undefined;
  // Inside a fat binary the id is private to its module; only the host object's symbols can clash.
  const linkable = build.commands.some(({ role }) => role === 'host') && !userSeed;
  if (linkable && build.moduleIds.length === 1 && !fileHolds(await build.session.fileOf(object), [id.text]))
    return undefined;
  return userSeed ? 'call' : 'place';
}

export async function nvcc(call: Call): Promise<Built> {
  const { session } = call;
  const { cwd } = session.request;
  const probed = await probe(call, ['--dryrun']);
  if (!probed.replayable) throw new Bypass('a wrapper does more than start the compiler');
  const options = ownOptions(probed.args, probed.env, cwd);
  const plan = parseNvccPlan(probed.stderr, probed.env, probed.temporary);
  const { commands } = plan;
  const refused = uncacheableOption([
    ...options,
    ...commands.flatMap(({ role, argv }) => (role === 'host' ? argv : [])),
  ]);
  if (refused) throw new Bypass(...refused);

  // cicc has libdevice built in and opens the file only in some modes; it is part of the toolchain in all.
  const libdevice = `${plan.env.NVVMIR_LIBRARY_DIR}/libdevice.10.bc`;
  session.world.note(session.facts, 'file', session.world.roots.text.mask(libdevice));

  const graph = new Graph<NvccFile>(session);
  const positional = commands.some(({ role, argv }) => role !== 'link' && seesPositions(argv));
  const output = optionValue(options, ['-o', '--output-file']) ?? commands.at(-1)?.finals[0] ?? '';
  const build: Build = { ...call, graph, commands, env: plan.env, output, positional, moduleIds: [] };
  for (const command of commands) graph.add(command, () => runCommand(build, command));
  const built = await graph.finish(probed.temporary);

  if (plan.depfile !== undefined) {
    const passes = commands.filter(({ role }) => role === 'preprocess');
    const sources = new Set(passes.map(({ argv }) => argv[argv.lastIndexOf('-o') - 1] ?? ''));
    if (sources.size !== 1) throw new Bypass('several dependency files');
    const texts = await Promise.all(
      passes.flatMap(({ makes }) => [...makes.keys()].map((planned) => graph.file(planned))),
    );
    const content = formatDepfile(
      options,
      [...sources].join(),
      texts.flatMap(({ headers }) => headers ?? []),
    );
    built.outputs.push({ path: under(cwd, plan.depfile), content });
  }
  const userSeed = commands.some(({ argv }) => argv.includes('--frandom-seed'));
  const [id] = build.moduleIds;
  return {
    ...built,
    ...joinMessages([{ stdout: asBytes(probed.stdout), stderr: asBytes(plan.notices) }, built]),
    status: 0,
    linked: commands.some(({ role }) => role === 'link'),
    boundTo: await boundTo(build, built, userSeed),
    pin: { args: id?.pin ?? [], source: id?.source },
  };
}
