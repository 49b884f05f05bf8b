// Completion scripts, written from the tree of commands. Each follows the words typed so far down the tree, and
// offers what that command takes. After a compiler's name or `--`, and for most values, it offers files.
import { Argument, type Command } from 'commander';
import { shellWord } from '../base/text.ts';
import { USUAL_COMPILERS } from '../toolchain/compiler.ts';
import { printLines } from './print.ts';

interface Word {
  text: string;
  description: string;
}

interface Flag extends Word {
  takesValue: boolean;
  choices: readonly string[];
}

interface Branch {
  /** Such as `kiln cache export`. */
  path: string;
  /** What may come next, other than flags. With none, any file may. */
  words: Word[];
  flags: Flag[];
}

/** The root comes first. */
function treeOf(command: Command, path = command.name()): Branch[] {
  const help = command.createHelp();
  const children = help.visibleCommands(command).filter((child) => command.commands.includes(child));
  const described = (texts: readonly string[], description: string): Word[] =>
    texts.map((text) => ({ text, description }));
  const words = [
    ...children.flatMap((child) => described([child.name()], child.description())),
    ...command.registeredArguments.flatMap(({ argChoices = [], description }) => described(argChoices, description)),
    ...described(command.parent ? [] : USUAL_COMPILERS, 'compile through the cache'),
  ];
  const flags = help
    .visibleOptions(command)
    .flatMap(({ short, long, description, required, argChoices = [] }) =>
      [short, long].flatMap((text) => (text ? { text, description, takesValue: required, choices: argChoices } : [])),
    );
  return [{ path, words, flags }, ...children.flatMap((child) => treeOf(child, `${path} ${child.name()}`))];
}

const array = (items: readonly string[]): string => `(${items.map(shellWord).join(' ')})`;

/** Shell code common to bash and zsh. It sets `offers`, which stays empty where a file name is expected. */
function offering(tree: Branch[], typed: string, spell: (word: Word) => string): string[] {
  const valueCases = tree.flatMap(({ path, flags }) =>
    flags
      .filter(({ takesValue }) => takesValue)
      .map(({ text, choices }) => `    ${shellWord(`${path} ${text}`)}) offers=${array(choices)} ;;`),
  );
  const commandCases = tree.flatMap(({ path, words, flags }) => [
    `    ${shellWord(path)})`,
    `      if [[ $current == -* ]]; then offers=${array(flags.map(spell))}`,
    `      else offers=${array(words.map(spell))}; fi ;;`,
  ]);
  return [
    '  local at=kiln word',
    '  local -a offers',
    `  for word in ${typed}; do`,
    '    case "$at $word" in',
    `    ${tree.map(({ path }) => shellWord(path)).join(' | ')}) at="$at $word" ;;`,
    '    *) if [[ $at == kiln || $word == -- ]]; then at=files; fi ;;',
    '    esac',
    '  done',
    '  case "$at $previous" in',
    ...valueCases,
    '  *) case $at in',
    ...commandCases,
    '    esac ;;',
    '  esac',
  ];
}

function bash(tree: Branch[]): string[] {
  return [
    '_kiln() {',
    '  local current=$2 previous=$3',
    ...offering(tree, `"\${COMP_WORDS[@]:1:COMP_CWORD-1}"`, ({ text }) => text),
    `  COMPREPLY=($(compgen -W "\${offers[*]-}" -- "$current"))`,
    '}',
    'complete -o default -o bashdefault -F _kiln kiln',
  ];
}

function zsh(tree: Branch[]): string[] {
  return [
    '#compdef kiln',
    '_kiln() {',
    '  local current=$words[CURRENT] previous=$words[CURRENT-1]',
    ...offering(tree, `"\${(@)words[2,CURRENT-1]}"`, ({ text, description }) => `${text}:${description}`),
    '  _describe kiln offers || _files',
    '}',
    // When autoloaded from $fpath, the file runs as the function's first call, and must complete at once.
    'if [[ $funcstack[1] == _kiln ]]; then _kiln "$@"; else compdef _kiln kiln; fi',
  ];
}

function fish(tree: Branch[]): string[] {
  const quoted = (text: string): string => `'${text.replace(/['\\]/g, '\\$&')}'`;
  const rules = tree.flatMap(({ path, words, flags }) => {
    const start = `complete -c kiln -n ${quoted(`__kiln_at ${path}`)}`;
    return [
      ...words.map(({ text, description }) => `${start} -f -a ${quoted(text)} -d ${quoted(description)}`),
      ...flags.map(({ text, description, takesValue, choices }) => {
        const name = text.startsWith('--') ? `-l ${text.slice(2)}` : `-s ${text.slice(1)}`;
        const value = choices.length > 0 ? ` -x -a ${quoted(choices.join(' '))}` : takesValue ? ' -r' : '';
        return `${start} ${name}${value} -d ${quoted(description)}`;
      }),
    ];
  });
  return [
    'function __kiln_at',
    '  set -l at kiln',
    '  for word in (commandline -opc)[2..-1]',
    `    if contains -- "$at $word" ${tree.map(({ path }) => quoted(path)).join(' ')}`,
    '      set at "$at $word"',
    '    else if test "$at" = kiln; or test "$word" = --',
    '      return 1',
    '    end',
    '  end',
    '  test "$at" = "$argv"',
    'end',
    ...rules,
  ];
}

const SCRIPTS = { bash, zsh, fish };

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
