// The variables of ccache and sccache that count when Kiln is called by their name.
import path from 'node:path';
import { type Environment, isInside } from './files.ts';
import { CALLED_AS, type Settings } from './settings.ts';

/**
 * To ccache a variable is true even when it is empty, and 0, false, disable and no are errors. Images that were made
 * with version 0.1 of `kiln env` have the value `kiln`, which turns off only the real cache.
 */
export const isCcacheTrue = (value: string | undefined): boolean =>
  value !== undefined && !/^(0|false|disable|no|kiln)$/i.test(value);

const absoluteFolders = (list = ''): string[] => list.split(':').filter(path.isAbsolute);

/** Below this folder ccache makes a command's paths relative to the working folder. */
export const ccacheBaseFolders = (env: Environment): string[] =>
  env[CALLED_AS] === 'ccache' ? absoluteFolders(env.CCACHE_BASEDIR) : [];

export function settingsOfOtherCache(env: Environment, cwd: string): Partial<Settings> {
  const isOn = (name: string): boolean => isCcacheTrue(env[`CCACHE_${name}`]) && env[`CCACHE_NO${name}`] === undefined;
  const onlySet = (settings: Partial<Settings>): Partial<Settings> =>
    Object.fromEntries(Object.entries(settings).filter(([, value]) => value));
  if (env[CALLED_AS] === 'ccache') {
    const readonly = isOn('READONLY') || isOn('READONLY_DIRECT');
    return onlySet({ disable: isOn('DISABLE'), recache: isOn('RECACHE'), readonly });
  }
  if (env[CALLED_AS] !== 'sccache') return {};
  const bases = absoluteFolders(env.SCCACHE_BASEDIRS).map((folder) => path.resolve(folder));
  return onlySet({
    disable: isCcacheTrue(env.SCCACHE_NO_CACHE),
    recache: env.SCCACHE_RECACHE !== undefined,
    readonly: env.SCCACHE_LOCAL_RW_MODE === 'READ_ONLY',
    base_dir: bases.sort((a, b) => b.length - a.length).find((folder) => isInside(folder, cwd)),
  });
}
