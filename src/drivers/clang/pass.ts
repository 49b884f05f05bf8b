// One pass of a HIP compile, for the host or for one architecture: preprocess, front end, back end.

import { digestOfRecord } from '../../base/digest.ts';
import type { Environment } from '../../base/files.ts';
import { usesFarm } from '../../base/settings.ts';
import { bitcodePatterns, metadataKindPatterns } from '../../binary/bitcode.ts';
import type { Artifact } from '../../engine/artifact.ts';
import { StepFailed } from '../../engine/bypass.ts';
import type { Session } from '../../engine/session.ts';
import { outputOf, type Step, type StepResult } from '../../engine/step.ts';
import { HERE } from '../../inputs/trace.ts';
import { joinCosts } from '../driver.ts';
import type { PlannedCommand } from '../graph.ts';
import { type Exposure, isHarmlessWarning } from '../harmless-options.ts';
import { hidesPaths, joinedValuesOf, seesPositions, valuesOf, without } from '../options.ts';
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
import { opensOf } from '../source-reads.ts';
import { macroOptions } from '../text/sources.ts';
import { NAMED_BY_POSITION } from '../text/unnamed-types.ts';
import { rootsInUnitId } from '../unit-id.ts';
import { recordsOptions } from './plan.ts';
import { isListedJob } from './stand-in/conditions.ts';
import { frontOnStandIn } from './stand-in/front.ts';
import { resumedPreprocess } from './stand-in/preprocess.ts';
import { readSource, type Source } from './stand-in/source.ts';

const BITCODE = 'front.bc';
/** The notes say whether its bitcode holds offsets into the source. */
type FromSource = StepResult<boolean>;

const NAMED_IN_BITCODE = NAMED_BY_POSITION.flatMap(bitcodePatterns);
/** Bitcode holds the source offset of each `asm` statement, and of each call to a function that is marked `warning` or `error`. */
const HAS_OFFSETS = metadataKindPatterns('srcloc');

/**
 * The new offload driver gives these to every device pass and to the host's. They hide no path or position besides
 * what bitcode always holds. A package that the host embeds is tied to a checkout by the passes that made it.
 */
const OF_THE_DRIVER = /^-(flto=full|flto-unit)$/;
const EMBEDS_PACKAGE = /^-fembed-offload-object=/;
const GENERATES_CODE = /^-(emit-(obj|llvm|llvm-bc)|S)$/;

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
  /** Gives the `-cuid` option that replaces the driver's. It waits for the preprocessors of all the source's passes. */
  unitIdOf: ((source: string) => Promise<string>) | undefined;
}

export class HipPass {
  /** Of its source. */
  readonly path: string;
  readonly architecture: string;
  readonly exposure: Exposure;
  readonly hidesPaths: boolean;
  readonly preprocessed: Promise<StepResult<Pass>>;
  /** Its bitcode is from another version of the source or from a stand-in, and holds that one's offsets of `asm` statements. */
  hasStaleOffsets = false;
  private readonly session: Session;
  private readonly env: Environment;
  readonly #seesPositions: boolean;
  #job: string[];
  readonly #output: string;
  /** Set if the pass may run on a stand-in for its source. */
  readonly #source: Source | undefined;

  constructor(private readonly plan: PassPlan) {
    const { session, env, exposure, command, dependencies } = plan;
    const { argv } = command;
    [this.session, this.env, this.exposure] = [session, env, exposure];
    this.path = argv.at(-1) ?? '';
    const isDevice = argv.includes('-fcuda-is-device');
    this.architecture = isDevice ? (valuesOf(argv, '-target-cpu')[0] ?? 'device') : 'host';
    const own = without(argv, isDevice ? OF_THE_DRIVER : EMBEDS_PACKAGE);
    this.hidesPaths = hidesPaths(own);
    this.#seesPositions = seesPositions(own);
    this.#job = without(recordsOptions(argv) ? argv : withoutDependencies(argv), undefined, /^-o$/);
    [this.#output = ''] = command.makes.values();
    const source = this.#mayUseStandIn() ? readSource(this.path, session.request.cwd) : undefined;
    this.#source = source;
    this.preprocessed = preprocessJob(session, argv, env, {
      name: `preprocess ${this.architecture}`,
      dependencies,
      before: [`front ${this.architecture}`, `back ${this.architecture}`],
      clang: true,
      code: true,
      stored: true,
      omitsUnused: session.settings.omit_unused && exposure === 'none',
      leading: source !== undefined,
      shortcutFor: source && ((step) => resumedPreprocess(session, source, step)),
    });
    this.preprocessed.catch(() => {});
  }

  async compile(inputs: Record<string, Artifact>): Promise<StepResult<unknown>> {
    const result = await this.#compile(inputs);
    this.hasStaleOffsets ||= result.hasStaleLineInfo && this.#job.includes('-emit-llvm-bc');
    return result;
  }

  get #isSplittable(): boolean {
    const job = this.#job;
    const hasBackEnd = job.includes('-emit-obj') || (this.plan.isTemporary && job.includes('-emit-llvm-bc'));
    // It links the device libraries again after the optimiser.
    const relinks = job.includes('-mlink-builtin-bitcode-postopt');
    return this.session.settings.cut_off && this.exposure === 'none' && !this.#seesPositions && hasBackEnd && !relinks;
  }

