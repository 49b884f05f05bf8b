// Finds out what a command's wrappers run, by running it with the option that makes the compiler print its
// plan. A result that wrappers took part in is stored with a digest of that (the fact `wrappers`). The answer is
// remembered for the whole environment, so only a call in a new environment starts the wrappers again.
import fs from 'node:fs';
import path from 'node:path';
import { type Digest, digestOfRecord } from '../base/digest.ts';
import type { Environment } from '../base/files.ts';
import type { ByteString } from '../base/roots.ts';
import { valuesOf } from '../command/options.ts';
import { expandResponseFiles } from '../command/words.ts';
import { Bypass } from '../engine/bypass.ts';
import { PRELOAD } from '../engine/local.ts';
import { recall, remember } from '../engine/memo.ts';
import { Session } from '../engine/session.ts';
import { KEY_VERSION } from '../engine/step-key.ts';
import type { Context } from '../engine/types.ts';
import { displayOf, EPOCH, keyedVariables } from '../inputs/environment.ts';
import { eachFact, type Facts, factName, type WrapperCommands } from '../inputs/facts.ts';
import { mappedParts } from '../inputs/prefix-maps.ts';
import { includeRootsHolding } from '../inputs/search-path.ts';
import type { Finished, Started } from '../inputs/trace.ts';
import { type Delegation, delegationOf } from '../inputs/wrappers.ts';

export interface Wrappers {
  /** Of the compiler commands that they run, and of what they print. */
  digest: Digest;
  /** All that the dry runs looked at. */
  facts: Facts;
}

export interface DryRun extends Delegation {
  run: Finished;
  /** Temporary files in the plan are under this folder. */
  temporary: string;
  /** The last program that received the option. */
  driver: Started | undefined;
  /** Set if there are wrappers, and they do nothing but start the compiler. */
  wrappers: Wrappers | undefined;
  /** What it printed besides the plan: the driver's banner and its own warnings. */
  printed: ByteString;
  /** The text that their digest is of. */
  description: string;
  /** Whether the wrappers did in a real run what they did in this one. */
  predicts(real: Finished): boolean;
}

const LINE_OF_PLAN = /(?<=^|\0)( |#\$ |COLLECT_|COMPILER_PATH|LIBRARY_PATH).*\n?/gm;

/** `flags` start with the option that asks for the plan. A failure is the step's if the plan is `required`, and else a bypass. */
export async function dryRun(
  session: Session,
  [program = '', ...args]: readonly string[],
  env: Environment,
  flags: readonly string[],
  required = true,
): Promise<DryRun> {
  const { roots } = session.resolver;
  const named = expandResponseFiles(args, session.request.cwd);
  const result = await session.run({
    name: 'plan',
    argv: [program, ...flags, ...args],
    env,
    ignores: ['-o', '-MF', '-MT', '-MQ', '--serialize-diagnostics', '-serialize-diagnostics'].flatMap((option) =>
      valuesOf(named, option),
    ),
    quiet: true,
    readsOptions: true,
    statsForExistence: true,
    mayFail: !required,
    explainsWrappers: (run) => delegationOf(run).onlyStarts,
    inspectOutputs: (file, run, facts) => ({
      notes: { run, facts: new Map(facts), temporary: path.dirname(fs.realpathSync(file('').path)) },
      // What a driver or a wrapper finds in an include folder, it may have found without the option.
      roots: includeRootsHolding(session.resolver, run.accesses),
    }),
  });
  if (result.status !== 0) throw new Bypass('unfamiliar plan', `${program} ${flags[0]} ended with ${result.status}`);
  const { run, facts, temporary } = result.notes;
  const delegation = delegationOf(run);
  const commandsOf = ({ compilers }: Delegation): string =>
    JSON.stringify(
      compilers.map((started) => [
        [started.executable, started.cwd, ...started.argv.filter((arg) => !flags.includes(arg))].map((word) =>
          roots.text.mask(word),
        ),
        keyedVariables(started.env, roots, true).filter((variable) => variable !== `LD_PRELOAD=${PRELOAD}`),
        mappedParts(started.argv, roots),
        started.env[EPOCH] !== env[EPOCH] && [started.env[EPOCH]],
        displayOf(started.env, undefined) !== displayOf(env, undefined) && displayOf(started.env, undefined),
      ]),
    );
  const commands = commandsOf(delegation);
  // The lines of the plan itself name temporary files, and follow from the commands.
  const printed = `${run.stdout}\0${run.stderr}`.replace(LINE_OF_PLAN, '') as ByteString;
  const description = JSON.stringify([commands, roots.bytes.mask(printed), run.status]);
  return {
    ...delegation,
    description,
    printed,
    run,
    temporary,
    driver: run.programs.findLast((started) => started.argv.includes(flags[0] ?? '')),
    wrappers: delegation.wrapped && delegation.onlyStarts ? { digest: digestOfRecord(description), facts } : undefined,
    predicts(real) {
      const actual = delegationOf(real);
      return delegation.onlyStarts && actual.onlyStarts && !actual.nested && commandsOf(actual) === commands;
    },
  };
}

const keyOf = ({ request }: Context, argv: readonly string[]): Digest =>
  digestOfRecord(['wrappers', KEY_VERSION, request.cwd, argv]);

/** The fact that ties a result to what its wrappers run, if it has any. That answer is remembered for this environment. */
export async function wrapperFacts(
  session: Session,
  argv: readonly string[],
  found: Wrappers | undefined,
): Promise<Facts> {
  const { resolver } = session;
  if (!found) return new Map();
  const seen = new Map(found.facts);
  resolver.note(seen, 'environment', '');
  resolver.wrapperCommands = { digest: found.digest, facts: [...eachFact(seen)] };
  if (!session.uncacheableReason) await remember(session, keyOf(session, argv), seen, found.digest);
  return new Map([[factName('wrappers', ''), found.digest]]);
}

/** The remembered answer, else that of `plan`. Undefined if there are no wrappers now, or they do more than start a compiler. */
export async function findWrapperCommands(
  context: Context,
  argv: readonly string[],
  plan: (session: Session) => Promise<Wrappers | undefined>,
): Promise<WrapperCommands | undefined> {
  const known = await recall<Digest>(context, keyOf(context, argv));
  if (known) return { digest: known.result, facts: known.facts };
  const session = new Session(context);
  try {
    const found = await plan(session);
    if (!found || session.uncacheableReason) return undefined;
    await wrapperFacts(session, argv, found);
    return context.resolver.wrapperCommands;
  } catch (error) {
    // The miss that follows meets the same obstacle, and reports it.
    if (error instanceof Bypass) return undefined;
    throw error;
  } finally {
    await session.close();
  }
}
