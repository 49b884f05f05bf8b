// Settings that are wrong, misspelt, or left on by mistake.
import { closest, distance } from 'fastest-levenshtein';
import { homeStore, loadSettings } from '../base/config.ts';
import type { Environment } from '../base/files.ts';
import { SETTINGS, variableOf } from '../base/settings.ts';
import { type DoctorFinding, type Examination, ok, warning } from './check.ts';

const COSTLY = [
  ['disable', 'every compile goes to the plain compiler'],
  ['recache', 'nothing is reused'],
  ['readonly', 'nothing new is stored'],
  ['verify', 'every hit is compiled again'],
] as const;

function loaded(env: Environment, cwd: string): Examination['settings'] | undefined {
  try {
    return loadSettings(env, cwd);
  } catch {
    return undefined;
  }
}

/**
 * Loads the settings without invalid variables and, if need be, without the files, so that the other checks still run.
 */
export function usableSettings(env: Environment, cwd: string): Examination['settings'] {
  const noFile = { XDG_CONFIG_HOME: '/dev/null' };
  const isValid = ([name, value]: [string, string | undefined]): boolean =>
    !name.startsWith('KILN_') || loaded({ ...noFile, [name]: value }, '/') !== undefined;
  const valid = Object.fromEntries(Object.entries(env).filter(isValid));
  return loaded(valid, cwd) ?? loadSettings({ ...valid, ...noFile, KILN_DIR: homeStore(env, cwd) }, '/');
}

export function checkSettings({ env, cwd }: Examination): DoctorFinding[] {
  const settings = loadSettings(env, cwd);
  const known = Object.keys(SETTINGS).map(variableOf);
  const misspelt = Object.keys(env)
    .filter((name) => name.startsWith('KILN_') && !known.includes(name))
    .map((name) => [name, closest(name, known)] as const)
    .filter(([name, meant]) => distance(name, meant) <= 2);
  const findings = [
    ...misspelt.map(([name, meant]) => warning(`${name} is not a setting`, `rename it to ${meant}`)),
    ...COSTLY.filter(([name]) => settings[name]).map(([name, effect]) =>
      warning(
        `${name} is on, so ${effect}`,
        `unless you mean that, unset ${variableOf(name)} or remove it from the file`,
      ),
    ),
  ];
  return findings.length > 0 ? findings : [ok('all are valid')];
}
