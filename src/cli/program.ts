// The tree of commands, from which the parser, the help and the completion scripts all come.
import { Command } from 'commander';
import { BUILD } from '../base/install.ts';
import { COMMANDS } from './commands.ts';
import { COMPATIBILITY_HELP } from './compatibility.ts';

/** When `only` names a command, the others are left out, which saves loading them. */
export async function createProgram(only = ''): Promise<Command> {
  const program = new Command('kiln')
    .description('The build cache and builder for GPU kernels')
    .usage('COMPILER ARGS… | COMMAND [OPTIONS]')
    .version(BUILD.version)
    .addHelpText('after', COMPATIBILITY_HELP)
    .addHelpText('after', '\nExamples:\n  kiln nvcc -c kernel.cu -o kernel.o\n  kiln doctor')
    .exitOverride();
  // Completion scripts describe every command.
  const named = only === 'completion' ? undefined : COMMANDS.get(only);
  for (const load of named ? [named] : COMMANDS.values()) (await load()).register(program);
  return program;
}
