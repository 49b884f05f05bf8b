// The flags of sccache and ccache that scripts use, as Kiln's own commands.
import { InputError } from '../base/errors.ts';

const START = ['server', 'start'];
const COMMANDS = new Map([
  ['--start-server', START],
  ['--enforce_redis', [...START, '--require-remote']],
  ['--stop-server', ['server', 'stop']],
  ['--show-stats', ['stats']],
  ['--show-adv-stats', ['stats']],
  ['-s', ['stats']],
  ['--zero-stats', ['stats', '--zero']],
  ['-z', ['stats', '--zero']],
]);
/** Composable Kernel's wrapper takes `--no-hipcc`; `-v` and `--verbose` only ask ccache for more detail. */
const IGNORED = /^(--no-hipcc|-v|--verbose)$/;

export const COMPATIBILITY_HELP = `\nFlags of sccache and ccache:\n  ${[...COMMANDS.keys()].join(', ')}`;

/** The Kiln commands to run, in order. Undefined when the arguments are not sccache's or ccache's flags. */
export function translate(args: readonly string[]): string[][] | undefined {
  const flags = args.flatMap((arg) =>
    /^-[szv]{2,}$/.test(arg) ? [...arg.slice(1)].map((one) => `-${one}`) : arg.split('='),
  );
  if (!args[0]?.startsWith('-') || !flags.some((flag) => COMMANDS.has(flag))) return undefined;
  const commands: string[][] = [];
  let json = false;
  for (let at = 0; at < flags.length; at++) {
    const flag = flags[at] ?? '';
    const command = COMMANDS.get(flag);
    if (command) commands.push(command);
    else if (flag === '--json') json = true;
    else if (flag === '--stats-format' && /^(json|text)$/.test(flags[at + 1] ?? '')) json = flags[++at] === 'json';
    else if (!IGNORED.test(flag)) {
      throw new InputError(`${flag} cannot be combined with the flags of sccache and ccache; see kiln --help`);
    }
  }
  // `--enforce_redis` starts the server itself after checking the shared cache, so drop any plain start.
  const checked = flags.includes('--enforce_redis') ? commands.filter((command) => command !== START) : commands;
  return checked.map((command) => (json ? [...command, '--json'] : command));
}
