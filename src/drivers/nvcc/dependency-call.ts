// Kokkos's nvcc_wrapper answers `-MD` by running nvcc twice: to compile, and then with `-M` for the dependency file.
import fs from 'node:fs';
import path from 'node:path';
import { under } from '../../base/files.ts';
import { valuesOf } from '../../command/options.ts';
import type { Output } from '../../engine/artifact.ts';
import type { Session } from '../../engine/session.ts';
import { outputOf, type StepResult } from '../../engine/step.ts';
import type { Facts } from '../../inputs/facts.ts';
import { HERE, type Started } from '../../inputs/trace.ts';
import type { DryRun } from '../dry-run.ts';
import { preprocessedFiles } from '../source-reads.ts';

const DEPFILE = 'dependencies';

const descends = (program: Started | undefined, from: Started): boolean =>
  program !== undefined && (program === from || descends(program.parent, from));

/** The two calls, if the wrappers run nothing else from the first one on. */
export function compileAndDependencyCall({ compilers, run }: DryRun): [Started, Started] | undefined {
  const [first, second, third] = compilers.filter(({ argv }) => argv.includes('--dryrun'));
  if (!first || !second || third || path.basename(first.executable) !== 'nvcc' || first.cwd !== second.cwd)
    return undefined;
  const listsDependencies = second.argv.some((arg) => /^-MM?$/.test(arg)) && valuesOf(second.argv, '-o').length === 1;
  const later = run.programs.slice(run.programs.indexOf(first));
  const isAlone = later.every((one) => descends(one, first) || descends(one, second) || descends(second, one));
  return listsDependencies && isAlone ? [first, second] : undefined;
}

/** Every plan starts with the same line. */
export function firstPlanIn(text: string): string {
  const { 0: start = '', index = 0 } = /^#\$ .*\n/m.exec(text) ?? {};
  return text.slice(0, text.indexOf(`\n${start}`, index) + 1);
}

export async function runDependencyCall(
  session: Session,
  sources: Facts,
  { executable, argv, env, cwd }: Started,
): Promise<StepResult<unknown> & { depfile: Output }> {
  const args = argv.slice(1).filter((arg) => arg !== '--dryrun');
  const result = await session.run({
    name: 'dependencies',
    argv: [executable, ...args.map((arg, at) => (args[at - 1] === '-o' ? `${HERE}/${DEPFILE}` : arg))],
    env,
    outputs: [DEPFILE],
    outputsWithLineMarkers: [DEPFILE],
    sourceReads: preprocessedFiles(sources),
  });
  const content = fs.readFileSync(await session.fileOf(outputOf(result, DEPFILE)));
  return { ...result, depfile: { path: under(cwd, valuesOf(args, '-o')[0] ?? ''), content } };
}
