// The entry point of every command. Each command's file is loaded only when it may be needed.
import { Command, CommanderError } from 'commander';
import { errorMessage, InputError } from '../base/errors.ts';

type CommandModule = { register(program: Command): void };

const COMMANDS: Record<string, () => Promise<CommandModule>> = {
  inspect: () => import('./inspect.ts'),
  check: () => import('./check.ts'),
};

async function main(args: string[]): Promise<void> {
  const program = new Command('kiln').description('The build cache and builder for GPU kernels').exitOverride();
  const named = COMMANDS[args[0] ?? ''];
  for (const load of named ? [named] : Object.values(COMMANDS)) (await load()).register(program);
  await program.parseAsync(args, { from: 'user' });
}

try {
  await main(process.argv.slice(2));
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : 2;
  } else {
    console.error(`kiln: ${errorMessage(error)}`);
    process.exitCode = error instanceof InputError ? 2 : 1;
  }
}
