// HIP with clang: a pass and lld for each architecture, the bundler, then the host. Under the new offload
// driver the passes end at bitcode, and a linker wrapper makes the code from a package of it.
// A link of relocatable code has the same tools without the passes.
// clang's plan for CUDA has the same shape, with ptxas for lld and fatbinary for the bundler, so its passes are HIP's nodes too.
import fs from 'node:fs';
import path from 'node:path';
import { deferred } from '../../base/aborts.ts';
import { under } from '../../base/files.ts';
import { escapeRegExp } from '../../base/patterns.ts';
import { asBytes } from '../../base/roots.ts';
import { type SidedExposure, seesMoreThanTokens } from '../../command/harmless-options.ts';
import { isHostLink, type Jobs, parseJobs } from '../../command/jobs.ts';
import { DISCARDED, valuesOf, without } from '../../command/options.ts';
import type { Artifact } from '../../engine/artifact.ts';
import { Restart, StepFailed } from '../../engine/bypass.ts';
import { LINKS } from '../../engine/call.ts';
import { outputOf, type Step, type StepResult } from '../../engine/step.ts';
import type { Built } from '../../engine/whole-result.ts';
import { HERE } from '../../inputs/trace.ts';
import type { DriverReply } from '../ask-driver.ts';
import { blamesTheSource } from '../blame.ts';
import { type Done, Graph, type PlannedCommand, type Wiring, wire } from '../graph.ts';
import { removeEarlierOutputs } from '../in-place.ts';
import { joinCosts, joinMessages } from '../join.ts';
import { type CompilerCall, type HipPass, made, runNode, runStep } from '../nodes.ts';
import { DEPFILE, type Preprocessed, withoutDependencies } from '../preprocess.ts';
import { reportFailure } from '../replay.ts';
import { preprocessForKey } from '../source-key.ts';
import { cannotBeLinkedTwice, unitIdentity, withLinkableId } from '../unit-id.ts';
import { coresOf, driversLastWords, firstPassLeads, isUndefinedSymbol, meetPreprocessorError } from './failure.ts';
import { architectureOf, compilePass, endsInCode, exposureOfPass } from './pass.ts';
import {
  isCudaPass,
  isEmbedder,
  isPackager,
  isPass,
  linksItsBitcode,
  linksRelocatable,
  makesSpirv,
  ownOutput,
  recordsOptions,
  toolOf,
  withDistinctOutputs,
} from './plan.ts';
import { type Follows, UnitIds } from './unit-id.ts';

interface HipDone extends Done<Artifact> {
  /** `hasStaleOffsets`: its bitcode is from another version of the source, and holds that one's offsets of `asm` statements. */
  pass?: { hostObject: Artifact | undefined; hasStaleOffsets: boolean };
}

/** The driver writes this assembly file itself, for an assembler to turn the bundle into an object. */
function embedding(
  { session }: CompilerCall,
  command: PlannedCommand,
  embedder: string,
  wiring: Wiring,
): Record<string, Artifact> {
  const [[script, name] = ['', '']] = [...command.makes].filter(([planned]) => planned.endsWith('.mcin'));
  command.makes.delete(script);
  const text = embedder.replace(wiring.temporaries, (planned) => {
    command.reads.set(planned, 'bundle');
    return `${HERE}/bundle`;
  });
  return { [name]: session.artifactFrom(asBytes(text)) };
}

/** Its object holds finished device code, so the unit id is in one global symbol alone. */
const embedsDeviceCode = (job: readonly string[]): boolean =>
  job.includes('-emit-obj') && job.includes('-fcuda-include-gpubinary') && !job.includes('-fgpu-rdc');

/** Whether the user or the driver has fixed the unit id. An embedder defines symbols that are named after the driver's. */
const isPinned = ({ args }: DriverReply, { embedder }: Jobs): boolean =>
  embedder !== '' || args.some((arg) => /^(-cuid=|-fuse-cuid=none)/.test(arg));

