// The steps that read source text: the preprocessor, cudafe++ and cicc.
import path from 'node:path';
import { type Digest, digestOfRecord } from '../../base/digest.ts';
import type { Environment } from '../../base/files.ts';
import { findProgram } from '../../base/programs.ts';
import { asBytes, type ByteString, type RootName } from '../../base/roots.ts';
import { COMPARED_TOOLKITS } from '../../base/settings.ts';
import type { Artifact, Output } from '../../engine/artifact.ts';
import { Bypass } from '../../engine/bypass.ts';
import type { Step, StepKey, StepResult } from '../../engine/step.ts';
import { type Facts, mergeFacts } from '../../inputs/facts.ts';
import { DeclarationCheck } from '../declarations/checked.ts';
import type { CompilerCall } from '../driver.ts';
import type { DryRun } from '../dry-run.ts';
import type { Done, Graph } from '../graph.ts';
import type { Exposure } from '../harmless-options.ts';
import { valuesOf } from '../options.ts';
import { ofDates } from '../preprocess.ts';
import { enteredSources } from '../source-reads.ts';
import type { Header } from '../text/pieces.ts';
import { scanText } from '../text/scan.ts';
import type { Tokens } from '../text/tokens.ts';
import { buildIdentity, unitIdentity, withLinkableId } from '../unit-id.ts';
import { checkerOf, compilersOf } from './declarations.ts';
import type { NvccCommand } from './plan.ts';

/** A file between two of nvcc's steps. Text with line markers has `tokens`. */
export interface NvccFile extends Artifact {
  tokens?: Tokens | undefined;
  /** The file's line markers are those of an earlier version or another checkout. */
  hasStaleLineInfo?: boolean;
  headers?: Header[];
  /** Of the pass that this file is the text of. */
  check?: DeclarationCheck | undefined;
}

/** nvcc's name for a translation unit, which appears in the names of its internal entities. */
export interface ModuleId {
  text: string;
  /** Made from a seed, not from a symbol that no other unit can define. */
  seeded: boolean;
  /** Options that make plain nvcc use the same seed. */
  pin: string[];
  /** The source path that it hashes. */
  source: string;
}

export interface Announcement<T> {
  made: Promise<T>;
  make(value: T): void;
}

export interface NvccCompile extends CompilerCall {
  graph: Graph<NvccFile, NvccCommand>;
  commands: NvccCommand[];
  env: Environment;
  /** The user's output, or the empty string. */
  output: string;
  /** What any option lets the output see. Unless that is only tokens, cicc works from the true line numbers. */
  exposure: Exposure;
  /** The same for cudafe++ and the host compiler, whose commands `-lineinfo` leaves as they are. */
  hostExposure: Exposure;
  /** The dry run of each command of the host compiler, if that may be a wrapper. */
  hostRuns: Map<NvccCommand, DryRun>;
  moduleIds: ModuleId[];
  /** What its preprocessors have looked at so far. */
  sources: Facts;
  /** What its result depends on, besides all that its steps do. */
  facts: Facts;
  /** The files that the host compiler wrote beside the object. */
  sideOutputs: Output[];
  /** The times that its line tables hold, by file. */
  fileTimes: Map<string, number>;
  /** What steps tell each other ahead of their results, by planned path: a file's maker has started; a guess at a file. */
  foresight: { startOf(planned: string): Announcement<void>; guessAt(planned: string): Announcement<NvccFile> };
}

export interface FrontNotes {
  tokens: Record<string, Tokens>;
  moduleId: ModuleId | undefined;
}

type FrontStep = Step<FrontNotes> & Required<Pick<Step<FrontNotes>, 'inspectOutputs'>>;

const MARKED = /\.cudafe1\.(cpp|stub\.c)$/;
/** Written by cicc and read by nothing. */
const UNUSED = /\.cudafe1\.(c|gpu)$/;

/** nvcc spells the paths of its own headers from here. */
const toolkitFolder = (env: Environment): ByteString => asBytes(`${env.TOP}/`);

