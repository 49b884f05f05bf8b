// The host compile, and the fat binary that it embeds.
import path from 'node:path';
import { digestOfRecord } from '../../base/digest.ts';
import type { RootName } from '../../base/roots.ts';
import { hasCompressedSections } from '../../binary/object-file.ts';
import { seesMoreThanTokens } from '../../command/harmless-options.ts';
import { valuesOf } from '../../command/options.ts';
import { NAMED_BY_COUNT, NAMED_BY_POSITION } from '../../cxx/unnamed-types.ts';
import type { Step, StepResult } from '../../engine/step.ts';
import type { StepFile } from '../../engine/step-file.ts';
import { type Facts, filesIn } from '../../inputs/facts.ts';
import { mappedHeaders } from '../../inputs/prefix-maps.ts';
import { HERE } from '../../inputs/trace.ts';
import { made, type NvccCall, type NvccTool, runNode, runStep } from '../nodes.ts';
import { preprocessedFiles } from '../source-reads.ts';
import { type HostNotes, type NvccDone, type NvccFile, sourcesOf } from './files.ts';
import { mustRunInPlace, runInPlace } from './host-in-place.ts';
import { hasClangHost, type NvccCommand } from './plan.ts';
import { preprocess, textKey } from './text.ts';

/** The binary itself is written beside the C text, under the same name less `.c`. */
export const binaryBeside = (text: string): string => text.replace(/\.c$/, '');

/** fatbinary is quick and its output is large, so it has no key. */
export function fatbinary(
  { session, env }: NvccCall,
  command: NvccCommand,
  inputs: Record<string, NvccFile>,
  extra = false,
): Promise<StepResult> {
  const names = [...command.makes.values()];
  const binaries = command.argv.some((arg) => arg.startsWith('--create=')) ? [] : names.map(binaryBeside);
  return session.run({
    name: command.name,
    argv: [...command.argv, ...binaries.map((name) => `--create=${HERE}/${name}`)],
    env,
    inputs,
    outputs: [...names, ...binaries],
    extra,
    downstreamSteps: ['host'],
    inspectOutputs: () => ({
      notes: undefined,
      mentions: session.resolver.roots.within(command.argv.slice(1).join(' ')),
    }),
  });
}

/** The roots that could be in the objects where a search does not find them. */
function hiddenRoots(
  call: NvccCall,
  { argv }: NvccCommand,
  objects: StepFile[],
): Record<'roots' | 'mentions', RootName[]> {
  const { session, exposure, hostExposure } = call;
  const { names } = session.resolver.roots;
  // clang cuts an unmapped name in two where that leaves the working folder.
  const isMapped = argv.some((arg) => /^-f(debug|file)-prefix-map=/.test(arg));
  const isDivided = hostExposure.debug && hasClangHost(call) && !isMapped;
  const isCompressed = exposure.debug && objects.some((object) => hasCompressedSections(object.path));
  return { roots: exposure.unknown ? names : [], mentions: isDivided || isCompressed ? names : [] };
}

/** If the host compiler is a wrapper, this is the command that it runs, which is part of the key. */
function wrappedCommand({ hostRuns }: NvccCall, command: NvccCommand): string[] {
  const planned = hostRuns.get(command);
  return planned?.wrappers ? [planned.description] : [];
}

function hostStep({ env, hostRuns }: NvccCall, command: NvccCommand, sources: Facts): Step {
  const { name, argv } = command;
  const assemble = [argv[0] ?? '', '-c', '-x', 'assembler', '/dev/null', '-o', `${HERE}/empty.o`];
  return {
    ...{ name, argv, env, outputs: [...command.makes.values()], generatesCode: true },
    followsSearchPath: true,
    sourceReads: preprocessedFiles(sources),
    explainsWrappers: hostRuns.get(command)?.predicts,
    // The stub includes headers that no earlier step has read, and messages quote the sources.
    remoteInputs: { sources, discoveryCommands: [argv.map((arg) => (arg === '-c' ? '-E' : arg)), assemble] },
  };
}

async function compileGenerated(tool: NvccTool): Promise<StepResult<HostNotes>> {
  const { call, command, scheduling } = tool;
  const inputs = await made(tool.inputs);
  const inspectOutputs: Step['inspectOutputs'] = (file) => {
    const objects = [...command.makes.values()].map(file);
    const positional = objects.some((object) => object.holds([...NAMED_BY_POSITION, ...NAMED_BY_COUNT]));
    return { notes: undefined, ...hiddenRoots(call, command, objects), positional };
  };
  const sources = sourcesOf(inputs);
  const args = [...command.argv, ...wrappedCommand(call, command)];
  const key = {
    ...textKey(inputs),
    args: [...args, ...mappedHeaders(args, call.session.resolver.roots, filesIn(sources)).sort()],
  };
  const step = { ...hostStep(call, command, sources), ...scheduling, inputs, key, inspectOutputs };
  return runNode('nvcc host step', { ...tool, step }, runStep);
}

/** The user's own C or C++ file. A preprocess of Kiln's own tells whether it reads the clock or its path. */
async function compileSource(call: NvccCall, command: NvccCommand): Promise<NvccDone> {
  const { session, exposure } = call;
  const { roots } = session.resolver;
  const [output] = valuesOf(command.argv, '-o');
  const argv = command.argv.map((arg) => (arg === '-c' ? '-E' : arg === output ? `${HERE}/check.ii` : arg));
  const checking = { ...command, name: 'preprocess', argv, makes: new Map([['', 'check.ii']]) };
  const wrapped = wrappedCommand(call, command);
  const node = { call, name: checking.name, exposure, command: checking };
  const check = await preprocess(node, { extra: true, explainsWrappers: () => wrapped.length > 0 });
  if (mustRunInPlace(command)) return runInPlace(call, command, {});
  // Its messages name this checkout's files.
  const key = {
    args: [...command.argv, ...wrapped],
    positional: seesMoreThanTokens(exposure) !== undefined,
    positions: digestOfRecord(roots.id),
  };
  return session.run({
    ...hostStep(call, command, sourcesOf(check.outputs)),
    searchesHeaders: true,
    key: check.uncacheableReason ? undefined : key,
    inspectOutputs(file) {
      const hidden = hiddenRoots(call, command, [...command.makes.values()].map(file));
      return {
        notes: undefined,
        ...hidden,
        roots: [...hidden.roots, ...(check.outputs['check.ii']?.tokens?.roots ?? [])],
      };
    },
  });
}

/** Local name by planned path. cudafe++'s output includes a stub from cicc, which includes the fat binary. */
export function includedBy({ commands, graph }: NvccCall, command: NvccCommand): Map<string, string> {
  const all = commands.flatMap(({ makes }) => [...makes.keys()]);
  const reads = new Map(command.reads);
  for (const planned of reads.keys()) {
    for (const [name, local] of graph.makerOf(planned)?.mentions ?? [])
      reads.set(all.find((one) => path.basename(one) === name) ?? name, local);
  }
  return reads;
}

export async function host(call: NvccCall, command: NvccCommand): Promise<NvccDone> {
  if (command.reads.size === 0) return compileSource(call, command);
  const inputs = call.graph.inputs(includedBy(call, command));
  if (mustRunInPlace(command)) return runInPlace(call, command, await made(inputs));
  return runNode(
    'nvcc host',
    { call, name: command.name, exposure: call.hostExposure, command, inputs },
    compileGenerated,
  );
}
