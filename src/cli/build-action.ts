// What `kiln build` does with its flags.
import path from 'node:path';
import { InputError } from '../base/errors.ts';
import { isInside, writeAtomically } from '../base/files.ts';
import { shellWord } from '../base/text.ts';
import { parseDuration } from '../base/units.ts';
import type { BuildOptions, BuildResult } from '../build/api.ts';
import { build } from '../build/build.ts';
import { openProject, parseJobs } from '../build/project.ts';
import { redacted } from '../build/redact.ts';
import { traceOf } from '../build/trace.ts';
import { Progress, timingsOf } from './build-progress.ts';
import { interruptibly } from './interrupt.ts';
import type { JsonOption } from './print.ts';

interface Flags extends JsonOption, Pick<BuildOptions, 'keepGoing' | 'dryRun' | 'cache' | 'buildDir'> {
  file?: string;
  set?: string[];
  jobs?: string;
  timeout?: string;
  timings?: boolean;
  trace?: string;
  watch?: boolean;
  clean?: boolean;
  export?: string;
  exportDir?: string;
}

function parseTimeout(text: string): number {
  const ms = parseDuration(/^[\d.]+$/.test(text) ? `${text}s` : text);
  if (!ms) throw new InputError(`--timeout is "${text}"; use a time such as 90s or 5m`);
  return ms;
}

function parseAssignment(text: string): [name: string, value: string] {
  const [, name, value = ''] = /^(\w+)=(.*)$/s.exec(text) ?? [];
  if (!name) throw new InputError(`--set is "${text}"; write --set NAME=VALUE`);
  return [name, value];
}

/** Standard output holds only this: JSON, or the paths. Under --watch each result takes one line. */
function printResult({ json, watch }: Flags, data: unknown, files: string[]): void {
  const cwd = process.cwd();
  const paths = files.map((file) => `${isInside(cwd, file) ? path.relative(cwd, file) : file}\n`);
  process.stdout.write(json ? `${JSON.stringify(data, null, watch ? 0 : 2)}\n` : paths.join(''));
}

function finish(flags: Flags, progress: Progress, result: BuildResult): void {
  const { outputs, steps, failures, ok } = result;
  progress.clear();
  if (flags.dryRun && !flags.json) {
    for (const { command, label } of steps) progress.print(command.map(shellWord).join(' ') || `# embed ${label}`);
  }
  if (flags.timings) progress.print(timingsOf(result));
  if (flags.trace) writeAtomically(path.resolve(flags.trace), JSON.stringify(traceOf(redacted(result).steps)));
  const made = outputs.filter(({ state }) => state !== 'failed' && state !== 'skipped');
  const lacking = `${outputs.length - made.length} of ${outputs.length} outputs not built`;
  if (!ok) progress.print(`kiln: ${failures.length} ${failures.length === 1 ? 'failure' : 'failures'}; ${lacking}`);
  const shown = flags.dryRun ? made.filter(({ state }) => state === 'planned') : made;
  const paths = shown.map((output) => output.path);
  // A dry run's commands are not redacted, so that they can be run.
  printResult(flags, flags.json && !flags.dryRun ? redacted(result) : result, paths);
  process.exitCode = ok ? 0 : 1;
}

async function perform(targets: string[], flags: Flags, progress: Progress, signal: AbortSignal): Promise<void> {
  const { file: manifest, keepGoing, dryRun = false, cache, buildDir } = flags;
  const jobs = flags.jobs === undefined ? undefined : parseJobs(flags.jobs, '--jobs');
  const timeoutMs = flags.timeout === undefined ? undefined : parseTimeout(flags.timeout);
  const onProgress = progress.show.bind(progress);
  const vars = Object.fromEntries((flags.set ?? []).map(parseAssignment));
  const options = { manifest, targets, vars, jobs, timeoutMs, keepGoing, dryRun, cache, buildDir, signal, onProgress };
  if (flags.exportDir !== undefined && flags.export === undefined) {
    throw new InputError('--export-dir has no effect alone; add --export make, cmake or compile-commands');
  }
  if (flags.clean) {
    const removed = await (await import('../build/clean.ts')).clean(await openProject(options), dryRun, signal);
    printResult(flags, { version: 1, removed }, removed);
  } else if (flags.export !== undefined) {
    const project = await openProject(options);
    const folder = path.resolve(flags.exportDir ?? `${project.loaded.root}/kiln-export`);
    const { exportBuild } = await import('../build/export/export.ts');
    const exported = await exportBuild({ ...project, folder }, flags.export.split(','), dryRun);
    printResult(flags, { version: 1, exported }, exported);
  } else if (flags.watch) {
    if (manifest === '-') throw new InputError('--watch cannot read standard input again; name a file with -f');
    await (await import('../build/watch.ts')).watch(options, (outcome) => {
      if (outcome instanceof InputError) progress.print(`kiln: ${outcome.message}`);
      else finish(flags, progress, outcome);
      progress.print('kiln: watching for changes');
    });
  } else {
    finish(flags, progress, await build(options));
  }
}

export async function runBuild(targets: string[], flags: Flags): Promise<void> {
  const { env } = process;
  // bin/kiln.sh moved NODE_EXTRA_CA_CERTS here so that this Node starts faster. Restore it for child processes.
  if (env.KILN_DEFERRED_CA_CERTS) env.NODE_EXTRA_CA_CERTS = env.KILN_DEFERRED_CA_CERTS;
  delete env.KILN_DEFERRED_CA_CERTS;
  const progress = new Progress();
  // Tools run in process groups of their own, which the terminal's signals do not reach.
  await interruptibly((signal) => {
    if (flags.file === '-') signal.addEventListener('abort', () => process.stdin.destroy());
    return perform(targets, flags, progress, signal).finally(() => progress.clear());
  });
}