/**
 * Whether an output is packed IR, which varies with the source's path and cannot be searched for it.
 * In the bitcode of Kiln's own split, a path reaches the PTX only through line tables.
 */
export function isPacked({ argv }: NvccCommand): boolean {
  const packs = argv.some((arg) => /^(-olto|-lto|--emit-optix-ir|--emit-llvm-bc)$/.test(arg));
  return packs && !argv.includes('--no-line-numbers');
}

export function toolkitOf({ commands }: NvccCompile): string {
  const defined = (part: string): string | undefined =>
    commands
      .flatMap(({ argv }) => argv)
      .find((arg) => arg.startsWith(`-D__CUDACC_VER_${part}__=`))
      ?.split('=')[1];
  return `${defined('MAJOR')}.${defined('MINOR')}`;
}

export async function preprocess(
  { session, env, commands, sources, hostRuns, exposure, hostExposure, graph }: NvccCompile,
  command: NvccCommand,
  more: Pick<Step, 'extra' | 'explainsWrappers' | 'yieldsTo'>,
): Promise<Done<NvccFile>> {
  const [name = ''] = command.makes.values();
  const compilers = compilersOf(commands, hostRuns, command);
  const seen = compilers.some(({ role }) => role === 'cicc') ? exposure : hostExposure;
  const omitsUnused = session.settings.omit_unused && seen === 'none' && compilers.length > 0;
  const result = await session.run({
    explainsWrappers: hostRuns.get(command)?.predicts,
    ...more,
    name: command.name,
    argv: command.argv,
    env,
    outputs: [name],
    marked: [name],
    searchesHeaders: true,
    before: ['cudafe', 'cicc', 'ptxas'].slice(command.name === 'preprocess' ? 0 : 1),
    inspectOutputs(file, { startedAt }) {
      const clang = commands.some(({ argv }) => argv.includes('--clang'));
      const { tokens, main, headers, computesWithNames, reduced } = scanText(
        session.resolver.roots,
        file(name).bytes(),
        {
          startedAt,
          clang,
          omitsUnused,
          readsThisText: true,
          toolkit: toolkitFolder(env),
        },
      );
      tokens.positional ||= computesWithNames;
      const notes = { tokens, main, headers, declarations: reduced?.declarations };
      const sourceReads = enteredSources(session.resolver, [main, ...headers.map((header) => header.file)]);
      return { notes, sourceReads, roots: tokens.roots, ...ofDates(tokens) };
    },
  });
  mergeFacts(sources, result.facts);
  const { tokens, headers, declarations } = result.notes;
  const check =
    declarations &&
    new DeclarationCheck(
      session,
      declarations,
      checkerOf(session, { env, hostRuns }, compilers, result.notes, result.facts),
    );
  if (check) graph.after(compilers, (results) => check.finish(results));
  return { ...result, outputs: { [name]: { ...(result.outputs[name] as Artifact), tokens, headers, check } } };
}

/** Keys a step on the tokens of those inputs that have them. */
export function tokenKey(build: NvccCompile, { role }: NvccCommand, inputs: Record<string, NvccFile>): StepKey {
  const { session } = build;
  const exposure = role === 'cicc' ? build.exposure : build.hostExposure;
  const files = Object.entries(inputs);
  return {
    content: files.map(([name, { tokens, digest }]) => [name, tokens?.digest ?? digest]),
    positions: digestOfRecord(files.map(([, { tokens, digest }]) => tokens?.lines ?? digest)),
    hasStaleLineInfo: files.some(([, { hasStaleLineInfo }]) => hasStaleLineInfo),
    omitted: files.find(([, { check }]) => check)?.[1].check?.omitted,
    positional:
      exposure !== 'none' || !session.settings.token_keys || files.some(([, { tokens }]) => tokens?.positional),
  };
}

const identityOf = (build: NvccCompile, { argv }: NvccCommand): Digest =>
  unitIdentity(build, [
    valuesOf(argv, '--orig_src_file_name')[0] ?? valuesOf(argv, '--orig_src_path_name')[0] ?? '',
    build.output,
  ]);

