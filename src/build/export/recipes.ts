// A plan as commands that need no Kiln. Every path is absolute.
import path from 'node:path';
import { InputError } from '../../base/errors.ts';
import { statOf } from '../../base/files.ts';
import { embeddingAssembly } from '../embed.ts';
import { type Action, commandOf, type Plan } from '../model.ts';
import { actionsOf } from '../produce.ts';

export interface ExportedRule {
  output: string;
  inputs: string[];
  /** Each runs in the manifest's folder. */
  commands: string[][];
  depfile?: string;
  /** Always run the commands: another build system decides what is out of date. */
  always?: boolean;
}

export interface Recipes {
  root: string;
  recipes: ExportedRule[];
  /** The outputs of each target. */
  targets: Map<string, string[]>;
}

function recipeOf(action: Action, { generated }: Plan): ExportedRule {
  const { kind, inputs, output } = action;
  const argv = commandOf(action);
  switch (kind) {
    case 'compile': {
      const depfile = `${output}.d`;
      return { output, inputs, depfile, commands: [[...argv, '-MD', '-MF', depfile]] };
    }
    case 'embed':
      generated.set(`${output}.s`, embeddingAssembly(inputs[0] ?? ''));
      return { output, inputs, commands: [['as', `${output}.s`, '-o', output]] };
    case 'cmake':
      return { output, inputs, commands: [argv], always: inputs.length > 0 };
    default:
      return { output, inputs, commands: [['rm', '-f', output], argv] };
  }
}

/** Adds the files that the commands need to the plan's generated ones. */
export function recipesOf(plan: Plan): Recipes {
  const recipes = new Map<string, ExportedRule>();
  const targets = new Map<string, string[]>();
  for (const product of plan.products) {
    const { output, needs, variant } = product;
    // A name such as `tile[4].h` means the file of that name, if there is one.
    if (product.globFolder && !statOf(path.resolve(plan.root, product.combine?.([]).output ?? '')))
      throw new InputError(
        `the target ${variant.name} has a glob in its outputs, which no build file can list; name each file`,
      );
    const own = actionsOf(product).map((action) => recipeOf(action, plan));
    const last = own.at(-1) as ExportedRule;
    last.inputs = [...last.inputs, ...needs.map((need) => need.output)];
    const copy = [
      ['mkdir', '-p', path.dirname(output)],
      ['cp', '-f', last.output, output],
    ];
    for (const recipe of [...own, { output, inputs: [last.output], commands: copy }])
      recipes.set(recipe.output, recipe);
    targets.set(variant.name, [...(targets.get(variant.name) ?? []), output]);
  }
  return { root: plan.root, recipes: [...recipes.values()], targets };
}
