import type { Command } from 'commander';
import { loadSettings } from '../base/config.ts';
import type { Settings } from '../base/settings.ts';
import { formatDuration, formatSize } from '../base/units.ts';
import { startServer } from '../server/address.ts';
import { askAll, askStatus } from '../server/client.ts';
import type { ServerStatus } from '../server/protocol.ts';
import { locationsOf } from '../store/remote/configure.ts';
import { type JsonOption, labelled, report } from './print.ts';

const row = (label: string, value: string): [string, string] => [label, value];

/** What `--require-remote` adds to the status. */
interface Checked {
  remotes?: string[];
  toolchains?: { compiler: string; fingerprint: string }[];
}

async function status(options: JsonOption, checked: Checked = {}): Promise<void> {
  const reply = await askStatus();
  const running = reply && (JSON.parse(reply.stdout.toString()) as ServerStatus);
  report(options, { running: running !== undefined, ...running, ...checked }, () =>
    running
      ? labelled([
          ['Server', `process ${running.pid}, version ${running.version}, up ${formatDuration(running.uptimeMs)}`],
          ['Store', running.store],
          ['Requests', `${running.requests}, ${running.active} in progress`],
          ['Budget', `${running.jobs} jobs, ${formatSize(running.memoryBudgetBytes)}`],
          ['Memory', `${formatSize(running.memoryBytes)}, at most ${formatSize(running.peakMemoryBytes)}`],
          ...running.parked.map(({ step, source, pid, memoryBytes, runs }) =>
            row('Parked', `${step} of ${source}: process ${pid}, ${formatSize(memoryBytes)}, runs: ${runs}`),
          ),
          ...(running.pendingUploads ? [row('Uploads', `${running.pendingUploads} pending`)] : []),
          ...(checked.remotes ?? []).map((remote) => row('Shared cache', remote)),
          ...(checked.toolchains ?? []).map(({ compiler, fingerprint }) =>
            row('Toolchain', `${compiler}  ${fingerprint}`),
          ),
        ])
      : ['No server is running.'],
  );
}

async function start(options: JsonOption & { requireRemote?: boolean }): Promise<void> {
  const { env } = process;
  const settings = (): Settings => loadSettings(env, process.cwd());
  const checked: Checked = {};
  if (options.requireRemote) {
    const check = await (await import('./require-remote.ts')).checkRemotes(settings(), env);
    if ('status' in check) {
      console.error(`kiln: ${check.problem}`);
      process.exitCode = check.status;
      return;
    }
    const toolchains = await (await import('./toolchain.ts')).fingerprints();
    checked.remotes = check.remotes;
    checked.toolchains = toolchains.map(({ compiler, fingerprint }) => ({ compiler, fingerprint }));
  }
  await startServer({ patient: true });
  // Only now, so that a compile which started the server is told of a bad setting by it.
  locationsOf(settings(), env);
  await status(options, checked);
}

/** Lost uploads are worth a warning, but the build that made them has passed. */
async function stop(options: JsonOption): Promise<void> {
  const replies = await askAll('stop');
  const uploadsDropped = replies
    .map(({ stdout }) => JSON.parse(stdout.toString()) as { uploadsDropped: number })
    .reduce((sum, stopped) => sum + stopped.uploadsDropped, 0);
  if (options.json) report(options, { stopped: replies.length > 0, uploadsDropped }, () => []);
  if (uploadsDropped > 0)
    console.error(`kiln: ${uploadsDropped} uploads to a shared cache were given up; see kiln stats`);
}

export function register(program: Command): void {
  const server = program
    .command('server')
    .description('control the server, which otherwise starts on first use and exits when idle')
    .addHelpText('after', '\nExample:\n  kiln server stop');
  server
    .command('start')
    .description('start the server unless it runs')
    .option('--require-remote', 'exit 10 if no shared cache is set and 20 if one does not answer')
    .option('--json', 'print JSON')
    .addHelpText('after', '\nExample:\n  KILN_REMOTE=redis://cache.example.com kiln server start --require-remote')
    .action(start);
  server
    .command('stop')
    .description(
      "finish the compiles and uploads in progress, then stop the store's servers; succeeds when no server runs",
    )
    .option('--json', 'print JSON')
    .addHelpText('after', '\nExample:\n  ninja && kiln server stop')
    .action(stop);
  server
    .command('status')
    .description('show whether a server runs')
    .option('--json', 'print JSON')
    .addHelpText('after', '\nExample:\n  kiln server status --json')
    .action((options: JsonOption) => status(options));
}
