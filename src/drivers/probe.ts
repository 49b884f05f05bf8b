// Asks a driver for its plan, and finds the real driver behind any wrappers.
import fs from 'node:fs';
import path from 'node:path';
import type { Environment } from '../base/files.ts';
import { Bypass } from '../engine/bypass.ts';
import type { Finished, Started } from '../engine/trace.ts';
import type { Call } from './driver.ts';
import { uncacheableOption, valuesOf } from './options.ts';
import { expandResponseFiles } from './words.ts';

export interface Probed {
  /** Text, not byte strings. */
  stdout: string;
  stderr: string;
  /** The arguments and variables that the real driver received, with response files expanded. */
  args: string[];
  env: Environment;
  /** Temporary files in the plan are under this folder. */
  temporary: string;
  /** Running the plan's steps is all that the wrappers would have done. */
  replayable: boolean;
}

/** Whether the wrappers did nothing beside the driver or after it. */
function onlyStarts(run: Finished, driver: Started, marker: string, cwd: string): boolean {
  const index = run.programs.indexOf(driver);
  // The wrappers pass the marker on, perhaps escaped for a shell. Any other program that still runs is a filter.
  const busy = (other: Started): boolean =>
    other.until > driver.from && !other.argv.join(' ').replaceAll('\\', '').includes(marker);
  const alongside = run.programs.slice(0, index).some(busy);
  const afterwards =
    run.accesses.length > driver.until || run.programs.slice(index + 1).some(({ from }) => from >= driver.until);
  return driver.cwd === cwd && !alongside && !afterwards;
}

export async function probe({ session, argv }: Call, flags: string[]): Promise<Probed> {
  const { cwd, env } = session.request;
  const [program = '', ...args] = argv;
  const marker = flags[0] ?? '';
  const named = expandResponseFiles(args, cwd);
  const { notes } = await session.run({
    name: 'plan',
    argv: [program, ...flags, ...args],
    env,
    ignores: ['-o', '-MF', '-MT', '-MQ'].flatMap((option) => valuesOf(named, option)),
    quiet: true,
    review: (file, run) => ({ notes: { run, temporary: path.dirname(fs.realpathSync(file(''))) } }),
  });
  const { run, temporary } = notes;
  const driver = run.programs.findLast((started) => started.argv.includes(marker));
  if (!driver) throw new Bypass('unknown compiler', program);
  const received = expandResponseFiles(driver.argv.slice(1), cwd).filter((arg) => !flags.includes(arg));
  const refused = uncacheableOption(received);
  if (refused) throw new Bypass(...refused);
  const text = (bytes: string): string => Buffer.from(bytes, 'latin1').toString();
  const replayable = onlyStarts(run, driver, marker, cwd);
  return { stdout: text(run.stdout), stderr: text(run.stderr), args: received, env: driver.env, temporary, replayable };
}
