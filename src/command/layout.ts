// Finds a compile's project and build folder. A wrong guess can cost a hit but never cause one,
// because a root that reaches the output becomes a fact. Unit ids rest only on marked roots.
import fs from 'node:fs';
import path from 'node:path';
import { LRUCache } from 'lru-cache';
import { ancestors, type Environment, isInside, readIfPresent, spelledFolder, under } from '../base/files.ts';
import { memoized } from '../base/memoize.ts';
import { type RootFolders, Roots } from '../base/roots.ts';
import type { FileCache } from '../inputs/file-cache.ts';
import { includeFoldersIn, includeRootsOf } from './include-roots.ts';
import { linkedRoot, ROOT_LINKS } from './root-links.ts';

export interface Layout {
  roots: Roots;
  /** Only the roots that a setting, version control or a build system marks as such. */
  marked: Roots;
  /** The working folder as the user spells it, through any links. */
  folder: string;
  /** As the options name them. */
  includeFolders: string[];
  /** Tells unrelated projects apart. Empty when it is not known. */
  projectName(): string;
}

const knownRoots = new LRUCache<string, Roots>({ max: 256 });

function rootsFor(folders: RootFolders): Roots {
  const key = JSON.stringify(folders);
  return memoized(knownRoots, key, () => new Roots(folders));
}

function repositoryName(root: string): string {
  const pointer = /^gitdir: (.*)/.exec(String(readIfPresent(`${root}/.git`)))?.[1];
  // A worktree's folder is `worktrees/NAME` inside the repository's.
  const folder = pointer ? path.resolve(root, pointer, '../..') : `${root}/.git`;
  return /^\s*url = .*?([^/:]+?)(?:\.git)?\/?$/m.exec(String(readIfPresent(`${folder}/config`)))?.[1] ?? '';
}

function commonFolder(a: string, b: string): string {
  return [...ancestors(a)].find((folder) => isInside(folder, b)) ?? '/';
}

export interface CompileLocation {
  cwd: string;
  env: Environment;
  source: string | undefined;
  baseDir: string | undefined;
  toolchain: string | undefined;
  args?: readonly string[];
}

/** The new folder in which pip, build or uv installs a build's requirements. */
const BUILD_ENVIRONMENT = /(?<=^|^-[A-Za-z]+=?)\/.*?\/((pip-)?build-env-[^/]+|builds-v\d+\/\.tmp[^/]+)(?=\/)/;

export function findLayout(files: FileCache, location: CompileLocation): Layout {
  const { cwd, env, source, baseDir, toolchain, args = [] } = location;
  files.newRound();
  const spelled = spelledFolder(env, cwd);
  const folder = spelled === path.resolve(spelled) ? spelled : cwd;
  const tooWide = (candidate: string): boolean => ['/', '/tmp', '/home', env.HOME, env.TMPDIR].includes(candidate);
  const has = (parent: string, names: string[]): boolean =>
    names.some((name) => files.kind(under(parent, name)) !== '-');
  const nearest = (start: string, test: (candidate: string) => boolean): string | undefined =>
    [...ancestors(start)].find((candidate) => !tooWide(candidate) && test(candidate));
  const isRepository = (candidate: string): boolean =>
    has(candidate, ['.git', '.hg']) && !files.holds(`${candidate}/.git`, '/modules/');

  const build = nearest(folder, (candidate) => has(candidate, ['CMakeCache.txt', 'build.ninja']));
  const cmake = (name: string): string =>
    files.derive(`${build}/CMakeCache.txt`, name, () => {
      return new RegExp(`^${name}:\\w+=(.*)$`, 'm').exec(fs.readFileSync(`${build}/CMakeCache.txt`, 'utf8'))?.[1] ?? '';
    });
  const cmakeSource = (build && cmake('CMAKE_HOME_DIRECTORY')) || undefined;
  const [namedEnvironment] = args.flatMap((arg) => (arg.includes('build') && BUILD_ENVIRONMENT.exec(arg)?.[0]) || []);
  const environment =
    namedEnvironment ?? (build && args.some((arg) => arg.includes(ROOT_LINKS.E)) ? linkedRoot(build, 'E') : undefined);
  const sourceFolder = source === undefined ? folder : path.dirname(path.resolve(folder, source));
  const isThroughLink = build && isInside(`${build}/${ROOT_LINKS.B}`, sourceFolder);
  const start = cmakeSource ?? (isThroughLink ? linkedRoot(build, 'B') : undefined) ?? sourceFolder;
  const project =
    baseDir ??
    nearest(start, isRepository) ??
    cmakeSource ??
    nearest(start, (candidate) => has(candidate, ['kiln.toml', 'pyproject.toml', 'setup.py']));
  const common = commonFolder(start, folder);
  const guessed = tooWide(common) ? start : common;
  const own = { B: project ?? guessed, W: build ?? folder, T: toolchain, E: environment };
  const includeFolders = includeFoldersIn(args);
  return {
    roots: rootsFor({ ...own, ...includeRootsOf(includeFolders, [...Object.values(own), cwd]) }),
    includeFolders,
    marked: rootsFor({ B: project, W: project && build, T: toolchain, E: environment }),
    folder,
    projectName: () =>
      (project && (repositoryName(project) || (build && cmake('CMAKE_PROJECT_NAME')) || (baseDir && '.'))) || '',
  };
}
