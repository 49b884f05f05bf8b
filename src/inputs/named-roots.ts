// A header's name can lead into a root from a folder above it: `#include "build/config.h"` under `-I PROJECT`. The facts
// then name the header by that root, though a compile with another build folder would still read this one's.
import path from 'node:path';
import { isInside } from '../base/files.ts';
import { isIncludeRoot, isInstalled } from '../base/roots.ts';
import type { Facts, InputResolver } from './facts.ts';
import { ABSENT, FOLDER } from './file-cache.ts';
import type { Trace } from './trace.ts';

const MAY_NAME_HEADER = ['-D', '-include', '-imacros'];

/** Notes that a root is still the folder of that name. `searched` is the run's search path. */
export function noteNamedRoots(
  resolver: InputResolver,
  facts: Facts,
  { accesses }: Trace,
  argv: readonly string[],
  searched: readonly string[],
): void {
  const { roots, files } = resolver;
  const opened = accesses.filter(({ kind, state }) => kind === 'r' && state !== ABSENT && state !== FOLDER);
  const read = [...new Set(opened.map((access) => access.path))];
  const starts = [...new Set([...searched, ...read.map(path.dirname)])].filter((start) => /^\/./.test(start));
  const options = argv.filter((arg, at) => MAY_NAME_HEADER.some((one) => arg.startsWith(one) || argv[at - 1] === one));
  // search-path.ts ties a result to an include root that has a searched folder above it.
  for (const [, root] of roots.list.filter(([name]) => !isIncludeRoot(name))) {
    const above = starts.filter((start) => start !== root && isInside(start, root));
    if (above.length === 0 || !accesses.some((access) => isInside(root, path.dirname(access.path)))) continue;
    const sources = read.map((file) => resolver.mask(file)).filter((file) => !isInstalled(file));
    // Macros may put the way together, so its last name alone counts.
    const name = path.basename(root);
    const isNamed =
      options.some((option) => resolver.mask(option).includes(name)) ||
      sources.some((file) => files.holds(resolver.locate(file), name));
    for (const start of isNamed ? above : []) {
      const way = resolver.mask(start) + root.slice(start.length);
      resolver.note(facts, 'folders', JSON.stringify([way, resolver.mask(root)]));
    }
  }
}
