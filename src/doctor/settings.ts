// Settings that are wrong, misspelt, or left on by mistake.
import { closest, distance } from 'fastest-levenshtein';
import { homeStore, loadSettings } from '../base/config.ts';
import { attempt } from '../base/errors.ts';
import type { Environment } from '../base/files.ts';
import { SETTINGS, variableOf } from '../base/settings.ts';
import { type DoctorFinding, type Examination, ok, warning } from './check.ts';

const COSTLY = [
  ['disable', 'every compile goes to the plain compiler'],
  ['recache', 'nothing is reused'],
  ['readonly', 'nothing new is stored'],
  ['verify', 'every hit is compiled again'],
] as const;

/**
 * Loads the settings without invalid variables and, if need be, without the files, so that the other checks still run.
 */
export function usableSettings(env: Environment, cwd: string): Examination['settings'] {
  const noFile = { XDG_CONFIG_HOME: '/dev/null' };
  const isValid = ([name, value]: [string, string | undefined]): boolean =>
    !name.startsWith('KILN_') || attempt(() => loadSettings({ ...noFile, [name]: value }, '/')) !== undefined;
  const valid = Object.fromEntries(Object.entries(env).filter(isValid));
  const withFiles = attempt(() => loadSettings(valid, cwd));
  return withFiles ?? loadSettings({ ...valid, ...noFile, KILN_DIR: homeStore(env, cwd) }, '/');
}

export function checkSettings({ env, cwd }: Examination): DoctorFinding[] {
  const settings = loadSettings(env, cwd);
  const known = Object.keys(SETTINGS).map(variableOf);
  const findings: DoctorFinding[] = [];
  for (const name of Object.keys(env).filter((one) => one.startsWith('KILN_') && !known.includes(one))) {
    const meant = closest(name, known);
    if (distance(name, meant) <= 2) findings.push(warning(`${name} is not a setting`, `rename it to ${meant}`));
  }
  for (const [name, effect] of COSTLY) {
    const cure = `unless you mean that, unset ${variableOf(name)} or remove it from the file`;
    if (settings[name]) findings.push(warning(`${name} is on, so ${effect}`, cure));
  }
  return findings.length > 0 ? findings : [ok('all are valid')];
}
