// A manifest's `[vars]`. They are put into the targets before those are checked, so a value is held to its key's rules.
import * as v from 'valibot';
import { InputError } from '../base/errors.ts';
import type { Environment } from '../base/files.ts';
import { SETTINGS } from '../base/settings.ts';
import { SECRET_NAME } from '../store/remote/variables.ts';
import { type KeyPath, Mistake } from './mistake.ts';
import { VARS } from './schema.ts';
import { PLACEHOLDER } from './variants.ts';

type Scalar = string | number | boolean;
export type Values = Record<string, Scalar | Scalar[]>;

/** These hold credentials, or name a cache. */
const OF_CACHES = /^(KILN|S?CCACHE|AWS)_/i;
/** Through these a build's own Kiln finds its settings and its store. */
const FINDS_SETTINGS = /^(HOME|XDG_\w+|NODE_\w+)$/;
/** The keys that take a number or a boolean as it is. Any other gets it as text. */
const TAKES_SCALAR =
  /^(debug|rdc|xnack|delete_embedded|(matrix|defines)\..*|check\.(self_contained|no_exec_stack|max_\w+))$/;

/** A manifest comes with a checkout, and must not reach the user's secrets or caches. */
export function refuseName(name: string, keys: KeyPath, isSet: boolean): void {
  if (SECRET_NAME.test(name)) throw new Mistake(keys, "has a secret's name, which a manifest may not use; rename it");
  if (OF_CACHES.test(name) || (isSet && FINDS_SETTINGS.test(name)))
    throw new Mistake(keys, 'belongs to the user, since it leads to their caches or credentials; remove it');
}

/** Text takes the type of the default, where it can. */
function parseValue(text: string, fallback: Values[string]): Values[string] {
  const like = (word: string, example: Scalar | undefined): Scalar => {
    if (typeof example === 'boolean') return SETTINGS.disable.kind.parse(word, String) ?? word;
    return typeof example === 'number' && String(Number(word)) === word && Number.isFinite(Number(word))
      ? Number(word)
      : word;
  };
  if (!Array.isArray(fallback)) return like(text, fallback);
  return (text.match(/[^\s;]+/g) ?? []).map((word) => like(word, fallback[0]));
}

export interface Variables {
  values: Values;
  /** The text of those that the environment gave. */
  fromEnvironment: Record<string, string>;
}

/** `given` overrides the environment, in which an empty variable counts as unset. */
export function resolveVariables(declared: unknown, env: Environment, given: Readonly<Values>): Variables {
  const parsed = v.safeParse(VARS, declared ?? {}, { abortEarly: true });
  if (!parsed.success || Array.isArray(declared)) {
    const { path = [], message = 'a table', received = 'a list' } = parsed.issues?.[0] ?? {};
    throw new Mistake(['vars', ...path.map(({ key }) => String(key))], `expected ${message}, but found ${received}`);
  }
  const names = Object.keys(parsed.output);
  const unknown = Object.keys(given).find((name) => !names.includes(name));
  if (unknown !== undefined) {
    const cure = names.length > 0 ? `use one of ${names.join(', ')}` : 'declare it in a [vars] table';
    throw new InputError(`--set ${unknown} names no variable of the manifest; ${cure}`);
  }
  const variables: Variables = { values: {}, fromEnvironment: {} };
  for (const [name, fallback] of Object.entries(parsed.output)) {
    refuseName(name, ['vars', name], false);
    const isGiven = Object.hasOwn(given, name);
    const inherited = !isGiven && Object.hasOwn(env, name) ? env[name] || undefined : undefined;
    if (inherited) variables.fromEnvironment[name] = inherited;
    const value = isGiven ? given[name] : inherited;
    variables.values[name] = typeof value === 'string' ? parseValue(value, fallback) : (value ?? fallback);
  }
  return variables;
}

/** `data` is the manifest's `targets`, which may be of any shape. */
export function withVariables(data: unknown, values: Values, keys: KeyPath = ['targets']): unknown {
  const place = keys
    .slice(2)
    .filter((key) => typeof key === 'string')
    .join('.');
  const inMatrix = place.startsWith('matrix.');
  // The matrix's placeholders are filled in later, everywhere but in the matrix. A value must not be taken for one.
  const spell = (value: Scalar): string => (inMatrix ? String(value) : String(value).replace(PLACEHOLDER, '{$&}'));
  const lookUp = (name: string | undefined): Values[string] | undefined =>
    name !== undefined && Object.hasOwn(values, name) ? values[name] : undefined;
  const alone = (item: unknown): Values[string] | undefined =>
    typeof item === 'string' ? lookUp(/^\{(\w+)\}$/.exec(item)?.[1]) : undefined;
  const typed = (value: Scalar): Scalar =>
    typeof value !== 'string' && TAKES_SCALAR.test(place) ? value : spell(value);
  const within = (text: string): string =>
    text.replace(PLACEHOLDER, (whole, literal: string | undefined, name: string | undefined) => {
      if (literal) return inMatrix && alone(literal) !== undefined ? literal : whole;
      const value = lookUp(name);
      if (Array.isArray(value))
        throw new Mistake(keys, `${whole} is a list; make it an item of a list, as in ["${whole}"]`);
      return value === undefined ? whole : spell(value);
    });

  if (typeof data === 'string') {
    const value = alone(data);
    return value === undefined || Array.isArray(value) ? within(data) : typed(value);
  }
  if (Array.isArray(data)) {
    return data.flatMap((item, at) => {
      const value = alone(item);
      if (value === undefined) return [withVariables(item, values, [...keys, at])];
      return [value]
        .flat()
        .filter((one) => one !== '' || inMatrix)
        .map(typed);
    });
  }
  if (typeof data !== 'object' || data === null || data instanceof Date) return data;
  const entries = Object.entries(data).map(([key, item]) => {
    if (place === 'matrix' && lookUp(key) !== undefined)
      throw new Mistake([...keys, key], 'is in [vars] too; rename one of them');
    return [keys.length > 2 ? within(key) : key, withVariables(item, values, [...keys, key])];
  });
  return Object.fromEntries(entries);
}
