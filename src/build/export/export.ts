// Writes build files that make the same outputs without Kiln.
import path from 'node:path';
import { InputError } from '../../base/errors.ts';
import { readIfPresent } from '../../base/files.ts';
import { prepareFolder, writeIfChanged } from '../folder.ts';
import type { Plan } from '../model.ts';
import { makePlan } from '../plan.ts';
import type { Project } from '../project.ts';
import { cmakeListsOf } from './cmake.ts';
import { makefileOf } from './make.ts';
import { recipesOf } from './recipes.ts';

function compileCommandsOf({ root, products }: Plan): string {
  const actions = new Map(products.flatMap(({ units }) => units.map(({ action }) => [action.output, action] as const)));
  const entries = [...actions.values()]
    .filter(({ kind }) => kind === 'compile')
    .map(({ argv, inputs, output }) => ({ directory: root, file: inputs[0], arguments: argv, output }));
  return `${JSON.stringify(entries, null, 2)}\n`;
}

const FORMATS = new Map<string, [file: string, write: (plan: Plan) => string]>([
  ['make', ['Makefile', (plan) => makefileOf(recipesOf(plan))]],
  ['cmake', ['CMakeLists.txt', (plan) => cmakeListsOf(recipesOf(plan))]],
  ['compile-commands', ['compile_commands.json', compileCommandsOf]],
]);

/** Returns the files. They go to the project's `folder`, which also takes the intermediate files of the exported build. */
export async function exportBuild(project: Project, formats: string[], dryRun: boolean): Promise<string[]> {
  const plan = await makePlan(project.loaded, { ...project, absolute: true });
  const files = formats.map((format) => {
    const [name, write] = FORMATS.get(format) ?? [];
    if (!name || !write) throw new InputError(`cannot export "${format}"; use ${[...FORMATS.keys()].join(', ')}`);
    const file = path.join(project.folder, name);
    const old = name.endsWith('.json') ? undefined : readIfPresent(file)?.toString();
    if (old !== undefined && !old.startsWith('# Written by `kiln build')) {
      throw new InputError(`${file} is not Kiln's, so it is left alone; choose another --export-dir`);
    }
    return [file, write(plan)] as const;
  });
  if (!dryRun) {
    prepareFolder(plan);
    for (const [file, text] of files) writeIfChanged(file, text);
  }
  return files.map(([file]) => file);
}
