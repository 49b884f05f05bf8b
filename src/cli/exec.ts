import type { Command } from 'commander';
import { exec } from '../exec/exec.ts';
import { interruptibly } from './interrupt.ts';
import { collect } from './print.ts';

interface Options {
  in?: string[];
  out: string[];
  tool?: string[];
  env?: string[];
  key?: string[];
}

function run(command: string[], options: Options): Promise<void> {
  // A reader that has gone, such as `head`, must not stop the outputs from being made.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});
  return interruptibly(async (signal) => {
    const { in: inputs, out: outputs, tool: tools, env: variables, key: keys } = options;
    const { status, notStored } = await exec({ command, inputs, outputs, tools, variables, keys, signal });
    if (notStored) console.error(`kiln: the result was not stored: ${notStored}`);
    process.exitCode = status;
  });
}

export function register(program: Command): void {
  program
    .command('exec')
    .description('cache any generator or build command')
    .usage('--out PATH… [OPTIONS] -- COMMAND…')
    .argument('[command...]', 'the program and its arguments, after --')
    .requiredOption('--out <path...>', 'files, folders or globs that the command writes')
    .option(
      '--in <glob...>',
      'files, folders or globs that count besides what it is seen to read; !GLOB takes some out',
    )
    .option('--tool <compiler>', "put a compiler's fingerprint, or another program, in the key; repeatable", collect)
    .option('--env <name>', 'put an environment variable in the key; repeatable', collect)
    .option('--key <text>', 'put text in the key; repeatable', collect)
    .addHelpText('after', '\nExample:\n  kiln exec --out library -- python3 generate.py')
    .action(run);
}
