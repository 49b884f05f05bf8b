import type { Command } from 'commander';
import { loadSettings } from '../base/config.ts';
import type { Settings } from '../base/settings.ts';
import { formatDuration, formatSize } from '../base/units.ts';
import { startServer } from '../server/address.ts';
import { askAll, askStatus } from '../server/client.ts';
import type { ServerStatus } from '../server/protocol.ts';
import { locationsOf } from '../store/remote/configure.ts';
import { type JsonOption, labelled, report, reportingCommand } from './print.ts';

/** What `--require-remote` adds to the status. */
interface Checked {
  remotes?: string[];
  toolchains?: { compiler: string; fingerprint: string }[];
}

function statusLines(running: ServerStatus, { remotes = [], toolchains = [] }: Checked): string[] {
  const parked = running.parked.map(({ step, source, pid, memoryBytes, runs }) => [
    'Parked',
    `${step} of ${source}: process ${pid}, ${formatSize(memoryBytes)}, runs: ${runs}`,
  ]);
  return labelled([
    ['Server', `process ${running.pid}, version ${running.version}, up ${formatDuration(running.uptimeMs)}`],
    ['Store', running.store],
    ['Requests', `${running.requests}, ${running.active} in progress`],
    ['Budget', `${running.jobs} jobs, ${formatSize(running.memoryBudgetBytes)}`],
    ['Memory', `${formatSize(running.memoryBytes)}, at most ${formatSize(running.peakMemoryBytes)}`],
    ...parked,
    ...(running.pendingUploads ? [['Uploads', `${running.pendingUploads} pending`]] : []),
    ...remotes.map((remote) => ['Shared cache', remote]),
    ...toolchains.map(({ compiler, fingerprint }) => ['Toolchain', `${compiler}  ${fingerprint}`]),
  ]);
}

async function status(options: JsonOption, checked: Checked = {}): Promise<void> {
  const reply = await askStatus();
  const running = reply && (JSON.parse(reply.stdout.toString()) as ServerStatus);
  const data = { running: running !== undefined, ...running, ...checked };
  report(options, data, () => (running ? statusLines(running, checked) : ['No server is running.']));
}

/** The statuses are those of Composable Kernel's sccache wrapper, which CI scripts test for. */
function refuseToStart(status: 10 | 20, problem: string): void {
  console.error(`kiln: ${problem}`);
  process.exitCode = status;
}

async function start(options: JsonOption & { requireRemote?: boolean }): Promise<void> {
  const { env } = process;
  const settings = (): Settings => loadSettings(env, process.cwd());
  const checked: Checked = {};
  if (options.requireRemote) {
    const locations = locationsOf(settings(), env);
    if (locations.length === 0) return refuseToStart(10, 'no shared cache is set; put its URL in KILN_REMOTE');
    const { problemWith } = await import('../doctor/remotes.ts');
    const problem = (await Promise.all(locations.map((one) => problemWith(one, settings(), env)))).find(Boolean);
    if (problem) return refuseToStart(20, `the shared cache ${problem.message}; ${problem.cure}`);
    const toolchains = await (await import('./toolchain.ts')).fingerprints();
    checked.remotes = locations.map(({ label }) => label);
    checked.toolchains = toolchains.map(({ compiler, fingerprint }) => ({ compiler, fingerprint }));
  }
  await startServer({ patient: true });
  // Only now, so that a compile which started the server is told of a bad setting by it.
  locationsOf(settings(), env);
  await status(options, checked);
}

/** Lost uploads are worth a warning, but the build that made them has passed. */
async function stop(options: JsonOption): Promise<void> {
  const replies = (await askAll('stop')).map(({ stdout }) => JSON.parse(stdout.toString()));
  const uploadsDropped: number = replies.reduce((sum, stopped) => sum + stopped.uploadsDropped, 0);
  if (options.json) report(options, { stopped: replies.length > 0, uploadsDropped }, () => []);
  if (uploadsDropped > 0)
    console.error(`kiln: ${uploadsDropped} uploads to a shared cache were given up; see kiln stats`);
}

export function register(program: Command): void {
  const server = program
    .command('server')
    .description('control the server, which otherwise starts on first use and exits when idle')
    .addHelpText('after', '\nExample:\n  kiln server stop');
  reportingCommand(server, 'start', 'KILN_REMOTE=redis://cache.example.com kiln server start --require-remote')
    .description('start the server unless it runs')
    .option('--require-remote', 'exit 10 if no shared cache is set and 20 if one does not answer')
    .action(start);
  reportingCommand(server, 'stop', 'ninja && kiln server stop')
    .description(
      "finish the compiles and uploads in progress, then stop the store's servers; succeeds when no server runs",
    )
    .action(stop);
  reportingCommand(server, 'status', 'kiln server status --json')
    .description('show whether a server runs')
    .action((options: JsonOption) => status(options));
}
