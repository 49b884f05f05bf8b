// kiln inspect: list the device code in binaries.
import { type Command, Option } from 'commander';
import { InputError } from '../base/errors.ts';
import { diffFiles } from '../binary/diff.ts';
import { type InspectOptions, inspectBinaries } from '../binary/inspect.ts';
import { differenceLines, fileLines, reportUnreadable } from './inspect-text.ts';
import { plural, report } from './print.ts';

interface Flags extends InspectOptions {
  diff?: boolean;
  json?: boolean;
}

const EXAMPLES = `
Examples:
  kiln inspect libkernels.so
  kiln inspect --kernels dist/kernels-1.0-py3-none-linux_x86_64.whl
  kiln inspect --diff old/libkernels.so new/libkernels.so`;

export function register(program: Command): void {
  program
    .command('inspect')
    .description('list the device code in binaries')
    .argument('<file...>', 'executables, libraries, objects, static archives, wheels, folders or bare device code')
    .option('--kernels', 'list each kernel with its registers, spills, shared memory and scratch')
    .option('--extract <dir>', 'write each code object, unpacked, into this folder')
    .addOption(new Option('--diff', 'show what changed between two files, OLD and NEW').conflicts('extract'))
    .option('--json', 'print JSON')
    .addHelpText('after', EXAMPLES)
    .action((inputs: string[], flags: Flags) => (flags.diff ? diff(inputs, flags) : list(inputs, flags)));
}

async function list(inputs: string[], flags: Flags): Promise<void> {
  const inspection = await inspectBinaries(inputs, flags);
  const { files, extracted, errors } = inspection;
  report(flags, inspection, () => {
    const blocks = files.map(fileLines);
    if (files.length === 0 && errors.length === 0) blocks.push([`No binaries in ${inputs.join(', ')}.`]);
    if (extracted) blocks.push([`Wrote ${plural(extracted.length, 'file')} to ${flags.extract}.`]);
    return blocks.flatMap((lines) => ['', ...lines]).slice(1);
  });
  reportUnreadable(errors);
}

async function diff(inputs: string[], flags: Flags): Promise<void> {
  if (inputs.length !== 2) {
    throw new InputError(`--diff compares two files, not ${inputs.length}. Write: kiln inspect --diff OLD NEW`);
  }
  const before = await inspectBinaries(inputs.slice(0, 1), { kernels: true });
  const after = await inspectBinaries(inputs.slice(1), { kernels: true });
  const errors = [...before.errors, ...after.errors];
  // Skip the comparison after a read error: the unreadable parts would show as removed or added.
  const difference = errors.length > 0 ? diffFiles([], []) : diffFiles(before.files, after.files);
  report(flags, { ...difference, errors }, () => (errors.length === 0 ? differenceLines(difference) : []));
  reportUnreadable(errors);
}
