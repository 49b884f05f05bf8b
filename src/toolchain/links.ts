// Version 0.1 of `kiln run` put folders of links in front of a build's compilers, and build folders, shells and images
// still name them. Each stands for the parent of one folder of compilers:
//
//   ID/kiln-links/nvcc     on PATH; a link to a script that runs Kiln on the real program of that name
//   ID/bin/nvcc            the same, among links to the toolkit's other programs
//   ID/include, ID/lib64   links to the toolkit's own
//   ID/.kiln/folder        a link to the real folder of compilers
//
// The server puts the real paths back into every command, so that none of these reaches a key or an output.
import fs from 'node:fs';
import path from 'node:path';
import { homeStore } from '../base/config.ts';
import { type Environment, statOf } from '../base/files.ts';
import { escapeRegExp } from '../base/patterns.ts';
import { dataFolder, SHARED_DATA } from './catcher.ts';

const ON_PATH = 'kiln-links';
const FOLDER = 'compiler-links';

const linkHomes = (env: Environment, cwd: string): string[] =>
  [dataFolder(env, cwd), path.resolve(homeStore(env, cwd)), `${SHARED_DATA}/kiln`].map((home) => `${home}/${FOLDER}`);

/** Gives a function that puts the real folders in the place of any links in a text. */
export function linkResolver(env: Environment, cwd: string): (text: string) => string {
  let links: RegExp | undefined;
  return (text) => {
    if (!text.includes(FOLDER)) return text;
    const homes = linkHomes(env, cwd);
    links ??= new RegExp(`((?:${homes.map(escapeRegExp).join('|')})/[0-9a-f]{12})(/${ON_PATH})?`, 'g');
    return text.replace(links, (whole, root: string, onPath: string | undefined) => {
      if (!statOf(`${root}/.kiln/folder`, false)) return whole;
      const real = fs.readlinkSync(`${root}/.kiln/folder`);
      return onPath ? real : path.dirname(real);
    });
  };
}

/** The environment that the build would have had without the links. */
export function withoutLinks(env: Environment, cwd: string): Environment {
  const resolve = linkResolver(env, cwd);
  const isLinks = (folder: string): boolean => folder.endsWith(`/${ON_PATH}`);
  const pathOf = (text: string): string =>
    text
      .split(':')
      .filter((folder) => !isLinks(folder))
      .join(':');
  const changed = Object.entries(env).filter(([, value]) => value?.includes(FOLDER));
  const restored = changed.map(([name, value = '']) => [name, resolve(name === 'PATH' ? pathOf(value) : value)]);
  return changed.length === 0 ? env : { ...env, ...Object.fromEntries(restored) };
}
