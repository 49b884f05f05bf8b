// Rewrites a compile so that the checkout's place does not reach its output. The plain compiler, given the
// rewritten command, is the oracle.
import fs from 'node:fs';
import path from 'node:path';
import { type Environment, isInside, statOf } from '../base/files.ts';
import type { RootName, Roots } from '../base/roots.ts';
import type { Layout } from './layout.ts';
import { likelySources } from './options.ts';
import { linkRoot, ROOT_LINKS } from './root-links.ts';
import { expandResponseFiles } from './words.ts';

export interface Command {
  argv: string[];
  env: Environment;
}

const INPUT_OPTION =
  /^(-I|-i(system|quote|dirafter|nclude|macros|sysroot)=?|--(include-path|system-include|pre-include|include|sysroot)=?)/;
export const NVCC_LINE_TABLES = /^(-G|--device-debug|-lineinfo|--generate-line-info)$/;
/** Compilers take the working folder's name from PWD, if that names it. */
const ANY_FOLDER = { PWD: '/proc/self/cwd' };
const NAMES: Partial<Record<RootName, string>> = { B: '.', W: 'build', E: 'build-env' };

const isNested = (a: string, b: string): boolean => isInside(a, b) || isInside(b, a);

/**
 * Makes the sources and include paths below `folders` relative to the working folder, by way of `links` for the
 * folders that have one. Outputs keep their names.
 */
export function withRelativeInputs(
  args: readonly string[],
  folders: readonly string[],
  cwd: string,
  links: ReadonlyMap<string, string> = new Map(),
): string[] {
  const sources = new Set(likelySources(args));
  const relative = (file: string): string => {
    const root = folders.map((folder) => path.resolve(folder)).find((folder) => isInside(folder, file));
    if (root && links.has(root)) return links.get(root) + file.slice(root.length);
    // The deepest folder that holds both. What follows it stays as it is, since it may lead through a link.
    let shared = root;
    while (shared && shared !== file) {
      const deeper = file.slice(0, file.indexOf('/', shared.length + 1) >>> 0);
      if (!isInside(deeper, cwd)) break;
      shared = deeper;
    }
    if (!shared || !statOf(shared)) return file;
    const parts = [path.relative(cwd, fs.realpathSync(shared)), file.slice(shared.length).replace(/^\/+/, '')];
    const result = parts.filter(Boolean).join('/') || '.';
    return /^[-@=]/.test(result) ? `./${result}` : result;
  };
  return args.map((arg, at) => {
    const before = args[at - 1] ?? '';
    if (sources.has(arg) || (before !== '' && INPUT_OPTION.exec(before)?.[0] === before)) return relative(arg);
    const [option] = INPUT_OPTION.exec(arg) ?? [];
    return option && arg !== option ? option + relative(arg.slice(option.length)) : arg;
  });
}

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
  const args = expandResponseFiles(given, cwd);
  const isNvcc = path.basename(compiler).includes('nvcc');
  const project = roots.folder('B');
  const moved = roots.list.filter(
    ([name, root]) => name === 'B' || (name !== 'T' && !(project && isNested(project, root))),
  );
  const folders = moved.map(([, root]) => root);
  // A map is split at `=`, and nvcc splits it further and gives it to a shell. No map reaches its line tables.
  const unmappable = folders.some((root) => (isNvcc ? /[^\p{L}\p{N}_./+@~-]/u : /=/).test(root));
  const isMapped = !unmappable && !(isNvcc && args.some((arg) => NVCC_LINE_TABLES.test(arg)));
  // With its slash a map fits no other folder whose name starts alike, but nor does it fit the root itself.
  const maps = Object.entries(isMapped ? NAMES : {}).flatMap(([name, mapped]) =>
    moved.flatMap(([one, root]) => (one === name ? `-ffile-prefix-map=${root}/=${mapped}/` : [])),
  );
  const mappedEnv = isMapped && !folders.includes(folder) ? env : { ...env, ...ANY_FOLDER };
  // The user's own maps come later, and so take precedence.
  if (isMapped && !isNvcc) return { argv: [compiler, ...maps, ...given], env: mappedEnv };
  // nvcc's own front ends apply no map, so `__builtin_FILE` there gives a name as the command spells it.
  const links = linksTo(moved, layout, cwd);
  // The way to any other root spells out its place, which its map would then miss.
  const build = roots.folder('W') ?? folder;
  const reachable = folders.filter((root) => !isMapped || links.has(root) || isInside(root, build));
  const relative = withRelativeInputs(args, reachable, cwd, links);
  return { argv: [compiler, ...maps.map((map) => `-Xcompiler=${map}`), ...relative], env: mappedEnv };
}
