// Which of nvcc's commands compile the declarations of a pass: cicc those of its architecture, and
// cudafe++ and then the host compiler those of the host.
import { findProgram } from '../../base/programs.ts';
import { asText } from '../../base/roots.ts';
import { isHarmlessWarning } from '../../command/harmless-options.ts';
import { without } from '../../command/options.ts';
import type { Scanned } from '../../cxx/scan.ts';
import type { DryRun } from '../../drivers/dry-run.ts';
import type { NvccCommand } from '../../drivers/nvcc/plan.ts';
import type { Session } from '../../engine/session.ts';
import type { Facts } from '../../inputs/facts.ts';
import { FIRST_GCC_TO_OMIT } from '../token-keys.ts';
import type { Checker } from './checked.ts';

const readersOf = (commands: readonly NvccCommand[], { makes }: NvccCommand, roles: RegExp): NvccCommand[] =>
  commands.filter(({ role, reads }) => roles.test(role) && [...makes.keys()].some((planned) => reads.has(planned)));

/** Empty unless all that they would say of a declaration follows from their command lines. */
export function compilersOf(
  commands: readonly NvccCommand[],
  hostRuns: ReadonlyMap<NvccCommand, DryRun>,
  preprocessor: NvccCommand,
): NvccCommand[] {
  const [front, ...others] = readersOf(commands, preprocessor, /./);
  const gcc = Number(
    front?.argv.find((arg) => arg.startsWith('--gnu_version='))?.split('=')[1] ?? Number.POSITIVE_INFINITY,
  );
  if (!front || others.length > 0 || gcc < FIRST_GCC_TO_OMIT * 10_000) return [];
  if (front.role !== 'cudafe') return front.role === 'cicc' ? [front] : [];
  const hosts = readersOf(commands, front, /^host$/);
  const isPredictable = (host: NvccCommand): boolean => {
    const planned = hostRuns.get(host);
    const warnings = (planned?.compilers.at(-1) ?? host).argv.filter((arg) => /^-W(?![alp],)/.test(arg));
    return (!planned || planned.wrappers !== undefined) && warnings.every(isHarmlessWarning);
  };
  return hosts.length <= 1 && hosts.every(isPredictable) ? [front, ...hosts] : [];
}

/** `facts` are the preprocessor's, which is the host compiler: those that are not of sources identify it. */
export function checkerOf(
  { resolver, request }: Session,
  { env, hostRuns }: { env: Checker['env']; hostRuns: ReadonlyMap<NvccCommand, DryRun> },
  compilers: readonly NvccCommand[],
  { main, headers }: Pick<Scanned, 'main' | 'headers'>,
  facts: Facts,
): Checker {
  const sources = new Set(
    [main, ...headers.map(({ file }) => file)].map((file) => `file:${resolver.mask(asText(file))}`),
  );
  const ofHost = [...facts].flatMap(([name, value]) => (name.startsWith('file:') && !sources.has(name) ? value : []));
  const programs = compilers.map(({ argv }) => findProgram(argv[0] ?? '', env, request.cwd) ?? '');
  const commands = compilers.map((command) =>
    without(
      hostRuns.get(command)?.compilers.at(-1)?.argv ?? command.argv,
      /tmpxft_|^-D__CUDA_ARCH/,
      /^--orig_src_(file|path)_name$/,
    ),
  );
  return {
    commands,
    tools: [...ofHost, ...programs.map((file) => resolver.valueOf('file', resolver.mask(file)))],
    env,
  };
}