/** The passes whose output a linker may get, with the unit id in its symbols. */
const linkablePasses = (jobs: readonly string[][]): string[][] =>
  jobs.filter((job) => isPass(job) && (!job.includes('-fcuda-is-device') || job.includes('-fgpu-rdc')));

/** CUDA has the unit id only in the names that relocatable code makes external. */
function hidesUnitId(jobs: readonly string[][]): boolean {
  const passes = jobs.filter(isPass);
  return passes.length > 0 && passes.every((job) => isCudaPass(job) && !job.includes('-fgpu-rdc'));
}

export function compileHip(
  call: CompilerCall,
  reply: DriverReply,
  plan: Jobs,
  exposure: SidedExposure,
): Promise<Built> {
  const compile = (follows: Follows): Promise<Built> => runPlan(call, reply, plan, exposure, follows);
  const linkable = linkablePasses(plan.jobs);
  if (isPinned(reply, plan)) return compile('paths');
  if (hidesUnitId(plan.jobs)) return compile(exposure.unknown ? 'paths' : 'name');
  if (linkable.every(embedsDeviceCode))
    return compile(linksItsBitcode(plan, reply) && !exposure.unknown ? 'name' : 'paths');
  // Only an object's symbols are read.
  if (!linkable.some((job) => job.includes('-emit-obj'))) return compile('text');
  const unit = unitIdentity(call, [linkable[0]?.at(-1) ?? '', ...valuesOf(reply.args, '-o')]);
  return withLinkableId(
    call.session,
    unit,
    (followsText) => compile(followsText ? 'text' : 'headers'),
    ({ status, boundTo }) => (status === 0 ? boundTo !== undefined : undefined),
  );
}

