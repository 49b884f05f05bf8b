// The entry point of every command. bin/kiln.sh sends compiles elsewhere.
import { errorMessage, InputError } from '../base/errors.ts';
import { CALLED_AS } from '../base/settings.ts';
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

async function main(args: string[]): Promise<void> {
  const calledAs = process.env[CALLED_AS];
  const hasFlag = (args[0] ?? '-').startsWith('-');
  if (calledAs === 'ccache' && hasFlag) return (await import('./ccache.ts')).ccache(args);
  if (calledAs === 'sccache' && hasFlag) return (await import('./sccache.ts')).sccache(args, runCommand);
  for (const command of translate(args) ?? [args]) if (!process.exitCode) await runCommand(command);
}

try {
  await main(process.argv.slice(2));
} catch (error) {
  console.error(`kiln: ${errorMessage(error)}`);
  process.exitCode = error instanceof InputError ? 2 : 1;
}
