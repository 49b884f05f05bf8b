// HIP with clang: a pass and lld for each architecture, the bundler, then the host. Under the new offload
// driver the passes end at bitcode, and a linker wrapper makes the code from a package of it (linker-wrapper.ts).
// A link of relocatable code has the same tools without the passes (relocatable-link.ts under the new driver).

import fs from 'node:fs';
import path from 'node:path';
import { fileHolds, under } from '../../base/files.ts';
import { escapeRegExp } from '../../base/patterns.ts';
import { asBytes } from '../../base/roots.ts';
import { spliceSection } from '../../binary/splice.ts';
import { type Artifact, artifactOf } from '../../engine/artifact.ts';
import { Restart } from '../../engine/bypass.ts';
import { LINKS } from '../../engine/call.ts';
import { outputOf, type Step } from '../../engine/step.ts';
import type { Built } from '../../engine/whole-result.ts';
import { HERE } from '../../inputs/trace.ts';
import type { DriverReply } from '../ask-driver.ts';
import { type CompilerCall, joinCosts, joinMessages } from '../driver.ts';
import { type Done, Graph, type PlannedCommand, type Wiring, wire } from '../graph.ts';
import type { Exposure } from '../harmless-options.ts';
import { isHostLink, type Jobs } from '../jobs.ts';
import { DISCARDED, valuesOf } from '../options.ts';
import { DEPFILE } from '../preprocess.ts';
import { cannotBeLinkedTwice, unitIdentity, withLinkableId } from '../unit-id.ts';
import { generateCode } from './linker-wrapper.ts';
import { HipPass } from './pass.ts';
import {
  isEmbedder,
  isPackager,
  isPass,
  linksItsBitcode,
  linksRelocatable,
  makesSpirv,
  ownOutput,
  toolOf,
  withDistinctOutputs,
} from './plan.ts';
import { linkRelocatable } from './relocatable-link.ts';
import { type Follows, UnitIds } from './unit-id.ts';

const PLACEHOLDER = asBytes('The device code is inserted here.');

