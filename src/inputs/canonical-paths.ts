// gcc opens a system header by its real path if that is shorter than the path that led to it. The trace then holds
// only the real path. From another checkout the same search may lead to another file, or name the same file otherwise.

import path from 'node:path';
import { ancestors, isInside, withoutEndSlash } from '../base/files.ts';
import { LIBRARY } from '../base/patterns.ts';
import { isIncludeRoot, isInIncludeRoot, isInstalled, type MaskedPath } from '../base/roots.ts';
import { eachFact, type Facts, type InputResolver } from './facts.ts';
import type { Started } from './trace.ts';

const SYSTEM_OPTION = /^-i(system|dirafter|sysroot)/;
const OF_THE_SYSTEM = /^\/usr\/(include|lib\w*|local|share)\//;

function systemFolders({ argv, env }: Started): string[] {
  const given = argv.flatMap((arg, at) =>
    SYSTEM_OPTION.test(arg) ? arg.replace(SYSTEM_OPTION, '') || (argv[at + 1] ?? []) : [],
  );
  const lists = [env.C_INCLUDE_PATH, env.CPLUS_INCLUDE_PATH].flatMap((list) => (list ? list.split(':') : []));
  return [...given, ...lists].map((folder) => withoutEndSlash(folder) || '.');
}

/** Whether a relative name stays as it is depends on the length of the checkout's path. */
function noteRelativeHeaders(resolver: InputResolver, facts: Facts, folder: MaskedPath, read: MaskedPath[]): void {
  const real = resolver.realPath(folder);
  const margin = (name: MaskedPath): number => resolver.realPath(name).length - name.length;
  const inFolder = read.filter((name) => name.startsWith(`${folder}/`));
  for (const name of inFolder)
    if (margin(name) !== real.length - folder.length) resolver.note(facts, 'canonical', name);
  // Only a header's own `..` or link made its real path shorter, and the trace does not have that spelling.
  if (real.length >= folder.length && read.some((name) => isInside(real, resolver.roots.text.expand(name))))
    for (const root of resolver.roots.within(real)) resolver.note(facts, 'root', root);
}

/**
 * A file beside a root may have been reached from inside the root, by `..` or a link. It was not if a command names its
 * folder, and no link or file in the root spells the way there.
 */
function noteParents(resolver: InputResolver, facts: Facts, programs: readonly Started[], read: MaskedPath[]): void {
  const outside = read
    .map((name) => (isInIncludeRoot(name) ? resolver.locate(name) : name))
    .filter((name) => name[0] === '/' && !OF_THE_SYSTEM.test(name) && !LIBRARY.test(name));
  const words = programs.flatMap(({ executable, argv, env }) => [
    ...[executable, ...argv],
    ...[env.CPATH, env.C_INCLUDE_PATH, env.CPLUS_INCLUDE_PATH].flatMap((list) => list ?? []),
  ]);
  const folders = resolver.roots.includes.map(([, folder]) => folder);
  const named = `${[...words.map((word) => resolver.mask(word)), ...folders].join('/\n')}/`;
  const links = [...eachFact(facts)].flatMap(([kind, , target]) => (kind === 'link' && target ? `${target}/` : []));
  for (const [name, root] of resolver.roots.list.filter(([one]) => one !== 'T')) {
    const own = read.filter((file) => (isIncludeRoot(name) ? file.startsWith(`\0${name}`) : !isInstalled(file)));
    const isSpelled = (way: string): boolean =>
      links.some((target) => target.includes(way)) ||
      own.some((file) => resolver.files.holds(resolver.locate(file), way));
    const chain = [...ancestors(root)].slice(0, -1);
    const isReached = (parent: string, depth: number): boolean => {
      const beside = outside.filter((file) => isInside(parent, file) && !isInside(chain[depth - 1] ?? root, file));
      const siblings = new Set(beside.map((file) => file.slice(parent.length + 1).split('/')[0]));
      return [...siblings].some((one) => !named.includes(`${parent}/${one}/`) || isSpelled(`../${one}/`));
    };
    const depth = chain.findIndex(isReached);
    if (depth > 0) resolver.note(facts, 'canonical', `\0${name}${'/..'.repeat(depth)}` as MaskedPath);
  }
}

/** Adds what must hold for gcc to open the same headers under the same names. */
export function noteCanonicalPaths(resolver: InputResolver, facts: Facts, programs: readonly Started[]): void {
  const frontEnds = programs.filter(({ executable }) => /^cc1(plus)?$/.test(path.basename(executable)));
  if (frontEnds.length === 0) return;
  const read = [...eachFact(facts)].flatMap(([kind, subject]) => (kind === 'file' ? subject : []));
  for (const folder of new Set(frontEnds.flatMap(systemFolders).map((one) => resolver.mask(one)))) {
    if (folder[0] === '/' || folder.startsWith('\0T')) continue;
    resolver.note(facts, 'canonical', folder);
    if (folder[0] !== '\0') noteRelativeHeaders(resolver, facts, folder, read);
  }
  // Whether a link's target is the shorter name depends on the length of its root.
  for (const [kind, subject, target] of [...eachFact(facts)])
    if (kind === 'link' && target && isInIncludeRoot(subject)) resolver.note(facts, 'canonical', subject);
  noteParents(resolver, facts, programs, read);
}
