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

/** Below this folder ccache makes a command's paths relative to the working folder. */
export const ccacheBaseFolders = (env: Environment): string[] =>
  env[CALLED_AS] === 'ccache' ? (env.CCACHE_BASEDIR ?? '').split(':').filter(path.isAbsolute) : [];

export function settingsOfOtherCache(env: Environment, cwd: string): Partial<Settings> {
  const isOn = (name: string): boolean => isCcacheTrue(env[`CCACHE_${name}`]) && env[`CCACHE_NO${name}`] === undefined;
  const settings = {
    ccache: () => ({
      disable: isOn('DISABLE'),
      recache: isOn('RECACHE'),
      readonly: isOn('READONLY') || isOn('READONLY_DIRECT'),
    }),
    sccache: () => ({
      disable: isCcacheTrue(env.SCCACHE_NO_CACHE),
      recache: env.SCCACHE_RECACHE !== undefined,
      readonly: env.SCCACHE_LOCAL_RW_MODE === 'READ_ONLY',
      base_dir: (env.SCCACHE_BASEDIRS ?? '')
        .split(':')
        .filter(path.isAbsolute)
        .map((folder) => path.resolve(folder))
        .sort((a, b) => b.length - a.length)
        .find((folder) => isInside(folder, cwd)),
    }),
  };
  const name = env[CALLED_AS];
  if (name !== 'ccache' && name !== 'sccache') return {};
  return Object.fromEntries(Object.entries(settings[name]()).filter(([, value]) => value));
}