async function hostPass(
  { session }: CompilerCall,
  graph: Graph<Artifact>,
  command: PlannedCommand,
  pass: HipPass,
): Promise<Done<Artifact>> {
  const [[planned, name] = []] = command.reads;
  const { argv } = command;
  const detaches =
    session.settings.detach_host &&
    argv.includes('-emit-obj') &&
    pass.exposure !== 'unknown' &&
    !pass.hidesPaths &&
    !argv.some((arg) => arg.startsWith('-mcmodel'));
  if (planned !== undefined && name !== undefined && detaches) {
    const [objectName = ''] = command.makes.values();
    const host = await pass.compile({ [name]: session.artifactFrom(PLACEHOLDER) });
    const splice = {
      object: await session.fileOf(outputOf(host, objectName)),
      sections: ['.hip_fatbin', '.llvm.offloading'],
      placeholder: Buffer.from(PLACEHOLDER),
      payload: await session.fileOf(await graph.file(planned)),
      padTo: 1,
      target: session.scratch.fresh(),
    };
    if (spliceSection(splice)) return { ...host, outputs: { [objectName]: artifactOf(splice.target) } };
    // A unit with nothing to register embeds nothing.
    if (!fileHolds(splice.object, [PLACEHOLDER])) return host;
  }
  return pass.compile(await graph.inputs(command.reads));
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

export function compileHip(call: CompilerCall, reply: DriverReply, plan: Jobs, exposure: Exposure): Promise<Built> {
  const compile = (follows: Follows): Promise<Built> => runPlan(call, reply, plan, exposure, follows);
  const linkable = linkablePasses(plan.jobs);
  if (isPinned(reply, plan) || linkable.every(embedsDeviceCode)) return compile('paths');
  // Only an object's symbols are read.
  if (!linkable.some((job) => job.includes('-emit-obj'))) return compile('text');
  const unit = unitIdentity(call, [linkable[0]?.at(-1) ?? '', ...valuesOf(reply.args, '-o')]);
  return withLinkableId(
    call.session,
    unit,
    (followsText) => compile(followsText ? 'text' : 'headers'),
    ({ boundTo }) => boundTo !== undefined,
  );
}

async function runPlan(
  call: CompilerCall,
  reply: DriverReply,
  plan: Jobs,
  exposure: Exposure,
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
    outputOption: /^(-o$|-outputs?=)/,
  };
  const pinned = isPinned(reply, plan);
  const graph = new Graph<Artifact>(session);
  const made = new Set<string>();
  const depfiles = new Map<string, HipPass>();
  const passes: HipPass[] = [];
  const generators: PlannedCommand[] = [];
  const hostObjects: Artifact[] = [];
  let packager: PlannedCommand | undefined;
  const unitIds = new UnitIds(call, reply.args, idFollows, (source) =>
    Promise.all(passes.filter((pass) => pass.path === source).map(async (pass) => (await pass.preprocessed).notes)),
  );
  for (const [at, job] of jobs.entries()) {
    const links = isHostLink(job, jobs[at - 1]);
    const command = wire(job, made, wiring, !links);
    if (isPass(job)) {
      // Each pass overwrites the dependency file, so the last one's stays.
      const [depfile] = valuesOf(job, '-dependency-file');
      const last =
        depfile !== undefined &&
        depfile !== DISCARDED &&
        !jobs.slice(at + 1).some((later) => valuesOf(later, '-dependency-file').includes(depfile));
      const isTemporary = command.finals.length === 0 && linksItsBitcode(plan, reply);
      const pass = new HipPass({
        session,
        env,
        exposure,
        startMs: reply.cpuMs,
        command,
        dependencies: last,
        isTemporary,
        unitIdOf: pinned ? undefined : (source) => unitIds.optionFor(source),
      });
      passes.push(pass);
      if (last) depfiles.set(depfile, pass);
      graph.add(command, async () => {
        const done = await hostPass(call, graph, command, pass);
        const [[name, object] = []] = Object.entries(done.outputs);
        if (pinned || !name || !object || pass.architecture !== 'host') return done;
        hostObjects.push(object);
        return embedsDeviceCode(job)
          ? { ...done, outputs: { [name]: await unitIds.withOwnMarker(pass.path, object) } }
          : done;
      });
      continue;
    }
    const own = isEmbedder(job) ? embedding(call, command, embedder, wiring) : {};
    const linksDevice = /(lld|linker-wrapper)$/.test(toolOf(job)) && !links;
    const cached = makesSpirv(job) || (linksDevice && (session.settings.device_link || !embedder));
    const architecture = job.find((arg) => arg.startsWith('-plugin-opt=mcpu='))?.slice(17) ?? '';
    const asPlanned = async (): Promise<Step> => ({
      name: links ? 'link' : `${toolOf(job)} ${architecture}`.trim(),
      argv: command.argv,
      env,
      inputs: { ...own, ...(await graph.inputs(command.reads)) },
      outputs: [...command.makes.values()],
      // The passes have tied their bitcode to a checkout if they had to.
      marked: isPackager(job) ? [...command.makes.values()] : [],
      ...(cached ? { key: {}, generatesCode: true } : {}),
      ...(linksDevice ? { remoteInputs: {} } : {}),
      ...(links ? { writes: command.finals.map((final) => under(cwd, final)) } : {}),
    });
    if (isPackager(job)) packager = command;
    generators.push(command);
    const wrapper = job.includes('--emit-fatbin-only') &&
      packager && { session, env, graph, packager, wrapper: command };
    graph.add(command, async () => {
      if (session.settings.device_link && linksRelocatable(job, reply))
        return linkRelocatable(session, await asPlanned());
      return (wrapper && (await generateCode(wrapper))) || session.run(await asPlanned());
    });
  }

  let hasLinkMessages = false;
  graph.after(generators, async (results) => {
    hasLinkMessages = results.some(({ stdout, stderr }) => stdout + stderr !== '');
  });
  const { succeeded: _, ...built } = await graph.finish(temporary);
  // A code generator's messages may give those offsets.
  if (hasLinkMessages && passes.some(({ hasStaleOffsets }) => hasStaleOffsets)) throw new Restart(true);
  const linked = jobs.some((job, at) => isHostLink(job, jobs[at - 1]));
  const objects = await Promise.all(hostObjects.map((object) => session.fileOf(object)));
  const shares =
    pinned || linkablePasses(jobs).length === 0 || (objects.length > 0 && objects.every(cannotBeLinkedTwice));
  for (const [depfile, pass] of depfiles) {
    const content = fs.readFileSync(await session.fileOf(outputOf(await pass.preprocessed, DEPFILE)));
    built.outputs.push({ path: under(cwd, depfile), content });
  }
  const messages = joinMessages([{ stdout: asBytes(ownOutput(reply)), stderr: asBytes(notices) }, built]);
  return {
    ...built,
    ...messages,
    ...joinCosts([reply, built]),
    status: 0,
    uncacheableReason: linked ? LINKS : undefined,
    boundTo: shares ? undefined : 'place',
    pin: { args: [...unitIds.options], renamed: unitIds.renamed },
  };
}
