// kiln check: enforce release rules.
import { type Command, InvalidArgumentError } from 'commander';
import { errorMessage, InputError } from '../base/errors.ts';
import { parseSize } from '../base/units.ts';
import { checkBinaries } from '../binary/check.ts';
import type { CheckResult, Finding, ReleaseRules } from '../binary/rules.ts';
import { reportUnreadable } from './inspect-text.ts';
import { plural, report } from './print.ts';

type Flags = Omit<ReleaseRules, 'noExecStack'> & { execStack: boolean; json?: boolean };

const EXAMPLES = `
Exit status: 0 every rule holds, 1 a rule is broken, 2 a file cannot be read.

Examples:
  kiln check libkernels.so --arch gfx942,gfx1201 --forbid-lib rccl --runpath '$ORIGIN'
  kiln check dist/*.whl --runs-on sm_80,sm_90 --self-contained --max-size 300MB`;

export function register(program: Command): void {
  program
    .command('check')
    .description('enforce release rules on binaries')
    .argument('<file...>', 'anything that kiln inspect reads')
    .option('--arch <list>', 'every unit has code built for each of these, such as sm_90,compute_90', addNames)
    .option('--runs-on <list>', 'every unit can load on each of these GPUs, such as gfx90a:xnack+', addNames)
    .option('--forbid-lib <regex>', 'no needed library matches (repeatable)', addPattern)
    .option('--forbid-symbol <regex>', 'no imported symbol matches (repeatable)', addPattern)
    .option('--runpath <path>', 'RUNPATH, not RPATH, is exactly this')
    .option('--self-contained', "needed libraries, bar the system's and the driver's, resolve beside the file")
    .option('--allow-lib <regex>', 'with --self-contained: these need not resolve either (repeatable)', addPattern)
    .option('--max-size <size>', 'no file or folder named is larger, such as 300MB or 2GiB', parseLimit)
    .option('--max-registers <count>', 'no kernel uses more registers per thread', parseCount)
    .option('--max-spills <count>', 'no kernel has more spills', parseCount)
    .option('--no-exec-stack', 'nothing asks for an executable stack')
    .option('--json', 'print JSON')
    .addHelpText('after', EXAMPLES)
    .action(check);
}

async function check(inputs: string[], { json, execStack, ...rules }: Flags): Promise<void> {
  if (rules.allowLib && !rules.selfContained) {
    throw new InputError('--allow-lib makes exceptions to --self-contained. Add that flag, or leave this one out.');
  }
  // A script whose list of rules came out empty must not pass.
  if (execStack && Object.keys(rules).length === 0) {
    throw new InputError('no rule to check. Give at least one, such as --arch sm_90; kiln check --help lists them.');
  }
  const result = await checkBinaries(inputs, { ...rules, noExecStack: !execStack });
  report({ json: json === true }, result, () => resultLines(result));
  if (!result.ok) process.exitCode = 1;
  reportUnreadable(result.errors);
}

function resultLines({ ok, violations, notes }: CheckResult): string[] {
  const line = (level: string) => (finding: Finding) => {
    const unit = finding.unit === undefined ? '' : ` unit ${finding.unit}:`;
    return `${finding.file}:${unit} ${level}${finding.message} [${finding.rule}]`;
  };
  const broken = violations.length > 0 ? [`${plural(violations.length, 'violation')}.`] : [];
  return [...notes.map(line('note: ')), ...violations.map(line('')), ...(ok ? ['All rules hold.'] : broken)];
}

/** Semicolons too, so that a CMake list can be passed as it is. */
function addNames(text: string, earlier: string[] = []): string[] {
  const names = text.split(/[,;\s]+/).filter(Boolean);
  if (names.length === 0) throw new InvalidArgumentError('Name at least one, such as sm_90 or gfx942.');
  return [...new Set([...earlier, ...names])];
}

function addPattern(text: string, earlier: RegExp[] = []): RegExp[] {
  if (text === '') throw new InvalidArgumentError('An empty pattern matches everything. Write a name or part of one.');
  try {
    return [...earlier, new RegExp(text)];
  } catch (error) {
    throw new InvalidArgumentError(`${errorMessage(error)}. Put \\ before a character that is meant literally.`);
  }
}

function parseCount(text: string): number {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError('Write a whole number, 0 or more.');
  return Number(text);
}

function parseLimit(text: string): number {
  const size = parseSize(text);
  if (size === undefined) throw new InvalidArgumentError('Write a number of bytes, or a size such as 300MB or 2GiB.');
  return size;
}