  get #hasHarmlessWarnings(): boolean {
    return this.#job.every((arg) => !arg.startsWith('-W') || isHarmlessWarning(arg));
  }

  /** A code generator's messages give offsets into the source, so a call that has had some needs the real ones. */
  get #needsOwnOffsets(): boolean {
    return this.session.requiresSameLines && this.#job.includes('-emit-llvm-bc');
  }

  #mayUseStandIn(): boolean {
    const { settings } = this.session;
    const isOn = settings.snapshots && settings.park && !usesFarm(settings) && !this.#needsOwnOffsets;
    return isOn && isListedJob(this.#job) && this.#isSplittable && this.#hasHarmlessWarnings;
  }

  async #compile(inputs: Record<string, Artifact>): Promise<StepResult<unknown>> {
    const pass = await this.preprocessed;
    const at = this.#job.findIndex((arg) => arg.startsWith('-cuid='));
    if (at >= 0 && this.plan.unitIdOf) this.#job = this.#job.with(at, await this.plan.unitIdOf(this.path));
    const split = this.#isSplittable && !pass.notes.tokens.unlisted ? await this.#inHalves(pass, inputs) : undefined;
    return split ?? this.#fromSource('compile', this.#job, this.#output, pass, inputs);
  }

  async #inHalves(pass: StepResult<Pass>, inputs: Record<string, Artifact>): Promise<StepResult<unknown> | undefined> {
    const { session } = this;
    const job = this.#job.flatMap((arg) =>
      arg === '-emit-obj' || arg === '-emit-llvm-bc'
        ? ['-emit-llvm-bc', '-disable-llvm-passes', '-emit-llvm-uselists']
        : arg,
    );
    const front = await this.#fromSource('front', job, BITCODE, pass, inputs).catch((error) =>
      // The bitcode writer parses file-scope assembly, without the search path of `.incbin`.
      error instanceof StepFailed && error.run.stderr.includes('<inline asm>') ? undefined : Promise.reject(error),
    );
    if (!front) return undefined;
    const back = await session.run(this.#backEnd(outputOf(front, BITCODE)));
    // The back end cannot say where in the source its messages belong.
    const silent = back.status === 0 && back.stdout + back.stderr === '';
    const { cpuMs, reused } = joinCosts([front, back]);
    const plainMs = cpuMs - Math.min(this.plan.startMs, back.cpuMs);
    const { stdout, stderr, hasStaleLineInfo } = front;
    this.hasStaleOffsets = silent && front.notes && session.settings.snapshots && !this.#needsOwnOffsets;
    return silent ? { ...back, stdout, stderr, hasStaleLineInfo, cpuMs: plainMs, reused } : undefined;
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
      generatesCode: true,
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
    const { tokens, code, positions, computesWithNames, nameRoots } = pass.notes;
    const all = session.resolver.roots.names;
    const debug = this.#seesPositions || this.exposure !== 'none';
    const bitcode = job.includes('-emit-llvm-bc');
    // Bitcode that is an output names its source file, and holds offsets into it.
    const opaque = this.hidesPaths || this.exposure === 'unknown' || (bitcode && debug);
    const published = bitcode && role !== 'front' && !this.plan.isTemporary;
    const finalIsBitcode = this.#job.includes('-emit-llvm-bc');
    const step: Step<boolean> = {
      name: `${role} ${this.architecture}`,
      argv: [...job, '-o', `${HERE}/${output}`],
      env: this.env,
      inputs,
      outputs: [output],
      marked: bitcode && !published ? [output] : [],
      // Unoptimised bitcode that names its variables is as good as the source.
      generatesCode:
        role === 'front' ? job.includes('-discard-value-names') : job.some((arg) => GENERATES_CODE.test(arg)),
      before: [`back ${this.architecture}`],
      sourceReads: opensOf([pass]),
      inspectOutputs(file) {
        const named = file(output).holds(bitcode ? NAMED_IN_BITCODE : NAMED_BY_POSITION);
        const sourceRoots = published ? session.resolver.roots.within(job.at(-1) ?? '') : [];
        const mayHoldOffsets = published || (role === 'front' && finalIsBitcode);
        const offsets = mayHoldOffsets
          ? file(output).holds(HAS_OFFSETS)
          : job.includes('-emit-llvm') && file(output).holds(['!srcloc']);
        const positional = named || (offsets && role !== 'front');
        return {
          notes: offsets,
          positional,
          roots: opaque
            ? all
            : [...sourceRoots, ...rootsInUnitId(session.resolver.roots, job), ...(named ? nameRoots : [])],
        };
      },
    };
    // The preprocessor may have seen another version of a file, or another time, than this step will.
    if (pass.uncacheableReason) return session.run(step);
    const positional = debug || opaque || computesWithNames || tokens.positional || !session.settings.token_keys;
    const listed = !positional && !tokens.namesInPragmas && this.#hasHarmlessWarnings;
    const shown = recordsOptions(job) ? job : withoutDisplay(job);
    const options = debug ? shown : without(shown, /-compilation-dir=/);
    const sources = pass.notes.sources.map((name) => pass.facts.get(name));
    step.remoteInputs = remoteInputsOf(job, pass.facts);
    const check = declarationCheck(session, job, this.env, pass);
    step.key = {
      args: listed ? withoutPreprocessing(options) : options,
      content: [
        [tokens.digest, listed ? code : sources, pass.stderr, Object.values(inputs).map(({ digest }) => digest)],
        [session.settings.snapshots, this.#needsOwnOffsets, pass.notes.pathsInChecksums],
      ],
      // Messages quote the source, comments and all, and debug information holds its checksum.
      positions: digestOfRecord([positions, sources, macroOptions(job)]),
      positional,
      covered: coveredBy(pass),
      searchPath: joinedValuesOf(job, '-I'),
      omitted: check?.omitted,
    };
    if (role === 'front' && this.#source) step.shortcut = frontOnStandIn(session, this.#source, pass, step);
    const result = await session.run(step);
    await check?.finish([result]);
    return result;
  }
}
