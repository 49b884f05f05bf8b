import { type Command, Option } from 'commander';
import { loadSettings } from '../base/config.ts';
import { InputError } from '../base/errors.ts';
import { sharesSource } from '../base/settings.ts';
import { formatSize, parseDuration } from '../base/units.ts';
import { askAll } from '../server/client.ts';
import { exportResults } from '../store/export.ts';
import { importResults } from '../store/import.ts';
import { Store, TOUCH_AFTER_MS } from '../store/store.ts';
import { clean, cleanIfDue, clear, type Usage, verify } from '../store/upkeep.ts';
import { type JsonOption, report, reportingCommand } from './print.ts';

const describe = ({ files, bytes }: Usage): string => `${files} files (${formatSize(bytes)})`;

interface ExportOptions extends JsonOption {
  all?: boolean;
  since?: string;
}

function openStore() {
  const settings = loadSettings(process.env, process.cwd());
  return { settings, store: new Store(settings.dir) };
}

function startOfExport(store: Store, { all, since }: ExportOptions): number {
  if (since === undefined) return all ? 0 : store.markedAt;
  const age = parseDuration(since);
  if (age === undefined) throw new InputError(`--since is "${since}"; use a time such as 90m, 12h or 7d`);
  return Math.max(0, Date.now() - age - TOUCH_AFTER_MS);
}

async function exportTo(file: string, options: ExportOptions): Promise<void> {
  const { settings, store } = openStore();
  const [since, withSource] = [startOfExport(store, options), sharesSource(settings)];
  const exported = await exportResults(store, file, { since, withSource, teamKey: settings.team_key });
  const summary = `Exported ${exported.results} results to ${file} (${formatSize(exported.bytes)}).`;
  report(options, { file, ...exported }, () => [summary]);
}

async function importFrom(file: string, options: JsonOption): Promise<void> {
  const { settings, store } = openStore();
  const imported = await importResults(store, file, settings.team_key);
  await cleanIfDue(store, settings);
  const ignored = imported.unsigned > 0 ? `; ignored ${imported.unsigned} that the team key did not sign` : '';
  report(options, { file, ...imported }, () => [`Imported ${imported.results} results from ${file}${ignored}.`]);
}

async function cleanStore(options: JsonOption): Promise<void> {
  const { settings, store } = openStore();
  const result = await clean(store, settings);
  report(options, result, () => [`Removed ${describe(result.removed)}; kept ${describe(result.kept)}.`]);
}

async function clearStore(options: JsonOption): Promise<void> {
  const removed = await clear(openStore().store);
  report(options, { removed }, () => [`Removed ${describe(removed)}.`]);
}

async function verifyStore(options: JsonOption): Promise<void> {
  const { checked, damaged } = await verify(openStore().store);
  const removals = damaged.map((file) => `Removed damaged ${file}`);
  report(options, { checked, damaged }, () => [...removals, `Checked ${checked} files; ${damaged.length} damaged.`]);
  if (damaged.length > 0) process.exitCode = 1;
}

export function register(program: Command): void {
  const cache = program
    .command('cache')
    .description('look after the store')
    // Servers may still be storing the results of calls that have ended.
    .hook('preAction', async () => void (await askAll('flush')))
    .addHelpText('after', '\nExample:\n  KILN_MAX_SIZE=5GiB kiln cache clean');
  reportingCommand(cache, 'clean', 'KILN_MAX_AGE=7d kiln cache clean')
    .description('evict by size and age now, and sweep abandoned temporary files')
    .action(cleanStore);
  reportingCommand(cache, 'clear', 'kiln cache clear').description('remove every stored result').action(clearStore);
  reportingCommand(cache, 'verify', 'kiln cache verify --json')
    .description('read everything and remove what is damaged; exits 1 if anything was')
    .action(verifyStore);
  reportingCommand(cache, 'export', 'kiln stats --zero && ninja && kiln cache export build.kiln')
    .description('write the results used or made since `kiln stats --zero` to one file')
    .argument('<file>')
    .addOption(new Option('--all', 'every result in the store').conflicts('since'))
    .option('--since <time>', 'the results used or made in this time, such as 12h')
    .action(exportTo);
  reportingCommand(cache, 'import', 'kiln cache import build.kiln && ninja')
    .description('add the results in an exported file to the store')
    .argument('<file>')
    .action(importFrom);
}