async function runPlan(
  call: CompilerCall,
  reply: DriverReply,
  plan: Jobs,
  exposure: SidedExposure,
  idFollows: Follows,
): Promise<Built> {
  const { notices, embedder } = plan;
  const { session } = call;
  const { env, temporary } = reply;
  const { cwd } = session.request;
  const jobs = withDistinctOutputs(plan.jobs, temporary);
  const wiring: Wiring = {
    temporaries: new RegExp(`${escapeRegExp(temporary)}/(?:(?!,triple=)[^"\\n])*`, 'g'),
    localName: (planned, clash) => `file${clash}${path.extname(planned)}`,
    outputOption: /^((-o|--output-file|--create)$|-outputs?=)/,
    recordsName: (job) => toolOf(job) === 'ptxas',
  };
  const pinned = isPinned(reply, plan);
  const graph = new Graph<Artifact, PlannedCommand, HipDone>(session);
  const named = new Set<string>();
  const commands: PlannedCommand[] = [];
  const depfiles: { depfile: string; command: PlannedCommand; pass: Promise<Preprocessed> }[] = [];
  const passes: [source: string, Promise<Preprocessed>][] = [];
  let packager: PlannedCommand | undefined;
  const unitIds = new UnitIds(call, reply.args, idFollows, async (source) => {
    // If a preprocessor has failed, so will the call, but the passes before that one still give their messages.
    const settled = await Promise.allSettled(passes.flatMap(([one, pass]) => (one === source ? pass : [])));
    return settled.flatMap((pass) => (pass.status === 'fulfilled' ? pass.value.notes : []));
  });
  const sources = jobs.filter(isPass).map((job) => job.at(-1));
  // After an error in any other source, the driver may go on to the next.
  const endsThePlan = (job: readonly string[]): boolean => isPass(job) && job.at(-1) === sources.at(-1);
  /** The passes that ran as planned, and so dealt with their dependency files themselves. */
  const ranAsPlanned = new Set<PlannedCommand>();
  // An id that follows the other passes' text cannot wait for the first pass.
  const takesTurns = firstPassLeads(session, sources.length) && (pinned || idFollows === 'name');
  const firstParsed = deferred<void>();
  let firstPass: Promise<unknown> | undefined;
  const addPass = (command: PlannedCommand, depfile: string | undefined): void => {
    const { argv } = command;
    const [source = '', architecture] = [argv.at(-1), architectureOf(argv)];
    const isTemporary = command.finals.length === 0 && linksItsBitcode(plan, reply);
    const node = { call, env, exposure: exposureOfPass(argv, exposure) };
    const name = `preprocess ${architecture}`;
    const downstreamSteps = [`front ${architecture}`, `back ${architecture}`];
    const options = {
      name,
      dependencies: depfile !== undefined,
      downstreamSteps,
      clang: true,
      code: true,
      stored: true,
      signature: idFollows === 'headers',
    };
    const start = (): Promise<Preprocessed> =>
      preprocessForKey('HIP', { ...node, name, job: argv, options, endsInCode: endsInCode(argv, isTemporary) });
    const preprocessing = firstPass ? firstPass.then(start) : start();
    preprocessing.catch(() => {});
    passes.push([source, preprocessing]);
    if (depfile !== undefined) depfiles.push({ depfile, command, pass: preprocessing });
    const leads = takesTurns && passes.length === 1 && architecture !== 'host';
    const compileLeading = async (step: HipPass): Promise<StepResult<boolean>> => {
      // A pass that is not split also generates code, for which other cores should not wait.
      if (!step.isFront && coresOf(session) > 1) firstParsed.resolve();
      const done = await compilePass(step);
      if (coresOf(session) > 1) firstParsed.resolve();
      return done;
    };
    const result = graph.add(command, async () => {
      const preprocessed = await preprocessing.catch(async (error) => {
        if (!(error instanceof StepFailed && endsThePlan(argv))) throw error;
        await graph.turnOf(command);
        ranAsPlanned.add(command);
        await meetPreprocessorError(session, command, env, await made(graph.inputs(command.reads)));
        throw error;
      });
      const planned = without(recordsOptions(argv) ? argv : withoutDependencies(argv), undefined, /^-o$/);
      const at = pinned ? -1 : planned.findIndex((arg) => arg.startsWith('-cuid='));
      const job = at < 0 ? planned : planned.with(at, await unitIds.optionFor(source));
      const [output = ''] = command.makes.values();
      const pass = {
        ...{ ...node, name: `compile ${architecture}`, job, architecture, preprocessed },
        ...{ inputs: graph.inputs(command.reads), output, isTemporary, startMs: reply.cpuMs },
      };
      const runPass = (one: HipPass): Promise<StepResult<unknown>> =>
        runNode('HIP pass', one, leads ? compileLeading : compilePass);
      const done = await (command.reads.size > 0 ? runNode('HIP host pass', pass, runPass) : runPass(pass));
      const hostObject = architecture === 'host' ? outputOf(done, output) : undefined;
      const isMarked = hostObject && !pinned && embedsDeviceCode(job);
      const outputs = isMarked ? { [output]: await unitIds.withOwnMarker(source, hostObject) } : done.outputs;
      return {
        ...done,
        outputs,
        pass: { hostObject, hasStaleOffsets: done.hasStaleLineInfo && job.includes('-emit-llvm-bc') },
      };
    });
    if (leads) firstPass = Promise.race([firstParsed.promise, result]);
    firstPass?.catch(() => {});
  };
  for (const [at, job] of jobs.entries()) {
    const links = isHostLink(job, jobs[at - 1]);
    const command = wire(job, named, wiring, !links);
    commands.push(command);
    if (isPass(job)) {
      const [depfile = DISCARDED] = valuesOf(job, '-dependency-file');
      addPass(command, depfile === DISCARDED ? undefined : depfile);
      continue;
    }
    const own = isEmbedder(job) ? embedding(call, command, embedder, wiring) : {};
    const linksDevice = /(lld|linker-wrapper)$/.test(toolOf(job)) && !links;
    const assembles = toolOf(job) === 'ptxas';
    const isCached = assembles || makesSpirv(job) || (linksDevice && !embedder);
    const [architecture = job.find((arg) => arg.startsWith('-plugin-opt=mcpu='))?.slice(17) ?? ''] = valuesOf(
      job,
      '--gpu-name',
    );
    // Line tables hold the size and time of each source.
    const stamps = assembles && seesMoreThanTokens(exposure) !== undefined;
    const name = links ? 'link' : `${toolOf(job)} ${architecture}`.trim();
    const asPlanned = async (): Promise<Step> => ({
      ...{ name, argv: command.argv, env, stamps },
      inputs: { ...own, ...(await made(graph.inputs(command.reads))) },
      outputs: [...command.makes.values()],
      // The passes have tied their bitcode to a checkout if they had to.
      outputsWithLineMarkers: isPackager(job) ? [...command.makes.values()] : [],
      ...(isCached ? { key: {}, generatesCode: true } : {}),
      ...(linksDevice || (assembles && !stamps) ? { remoteInputs: {} } : {}),
      ...(links ? { writes: command.finals.map((final) => under(cwd, final)) } : {}),
    });
    if (isPackager(job)) packager = command;
    const node = { call, name, exposure };
    const wrapper = job.includes('--emit-fatbin-only') &&
      packager && { ...node, env, graph, packager, wrapper: command };
    const linker = linksRelocatable(job, reply) ? 'linker wrapper' : linksDevice && embedder ? 'lld' : undefined;
    const run = async (): Promise<Done<Artifact>> => session.run(await asPlanned());
    graph.add(command, async () => {
      if (linker) return runNode('device link', { ...node, linker, step: await asPlanned() }, runStep);
      return wrapper ? runNode('linker wrapper', wrapper, run) : run();
    });
  }

  const { results, failed, ...built } = await graph.finish(temporary, {
    mayReport: ({ argv }, { status, stderr }) =>
      isPass(argv)
        ? endsThePlan(argv) && blamesTheSource(status, stderr)
        : new Set(sources).size === 1 && !embedder && isUndefinedSymbol(argv, status, stderr),
  });
  // Back-end diagnostics cite source offsets, so bitcode that came from an older source is compiled again.
  const hasLinkMessages = results.some(({ pass, stdout, stderr }) => !pass && stdout + stderr !== '');
  if (hasLinkMessages && results.some(({ pass }) => pass?.hasStaleOffsets)) throw new Restart(true);
  const reached = commands.slice(0, results.length + failed.length);
  // Each pass overwrites the dependency file, so the last one's stays.
  const written = depfiles.flatMap(({ depfile, command, pass }) =>
    reached.includes(command) ? [[depfile, ranAsPlanned.has(command) ? undefined : pass] as const] : [],
  );
  for (const [depfile, pass] of new Map(written)) {
    if (!pass) continue;
    const content = fs.readFileSync(await session.fileOf(outputOf(await pass, DEPFILE)));
    built.outputs.push({ path: under(cwd, depfile), content });
  }
  const preamble = { stdout: asBytes(ownOutput(reply)), stderr: asBytes(notices) };
  if (failed.length > 0) {
    const last = failed.some(({ argv }) => !isPass(argv)) ? [await driversLastWords(session, reply)] : [];
    removeEarlierOutputs(
      session,
      failed.flatMap(({ finals }) => finals),
    );
    return reportFailure(call, reply, {
      ...{ ...built, ...joinMessages([built, ...last]), preamble },
      noticesIn: (printed) => parseJobs(printed).notices,
    });
  }
  const linked = jobs.some((job, at) => isHostLink(job, jobs[at - 1]));
  const objects = await Promise.all(
    results.flatMap(({ pass }) => (pass?.hostObject ? session.fileOf(pass.hostObject) : [])),
  );
  const shares =
    pinned ||
    hidesUnitId(jobs) ||
    linkablePasses(jobs).length === 0 ||
    (objects.length > 0 && objects.every(cannotBeLinkedTwice));
  return {
    ...built,
    ...joinMessages([preamble, built]),
    ...joinCosts([reply, built]),
    uncacheableReason: linked ? LINKS : undefined,
    boundTo: shares ? undefined : 'place',
    pin: { args: [...unitIds.options], renamed: unitIds.renamed },
  };
}
