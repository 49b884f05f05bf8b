// How a mistake in HIP is met early, and reported in clang's own words without a second compile.
import { stripVTControlCharacters } from 'node:util';
import { type Environment, under } from '../../base/files.ts';
import { affinityOf } from '../../base/machine.ts';
import type { ByteString } from '../../base/roots.ts';
import { usesFarm } from '../../base/settings.ts';
import { valuesOf } from '../../command/options.ts';
import type { Artifact } from '../../engine/artifact.ts';
import { Bypass } from '../../engine/bypass.ts';
import type { Session } from '../../engine/session.ts';
import type { Messages } from '../../engine/types.ts';
import { HERE } from '../../inputs/trace.ts';
import type { DriverReply } from '../ask-driver.ts';
import type { PlannedCommand } from '../graph.ts';
import { architectureOf } from './pass.ts';
import { toolOf } from './plan.ts';

export const coresOf = ({ settings, request }: Session): number => settings.jobs ?? affinityOf(request.pid).count;

/**
 * Whether the other passes wait for the first one's front end, which finds most errors. They do if the cores
 * then need no more rounds for all the passes, since the last round would have had one pass alone.
 */
export const firstPassLeads = (session: Session, passes: number): boolean =>
  !usesFarm(session.settings) && (passes - 1) % coresOf(session) === 0;

/**
 * Runs a pass as planned after its preprocessor has failed, since the parser has messages too. The pass writes its
 * dependency file in place, or removes it if a header is missing. Rejects with the pass's failure.
 */
export async function meetPreprocessorError(
  session: Session,
  { argv, makes }: PlannedCommand,
  env: Environment,
  inputs: Record<string, Artifact>,
): Promise<void> {
  const writes = valuesOf(argv, '-dependency-file').map((file) => under(session.request.cwd, file));
  const name = `compile ${architectureOf(argv)}`;
  await session.run({ name, argv, env, inputs, outputs: [...makes.values()], writes });
}

/** These lines name only symbols and temporary files. Any other may cite a source, which reused bitcode may have wrong. */
const OF_UNDEFINED_SYMBOL = new RegExp(
  `^((ld\\.)?lld: error: undefined (hidden |protected )?symbol: .*|>>> (referenced by|defined in:) ${HERE}/.*|>>> referenced \\d+ more times|>>> did you mean.*|)$`,
);

/** Whether the old offload driver's device linker has failed for nothing but undefined symbols. */
export function isUndefinedSymbol(job: readonly string[], status: number, stderr: string): boolean {
  const text = stripVTControlCharacters(stderr);
  const linksDevice = toolOf(job) === 'lld' && job.some((arg) => arg.startsWith('-plugin-opt=mcpu=gfx'));
  const lines = text.split('\n');
  return linksDevice && status === 1 && text !== '' && lines.every((line) => OF_UNDEFINED_SYMBOL.test(line));
}

const NO_SUCH_OPTION = '--kiln-asks-for-an-error';
const LINK_FAILED = 'amdgcn-link command failed with exit code 1 (use -v to see invocation)';

/** The driver's line after its device linker has failed. Another error of the driver shows its name and its colours. */
export async function driversLastWords(session: Session, { command, env, args }: DriverReply): Promise<Messages> {
  const argv = command.argv.toSpliced(1, 0, '-###', NO_SUCH_OPTION);
  const { stderr } = await session.run({ name: 'plan', argv, env, writes: [], quiet: true, mayFail: true });
  const other = new RegExp(`^(.*error: .*)(?:unknown argument:|unsupported option) '${NO_SUCH_OPTION}'(.*\n)`);
  const [, before, after] = other.exec(stderr) ?? [];
  if (!before || args.some((arg) => arg.startsWith('-fmessage-length'))) throw new Bypass('the compile failed');
  return { stdout: '', stderr: (before + LINK_FAILED + after) as ByteString };
}
