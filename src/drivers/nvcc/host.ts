// The host compile, and the fat binary that it embeds.
//
// The fat binary enters as C text: one `asm` block and an array's length. Compiling with an empty
// fat binary and splicing the real one into the object gives the same sections and symbols, so
// the host compile neither waits for ptxas nor runs again when only device code changes.

import fs from 'node:fs';
import path from 'node:path';
import { digestOfRecord } from '../../base/digest.ts';
import { fileHolds, piecesOf } from '../../base/files.ts';
import { FATBIN_SECTIONS } from '../../binary/fatbin.ts';
import { hasCompressedSections } from '../../binary/object-file.ts';
import { spliceSection } from '../../binary/splice.ts';
import { valuesOf } from '../../command/options.ts';
import { NAMED_BY_COUNT, NAMED_BY_POSITION } from '../../cxx/unnamed-types.ts';
import { type Artifact, artifactOf } from '../../engine/artifact.ts';
import { outputOf, type RemoteInputs, type Step, type StepResult } from '../../engine/step.ts';
import type { StepFile } from '../../engine/step-file.ts';
import { isExempt } from '../../inputs/exempt.ts';
import { HERE } from '../../inputs/trace.ts';
import { runOnGuess } from '../../optimise/side-by-side/guess.ts';
import type { Done } from '../graph.ts';
import { preprocessedFiles } from '../source-reads.ts';
import { type NvccCompile, type NvccFile, preprocess, tokenKey } from './front.ts';
import { mustRunInPlace, runInPlace } from './host-in-place.ts';
import type { NvccCommand } from './plan.ts';

