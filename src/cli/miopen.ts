import type { Command } from 'commander';
import { formatSize } from '../base/units.ts';
import type { Problem } from '../miopen/contents.ts';
import { BUILD_EXAMPLE, registerBuild } from './miopen-build.ts';
import { type JsonOption, report, reportingCommand } from './print.ts';

/** SQLite is loaded only by the commands that use it. */
const contents = () => import('../miopen/contents.ts');

/** Any bad row makes the exit status 1. */
function conclude(options: JsonOption, data: unknown, problems: Problem[], lines: string[]): void {
  const describe = ({ file, id, name, args, message }: Problem): string =>
    `${file}: row ${id}, ${name} ${JSON.stringify(args)}: ${message}`;
  const cure = problems.length > 0 ? ['Build the bad rows again with kiln miopen build --replace.'] : [];
  report(options, data, () => [...problems.map(describe), ...lines, ...cure]);
  if (problems.length > 0) process.exitCode = 1;
}

async function list(file: string, kernels: string[], options: JsonOption): Promise<void> {
  const rows = (await contents()).listRows(file, kernels);
  // Quote the options to show their spaces: MIOpen matches them exactly.
  report(options, { file, rows }, () => [
    ...rows.map(({ name, args, size }) => `${formatSize(size).padStart(9)}  ${name}  ${JSON.stringify(args)}`),
    `${file}: ${rows.length} rows`,
  ]);
}

async function verify(files: string[], options: JsonOption & { arch?: string }): Promise<void> {
  const { verifyDatabase } = await contents();
  const device =
    options.arch === undefined ? undefined : (await import('../miopen/device.ts')).parseDevice(options.arch);
  const databases = [];
  for (const file of files) databases.push(await verifyDatabase(file, device));
  const lines = databases.flatMap(({ file, rows, faults, problems }) =>
    [...faults, `${rows} rows, ${problems.length} bad`].map((text) => `${file}: ${text}`),
  );
  if (databases.some(({ faults }) => faults.length > 0)) process.exitCode = 1;
  const problems = databases.flatMap((database) => database.problems);
  conclude(options, { databases }, problems, lines);
}

async function extract(file: string, kernels: string[], options: JsonOption & { out: string }): Promise<void> {
  const result = await (await contents()).extractRows(file, options.out, kernels);
  const lines = result.extracted.map((row) => `${row.file}  ${JSON.stringify(row.args)}`);
  conclude(options, result, result.problems, lines);
}

async function merge(files: string[], options: JsonOption & { db: string; replace?: boolean }): Promise<void> {
  const result = await (await contents()).mergeDatabases(files, options.db, options.replace ?? false);
  const { file, stored, kept, problems } = result;
  conclude(options, result, problems, [`${file}: ${stored} stored, ${kept} kept, ${problems.length} bad`]);
}

export function register(program: Command): void {
  const miopen = program
    .command('miopen')
    .description("pre-build and examine MIOpen's kernel database")
    .addHelpText('after', `\nExample:\n  ${BUILD_EXAMPLE}`);
  registerBuild(miopen);
  reportingCommand(miopen, 'list', 'kiln miopen list gfx801_4.ukdb MIOpenNeuron.cl')
    .description("show each row's size and exact key")
    .argument('<database>')
    .argument('[kernels...]', 'only the rows of these kernel files')
    .action(list);
  reportingCommand(miopen, 'verify', 'kiln miopen verify gfx801_4.ukdb')
    .description('check the file, and that every row can be found, unpacked and loaded')
    .argument('<databases...>')
    .option('--arch <gpu>', "the GPU that the rows must suit (default: from the file's name)")
    .action(verify);
  reportingCommand(miopen, 'extract', 'kiln miopen extract gfx801_4.ukdb --out objects')
    .description('write code objects to files')
    .argument('<database>')
    .argument('[kernels...]', 'only the rows of these kernel files')
    .requiredOption('--out <dir>', 'the folder to write to')
    .action(extract);
  reportingCommand(miopen, 'merge', 'kiln miopen merge a/gfx906_60.ukdb b/gfx906_60.ukdb --db gfx906_60.kdb')
    .description('copy the sound rows of some databases into one')
    .argument('<databases...>')
    .requiredOption('--db <file>', 'the database to add to')
    .option('--replace', 'let later rows replace earlier ones')
    .action(merge);
}
