import { type Command, Option } from 'commander';
import { attempt } from '../base/errors.ts';
import { DIST } from '../base/install.ts';
import { shellWord } from '../base/text.ts';
import { catchingVariables, installCatcher } from '../run/install-catcher.ts';
import { SHARED_DATA } from '../toolchain/catcher.ts';
import { type JsonOption, report, reportingCommand } from './print.ts';

const forFish = (word: string): string => `'${word.replace(/['\\]/g, '\\$&')}'`;
const forDocker = (word: string): string => word.replace(/["$\\]/g, '\\$&');

const FORMATS: Record<string, (name: string, value: string) => string> = {
  sh: (name, value) => `export ${name}=${shellWord(value)}`,
  fish: (name, value) => `set -gx ${name} ${forFish(value)}`,
  dockerfile: (name, value) => `ENV ${name}="${forDocker(value)}"`,
};

const installIn = (dataHome: string) => ({
  catcher: installCatcher({ ...process.env, XDG_DATA_HOME: dataHome }, process.cwd(), true),
  dataHome,
});

/** An image may be run by any user, so its catcher goes to the shared folder if this user can write that. */
function installForImage({ XDG_DATA_HOME, HOME = '' } = process.env): { catcher: string; dataHome: string } {
  if (XDG_DATA_HOME) return installIn(XDG_DATA_HOME);
  return attempt(() => installIn(SHARED_DATA)) ?? installIn(`${HOME}/.local/share`);
}

function printEnvironment(options: JsonOption & { format: string }): void {
  const image = options.format === 'dockerfile' ? installForImage() : undefined;
  const variables = catchingVariables(process.env, image?.catcher ?? installCatcher(process.env, process.cwd()));
  const install = ['env', `XDG_DATA_HOME=${image?.dataHome}`, `${DIST}/kiln`, 'env', '--format', 'dockerfile'];
  const before = [
    '# Installs the library that the next line names. The lines hold for the image in which they were printed.',
    `RUN ${JSON.stringify(install)}`,
  ];
  // Programs that read the JSON put the folders of `path` on PATH. There are none.
  report(options, { path: [], variables }, () => [
    ...(image ? before : []),
    ...Object.entries(variables).flatMap(([name, value]) => FORMATS[options.format]?.(name, value) ?? []),
  ]);
}

export function register(program: Command): void {
  reportingCommand(program, 'env', 'eval "$(kiln env)"')
    .description('print the variables that `kiln run` sets, for a shell or a Dockerfile')
    .addOption(new Option('--format <name>', 'the syntax').choices(Object.keys(FORMATS)).default('sh'))
    .action(printEnvironment);
}
