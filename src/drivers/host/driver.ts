// Compiles that run as one step: the command runs unchanged, and its trace gives the facts.

import fs from 'node:fs';
import { fileHolds, statOf, under } from '../../base/files.ts';
import { asText } from '../../base/roots.ts';
import { usesFarm } from '../../base/settings.ts';
import { hasCompressedSections, holdsOutsideDebugInfo } from '../../binary/object-file.ts';
import type { Exposure } from '../../command/harmless-options.ts';
import { isClangFrontEnd, isGccFrontEnd, type Jobs } from '../../command/jobs.ts';
import { parseJobOptions, valuesIn } from '../../command/option-table.ts';
import { hasSeed, hidesPaths, seesPositions, valuesOf } from '../../command/options.ts';
import { NAMED_BY_POSITION } from '../../cxx/unnamed-types.ts';
import type { Output } from '../../engine/artifact.ts';
import { Bypass } from '../../engine/bypass.ts';
import { outputOf, type Step } from '../../engine/step.ts';
import type { Built } from '../../engine/whole-result.ts';
import { EPOCH } from '../../inputs/environment.ts';
import { withStamps } from '../../inputs/observe.ts';
import { isCallersStream, USES_STREAM } from '../../inputs/streams.ts';
import type { DriverReply } from '../ask-driver.ts';
import { blamesTheSource } from '../blame.ts';
import { keepSideOutputs, withoutHalfOutputs } from '../in-place.ts';
import { type CompilerCall, type Run, runNode } from '../nodes.ts';
import { DEPFILE, preprocessJob, remoteInputsOf } from '../preprocess.ts';
import { opensOf } from '../source-reads.ts';
import { cannotBeLinkedTwice, rootsInUnitId } from '../unit-id.ts';

export function outputsOf(jobs: string[][], temporary: string): { objects: string[]; depfiles: string[] } {
  const own = (files: string[]): string[] => [
    ...new Set(files.filter((file) => file !== '-' && file !== '/dev/null' && !file.startsWith(temporary))),
  ];
  const objects = jobs.flatMap((job) => [
    ...valuesIn(parseJobOptions(job), 'output'),
    ...(job.includes('--extract-dwo') ? job.slice(-1) : []),
  ]);
  const depfiles = jobs
    .map(parseJobOptions)
    .flatMap((job) => valuesIn(job, 'depfile').at(-1) ?? valuesIn(job, 'defaultDepfile').slice(-1));
  return { objects: own(objects), depfiles: own(depfiles) };
}

/** The name of the object's copy, in the result of a step with a key. */
export const OBJECT = 'object';

function compileStep({ session, argv }: CompilerCall, reply: DriverReply, jobs: string[][], writes: string[]): Step {
  const args = jobs.flat();
  const remoteInputs = {
    ...remoteInputsOf(args, session.facts),
    programs: jobs.map(([name = '']) => name),
    discoveryCommands: [[argv[0] ?? '', '--version']],
  };
  // clang's precompiled header or module holds the size and time of each input, and is refused when one differs.
  const modules = args.flatMap((arg) => /^-fmodule-file=(?:[^=]*=)?(.*)/.exec(arg)?.[1] ?? []);
  const precompiled = [...valuesOf(args, '-include-pch'), ...modules];
  const checksTimes = precompiled.length > 0 || (args.includes('-emit-pch') && !args.includes('-fno-pch-timestamp'));
  return {
    ...{ name: 'compile', argv, env: session.request.env, writes, mayFail: true, remoteInputs },
    searchesHeaders: !jobs.some(isClangFrontEnd),
    explainsWrappers: reply.predicts,
    inspectOutputs: (_file, _run, facts) => ({
      notes: undefined,
      facts: checksTimes ? withStamps(session.resolver, facts, precompiled) : undefined,
    }),
  };
}

/** Runs the command, and beside it each front-end job as a preprocessor, which shows whether it reads the clock or its path. */
const runWhole: Run<'whole compile'> = async ({
  call: { session },
  reply,
  plan: { jobs },
  exposure,
  step,
  ...node
}) => {
  const readsSource = (job: string[]): boolean =>
    isGccFrontEnd(job)
      ? !job.includes('-fpreprocessed')
      : isClangFrontEnd(job) && job.at(-2) !== 'ir' && !job.at(-1)?.startsWith(reply.temporary);
  const options = {
    name: 'preprocess',
    clang: jobs.some(isClangFrontEnd),
    allowsSideOutputs: Boolean(exposure.unknown),
  };
  const passes =
    node.passes ??
    Promise.allSettled(jobs.filter(readsSource).map((job) => preprocessJob(session, job, reply.env, options)));
  // A farm must be told what the compile reads. An unknown option may make both runs write one file, and the compile's must stay.
  if (usesFarm(session.settings) || exposure.unknown) await passes;
  const sourceReads = passes.then((all) =>
    opensOf(all.flatMap((one) => (one.status === 'fulfilled' ? one.value : []))),
  );
  return { compiled: await session.run({ ...step, sourceReads }), passes: await passes };
};