const ARCHITECTURE_MACRO = /^(-D__CUDA_ARCH\w*|-D__CUDA_ARCH_LIST__)=.*/;
const PLAIN_ARCHITECTURE = /(?<=^|")(-D__CUDA_ARCH(?:_LIST)?__)=[\d,]*/g;

/** The binary itself is written beside the C text, under the same name less `.c`. */
const binaryBeside = (text: string): string => text.replace(/\.c$/, '');

/** Quick, and its output is large, so it is not cached. */
export function fatbinary(
  { session, env }: NvccCompile,
  command: NvccCommand,
  inputs: Record<string, NvccFile>,
  extra = false,
): Promise<StepResult> {
  const made = [...command.makes.values()];
  const binaries = command.argv.some((arg) => arg.startsWith('--create=')) ? [] : made.map(binaryBeside);
  return session.run({
    name: command.name,
    argv: [...command.argv, ...binaries.map((name) => `--create=${HERE}/${name}`)],
    env,
    inputs,
    outputs: [...made, ...binaries],
    extra,
    before: ['host'],
    inspectOutputs: () => ({ notes: undefined, roots: session.resolver.roots.within(command.argv.slice(1).join(' ')) }),
  });
}

/** Whether a file uses the architecture macros' values, as opposed to asking whether they are defined. */
function asksForArchitecture(file: string): boolean {
  if (!fileHolds(file, ['__CUDA_ARCH__', '__CUDA_ARCH_LIST__'])) return false;
  const harmless =
    /^#if defined\(__CUDACC_RTC__\) &&[^|\n]*$|^#[ \t]*(else|endif|ifn?def)\b.*|defined\s*\(\s*__CUDA_ARCH__\s*\)/gm;
  return /__CUDA_ARCH(_LIST)?__/.test(fs.readFileSync(file, 'latin1').replace(harmless, ''));
}

/** If the host compiler is a wrapper, the command that it runs is part of the key. */
function wrapped(
  { hostRuns }: NvccCompile,
  command: NvccCommand,
): Pick<Step, 'explainsWrappers'> & { runs?: string | undefined } {
  const planned = hostRuns.get(command);
  return { explainsWrappers: planned?.predicts, runs: planned?.wrappers && planned.description };
}

/** Whether a path could be in the objects where a search does not find it. */
function hides({ exposure }: NvccCompile, objects: StepFile[]): boolean {
  return (
    exposure === 'unknown' || (exposure === 'debug' && objects.some((object) => hasCompressedSections(object.path)))
  );
}

/** The stub includes headers that no earlier step has read, and messages quote the sources. */
function hostRemoteInputs({ sources }: NvccCompile, { argv }: NvccCommand): RemoteInputs {
  const assemble = [argv[0] ?? '', '-c', '-x', 'assembler', '/dev/null', '-o', `${HERE}/empty.o`];
  return { sources, discoveryCommands: [argv.map((arg) => (arg === '-c' ? '-E' : arg)), assemble] };
}

function hostStep(build: NvccCompile, command: NvccCommand, inputs: Record<string, NvccFile>): Step {
  const { session, env } = build;
  const { roots, files } = session.resolver;
  const outputs = [...command.makes.values()];
  const step = {
    name: command.name,
    argv: command.argv,
    env,
    inputs,
    outputs,
    sourceReads: preprocessedFiles(build.sources),
    remoteInputs: hostRemoteInputs(build, command),
  };
  const { explainsWrappers, runs } = wrapped(build, command);
  const key = tokenKey(build, command, inputs);
  // The text is already preprocessed, so the architectures count only if it or a header asks for them.
  const architectures = command.argv.filter((arg) => ARCHITECTURE_MACRO.test(arg)).join(' ');
  const words = runs ? [...command.argv, runs] : command.argv;
  const args = key.positional ? words : words.map((arg) => arg.replace(PLAIN_ARCHITECTURE, '$1'));
  return {
    ...step,
    explainsWrappers,
    generatesCode: true,
    key: { ...key, args, conditionalInputs: { architectures } },
    inspectOutputs(file, { accesses }) {
      const headers = accesses.filter(
        (access) => access.kind === 'r' && !isExempt(access) && !/\.so[.\d]*$/.test(access.path),
      );
      const texts = [
        ...Object.keys(inputs).map((name) => file(name).path),
        ...headers.map((header) => path.resolve(session.request.cwd, header.path)),
      ];
      const asks = texts.some((text) =>
        files.derive(text, 'architecture', () => (asksForArchitecture(text) ? 'yes' : '')),
      );
      const named = outputs.some((name) => file(name).holds([...NAMED_BY_POSITION, ...NAMED_BY_COUNT]));
      const hidden = hides(build, outputs.map(file)) ? roots.names : [];
      return { notes: undefined, uses: asks ? ['architectures'] : [], roots: hidden, positional: named };
    },
  };
}

/** `inputs` are besides those that the plan's commands make. */
async function compile(
  build: NvccCompile,
  command: NvccCommand,
  reads: [planned: string, name: string][],
  inputs: Record<string, NvccFile> = {},
): Promise<StepResult> {
  const { session, graph, foresight } = build;
  const stub = reads.find(([planned]) => planned.endsWith('.stub.c'));
  const others = { ...(await graph.inputs(reads.filter((read) => read !== stub))), ...inputs };
  if (!stub) return session.run(hostStep(build, command, others));
  const [planned, name] = stub;
  const guess = foresight.guessAt(planned).made.then((file) => ({ file }));
  return runOnGuess(session, { name, actual: graph.file(planned), guess }, (file) =>
    hostStep(build, command, { ...others, [name]: file }),
  );
}

/** The C text less the data and its length. Only the ends of the file are read: it can be huge. */
function frameOf(file: string): string {
  let [head, tail] = ['', ''];
  for (const piece of piecesOf(file, 1 << 20)) {
    head ||= piece.toString('latin1', 0, 4096);
    tail = (tail + piece.toString('latin1', Math.max(0, piece.length - 4096))).slice(-4096);
  }
  return (
    head.slice(0, head.indexOf('".quad')) +
    tail.slice(tail.indexOf('\n', tail.lastIndexOf('".quad'))).replace(/\[\d+\]/, '[]')
  );
}

async function detached(
  build: NvccCompile,
  command: NvccCommand,
  packer: NvccCommand,
  reads: [planned: string, name: string][],
): Promise<Done<NvccFile> | undefined> {
  const { session, graph } = build;
  const [[planned, name] = ['', '']] = packer.makes;
  const [objectName = ''] = command.makes.values();
  const bare = { ...packer, argv: packer.argv.filter((arg) => !arg.includes(`file=${HERE}/`)) };
  const empty = await fatbinary(build, bare, {}, true);
  const host = await compile(build, command, reads, { [name]: outputOf(empty, name) });
  const fileOf = (artifact: Artifact): Promise<string> => session.fileOf(artifact);
  const [real, placeholder] = await Promise.all([graph.file(planned).then(fileOf), fileOf(outputOf(empty, name))]);
  const splice = {
    object: await fileOf(outputOf(host, objectName)),
    sections: FATBIN_SECTIONS,
    placeholder: fs.readFileSync(binaryBeside(placeholder)),
    payload: binaryBeside(real),
    padTo: 8,
    target: session.scratch.fresh(),
  };
  if (!fs.existsSync(splice.payload) || frameOf(real) !== frameOf(placeholder) || !spliceSection(splice))
    return undefined;
  return { ...host, outputs: { [objectName]: artifactOf(splice.target) } };
}

/** The user's own C or C++ file. A preprocess of Kiln's own tells whether it reads the clock or its path. */
async function plainSource(build: NvccCompile, command: NvccCommand): Promise<Done<NvccFile>> {
  const { session, env, exposure } = build;
  const { roots } = session.resolver;
  const [output] = valuesOf(command.argv, '-o');
  const argv = command.argv.map((arg) => (arg === '-c' ? '-E' : arg === output ? `${HERE}/check.ii` : arg));
  const checking = { ...command, name: 'preprocess', argv, makes: new Map([['', 'check.ii']]) };
  const { explainsWrappers, runs } = wrapped(build, command);
  const check = await preprocess(build, checking, { extra: true, explainsWrappers: () => runs !== undefined });
  if (mustRunInPlace(command)) return runInPlace(build, command, {});
  const outputs = [...command.makes.values()];
  // Its messages name this checkout's files.
  const key = {
    args: [...command.argv, runs ?? ''],
    positional: exposure !== 'none',
    positions: digestOfRecord(roots.id),
  };
  return session.run({
    name: command.name,
    argv: command.argv,
    env,
    outputs,
    searchesHeaders: true,
    sourceReads: preprocessedFiles(build.sources),
    remoteInputs: hostRemoteInputs(build, command),
    explainsWrappers,
    generatesCode: true,
    ...(check.uncacheableReason ? {} : { key }),
    inspectOutputs: (file) => ({
      notes: undefined,
      roots: hides(build, outputs.map(file)) ? roots.names : (check.outputs['check.ii']?.tokens?.roots ?? []),
    }),
  });
}

export async function host(build: NvccCompile, command: NvccCommand): Promise<Done<NvccFile>> {
  if (command.reads.size === 0) return plainSource(build, command);
  const { commands, session } = build;
  const makerOf = (planned: string): NvccCommand | undefined => commands.find(({ makes }) => makes.has(planned));
  const plannedAs = (name: string): string | undefined =>
    commands.flatMap(({ makes }) => [...makes.keys()]).find((planned) => path.basename(planned) === name);
  // cudafe++'s output includes a stub from cicc, which includes the fat binary.
  const reads = new Map(command.reads);
  for (const planned of reads.keys()) {
    for (const [name, local] of makerOf(planned)?.mentions ?? []) reads.set(plannedAs(name) ?? name, local);
  }
  if (mustRunInPlace(command)) return runInPlace(build, command, await build.graph.inputs(reads));
  const packer = [...reads.keys()]
    .filter((planned) => !command.reads.has(planned))
    .map(makerOf)
    .find((maker) => maker?.role === 'fatbinary');
  if (
    packer &&
    session.settings.detach_host &&
    build.hostExposure === 'none' &&
    !command.argv.some((arg) => arg.startsWith('-mcmodel'))
  ) {
    const others = [...reads].filter(([planned]) => !packer.makes.has(planned));
    const done = await detached(build, command, packer, others);
    if (done) return done;
  }
  return compile(build, command, [...reads]);
}
