import type { Command } from 'commander';
import { loadSettings } from '../base/config.ts';
import { BUILD, nativeFinder } from '../base/install.ts';
import { formatDuration, formatSize } from '../base/units.ts';
import { ask, startServer } from '../server/client.ts';
import type { Status } from '../server/server.ts';
import { type JsonOption, labelled, report } from './print.ts';

async function status(options: JsonOption): Promise<void> {
  const reply = await ask('status');
  const running = reply && (JSON.parse(reply.stdout.toString()) as Status);
  report(options, { running: running !== undefined, ...running }, () =>
    running
      ? labelled([
          ['Server', `process ${running.pid}, version ${running.version}, up ${formatDuration(running.uptimeMs)}`],
          ['Store', running.store],
          ['Requests', `${running.requests}, ${running.active} in progress`],
          ['Budget', `${running.jobs} jobs, ${formatSize(running.memoryBudgetBytes)}`],
          ['Memory', `${formatSize(running.memoryBytes)}, at most ${formatSize(running.peakMemoryBytes)}`],
        ])
      : ['No server is running.'],
  );
}

async function start(options: JsonOption): Promise<void> {
  const { env } = process;
  // A bad setting is reported here; the server has nowhere to say it.
  loadSettings(env, process.cwd());
  for (const name of ['client', 'trace', 'realpath'] as const) nativeFinder(env, process.cwd())(name);
  if (!(await startServer()))
    throw new Error(`the server of version ${BUILD.version} did not start; compiles will run without the cache`);
  await status(options);
}

export function register(program: Command): void {
  const server = program
    .command('server')
    .description('control the server, which otherwise starts on first use and exits when idle')
    .addHelpText('after', '\nExample:\n  kiln server stop');
  server.command('start').description('start the server unless it runs').option('--json', 'print JSON').action(start);
  server
    .command('stop')
    .description('finish the compiles in progress, then stop; succeeds when no server runs')
    .action(async () => void (await ask('stop')));
  server.command('status').description('show whether a server runs').option('--json', 'print JSON').action(status);
}
