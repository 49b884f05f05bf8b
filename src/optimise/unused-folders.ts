// nvcc gives the host compiler the command's include folders, though only the toolkit's stub includes anything by then.
// So the key leaves the folders out, and a result serves while none of them has a file that its run looked for.

import { digestOfRecord } from '../base/digest.ts';
import { isInside, under, withoutEndSlash } from '../base/files.ts';
import { includeFoldersIn } from '../command/include-roots.ts';
import { parseOptions } from '../command/option-table.ts';
import type { NvccStep, Optimisation } from '../drivers/nodes.ts';
import type { HostNotes } from '../drivers/nvcc/files.ts';
import type { Step } from '../engine/step.ts';
import { addFact, type Facts, factsWhere, type InputResolver } from '../inputs/facts.ts';
import { ABSENT, FOLDER } from '../inputs/file-cache.ts';
import { searchPathOfGcc } from '../inputs/search-path.ts';
import type { Trace } from '../inputs/trace.ts';

/** The user's folders, but for the toolkit's under any name, and those that the compiler would warn of. */
function likelyUnused({ call: { session, layout }, step }: NvccStep<HostNotes>): string[] {
  const { files, cwd } = session.resolver;
  const quiet = step.argv.some((arg) => arg.includes('missing-include-dirs')) ? [FOLDER] : [FOLDER, ABSENT];
  files.newRound();
  return layout.includeFolders.filter(
    (folder) =>
      /^[^=$]/.test(folder) &&
      quiet.includes(files.kind(under(cwd, folder))) &&
      files.kind(under(cwd, `${folder}/crt`)) === ABSENT,
  );
}

/** Each name that the run may have looked for on its search path. Undefined if the trace does not show that path. */
function namesSought(resolver: InputResolver, run: Trace): HostNotes {
  const spelled = searchPathOfGcc(run, []).map(withoutEndSlash);
  // gcc opens a system header by its real path if that is shorter.
  const folders = [...new Set([...spelled, ...spelled.map((folder) => resolver.realPath(resolver.mask(folder)))])];
  const names = run.accesses.flatMap(({ kind, path }) =>
    folders.flatMap((folder) => (kind === 'r' && isInside(folder, path) && path.slice(folder.length + 1)) || []),
  );
  return folders.length > 0 ? [...new Set(names)] : undefined;
}

/** The facts that no folder has any of the names. Undefined if one has. */
function absences(resolver: InputResolver, folders: readonly string[], names: readonly string[]): Facts | undefined {
  const facts: Facts = new Map();
  resolver.files.newRound();
  for (const folder of folders) {
    for (const name of names) {
      const way = name.split('/').map((_, at, parts) => resolver.mask([folder, ...parts.slice(0, at + 1)].join('/')));
      const absent = way.find((one) => resolver.valueOf('kind', one) === ABSENT);
      if (!absent) return undefined;
      addFact(facts, ['kind', absent, ABSENT]);
    }
  }
  return facts;
}

export const unusedFolders: Optimisation = {
  name: 'unused include folders',
  setting: 'token_keys',
  rules: {
    'nvcc host step': {
      refuse: ({ exposure }) => exposure.unknown,
      async run(node, next) {
        const { step, call } = node;
        const { resolver } = call.session;
        const unused = likelyUnused(node);
        const options = parseOptions(step.key.args ?? step.argv);
        const args = options.flatMap(({ words }) =>
          includeFoldersIn(words).some((folder) => unused.includes(folder)) ? [] : words,
        );
        const search = options.flatMap(({ kind, words }) => (kind === 'include' ? resolver.mask(words.join(' ')) : []));
        const kept = JSON.stringify(includeFoldersIn(args).map((folder) => resolver.mask(folder)));
        const key = {
          ...{ ...step.key, args: [...args, resolver.valueOf('folders', kept)] },
          conditionalInputs: {
            ...step.key.conditionalInputs,
            search: digestOfRecord(search),
          },
        };
        const inspectOutputs: Step<HostNotes>['inspectOutputs'] = (file, run, facts) => {
          const inspection = step.inspectOutputs?.(file, run, facts);
          const names = namesSought(resolver, run);
          if (!names || !absences(resolver, unused, names))
            return { ...inspection, notes: undefined, uses: [...(inspection?.uses ?? []), 'search'] };
          return { ...inspection, notes: names, facts: factsWhere(facts, (kind) => kind !== 'folders') };
        };
        const result = await next({ ...node, step: { ...step, key, inspectOutputs } });
        const absent = absences(resolver, unused, result.notes ?? []);
        if (!absent) return next(node);
        const extended = { ...result, facts: new Map([...result.facts, ...absent]) };
        // A step that ran on a guess counts only once the guess has proved right.
        return step.guess ? extended : call.session.use(extended);
      },
    },
  },
};
