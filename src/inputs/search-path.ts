// When one include folder may stand for another. The facts of a run say what it found in the folder and what it did not.
// That is all that the folder does, provided that only the command's own options led the compiler there, and that
// the same folders of the search path are one folder: gcc and clang drop a repeat, and keep its place as a system folder.

import path from 'node:path';
import { isInside, withoutEndSlash } from '../base/files.ts';
import { LIBRARY } from '../base/patterns.ts';
import type { RootName } from '../base/roots.ts';
import { eachFact, type Facts, type InputResolver, type ReadonlyFacts } from './facts.ts';
import { ABSENT, FOLDER } from './file-cache.ts';
import { noteNamedRoots } from './named-roots.ts';
import type { Access, Trace } from './trace.ts';

const CLANG_OPTION = /^-(I|i(system|quote|dirafter)|internal-(externc-)?isystem|c(xx)?-isystem)$/;

/** A front-end job of clang is given its whole search path. */
export const searchPathOfClang = (job: readonly string[]): string[] =>
  job.flatMap((arg, at) => (CLANG_OPTION.test(job[at - 1] ?? '') ? arg : (/^-I(.+)/.exec(arg)?.[1] ?? [])));

/** gcc has some folders built in. It calls `stat` on each folder of its search path, once for each time that it is named. */
export function searchPathOfGcc({ programs, accesses }: Trace, given: readonly string[]): string[] {
  const frontEnd = programs.find(({ executable }) => /^cc1(plus)?$/.test(path.basename(executable)));
  return accesses
    .slice(frontEnd?.from ?? 0, frontEnd?.until ?? 0)
    .filter(({ kind, state }) => kind === 's' && (state === FOLDER || state === ABSENT))
    .flatMap(({ path: folder, state }) => (state === FOLDER || given.includes(withoutEndSlash(folder)) ? folder : []));
}

/** The include roots in which any of the accesses lies. */
export const includeRootsHolding = ({ roots }: InputResolver, accesses: readonly Access[]): RootName[] =>
  roots.includes.flatMap(([name, root]) => (accesses.some((access) => isInside(root, access.path)) ? name : []));

/** For a run that preprocesses. It is tied to each include root that something besides the command's options leads to. */
export function noteSearchPath(resolver: InputResolver, facts: Facts, run: Trace, argv: readonly string[]): void {
  const { roots, files, givenFolders } = resolver;
  const searched = (argv[1] === '-cc1' ? searchPathOfClang(argv) : searchPathOfGcc(run, givenFolders)).map(
    withoutEndSlash,
  );
  noteNamedRoots(resolver, facts, run, argv, [...searched, ...givenFolders]);
  if (roots.includes.length === 0) return;
  const tools = run.accesses.filter(({ kind, path: file }) => kind === 'x' || (kind === 'r' && LIBRARY.test(file)));
  const ofTools = includeRootsHolding(resolver, tools);
  for (const [name, root] of roots.includes) {
    // The trace has an absent folder only once.
    const listed = (folders: readonly string[]): string =>
      folders
        .filter((folder) => folder[0] === '/' && (isInside(root, folder) || isInside(folder, root)))
        .filter((folder, at, all) => all.indexOf(folder) === at || files.kind(folder) === FOLDER)
        .sort()
        .join('\0');
    const given = givenFolders.filter((folder) => isInside(root, folder));
    if (ofTools.includes(name) || listed(searched) !== listed(given)) resolver.note(facts, 'root', name);
  }
  resolver.note(facts, 'folders', JSON.stringify([...new Set(searched.map((folder) => resolver.mask(folder)))].sort()));
}

/** Ties a call to its include roots unless one of its steps, whose facts are given, has noted its search path. */
export function tiesOfUnsearched(resolver: InputResolver, ofSteps: ReadonlyFacts): Facts {
  const facts: Facts = new Map();
  const { includes } = resolver.roots;
  if (includes.length > 0 && ![...eachFact(ofSteps)].some(([kind]) => kind === 'folders'))
    for (const [name] of includes) resolver.note(facts, 'root', name);
  return facts;
}
