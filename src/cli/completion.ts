import { Argument, type Command } from 'commander';
import { SCRIPTS, treeOf } from './completion-scripts.ts';
import { printLines } from './print.ts';

const EXAMPLES = `
Examples:
  source <(kiln completion bash)    # in ~/.bashrc
  source <(kiln completion zsh)     # in ~/.zshrc, after compinit
  kiln completion fish > ~/.config/fish/completions/kiln.fish`;

export function register(program: Command): void {
  program
    .command('completion')
    .description('print the script that completes commands and options in a shell')
    .addArgument(new Argument('<shell>', 'the shell to write it for').choices(Object.keys(SCRIPTS)))
    .addHelpText('after', EXAMPLES)
    .action((shell: keyof typeof SCRIPTS) => printLines(SCRIPTS[shell](treeOf(program))));
}
