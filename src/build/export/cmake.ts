// Recipes as a CMake project. It runs the same commands, so it needs none of CMake's own GPU support.
import { InputError } from '../../base/errors.ts';
import type { Recipes } from './recipes.ts';

/** A quoted argument, safe also from generator expressions and from being split as a list. */
function quoted(word: string): string {
  const plain = word.replace(/\$<|;/g, (special) => (special === ';' ? '$<SEMICOLON>' : '$<1:$><'));
  return `"${plain.replace(/[\\"]|\$(?=\w*\{)/g, '\\$&')}"`;
}

/** Even with VERBATIM, CMake leaves make's variables and the shell's operators as they are. */
function argument(word: string): string {
  if (/\$\([A-Za-z_]*\)|^([<>|]|<<|>>|\|\||&&|&>|[12]>|2>&1|1>&2)$/.test(word)) {
    throw new InputError(`CMake cannot pass on ${word} as it is; change it, or use --export make`);
  }
  return quoted(word);
}

function fileName(file: string): string {
  if (/[\\;#<>\n]/.test(file)) throw new InputError(`CMake cannot name ${file}; rename it without \\ ; # < or >`);
  return quoted(file);
}

export function cmakeListsOf({ root, recipes, targets }: Recipes): string {
  const names = (files: string[]): string => files.map(fileName).join(' ');
  const always = recipes.some((recipe) => recipe.always);
  return [
    '# Written by `kiln build --export cmake`.',
    'cmake_minimum_required(VERSION 3.20)',
    'project(kernels NONE)',
    ...(always
      ? ['add_custom_command(OUTPUT always COMMAND true)', 'set_source_files_properties(always PROPERTIES SYMBOLIC ON)']
      : []),
    ...recipes.flatMap((recipe) => [
      '',
      `add_custom_command(OUTPUT ${fileName(recipe.output)}`,
      ...recipe.commands.map((argv) => `  COMMAND env HIP_PLATFORM=amd ${argv.map(argument).join(' ')}`),
      `  DEPENDS ${names(recipe.inputs)}${recipe.always ? ' always' : ''}`,
      ...(recipe.depfile ? [`  DEPFILE ${fileName(recipe.depfile)}`] : []),
      `  WORKING_DIRECTORY ${fileName(root)} VERBATIM)`,
    ]),
    '',
    '# One target, since targets that share a command could run it twice at once.',
    `add_custom_target(outputs ALL DEPENDS ${names([...targets.values()].flat())})`,
    '',
  ].join('\n');
}
