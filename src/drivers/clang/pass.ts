// One pass of a HIP compile, for the host or for one architecture: preprocess, front end, back end.

import { isDeepStrictEqual } from 'node:util';
import { digestOfRecord } from '../../base/digest.ts';
import { type Environment, fileHolds, under } from '../../base/files.ts';
import { usesFarm } from '../../base/settings.ts';
import { bitcodePatterns, metadataKindPatterns } from '../../binary/bitcode.ts';
import type { Artifact } from '../../engine/artifact.ts';
import type { Session } from '../../engine/session.ts';
import { outputOf, type Step, type StepResult } from '../../engine/step.ts';
import { eachFact } from '../../inputs/facts.ts';
import { HERE } from '../../inputs/trace.ts';
import { joinCosts } from '../driver.ts';
import type { PlannedCommand } from '../graph.ts';
import { type Exposure, isHarmlessWarning } from '../harmless-options.ts';
import { hidesPaths, seesPositions, valuesOf, without } from '../options.ts';
import {
  coveredBy,
  declarationCheck,
  type Pass,
  preprocessJob,
  remoteInputsOf,
  withoutDependencies,
  withoutDisplay,
  withoutPreprocessing,
} from '../preprocess.ts';
import { macroOptions } from '../text/sources.ts';
import { NAMED_BY_POSITION } from '../text/unnamed-types.ts';
import { type Leading, pchFor, readLeading } from './pch.ts';
import { recordsOptions } from './plan.ts';

const BITCODE = 'front.bc';
/** A snapshot defines these two at another place in device code. That shows only if one of them is used. */
const MOVED_BY_PCH = ['__cxa_pure_virtual', '__cxa_deleted_virtual'];

/** The notes say whether device code was compiled from a snapshot. */
type FromSource = StepResult<boolean | undefined>;

const NAMED_IN_BITCODE = NAMED_BY_POSITION.flatMap(bitcodePatterns);
/** Bitcode holds the source offset of each `asm` statement, and of each call to a function that is marked `warning` or `error`. */
const HAS_OFFSETS = metadataKindPatterns('srcloc');

/**
 * The new offload driver gives these to every device pass and to the host's. They hide no path or position besides
 * what bitcode always holds. A package that the host embeds is tied to a checkout by the passes that made it.
 */
const OF_THE_DRIVER = /^-(flto=full|flto-unit)$/;
const EMBEDS_PACKAGE = /^-fembed-offload-object=/;

export interface PassPlan {
  session: Session;
  env: Environment;
  exposure: Exposure;
  /** What it costs to start clang, which a split compile does once more than the plain one. */
  startMs: number;
  command: PlannedCommand;
  /** Its preprocessor also writes the dependency file. */
  dependencies: boolean;
  /** Only a code generator reads its output, so the source's name in bitcode reaches nothing. */
  isTemporary: boolean;
}

export class HipPass {
  readonly architecture: string;
  readonly exposure: Exposure;
  readonly hidesPaths: boolean;
  readonly preprocessed: Promise<StepResult<Pass>>;
  /** Its bitcode is from another version of the source, and holds that one's offsets of `asm` statements. */
  hasStaleOffsets = false;
  private readonly session: Session;
  private readonly env: Environment;
  readonly #seesPositions: boolean;
  readonly #job: string[];
  readonly #output: string;
  readonly #leading: Leading | undefined;

