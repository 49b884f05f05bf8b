import { type Command, Option } from 'commander';
import { loadSettings } from '../base/config.ts';
import { InputError } from '../base/errors.ts';
import { sharesSource } from '../base/settings.ts';
import { formatSize, parseDuration } from '../base/units.ts';
import { askAll } from '../server/client.ts';
import { exportResults } from '../store/export.ts';
import { importResults } from '../store/import.ts';
import { Store, TOUCH_AFTER_MS } from '../store/store.ts';
import { clean, cleanIfDue, clear, type Limits, type Usage, verify } from '../store/upkeep.ts';
import { type JsonOption, report } from './print.ts';

const describe = ({ files, bytes }: Usage): string => `${files} files (${formatSize(bytes)})`;

interface ExportOptions extends JsonOption {
  all?: boolean;
  since?: string;
}

function startOfExport(store: Store, { all, since }: ExportOptions): number {
  if (since === undefined) return all ? 0 : store.markedAt;
  const age = parseDuration(since);
  if (age === undefined) throw new InputError(`--since is "${since}"; use a time such as 90m, 12h or 7d`);
  return Math.max(0, Date.now() - age - TOUCH_AFTER_MS);
}

async function exportTo(file: string, options: ExportOptions): Promise<void> {
  const settings = loadSettings(process.env, process.cwd());
  const store = new Store(settings.dir);
  const exported = await exportResults(store, file, {
    since: startOfExport(store, options),
    withSource: sharesSource(settings),
    teamKey: settings.team_key,
  });
  report(options, { file, ...exported }, () => [
    `Exported ${exported.results} results to ${file} (${formatSize(exported.bytes)}).`,
  ]);
}

async function importFrom(file: string, options: JsonOption): Promise<void> {
  const settings = loadSettings(process.env, process.cwd());
  const store = new Store(settings.dir);
  const imported = await importResults(store, file, settings.team_key);
  await cleanIfDue(store, settings);
  const ignored = imported.unsigned > 0 ? `; ignored ${imported.unsigned} that the team key did not sign` : '';
  report(options, { file, ...imported }, () => [`Imported ${imported.results} results from ${file}${ignored}.`]);
}

export function register(program: Command): void {
  const cache = program
    .command('cache')
    .description('look after the store')
    // Servers may still be storing the results of calls that have ended.
    .hook('preAction', async () => void (await askAll('flush')))
    .addHelpText('after', '\nExample:\n  KILN_MAX_SIZE=5GiB kiln cache clean');
  const add = (
    name: string,
    description: string,
    example: string,
    action: (store: Store, options: JsonOption, limits: Limits) => Promise<void>,
  ): void => {
    cache
      .command(name)
      .description(description)
      .option('--json', 'print JSON')
      .addHelpText('after', `\nExample:\n  ${example}`)
      .action((options: JsonOption) => {
        const settings = loadSettings(process.env, process.cwd());
        return action(new Store(settings.dir), options, settings);
      });
  };
  add(
    'clean',
    'evict by size and age now, and sweep abandoned temporary files',
    'KILN_MAX_AGE=7d kiln cache clean',
    async (store, options, limits) => {
      const result = await clean(store, limits);
      report(options, result, () => [`Removed ${describe(result.removed)}; kept ${describe(result.kept)}.`]);
    },
  );
  add('clear', 'remove every stored result', 'kiln cache clear', async (store, options) => {
    const removed = await clear(store);
    report(options, { removed }, () => [`Removed ${describe(removed)}.`]);
  });
  add(
    'verify',
    'read everything and remove what is damaged; exits 1 if anything was',
    'kiln cache verify --json',
    async (store, options) => {
      const { checked, damaged } = await verify(store);
      report(options, { checked, damaged }, () => [
        ...damaged.map((file) => `Removed damaged ${file}`),
        `Checked ${checked} files; ${damaged.length} damaged.`,
      ]);
      if (damaged.length > 0) process.exitCode = 1;
    },
  );
  cache
    .command('export')
    .description('write the results used or made since `kiln stats --zero` to one file')
    .argument('<file>')
    .addOption(new Option('--all', 'every result in the store').conflicts('since'))
    .option('--since <time>', 'the results used or made in this time, such as 12h')
    .option('--json', 'print JSON')
    .addHelpText('after', '\nExample:\n  kiln stats --zero && ninja && kiln cache export build.kiln')
    .action(exportTo);
  cache
    .command('import')
    .description('add the results in an exported file to the store')
    .argument('<file>')
    .option('--json', 'print JSON')
    .addHelpText('after', '\nExample:\n  kiln cache import build.kiln && ninja')
    .action(importFrom);
}
