import { randomUUID } from 'node:crypto';
import type { Command } from 'commander';
import { loadSettings } from '../base/config.ts';
import { errorMessage } from '../base/errors.ts';
import type { Environment } from '../base/files.ts';
import { runProgram } from '../base/run.ts';
import { RUN_ID } from '../base/settings.ts';
import { withJobserver } from '../exec/command.ts';
import { count } from '../report/phrases.ts';
import { readCalls } from '../report/read.ts';
import { watchGpuCompiles } from '../run/gpu-compiles.ts';
import { noteRun } from '../run/history.ts';
import { catchingVariables, installCatcher } from '../run/install-catcher.ts';
import { summaryOf } from '../run/summary.ts';
import { askAll } from '../server/client.ts';
import { withoutLinks } from '../toolchain/links.ts';
import { interruptibly } from './interrupt.ts';

/** A container or a CI job may end with the run, and the server with it. Returns a remark on any uploads that are still not done. */
async function finishUploads(): Promise<string> {
  const replies = (await askAll('drain')).map(({ stdout }) => JSON.parse(stdout.toString() || '{}'));
  const pending: number = replies.reduce((sum, { uploadsPending = 0 }) => sum + uploadsPending, 0);
  return pending > 0 ? `; ${count(pending, 'upload')} not done yet: see kiln doctor` : '';
}

function outcomes(id: string, startedAt: number, seen: Set<string>): string {
  const { dir, readonly, records_size, disable } = loadSettings(process.env, process.cwd());
  if (disable) return 'nothing was cached, since KILN_DISABLE is on';
  if (!readonly) noteRun(dir, startedAt);
  if (readonly || !records_size) return 'no records are kept with these settings; see kiln stats';
  const calls = readCalls(dir, startedAt).filter(({ origin }) => origin.run === id);
  return summaryOf(calls, seen);
}

async function run(argv: string[]): Promise<void> {
  const cwd = process.cwd();
  const [id, startedAt] = [randomUUID(), Date.now()];
  let env: Environment = { ...withoutLinks(process.env, cwd), [RUN_ID]: id };
  try {
    env = { ...env, ...catchingVariables(env, installCatcher(env, cwd)) };
  } catch (error) {
    console.error(`kiln: ${errorMessage(error)}. Building without the cache.`);
  }
  const seen = new Set<string>();
  await interruptibly(async (signal) => {
    const stopWatching = watchGpuCompiles((source) => seen.add(source));
    const foreground = { streams: process, stdio: withJobserver(0, 1, 2) };
    const { status, error } = await runProgram(argv, { cwd, env, signal, foreground }).finally(stopWatching);
    process.exitCode = error && error.code !== 'ENOENT' ? 126 : status;
    if (error) return console.error(`kiln: cannot run ${argv[0]} (${error.code}); name a program after kiln run --`);
    const summary = finishUploads().then((unfinished) => outcomes(id, startedAt, seen) + unfinished);
    console.error(`kiln: ${await summary.catch(errorMessage)}`);
  });
}

export function register(program: Command): void {
  program
    .enablePositionalOptions()
    .command('run')
    .description('run any build with Kiln in front of its compilers, and say what was reused')
    .argument('<command...>')
    .passThroughOptions()
    .addHelpText('after', '\nExample:\n  kiln run -- pip install -e .')
    .action(run);
}