  constructor(private readonly plan: PassPlan) {
    const { session, env, exposure, command, dependencies } = plan;
    const { argv } = command;
    [this.session, this.env, this.exposure] = [session, env, exposure];
    const isDevice = argv.includes('-fcuda-is-device');
    this.architecture = isDevice ? (valuesOf(argv, '-target-cpu')[0] ?? 'device') : 'host';
    const own = without(argv, isDevice ? OF_THE_DRIVER : EMBEDS_PACKAGE);
    this.hidesPaths = hidesPaths(own);
    this.#seesPositions = seesPositions(own);
    this.#job = without(recordsOptions(argv) ? argv : withoutDependencies(argv), undefined, /^-o$/);
    [this.#output = ''] = command.makes.values();
    const leading = session.settings.snapshots ? readLeading(under(session.request.cwd, argv.at(-1) ?? '')) : undefined;
    this.#leading = leading;
    this.preprocessed = preprocessJob(session, argv, env, {
      name: `preprocess ${this.architecture}`,
      dependencies,
      before: [`front ${this.architecture}`, `back ${this.architecture}`],
      clang: true,
      code: true,
      stored: true,
      omitsUnused: session.settings.omit_unused && exposure === 'none',
      ...(leading && { leadingLines: leading.lastLine }),
    });
    this.preprocessed.catch(() => {});
  }

  async compile(inputs: Record<string, Artifact>): Promise<StepResult<unknown>> {
    const result = await this.#compile(inputs);
    this.hasStaleOffsets = result.hasStaleLineInfo && this.#job.includes('-emit-llvm-bc');
    return result;
  }

  async #compile(inputs: Record<string, Artifact>): Promise<StepResult<unknown>> {
    const { session } = this;
    const pass = await this.preprocessed;
    const listed = this.exposure === 'none' && !this.#seesPositions && !pass.notes.tokens.unlisted;
    const hasBackEnd =
      this.#job.includes('-emit-obj') || (this.plan.isTemporary && this.#job.includes('-emit-llvm-bc'));
    // It links the device libraries again after the optimiser.
    const relinks = this.#job.includes('-mlink-builtin-bitcode-postopt');
    if (session.settings.cut_off && hasBackEnd && listed && !relinks) {
      const job = this.#job.flatMap((arg) =>
        arg === '-emit-obj' || arg === '-emit-llvm-bc'
          ? ['-emit-llvm-bc', '-disable-llvm-passes', '-emit-llvm-uselists']
          : arg,
      );
      const front = await this.#fromSource('front', job, BITCODE, pass, inputs);
      const back = await session.run(this.#backEnd(outputOf(front, BITCODE)));
      // The back end cannot say where in the source its messages belong.
      const silent = back.status === 0 && back.stdout + back.stderr === '';
      const reordered =
        silent && front.notes && fileHolds(await session.fileOf(outputOf(back, this.#output)), MOVED_BY_PCH);
      const { cpuMs, reused } = joinCosts([front, back]);
      const plainMs = cpuMs - Math.min(this.plan.startMs, back.cpuMs);
      const { stdout, stderr, hasStaleLineInfo } = front;
      if (silent && !reordered) return { ...back, stdout, stderr, hasStaleLineInfo, cpuMs: plainMs, reused };
    }
    return this.#fromSource('compile', this.#job, this.#output, pass, inputs);
  }

  #backEnd(bitcode: Artifact): Step {
    const unneeded = /^(-mlink-builtin-bitcode|-mlink-bitcode-file|-fcuda-include-gpubinary)$/;
    const options = without(
      withoutPreprocessing(withoutDisplay(this.#job.slice(0, -3))),
      /^-(cuid|fembed-offload-object)=/,
      unneeded,
    );
    const argv = [...options, '-o', `${HERE}/${this.#output}`, '-x', 'ir', `${HERE}/${BITCODE}`];
    const key = { args: without(argv, /-compilation-dir=/) };
    return {
      name: `back ${this.architecture}`,
      argv,
      env: this.env,
      inputs: { [BITCODE]: bitcode },
      marked: argv.includes('-emit-llvm-bc') ? [this.#output] : [],
      outputs: [this.#output],
      key,
      remoteInputs: {},
      mayFail: true,
      quiet: true,
    };
  }

  /** A step that reads the source. It is keyed on the code without its comments if that is known to be exact. */
  async #fromSource(
    role: string,
    job: string[],
    output: string,
    pass: StepResult<Pass>,
    inputs: Record<string, Artifact>,
  ): Promise<FromSource> {
    const { session } = this;
    const { tokens, code, positions, extra } = pass.notes;
    const all = session.resolver.roots.names;
    const debug = this.#seesPositions || this.exposure !== 'none';
    const bitcode = job.includes('-emit-llvm-bc');
    // Bitcode that is an output names its source file, and holds offsets into it.
    const opaque = this.hidesPaths || this.exposure === 'unknown' || extra === 'names' || (bitcode && debug);
    const published = bitcode && role !== 'front' && !this.plan.isTemporary;
    const step: Step<boolean | undefined> = {
      name: `${role} ${this.architecture}`,
      argv: [...job, '-o', `${HERE}/${output}`],
      env: this.env,
      inputs,
      outputs: [output],
      marked: bitcode && !published ? [output] : [],
      before: [`back ${this.architecture}`],
      inspectOutputs(file) {
        const named = file(output).holds(bitcode ? NAMED_IN_BITCODE : NAMED_BY_POSITION);
        const sourceRoots = published ? session.resolver.roots.within(job.at(-1) ?? '') : [];
        const offsets = published
          ? file(output).holds(HAS_OFFSETS)
          : job.includes('-emit-llvm') && file(output).holds(['!srcloc']);
        return { notes: undefined, positional: named || offsets, roots: opaque || named ? all : sourceRoots };
      },
    };
    // The preprocessor may have seen another version of a file, or another time, than this step will.
    if (pass.uncacheableReason) return session.run(step);
    const positional = debug || opaque || tokens.positional || !session.settings.token_keys;
    const listed =
      !positional && !tokens.namesInPragmas && job.every((arg) => !arg.startsWith('-W') || isHarmlessWarning(arg));
    const shown = recordsOptions(job) ? job : withoutDisplay(job);
    const options = debug ? shown : without(shown, /-compilation-dir=/);
    const sources = pass.notes.sources.map((name) => pass.facts.get(name));
    step.remoteInputs = remoteInputsOf(job, pass.facts);
    const check = declarationCheck(session, job, this.env, pass);
    step.key = {
      args: listed ? withoutPreprocessing(options) : options,
      content: [tokens.digest, listed ? code : sources, pass.stderr, Object.values(inputs).map(({ digest }) => digest)],
      // Messages quote the source, comments and all, and debug information holds its checksum.
      positions: digestOfRecord([positions, sources, macroOptions(job)]),
      positional,
      covered: coveredBy(pass),
      omitted: check?.omitted,
    };
    if (!positional && role === 'front') step.shortcut = () => this.#fromPch(step, job, pass);
    const result = await session.run(step);
    await check?.finish([result]);
    return result;
  }

  async #fromPch(
    step: Step<boolean | undefined>,
    job: string[],
    pass: StepResult<Pass>,
  ): Promise<FromSource | undefined> {
    const { session, env, architecture } = this;
    const leading = this.#leading;
    if (!session.settings.snapshots || !leading || pass.stderr || job.includes('-include-pch')) return undefined;
    // Unpacking and sending a snapshot would cost this machine more than it saves a farm.
    if (usesFarm(session.settings)) return undefined;
    const plain = without(job, undefined, /^-fcuda-include-gpubinary$/);
    const pch = await pchFor({
      session,
      env,
      job: plain,
      architecture,
      leading,
      expansion: pass.notes.extra,
    });
    // The snapshot's blanked copy of the source must be of the version that was preprocessed.
    const now = readLeading(under(session.request.cwd, job.at(-1) ?? ''));
    if (
      !pch ||
      !isDeepStrictEqual(now, leading) ||
      session.resolver.firstChange([...eachFact(pass.facts)], { roots: session.resolver.roots.id })
    )
      return undefined;
    const { key: _key, remoteInputs: _remoteInputs, shortcut: _shortcut, ...unkeyed } = step;
    const result = await session.runSpeculative({
      ...unkeyed,
      argv: pch.apply(step.argv),
      inputs: { ...step.inputs, ...pch.inputs },
      mayFail: true,
    });
    // Messages are left to a run without the snapshot, which words them as the plain compiler does.
    if (result.status !== 0 || result.stdout + result.stderr !== '' || result.positional || result.uncacheableReason)
      return undefined;
    session.engine.counters.add('header snapshots used');
    return { ...result, notes: architecture !== 'host', positions: step.key?.positions };
  }
}
