// The entry point of every command.
import { errorMessage, InputError } from '../base/errors.ts';
import { COMMANDS } from './commands.ts';
import { translate } from './compatibility.ts';

async function runCommand(args: string[]): Promise<void> {
  const { CommanderError } = await import('commander');
  const program = await (await import('./program.ts')).createProgram(args[0]);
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
