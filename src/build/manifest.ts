// Reads a manifest, from TOML, JSON or an object, and checks its shape.
import fs from 'node:fs';
import path from 'node:path';
import * as v from 'valibot';
import { parseToml } from '../base/config.ts';
import { InputError } from '../base/errors.ts';
import { ancestors, statOf } from '../base/files.ts';
import { MAX_FILE_BYTES, refuseDeepJson, refuseDeepValue } from '../base/limits.ts';
import { SETTINGS } from '../base/settings.ts';
import { decodeText } from '../base/text.ts';
import type { BuildOptions } from './api.ts';
import { explainingMistakes, isLarge, type KeyPath, Mistake, type Origin, parseJson } from './mistake.ts';
import { type BuildManifest, type BuildTarget, CHECK, KEYS_OF_KIND, TARGET, TARGETS } from './schema.ts';
import { refuseName, resolveVariables, type Values, type Variables, withVariables } from './variables.ts';

const MAX_LINK_DEPTH = 256;

export interface Loaded {
  origin: Origin;
  targets: BuildManifest['targets'];
  /** The real path of the folder that the manifest's paths start at. */
  root: string;
  /** The variables that took their value from the environment. */
  fromEnvironment: Variables['fromEnvironment'];
}

async function readLimited(name: string, stream: AsyncIterable<Buffer>): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream) {
    size += chunk.length;
    if (size > MAX_FILE_BYTES)
      throw new InputError(`${name} is larger than 4 MiB; use globs or a matrix to shorten it`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

export function findManifest(cwd: string): string {
  for (const folder of ancestors(cwd)) {
    const file = ['kiln.toml', 'kiln.json'].map((name) => path.join(folder, name)).find((place) => statOf(place));
    if (file) return path.relative(cwd, file);
  }
  throw new InputError(`there is no kiln.toml in ${cwd} or above it; write one, or name a manifest with -f`);
}

type Unchecked = Pick<Loaded, 'origin' | 'root'> & { data: unknown };

async function read(given: BuildOptions['manifest'], cwd: string): Promise<Unchecked> {
  if (!statOf(cwd)?.isDirectory()) throw new InputError(`${cwd} is not a folder; name the project's folder`);
  const here = fs.realpathSync(cwd);
  if (typeof given === 'object') {
    const data = refuseDeepValue('manifest', given);
    return { origin: { name: 'manifest', format: 'object', text: '' }, data, root: here };
  }
  const named = given ?? findManifest(here);
  const piped = named === '-';
  const name = piped ? '<stdin>' : named;
  const file = path.resolve(here, named);
  const stats = piped ? undefined : statOf(file);
  if (!piped && (!stats || stats.isDirectory())) throw new InputError(`${name} is not a file; name a manifest with -f`);
  const small = stats?.isFile() && stats.size <= MAX_FILE_BYTES;
  const text = decodeText(
    small ? fs.readFileSync(file) : await readLimited(name, piped ? process.stdin : fs.createReadStream(file)),
  );
  const root = stats?.isFile() ? fs.realpathSync(path.dirname(file)) : here;
  // No TOML document starts with a brace.
  if (!/\.json$/i.test(name) && !/^\s*\{/.test(text)) {
    return { origin: { name, format: 'toml', text }, data: parseToml(name, text), root };
  }
  refuseDeepJson(name, text);
  const origin: Origin = { name, format: 'json', text };
  return { origin, data: await parseJson(origin), root };
}

function mistakeOf(issues: v.BaseIssue<unknown>[]): Mistake {
  const isUnknown = (issue: v.BaseIssue<unknown>): boolean => issue.expected === 'never';
  // A misspelt key is also a missing one, and the first tells more.
  const issue = issues.find(isUnknown) ?? (issues[0] as v.BaseIssue<unknown>);
  const keys = ['targets', ...(issue.path ?? []).map(({ key }) => key as string | number)];
  const last = String(keys.at(-1));
  if (isUnknown(issue)) {
    return new Mistake(keys, 'unknown key', [last, Object.keys((keys.length > 3 ? CHECK : TARGET).entries)]);
  }
  if (issue.input === undefined) return new Mistake(keys, `missing; set it to ${TARGET.entries.kind.message}`);
  const choices = issue.type === 'picklist' ? [...issue.message.matchAll(/"(.*?)"/g)].map(([, name = '']) => name) : [];
  const shown = typeof issue.input === 'string' ? JSON.stringify(issue.input.slice(0, 100)) : issue.received;
  return new Mistake(keys, `expected ${issue.message}, but found ${shown}`, [shown, choices]);
}

function checkKeys(keys: KeyPath, target: BuildTarget): void {
  const { kind } = target;
  for (const key of Object.keys(target) as (keyof BuildTarget)[]) {
    if (target[key] !== undefined && !KEYS_OF_KIND[kind].includes(key)) {
      throw new Mistake([...keys, key], `has no effect when kind is "${kind}"; remove it`);
    }
  }
  for (const name of Object.keys(target.env ?? {})) refuseName(name, [...keys, 'env', name], true);
  const missing = (key: string, example: string): Mistake =>
    new Mistake([...keys, key], `missing; add it, as in ${key} = ${example}`);
  if (kind === 'cmake') {
    if (!target.project) throw missing('project', '"."');
    if (Object.keys(target.outputs ?? {}).length === 0) throw missing('outputs', '{ app = "out/app" }');
    return;
  }
  if (!target.output) throw missing('output', '"out/name"');
  if (!target.sources?.length && !target.embed?.length) throw missing('sources', '["src/*.cu"]');
  if (kind === 'code-objects' && !target.archs?.length) throw missing('archs', '["gfx942"]');
}

/** Links to unknown targets, and circles, are reported when the build is planned. */
function checkLinkDepth(targets: BuildManifest['targets']): void {
  const depths = new Map<string, number>();
  const depthOf = (name: string, above: number): number => {
    let depth = depths.get(name) ?? 0;
    if (!depths.has(name) && above <= MAX_LINK_DEPTH) {
      depths.set(name, 0);
      for (const linked of targets[name]?.link ?? []) depth = Math.max(depth, 1 + depthOf(linked, above + 1));
      depths.set(name, depth);
    }
    if (above + depth <= MAX_LINK_DEPTH) return depth;
    throw new Mistake(
      ['targets', name],
      `is in a chain of more than ${MAX_LINK_DEPTH} links; link the targets directly`,
    );
  };
  for (const name of Object.keys(targets)) depthOf(name, 0);
}

/** The cache's settings may share kiln.toml; they are read and checked elsewhere. */
function targetsOf({ data, origin }: Unchecked, given: Values): Pick<Loaded, 'targets' | 'fromEnvironment'> {
  const table = (typeof data === 'object' ? (data ?? {}) : {}) as Record<string, unknown>;
  const isSettingsFile = path.basename(origin.name) === 'kiln.toml';
  const known = ['targets', 'vars', ...(isSettingsFile ? Object.keys(SETTINGS) : ['$schema'])];
  const unknown = Object.keys(table).find((key) => !known.includes(key));
  if (unknown !== undefined && Object.hasOwn(SETTINGS, unknown)) {
    throw new Mistake([unknown], 'is a setting of the cache; move it to kiln.toml or the environment');
  }
  if (unknown !== undefined) throw new Mistake([unknown], 'unknown key', [unknown, known]);
  if (Array.isArray(table.targets)) throw new Mistake(['targets'], 'is a list; name each target: [targets.NAME]');
  const { values, fromEnvironment } = resolveVariables(table.vars, process.env, given);
  const targets = table.vars ? withVariables(table.targets, values) : table.targets;
  const parsed = v.safeParse(TARGETS, targets ?? {}, { abortEarly: isLarge(origin) });
  if (!parsed.success) throw mistakeOf(parsed.issues);
  const entries = Object.entries(parsed.output);
  if (entries.length === 0) throw new Mistake([], 'has no targets; add a [targets.NAME] table');
  for (const [name, target] of entries) checkKeys(['targets', name], target);
  checkLinkDepth(parsed.output);
  return { targets: parsed.output, fromEnvironment };
}

/** `given` is a file, `-` for standard input, or the manifest itself. */
export async function loadManifest(given: BuildOptions['manifest'], cwd: string, vars: Values = {}): Promise<Loaded> {
  const unchecked = await read(given, cwd);
  const { origin, root } = unchecked;
  return explainingMistakes(origin, () => ({ origin, root, ...targetsOf(unchecked, vars) }));
}