/** Under these the module id is in the names of global symbols. Otherwise it is private to its module. */
const LINKS_DEVICE_CODE = /^(--device-c|-D__CUDACC_(RDC|EWP)__(=.*)?)$/;

export const linksDeviceCode = (commands: readonly NvccCommand[]): boolean =>
  commands.some(({ argv }) => argv.some((arg) => LINKS_DEVICE_CODE.test(arg)));

/** Runs a front end, and gives it the identity to seed the module id with if the unit's paths are not enough. */
export function withModuleId(
  build: NvccCompile,
  command: NvccCommand,
  run: (identity: Digest | undefined) => Promise<StepResult<FrontNotes>>,
): Promise<StepResult<FrontNotes>> {
  const { session, commands, graph } = build;
  const seedsId = command.argv.includes('--gen_module_id_file') && !command.argv.includes('--frandom-seed');
  if (!seedsId || !linksDeviceCode(commands)) return run(undefined);
  const unit = identityOf(build, command);
  const ofBuild = async (): Promise<Digest> => {
    const planned = commands.flatMap(({ role, reads, makes }) =>
      role === 'preprocess' && reads.size === 0 ? [...makes.keys()] : [],
    );
    const texts = await Promise.all(planned.map((file) => graph.file(file)));
    return buildIdentity(
      session,
      unit,
      texts.map(({ tokens, digest }) => tokens?.digest ?? digest),
    );
  };
  const compile = async (followsText: boolean): ReturnType<typeof run> =>
    run(followsText ? await ofBuild() : undefined);
  return withLinkableId(session, unit, compile, ({ notes }) => Boolean(notes.moduleId?.seeded));
}

/** Without an external symbol nvcc seeds the module id with a process id. A seed of the unit's own makes it repeatable. */
function seeding(
  build: NvccCompile,
  command: NvccCommand,
  source: string,
  unit = identityOf(build, command),
): { args: string[]; suffix: RegExp; unit: string } {
  const { session, env } = build;
  if (command.argv.includes('--frandom-seed')) return { args: [], suffix: /$/, unit: source };
  const tool = findProgram(command.argv[0] ?? '', env, session.request.cwd);
  // Older toolkits lack the option.
  if (!tool || !session.engine.files.holds(tool, 'frandom-seed'))
    return { args: [], suffix: /_[0-9a-f]{8}_\d+$/, unit };
  const seed = Number.parseInt(unit.slice(0, 7), 16) + 2 ** 28;
  return { args: ['--frandom-seed', String(seed)], suffix: new RegExp(`_${seed.toString(16)}$`), unit };
}

export const stepsAfter = ({ role, name }: NvccCommand): string[] =>
  role === 'cudafe' ? ['cicc', 'ptxas'] : [name.replace('cicc compute', 'ptxas sm'), 'host'];

/** For the C++ that cudafe++ and cicc write. */
export function tokensOfGenerated({ session, env }: NvccCompile, text: Buffer): Tokens {
  const options = { dropSwitchedOff: true, readsThisText: true, toolkit: toolkitFolder(env) };
  return scanText(session.resolver.roots, text, options).tokens;
}

