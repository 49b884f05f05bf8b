// The entry point of every command.
import { errorMessage, InputError } from '../base/errors.ts';
import { BUILD } from '../base/install.ts';
import { COMMANDS } from './commands.ts';
import { COMPATIBILITY_HELP, translate } from './compatibility.ts';

async function runCommand(args: string[]): Promise<void> {
  const { Command, CommanderError } = await import('commander');
  const program = new Command('kiln')
    .description('The build cache and builder for GPU kernels')
    .usage('COMPILER ARGS… | COMMAND [OPTIONS]')
    .version(BUILD.version)
    .addHelpText('after', COMPATIBILITY_HELP)
    .addHelpText('after', '\nExample:\n  kiln nvcc -c kernel.cu -o kernel.o')
    .exitOverride();
  const named = COMMANDS.get(args[0] ?? '');
  for (const load of named ? [named] : COMMANDS.values()) (await load()).register(program);
  try {
    await program.parseAsync(args, { from: 'user' });
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    process.exitCode = error.exitCode === 0 ? 0 : 2;
  }
}

const args = process.argv.slice(2);
const [first = '-'] = args;
try {
  const translated = translate(args);
  if (translated) {
    for (const command of translated) if (!process.exitCode) await runCommand(command);
  } else if (first.startsWith('-') || first === 'help' || COMMANDS.has(first)) await runCommand(args);
  else process.exitCode = await (await import('./launch.ts')).launch(args);
} catch (error) {
  console.error(`kiln: ${errorMessage(error)}`);
  process.exitCode = error instanceof InputError ? 2 : 1;
}
