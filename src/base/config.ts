// Settings come from the environment, then the nearest kiln.toml, then the user's config.toml.
import fs from 'node:fs';
import path from 'node:path';
import { LRUCache } from 'lru-cache';
import { parse, TomlError } from 'smol-toml';
import { InputError } from './errors.ts';
import { ancestors, type Environment, statOf, under } from './files.ts';
import { MAX_FILE_BYTES, MAX_NESTING, refuseDeepValue, tooDeep } from './limits.ts';
import { memoized } from './memoize.ts';
import { settingsOfOtherCache } from './other-caches.ts';
import { SETTINGS, type SettingName, type Settings, variableOf } from './settings.ts';
import { decodeText } from './text.ts';

type Values = Partial<Record<SettingName, unknown>>;

const NAMES = Object.keys(SETTINGS) as SettingName[];
const VARIABLES = NAMES.map((name) => [name, variableOf(name)] as const);
const DEFAULTS: Values = Object.fromEntries(NAMES.map((name) => [name, SETTINGS[name].fallback]));
const parsedFiles = new LRUCache<string, Values>({ max: 64 });

/** The store that the environment alone names. bin/kiln.sh and native/client/main.c work it out the same way. */
export function homeStore(env: Environment, cwd: string): string {
  return under(cwd, env.KILN_DIR || `${env.XDG_CACHE_HOME || `${env.HOME ?? ''}/.cache`}/kiln`);
}

function parseValue(name: SettingName, text: string, folder: string, env: Environment, place: string): unknown {
  const { kind } = SETTINGS[name];
  const expandHome = (file: string): string => file.replace(/^~(?=\/)/, () => env.HOME ?? '~');
  const value = kind.parse(text, (file) => path.resolve(folder, expandHome(file)));
  if (value === undefined) throw new InputError(`${place} is "${text}"; use ${kind.expects}`);
  return value;
}

export function parseToml(file: string, text: string): Record<string, unknown> {
  try {
    return refuseDeepValue(file, parse(text, { maxDepth: MAX_NESTING }));
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    if (error.message.includes('excessively nested')) throw tooDeep(`${file}:${error.line}`);
    throw new InputError(
      `${file}:${error.line}:${error.column}: ${error.message.split('\n')[0]}; correct the TOML there`,
    );
  }
}

function parseFile(file: string, env: Environment, trusted: boolean): Values {
  const text = decodeText(fs.readFileSync(file));
  const lines = text.split('\n');
  const values: Values = {};
  for (const [key, value] of Object.entries(parseToml(file, text))) {
    if (key === 'targets' || key === 'vars') continue;
    const place = `${file}:${lines.findIndex((line) => line.replace(/^[\s"'[]+/, '').startsWith(key)) + 1}: ${key}`;
    const name = NAMES.find((known) => known === key);
    if (!name) throw new InputError(`${place} is not a setting; use one of ${NAMES.join(', ')}`);
    if (SETTINGS[name].personal && !trusted) {
      throw new InputError(
        `${place} cannot be set by a project; use ${variableOf(name)} or ~/.config/kiln/config.toml`,
      );
    }
    const single = typeof value === 'object' ? '' : String(value);
    const spelled = Array.isArray(value) ? value.join(SETTINGS[name].kind.separator ?? ':') : single;
    values[name] = parseValue(name, spelled, path.dirname(file), env, place);
  }
  return values;
}

function readFile(file: string, env: Environment, trusted: boolean): Values | undefined {
  const stats = statOf(file);
  if (!stats?.isFile()) return undefined;
  if (stats.size > MAX_FILE_BYTES) throw new InputError(`${file} is larger than 4 MiB; make it smaller`);
  const version = `${file}\0${stats.ino} ${stats.size} ${stats.ctimeMs}`;
  return memoized(parsedFiles, version, () => parseFile(file, env, trusted));
}

function projectValues(env: Environment, cwd: string): Values | undefined {
  for (const folder of ancestors(cwd)) {
    const values = readFile(under(folder, 'kiln.toml'), env, false);
    if (values) return values;
  }
  return undefined;
}

export function loadSettings(env: Environment, cwd: string): Settings & { dir: string } {
  const userFile = `${env.XDG_CONFIG_HOME || `${env.HOME ?? ''}/.config`}/kiln/config.toml`;
  const values = {
    ...DEFAULTS,
    ...readFile(userFile, env, true),
    ...projectValues(env, cwd),
    ...settingsOfOtherCache(env, cwd),
  };
  for (const [name, variable] of VARIABLES) {
    const text = env[variable];
    if (text) values[name] = parseValue(name, text, cwd, env, variable);
  }
  if (values.extra_files === DEFAULTS.extra_files) {
    const inherited = [env.SCCACHE_EXTRAFILES, env.CCACHE_EXTRAFILES].filter(Boolean).join(':');
    if (inherited) values.extra_files = parseValue('extra_files', inherited, cwd, env, 'SCCACHE_EXTRAFILES');
  }
  values.dir ??= homeStore(env, cwd);
  return values as Settings & { dir: string };
}
