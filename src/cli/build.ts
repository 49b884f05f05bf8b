import { type Command, Option } from 'commander';
import { collect } from './print.ts';

export function register(program: Command): void {
  program
    .command('build')
    .description('build libraries, programs and code objects from a manifest')
    .argument('[targets...]', 'by default, all')
    .option('-f, --file <manifest>', 'TOML or JSON, or - for standard input (default: the nearest kiln.toml)')
    .option('--set <name=value>', "a value for one of the manifest's variables; repeatable", collect)
    .option('-j, --jobs <count>', 'steps at once (default: NUM_BUILDERS, MAX_JOBS, KILN_JOBS, or the cores)')
    .option('-k, --keep-going', 'after a failure, build all that does not depend on it')
    .option('-n, --dry-run', 'print the commands of out-of-date outputs, and change nothing')
    .option('--timeout <time>', 'the longest time for one step, such as 90s or 5m')
    .option('--no-cache', 'run the plain tools')
    .option('--build-dir <folder>', 'for intermediate files (default: .kiln-build beside the manifest)')
    .option('--timings', 'list the slowest steps')
    .option('--trace <file>', 'write a timeline that opens in Perfetto')
    .addOption(new Option('--watch', 'build again whenever an input changes').conflicts(['dryRun', 'clean', 'export']))
    .addOption(new Option('--clean', 'remove the outputs and intermediate files instead').conflicts('export'))
    .option('--export <formats>', 'write build files instead: any of make,cmake,compile-commands')
    .option('--export-dir <folder>', 'where to write them (default: kiln-export beside the manifest)')
    .option('--json', 'print the result as JSON')
    .addHelpText(
      'after',
      '\nExamples:\n  kiln build model --keep-going\n  python3 generate.py | kiln build -f - --json',
    )
    .action(async (targets, flags) => (await import('./build-action.ts')).runBuild(targets, flags));
}
