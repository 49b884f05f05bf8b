// Runs a front end on the sample as nvcc would, in halves and parked, and compares the outputs and the messages.
import fs from 'node:fs';
import path from 'node:path';
import { asBytes, asText, type ByteString } from '../../base/roots.ts';
import { dryRun } from '../../drivers/dry-run.ts';
import { isUsersError } from '../../drivers/nvcc/failure.ts';
import { UNUSED, writesLineTables } from '../../drivers/nvcc/front.ts';
import { parseNvccPlan } from '../../drivers/nvcc/plan.ts';
import type { Artifact } from '../../engine/artifact.ts';
import { StepFailed, Withdrawn } from '../../engine/bypass.ts';
import type { Session } from '../../engine/session.ts';
import { outputOf, type Step, type StepResult } from '../../engine/step.ts';
import { HERE } from '../../inputs/trace.ts';
import { type AddedOptions, BITCODE, splitOptions, unlistedOptions } from '../cut-off/cicc-options.ts';
import { endsOfHeaders } from '../ends-of-headers.ts';
import { compareLineTables } from './line-tables.ts';
import { SAMPLE_FILES } from './sample.ts';
import type { Trial } from './trial.ts';

/** Each reason is absent if the optimisation may be used. */
export interface Verdict {
  whyNotSplit?: string | undefined;
  whyNotParked?: string | undefined;
  whyNotRewritten?: string | undefined;
  added?: AddedOptions;
}

const MODULE_ID = '_0a1b2c3d_9_sample_cu_4e5f6a7b' as ByteString;

/** The notes are the digest of each output that was written, by name. */
type Run = StepResult<Record<string, string>>;

const outcomeOf = (...runs: Run[]): string =>
  JSON.stringify([
    runs.every(({ status }) => status === 0),
    ...(['stdout', 'stderr'] as const).map((stream) => runs.map((run) => run[stream]).join('')),
    runs.flatMap(({ notes }) => Object.entries(notes ?? {})).sort(),
  ]);

class Comparison {
  constructor(
    private readonly session: Session,
    private readonly trial: Trial,
    private readonly inputs: Record<string, Artifact>,
  ) {}

  async run(argv: string[], more: Partial<Step<Run['notes']>> = {}): Promise<Run> {
    const { role, env, outputs } = this.trial;
    const result = await this.session.run<Run['notes']>({
      ...{ name: role, argv, env, inputs: this.inputs, ignoredOutputs: outputs, mayFail: true, ...more },
      inspectOutputs(file) {
        const written = outputs.filter((name) => !UNUSED.test(name) && fs.existsSync(`${file('').path}/${name}`));
        return { notes: Object.fromEntries(written.map((name) => [name, file(name).artifact().digest])) };
      },
    });
    // Such a failure is the machine's, and no verdict on the toolkit.
    if (result.status === 137 || /No space left|out of memory/i.test(result.stderr))
      throw new StepFailed({ name: role }, result);
    return result;
  }

  /** Says how a parked run differs from `plain`, if it does. */
  async parked(argv: string[], plain: Run, outputs: string[] = []): Promise<string | undefined> {
    const { text } = this.trial;
    const parking = { library: 'park', text, places: endsOfHeaders, source: '', slot: '' } as const;
    const resumed = await this.run(argv, { outputs, parking: { ...parking, isRequired: true, isTrial: true } }).catch(
      (error) => (error instanceof Withdrawn ? undefined : Promise.reject(error)),
    );
    if (!resumed?.reused) return 'cannot be forked after the headers';
    const areSame = outputs.every((name) => resumed.outputs[name]?.digest === plain.outputs[name]?.digest);
    return areSame && outcomeOf(resumed) === outcomeOf(plain) ? undefined : 'gave another result when parked';
  }

  /**
   * The ways to give the halves the options that Kiln does not list. Only those that this nvcc passes unasked have any.
   * Each half that accepts them gets them; otherwise two dashes mark the front end's.
   */
  async placings(): Promise<AddedOptions[]> {
    const { argv, barePlan, env } = this.trial;
    const unlisted = unlistedOptions(argv.slice(1));
    if (unlisted.length === 0) return [{}];
    const { run, temporary } = await dryRun(this.session, barePlan, env, ['--dryrun']);
    const bare = parseNvccPlan(asText(run.stderr), env, temporary).commands.find(({ role }) => role === 'cicc');
    if (!unlisted.every((word) => bare?.argv.includes(word))) return [];
    const halfOf = (at: number): 'front' | 'back' =>
      unlisted.findLast((word, index) => index <= at && word[0] === '-')?.startsWith('--') ? 'front' : 'back';
    return [
      Object.fromEntries(unlisted.map((word) => [word, ['front', 'back']])),
      Object.fromEntries(unlisted.map((word, at) => [word, [halfOf(at)]])),
    ];
  }

  async inHalves(plain: Run): Promise<Verdict> {
    const [cicc = '', ...args] = this.trial.argv;
    const ptx = path.basename(args[args.indexOf('-o') + 1] ?? '');
    for (const added of await this.placings()) {
      const halves = splitOptions(args, added);
      const argv = [cicc, ...halves.front, '-o', `${HERE}/${BITCODE}`];
      const front = await this.run(argv, { outputs: [BITCODE], failsWith: /\berror\b/i });
      if (front.status !== 0) continue;
      const back = await this.run([cicc, ...halves.back, `${HERE}/${BITCODE}`, '-o', `${HERE}/${ptx}`], {
        inputs: { [BITCODE]: outputOf(front, BITCODE) },
      });
      if (back.status !== 0) continue;
      if (outcomeOf(front, back) !== outcomeOf(plain)) return { whyNotSplit: 'gave another result in halves' };
      return { added, whyNotParked: await this.parked(argv, front, [BITCODE]) };
    }
    const [unlisted] = unlistedOptions(args);
    return { whyNotSplit: unlisted ? `has no half that is known to take ${unlisted}` : 'does not run in halves' };
  }
}

/** Rejects if the machine, and not the toolkit, has kept it from a verdict. */
export async function compareOnSample(session: Session, trial: Trial): Promise<Verdict> {
  const { role, argv, text, env } = trial;
  const files = Object.entries(SAMPLE_FILES).map(([name, content]) => [name, session.artifactFrom(asBytes(content))]);
  const preprocessed = await session.run({
    ...{ name: 'preprocess', argv: trial.preprocess, env, inputs: Object.fromEntries(files), outputs: [text] },
    searchesHeaders: true,
  });
  const ids = trial.otherInputs.map((name) => [name, session.artifactFrom(MODULE_ID)]);
  const inputs = { ...Object.fromEntries(ids), [text]: outputOf(preprocessed, text) };
  const comparison = new Comparison(session, trial, inputs);
  const plain = await comparison.run(argv);
  if (plain.status !== 0) {
    if (!isUsersError(role, plain.status, plain.stderr)) throw new StepFailed({ name: role }, plain);
    const reason = 'rejects the sample';
    return { whyNotSplit: reason, whyNotParked: reason, whyNotRewritten: reason };
  }
  const whyNotParked = await comparison.parked(argv, plain);
  const halves = role === 'cicc' ? await comparison.inHalves(plain) : {};
  const whyNotRewritten = writesLineTables(argv)
    ? await compareLineTables(session, trial, inputs)
    : 'has no line tables to compare';
  return { ...halves, whyNotRewritten, whyNotParked: whyNotParked ?? halves.whyNotParked };
}
