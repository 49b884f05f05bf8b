// Where the catcher is kept, and how an environment names it. The catcher (native/catch/main.c) is the library that
// `kiln run` preloads into a build. Each installation of Kiln has one folder for it, which an upgrade does not rename:
//
//   catch-ID/kiln-catch.so         the library
//   catch-ID/kiln                  a link to the launcher; without its target, nothing is caught
//   catch-ID/kiln-dist, kiln-node  links to the launcher's folder, and to the Node that it is to use
//   catch-ID/x86_64, haswell, …    links to the folder itself, one for each name that the loader has for this processor
//   catch-ID/i686/kiln-catch.so    an empty library, and likewise for other processors
//
// LD_PRELOAD names catch-ID/${PLATFORM}/kiln-catch.so. glibc's loader fills the name in, so a 32-bit program finds a
// library that it can load, and does not complain. musl's loader finds no such file, and says nothing.
import path from 'node:path';
import type { Environment } from '../base/files.ts';

export const CATCHER = 'kiln-catch.so';

/** An image's catcher is kept here, since it may be run by another user than the one who built it. */
export const SHARED_DATA = '/usr/local/share';

/** Kiln's files here outlast the store. */
export const dataFolder = (env: Environment, cwd: string): string =>
  path.resolve(cwd, env.XDG_DATA_HOME || `${env.HOME ?? ''}/.local/share`, 'kiln');

export const isCatcherFile = (file: string): boolean => /\/catch-[0-9a-f]{12}(\/|$)/.test(file);

/** The environment that the build would have had without the catcher. */
export function withoutCatcher(env: Environment): NodeJS.ProcessEnv {
  const { LD_PRELOAD = '', ...rest } = env;
  if (!LD_PRELOAD.includes(`/${CATCHER}`)) return env;
  // Each entry keeps the separator before it.
  const others = `:${LD_PRELOAD}`.split(/(?=[: ])/).filter((entry) => !entry.endsWith(`/${CATCHER}`));
  const list = others.join('').slice(1);
  return list ? { ...rest, LD_PRELOAD: list } : rest;
}
