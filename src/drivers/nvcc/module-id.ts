// Without an external symbol nvcc seeds the module id with a process id. A seed of the unit's own makes it repeatable.
import { type Deferred, deferred } from '../../base/aborts.ts';
import type { Digest } from '../../base/digest.ts';
import { memoized } from '../../base/memoize.ts';
import { findProgram } from '../../base/programs.ts';
import { valuesOf } from '../../command/options.ts';
import type { StepResult } from '../../engine/step.ts';
import type { NvccCall } from '../nodes.ts';
import { buildIdentity, unitIdentity, withLinkableId } from '../unit-id.ts';
import type { FrontNotes } from './files.ts';
import type { NvccCommand } from './plan.ts';

export interface Seed {
  args: string[];
  /** Matches an id that was made from the seed. */
  suffix: RegExp;
  /** Stands for the seed, in the result of a step that used it. */
  unit: string;
  followsText?: boolean;
}

/** Under these the module id is in the names of global symbols. Otherwise it is private to its module. */
const LINKS_DEVICE_CODE = /^(--device-c|-D__CUDACC_(RDC|EWP)__(=.*)?)$/;

export const linksDeviceCode = ({ commands }: NvccCall): boolean =>
  commands.some(({ argv }) => argv.some((arg) => LINKS_DEVICE_CODE.test(arg)));

const needs = new WeakMap<NvccCall, Deferred<void>>();

/** Resolves if the call's module id has to wait for the text of every pass. */
export const seedNeedsTexts = (call: NvccCall): Deferred<void> => memoized(needs, call, deferred<void>);

function seedFrom({ session, env }: NvccCall, { argv }: NvccCommand, unit: Digest): Seed {
  const tool = findProgram(argv[0] ?? '', env, session.request.cwd);
  // Older toolkits lack the option.
  if (!tool || !session.engine.files.holds(tool, 'frandom-seed'))
    return { args: [], suffix: /_[0-9a-f]{8}_\d+$/, unit };
  const seed = Number.parseInt(unit.slice(0, 7), 16) + 2 ** 28;
  return { args: ['--frandom-seed', String(seed)], suffix: new RegExp(`_${seed.toString(16)}$`), unit };
}

/** Runs a front end, with a seed if it is the one that makes the module id. */
export function withSeed(
  call: NvccCall,
  command: NvccCommand,
  source: string,
  run: (seed: Seed | undefined) => Promise<StepResult<FrontNotes>>,
): Promise<StepResult<FrontNotes>> {
  const { session, commands, graph } = call;
  const { argv } = command;
  if (!argv.includes('--gen_module_id_file')) return run(undefined);
  if (argv.includes('--frandom-seed')) return run({ args: [], suffix: /$/, unit: source });
  const unit = unitIdentity(call, [valuesOf(argv, '--orig_src_file_name')[0] ?? source, call.output]);
  const compile = async (followsText: boolean): ReturnType<typeof run> => {
    if (!followsText) return run(seedFrom(call, command, unit));
    const planned = commands.flatMap(({ role, reads, makes }) =>
      role === 'preprocess' && reads.size === 0 ? [...makes.keys()] : [],
    );
    seedNeedsTexts(call).resolve();
    const texts = await Promise.all(planned.map((file) => graph.file(file)));
    const ofBuild = buildIdentity(
      session,
      unit,
      texts.map(({ tokens, digest }) => tokens?.digest ?? digest),
    );
    return run({ ...seedFrom(call, command, ofBuild), followsText });
  };
  return linksDeviceCode(call)
    ? withLinkableId(session, unit, compile, ({ notes }) => Boolean(notes.moduleId?.seeded))
    : compile(false);
}