/** The step for cudafe++ or cicc. Whichever has `--gen_module_id_file` makes the module id. */
export function frontStep(
  build: NvccCompile,
  command: NvccCommand,
  inputs: Record<string, NvccFile>,
  identity?: Digest,
): FrontStep {
  const { session, env } = build;
  const { roots } = session.resolver;
  const [source] = valuesOf(command.argv, '--orig_src_path_name');
  if (source === undefined) throw new Bypass('unfamiliar plan', `${command.role} names no source`);
  const made = [...command.makes.values()];
  const wanted = (planned: string): boolean =>
    !planned.endsWith('.module_id') || build.commands.some(({ reads }) => reads.has(planned));
  const outputs = [...command.makes]
    .filter(([planned, name]) => wanted(planned) && !UNUSED.test(name))
    .map(([, name]) => name);
  const marked = outputs.filter((name) => MARKED.test(name));
  const idFile = command.argv.includes('--gen_module_id_file')
    ? valuesOf(command.argv, '--module_id_file_name')[0]
    : undefined;
  const idName = idFile && path.basename(idFile);
  const seed = idFile === undefined ? undefined : seeding(build, command, source, identity);
  const key = tokenKey(build, command, inputs);
  const text = Object.keys(inputs).find((name) => name.endsWith('.ii'));
  // Line tables take their paths from the text's line markers and from PWD. Bazel's PWD names no folder.
  const hasPathsOfText = command.argv.includes('--emit-llvm-bc') && env.PWD === '/proc/self/cwd' && text !== undefined;
  const hidesPaths = isPacked(command) && !hasPathsOfText;
  return {
    name: command.name,
    argv: [command.argv[0] ?? '', ...(seed?.args ?? []), ...command.argv.slice(1)],
    env,
    inputs,
    outputs,
    // The bitcode names its source, and the PTX that is made from it does not.
    marked: outputs.filter((name) => MARKED.test(name) || (name.endsWith('.bc') && !hidesPaths)),
    ignoredOutputs: made,
    // The source's time only seeds the module id.
    statsForExistence: true,
    stamps: Boolean(key.positional) && !hasKnownFileTimes(build),
    remoteInputs: { sources: key.positional ? build.sources : undefined },
    before: stepsAfter(command),
    // Run alone, cicc's front end ends with 0 after errors in the source.
    failsWith: /^\d+ errors? detected in the compilation of /m,
    parking:
      // An id that follows the text changes the command with every edit.
      text && !identity && COMPARED_TOOLKITS.includes(toolkitOf(build))
        ? { text, source, slot: `${source}\0${build.output}` }
        : undefined,
    key: { ...key, args: command.argv, conditionalInputs: { unit: seed?.unit ?? '' } },
    inspectOutputs(file) {
      const id = idName && outputs.includes(idName) ? file(idName).bytes().toString('latin1') : '';
      // Where the id is not written out, as with -ptx, the seed shows in the output if it was used.
      const [, number] = seed?.args ?? [];
      const shows = (name: string): boolean => file(name).holds([Number(number).toString(16)]);
      const seeded = id ? seed?.suffix.test(id) : !number || isPacked(command) || outputs.some(shows);
      const pin = number && seeded ? [`-frandom-seed=${number}`] : [];
      const moduleId = seed && { text: id, seeded: Boolean(seeded), pin, source };
      const tokens = Object.fromEntries(marked.map((name) => [name, tokensOfGenerated(build, file(name).bytes())]));
      const rootsInText = (): RootName[] =>
        roots.list.flatMap(([root, folder]) => (file(text ?? '').holds([folder]) ? root : []));
      return {
        notes: { tokens, moduleId },
        uses: moduleId?.seeded ? ['unit'] : [],
        roots: hidesPaths || build.exposure === 'unknown' ? roots.names : isPacked(command) ? rootsInText() : [],
        // The front end names some local variables after their line.
        positional: outputs.some((name) => file(name).holds(['__cuda_local_var_'])),
      };
    },
  };
}

export function frontDone(build: NvccCompile, result: StepResult<FrontNotes>): Done<NvccFile> {
  const { notes, hasStaleLineInfo } = result;
  if (notes.moduleId) build.moduleIds.push(notes.moduleId);
  const outputs = Object.entries(result.outputs).map(([name, output]): [string, NvccFile] => {
    const tokens = notes.tokens[name];
    return [name, tokens ? { ...output, tokens, hasStaleLineInfo } : output];
  });
  return { ...result, outputs: Object.fromEntries(outputs) };
}

/** Whether the sources' times are known to reach the output only through the line tables that ptxas writes. */
export const hasKnownFileTimes = (build: NvccCompile): boolean => COMPARED_TOOLKITS.includes(toolkitOf(build));
