import v8 from 'node:v8';
import { type Command, InvalidArgumentError } from 'commander';
import type { BuildOptions, Filled } from '../miopen/build.ts';
import { interruptibly } from './interrupt.ts';
import { isTerminal, type JsonOption, report, reportingCommand } from './print.ts';

export const BUILD_EXAMPLE = 'kiln miopen build kernels.csv --kernels MIOpen/src/kernels --arch gfx801 --cus 4';

const addItems = (text: string, earlier: string[] = []): string[] => [...earlier, ...text.trim().split(/[\s,;]+/)];
const addCounts = (text: string, earlier: number[] = []): number[] =>
  earlier.concat(addItems(text).map((count) => numberIn(1, 4095, count)));

function numberIn(low: number, high: number, text: string): number {
  if (/^\d+$/.test(text) && Number(text) >= low && Number(text) <= high) return Number(text);
  throw new InvalidArgumentError(`Use a whole number from ${low} to ${high}.`);
}

function summary({ file, stored, kept, skipped, failed }: Filled): string {
  return `${file}: ${stored} stored, ${kept} kept, ${failed.length} failed${skipped ? `, ${skipped} for other GPUs` : ''}`;
}

async function build(list: string, options: BuildOptions & JsonOption, signal: AbortSignal): Promise<void> {
  const { buildDatabases } = await import('../miopen/build.ts');
  // Each row's objects die young, so a larger young generation would only add memory on a long list.
  v8.setFlagsFromString('--semi-space-growth-factor=1');
  const showProgress = (text: string): void =>
    void (isTerminal(process.stderr) && process.stderr.write(`\r\x1b[K${text}`));
  const built = await buildDatabases(list, options, {
    signal,
    onRow: (done, total) => showProgress(`${done} of ${total} kernels`),
    onFailure({ line, name, args, message }) {
      showProgress('');
      console.error(
        `${list}:${line}: ${name.replace(/\.o(bj)?$/, '')} ${args.trim()}\n${message.replace(/^/gm, '  ')}`,
      );
    },
  }).finally(() => showProgress(''));
  for (const { line, message } of built.notes) console.error(`${list}:${line}: ${message}`);
  if (built.versionAssumed) {
    console.error(
      `kiln: no MIOpen was found, so this is built for ${built.miopenVersion}; --miopen-version chooses another`,
    );
  }
  report(options, built, () => built.databases.map(summary));
  if (built.databases.some(({ failed }) => failed.length > 0)) process.exitCode = 1;
}

export function registerBuild(miopen: Command): void {
  reportingCommand(miopen, 'build', BUILD_EXAMPLE)
    .description('compile a list of kernels into the database, with no GPU')
    .argument('<list>', 'a CSV of kernel file and options, or a log made with MIOPEN_LOG_LEVEL=6')
    .requiredOption('--kernels <dir>', "MIOpen's src/kernels")
    .requiredOption('--arch <gpus>', 'such as gfx801 or gfx906,gfx90a:xnack+', addItems)
    .option('--cus <counts>', 'compute units: one count, or one for each GPU', addCounts)
    .option('--db <file>', "write here, or into this folder under MIOpen's name")
    .option('--system', "write the system database (.kdb) instead of the user's")
    .option('--replace', 'build again the rows that are there already')
    .option('--rocm <dir>', "ROCm's installation (default: $ROCM_PATH, /opt/rocm, /usr)")
    .option('--miopen-version <version>', 'build for this MIOpen instead of the installed one')
    .option('--compiler <program>', 'the clang or clang-ocl to use')
    .option('--code-object-version <n>', 'instead of the one that MIOpen expects', (text) => numberIn(2, 6, text))
    .action((list, options) => interruptibly((signal) => build(list, options, signal)));
}
