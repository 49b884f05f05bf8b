import type { Command } from 'commander';
import { loadSettings } from '../base/config.ts';
import { formatSize } from '../base/units.ts';
import { Store } from '../store/store.ts';
import { clean, clear, type Limits, type Usage, verify } from '../store/upkeep.ts';
import { type JsonOption, report } from './print.ts';

const describe = ({ files, bytes }: Usage): string => `${files} files (${formatSize(bytes)})`;

export function register(program: Command): void {
  const cache = program
    .command('cache')
    .description('look after the store')
    .addHelpText('after', '\nExample:\n  KILN_MAX_SIZE=5GiB kiln cache clean');
  const add = (
    name: string,
    description: string,
    action: (store: Store, options: JsonOption, limits: Limits) => Promise<void>,
  ): void => {
    cache
      .command(name)
      .description(description)
      .option('--json', 'print JSON')
      .action((options: JsonOption) => {
        const settings = loadSettings(process.env, process.cwd());
        return action(new Store(settings.dir), options, settings);
      });
  };
  add('clean', 'evict by size and age now, and sweep abandoned temporary files', async (store, options, limits) => {
    const result = await clean(store, limits);
    report(options, result, () => [`Removed ${describe(result.removed)}; kept ${describe(result.kept)}.`]);
  });
  add('clear', 'remove every stored result', async (store, options) => {
    const removed = await clear(store);
    report(options, { removed }, () => [`Removed ${describe(removed)}.`]);
  });
  add('verify', 'read everything and remove what is damaged; exits 1 if anything was', async (store, options) => {
    const { checked, damaged } = await verify(store);
    report(options, { checked, damaged }, () => [
      ...damaged.map((file) => `Removed damaged ${file}`),
      `Checked ${checked} files; ${damaged.length} damaged.`,
    ]);
    if (damaged.length > 0) process.exitCode = 1;
  });
}
