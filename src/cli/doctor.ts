import type { Command } from 'commander';
import type { CheckStatus, Result } from '../doctor/check.ts';
import { interruptibly } from './interrupt.ts';
import { type Colour, collect, coloured, type JsonOption, plural, printLines, report } from './print.ts';

interface Flags extends JsonOption {
  compiler?: string[];
  strict?: boolean;
}

const COLOURS: Record<CheckStatus, Colour> = { ok: 'green', warning: 'yellow', failed: 'red' };
const EXAMPLES = `
Exit status: 0 no check failed, 1 one did.

Examples:
  kiln doctor
  kiln doctor build --compiler nvcc --strict`;

function show({ check, status, message, cure }: Result): void {
  const label = `${status.padEnd(8)} ${check.padEnd(9)} `;
  printLines([`${label}${message}`], (line) => coloured(COLOURS[status], status) + line.slice(status.length));
  if (cure) printLines([`${' '.repeat(label.length)}To do: ${cure}`]);
}

async function doctor(folder: string | undefined, flags: Flags, signal: AbortSignal): Promise<void> {
  const { examine } = await import('../doctor/doctor.ts');
  const { checks, setup } = await examine(folder, flags.compiler, signal, flags.json ? () => {} : show);
  const count = (wanted: CheckStatus): number => checks.filter(({ status }) => status === wanted).length;
  const ok = count('failed') === 0 && !(flags.strict && count('warning') > 0);
  report(flags, { ok, checks, setup }, () => [
    ...Object.values(setup).flatMap((lines) => ['', ...lines]),
    '',
    `${plural(count('failed'), 'failure')}, ${plural(count('warning'), 'warning')}.`,
  ]);
  if (!ok) process.exitCode = 1;
}

export function register(program: Command): void {
  program
    .command('doctor')
    .description('check that Kiln works here, and print the lines that make a build use it')
    .argument('[folder]', 'a build folder, or the project that holds it (default: this folder)')
    .option('--compiler <program>', 'try only this compiler; repeatable', collect)
    .option('--strict', 'exit 1 on a warning too')
    .option('--json', 'print JSON')
    .addHelpText('after', EXAMPLES)
    .action((folder, flags) => interruptibly((signal) => doctor(folder, flags, signal)));
}
