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
import { catchingVariables } from '../run/environment.ts';
import { watchGpuCompiles } from '../run/gpu-compiles.ts';
import { noteRun } from '../run/history.ts';
import { installCatcher } from '../run/install-catcher.ts';
import { summaryOf } from '../run/summary.ts';
import { askAll } from '../server/client.ts';
import { withoutLinks } from '../toolchain/links.ts';
import { interruptibly } from './interrupt.ts';

/** A container or a CI job may end with the run, and the server with it. Returns how many uploads are still not done. */
async function finishUploads(): Promise<number> {
  const replies = await askAll('drain');
  return replies
    .map(({ stdout }) => JSON.parse(stdout.toString() || '{}') as { uploadsPending?: number })
    .reduce((sum, { uploadsPending = 0 }) => sum + uploadsPending, 0);
}

function outcomes(id: string, startedAt: number, seen: Set<string>): string {
  const { dir, readonly, records_size, disable } = loadSettings(process.env, process.cwd());
  if (disable) return 'nothing was cached, since KILN_DISABLE is on';
  if (!readonly) noteRun(dir, startedAt);
  if (readonly || !records_size) return 'no records are kept with these settings; see kiln stats';
  const calls = readCalls(dir, startedAt).filter(({ origin }) => origin.run === id);
  return summaryOf(calls, seen);
}

async function summary(id: string, startedAt: number, seen: Set<string>): Promise<string> {
  const pending = await finishUploads();
  const line = outcomes(id, startedAt, seen);
  return pending > 0 ? `${line}; ${count(pending, 'upload')} not done yet: see kiln doctor` : line;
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
    const line = error
      ? `cannot run ${argv[0]} (${error.code}); name a program after kiln run --`
      : await summary(id, startedAt, seen).catch(errorMessage);
    console.error(`kiln: ${line}`);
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
