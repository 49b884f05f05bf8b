// Asks a driver for its plan, and finds the real driver behind any wrappers.

import type { Environment } from '../base/files.ts';
import { asText } from '../base/roots.ts';
import { uncacheableOption } from '../command/options.ts';
import { expandResponseFiles } from '../command/words.ts';
import { Bypass } from '../engine/bypass.ts';
import type { Session } from '../engine/session.ts';
import type { PlainCost } from '../engine/types.ts';
import type { Started } from '../inputs/trace.ts';
import { type DryRun, dryRun } from './dry-run.ts';
import { compileAndDependencyCall, firstPlanIn } from './nvcc/dependency-call.ts';

export interface DriverReply
  extends PlainCost,
    Pick<DryRun, 'temporary' | 'nested' | 'wrappers' | 'predicts' | 'printed'> {
  /** Text, not byte strings. */
  stdout: string;
  stderr: string;
  /**
   * The arguments and variables that the real driver received, with response files expanded. Once clang's plan has
   * named its configuration files, `compile/choose.ts` puts their options first.
   */
  args: string[];
  env: Environment;
  /** The real driver, and its arguments as they were given. */
  command: Pick<Started, 'executable' | 'argv'>;
  /** The options that asked for the plan. */
  flags: string[];
  /** Running the plan's steps is all that the wrappers would have done. */
  replayable: boolean;
  /** Any wrappers became the driver by `exec`, so none can act on its failure. */
  wrapperExecsDriver: boolean;
  /** A second call of nvcc, which a wrapper makes for the dependency file. */
  dependencyCall: Started | undefined;
}

export async function askDriver(
  { session, argv }: { session: Session; argv: string[] },
  flags: string[],
): Promise<DriverReply> {
  const { cwd, env } = session.request;
  const asked = await dryRun(session, argv, env, flags);
  const { run, compilers, onlyStarts, temporary, nested, wrappers, predicts, printed } = asked;
  const [driver = asked.driver, dependencyCall] = compileAndDependencyCall(asked) ?? [];
  if (!driver) throw new Bypass('unknown compiler', argv[0]);
  const args = expandResponseFiles(driver.argv.slice(1), cwd).filter((arg) => !flags.includes(arg));
  const refused = uncacheableOption(args);
  if (refused) throw new Bypass(...refused);
  const stderr = dependencyCall ? firstPlanIn(asText(run.stderr)) : asText(run.stderr);
  return {
    ...{ stdout: asText(run.stdout), stderr, cpuMs: run.cpuMs, reused: false },
    ...{ args, env: driver.env, temporary, nested, wrappers, predicts, printed, dependencyCall },
    command: { executable: driver.executable, argv: driver.argv.filter((arg) => !flags.includes(arg)) },
    flags,
    wrapperExecsDriver: driver.pid === run.programs[0]?.pid,
    replayable: onlyStarts && (dependencyCall ?? driver) === compilers.at(-1) && driver.cwd === cwd,
  };
}