export async function compileWhole(
  call: CompilerCall,
  reply: DriverReply,
  plan: Jobs,
  exposure: Exposure,
): Promise<Built> {
  const { session } = call;
  const { cwd } = session.request;
  const { resolver } = session;
  const { jobs } = plan;
  const { objects, depfiles } = outputsOf(jobs, reply.temporary);
  const writes = [...objects, ...depfiles].map((file) => under(cwd, file));
  if (objects.length === 0 && !reply.args.includes('-fsyntax-only')) throw new Bypass('does not compile');
  const stream = writes.find((file) => isCallersStream(resolver, file) || statOf(file)?.isFile() === false);
  if (stream)
    throw new Bypass(statOf(stream)?.isDirectory() ? 'the output is not a regular file' : USES_STREAM, stream);
  const clang = jobs.some(isClangFrontEnd);
  // No listed option has a side output.
  const step = { ...compileStep(call, reply, jobs, writes), allowsSideOutputs: Boolean(exposure.unknown) };
  const node = { call, name: step.name, exposure, reply, plan, step };
  const { compiled, passes } = await withoutHalfOutputs(writes, () => runNode('whole compile', node, runWhole));
  const [pass] = passes.flatMap((one) => (one.status === 'fulfilled' ? one.value : []));
  const { status, stdout, stderr, cpuMs, reused } = compiled;
  const copy = compiled.outputs[OBJECT];
  const inPlace = !copy || copy.file !== undefined;
  const ended = { status, stdout, stderr, cpuMs, reused, inPlace };
  if (status !== 0 && !blamesTheSource(status, stderr))
    throw new Bypass('the compile failed', asText(stderr).slice(0, 300));
  if (status !== 0) return { ...ended, outputs: [] };
  if (inPlace && !writes.every((file) => fs.existsSync(file)))
    return { ...ended, outputs: [], uncacheableReason: 'unfamiliar plan' };
  const { sideOutputs = [] } = compiled;
  const failed = passes.some(
    (one) => one.status === 'rejected' || one.value.sideOutputs?.some((file) => !sideOutputs.includes(file)),
  );
  const uncacheableReason = failed ? 'cannot be preprocessed' : undefined;
  const made = objects.map((file) => copy ?? session.copyOf(under(cwd, file)));
  const depfile = pass && !inPlace && depfiles.length > 0 ? await session.fileOf(outputOf(pass, DEPFILE)) : undefined;
  const outputs = writes.map((path, at): Output => ({ path, content: made[at] ?? fs.readFileSync(depfile ?? path) }));
  const { outputs: beside, facts } = keepSideOutputs(session, sideOutputs);
  outputs.push(...beside);
  const files = await Promise.all(made.map((artifact) => session.fileOf(artifact)));
  const [object = ''] = files;

  // A path can be searched for in a plain object, but not in bitcode or a fat binary.
  const args = jobs.flat();
  const packed =
    hidesPaths(args) || args.some((arg) => /^(-emit-llvm(-bc)?|-emit-pch|--output-pch.*|-fcuda-is-device)$/.test(arg));
  const positional = args.some((arg) => /^-(emit-llvm|emit-pch|-output-pch)/.test(arg)) || seesPositions(args);
  const named = !copy && object !== '' && holdsOutsideDebugInfo(object, NAMED_BY_POSITION);
  const isCompressed = positional && files.some(hasCompressedSections);
  const inNames = passes.flatMap((one) => (one.status === 'fulfilled' ? one.value.notes.nameRoots : []));
  for (const [name, folder] of resolver.roots.list) {
    const found = !copy && files.some((file) => fileHolds(file, [folder]));
    const isInName = named && (passes.length === 0 || inNames.includes(name));
    const isInId = rootsInUnitId(resolver.roots, reply.args).includes(name);
    if (isInName || isInId || exposure.unknown || (packed && positional)) resolver.note(facts, 'root', name);
    else if (found || isCompressed) resolver.note(facts, 'mention', name);
  }
  if (exposure.unknown) resolver.note(facts, 'variable', EPOCH);
  // gcc removes old counts if it has a seed, which a hit would not.
  for (const file of !clang && hasSeed(args) ? sideOutputs.filter((name) => name.endsWith('.gcno')) : [])
    resolver.note(facts, 'kind', resolver.mask(file.replace(/gcno$/, 'gcda')));
  const hasUnitId = args.some((arg) => arg.startsWith('-cuid=')) && !reply.args.some((arg) => arg.startsWith('-cuid='));
  return {
    ...{ ...ended, outputs, facts, uncacheableReason },
    boundTo: hasUnitId && object !== '' && !cannotBeLinkedTwice(object) ? 'place' : undefined,
  };
}
