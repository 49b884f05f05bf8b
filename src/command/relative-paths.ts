// Rewrites a compile so that the checkout's place does not reach its output. The plain compiler, given the
// rewritten command, is the oracle.

import fs from 'node:fs';
import path from 'node:path';
import { type Environment, isInside } from '../base/files.ts';
import type { RootName, Roots } from '../base/roots.ts';
import type { Renamings } from '../engine/types.ts';
import type { Layout } from './layout.ts';
import { parseOptions, valuesIn } from './option-table.ts';
import { LISTS_DEPENDENCIES, likelySources } from './options.ts';
import { withRelativeInputs } from './relative-inputs.ts';
import { linkRoot, ROOT_LINKS } from './root-links.ts';
import { expandResponseFiles } from './words.ts';

export interface Command {
  argv: string[];
  env: Environment;
  renamings?: Renamings;
}

export const NVCC_LINE_TABLES = /^(-G|--device-debug|-lineinfo|--generate-line-info)$/;
/** Compilers take the working folder's name from PWD, if that names it. */
const ANY_FOLDER = { PWD: '/proc/self/cwd' };
const NAMES: Partial<Record<RootName, string>> = { B: '.', W: 'build', E: 'build-env' };

/** The end of an include folder that belongs to a Python package, which is the same in each virtual environment. */
export const IN_PACKAGE = /(?<=\/)site-packages\/.*/s;

const isNested = (a: string, b: string): boolean => isInside(a, b) || isInside(b, a);

/** The link to each root that does not hold the build folder, relative to the working folder. */
function linksTo(moved: Roots['list'], { marked }: Layout, cwd: string): Map<string, string> {
  const build = marked.folder('W');
  const links = new Map<string, string>();
  for (const [name, root] of moved) {
    if (build && (name === 'B' || name === 'E') && !isInside(root, build) && linkRoot(build, name, root))
      links.set(root, path.relative(cwd, `${fs.realpathSync(build)}/${ROOT_LINKS[name]}`));
  }
  return links;
}

export function withRelativePaths({ argv, env }: Command, layout: Layout, cwd: string): Command {
  const { roots, folder } = layout;
  const [compiler = '', ...given] = argv;
  const args = expandResponseFiles(given, cwd, true);
  const isNvcc = path.basename(compiler).includes('nvcc');
  const project = roots.folder('B');
  const moved = roots.list.filter(
    ([name, root]) => name === 'B' || (name in NAMES && !(project && isNested(project, root))),
  );
  const folders = moved.map(([, root]) => root);
  // A map is split at `=`, and nvcc splits it further and gives it to a shell. No map reaches its line tables.
  const isAwkward = (root: string): boolean => (isNvcc ? /[^\p{L}\p{N}_./+@~-]/u : /=/).test(root);
  const isMapped = !folders.some(isAwkward) && !(isNvcc && args.some((arg) => NVCC_LINE_TABLES.test(arg)));
  // With its slash a map fits no other folder whose name starts alike, but nor does it fit the root itself.
  const maps = Object.entries(isMapped ? NAMES : {}).flatMap(([name, mapped]) =>
    moved.flatMap(([one, root]) => (one === name ? `-ffile-prefix-map=${root}/=${mapped}/` : [])),
  );
  const packages = roots.includes.flatMap(([, root]) => {
    const name = IN_PACKAGE.exec(root)?.[0];
    return name && !isAwkward(root) ? `-ffile-prefix-map=${root}/=${name}/` : [];
  });
  const mappedEnv = isMapped && !folders.includes(folder) ? env : { ...env, ...ANY_FOLDER };
  // The user's own maps come later, and so take precedence.
  const start = [compiler, ...[...maps, ...packages].map((map) => (isNvcc ? `-Xcompiler=${map}` : map))];
  // nvcc's own front ends apply no map to `__builtin_FILE`, and clang leaves it out of some names of lambdas.
  const languages = [
    ...likelySources(args).map((source) => path.extname(source)),
    ...valuesIn(parseOptions(args), 'language'),
  ];
  const isForGpu =
    /nvcc|hipcc/.test(path.basename(compiler)) || languages.some((one) => /^(\.cu$|\.?hip\b|cuda\b)/.test(one));
  if ((isMapped && !isForGpu) || args.some((arg) => LISTS_DEPENDENCIES.test(arg)))
    return { argv: [...start, ...given], env: mappedEnv };
  const links = linksTo(moved, layout, cwd);
  // The way to any other root spells out its place, which its map would then miss.
  const build = roots.folder('W') ?? folder;
  const reachable = folders.filter((root) => !isMapped || links.has(root) || isInside(root, build));
  const unexpanded = withRelativeInputs(given, reachable, cwd, links).args;
  const { args: expanded, renamings } = withRelativeInputs(args, reachable, cwd, links);
  // A response file stays one unless it holds a path to change.
  const staysInFiles = expandResponseFiles(unexpanded, cwd, true).join('\0') === expanded.join('\0');
  const rewritten = { argv: [...start, ...(staysInFiles ? unexpanded : expanded)], env: mappedEnv };
  return renamings.changed.length > 0 ? { ...rewritten, renamings } : rewritten;
}
