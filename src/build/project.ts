// The loaded manifest and options that building, cleaning, watching and exporting all start from.
import path from 'node:path';
import { loadSettings } from '../base/config.ts';
import { InputError } from '../base/errors.ts';
import type { Environment } from '../base/files.ts';
import { allowedCores } from '../base/machine.ts';
import { usesFarm } from '../base/settings.ts';
import { shellWord } from '../base/text.ts';
import { withoutLinks } from '../toolchain/links.ts';
import type { BuildOptions } from './api.ts';
import { DEFAULT_FOLDER } from './folder.ts';
import { type Loaded, loadManifest } from './manifest.ts';
import type { PlanOptions } from './model.ts';

export interface Project extends Pick<PlanOptions, 'targets' | 'folder'> {
  loaded: Loaded;
  /** The environment of the tools. */
  env: Environment;
  /** `jobs` limits the steps that run locally at once. `underWay` limits all steps, and is larger with a build farm. */
  jobs: number;
  underWay: number;
  cache: boolean;
}

export function parseJobs(text: string, place: string): number {
  if (/^[1-9]\d{0,5}$/.test(text.trim())) return Number(text);
  throw new InputError(`${place} is "${text}"; use a whole number above 0`);
}

function jobsAskedFor({ jobs }: BuildOptions): number | undefined {
  if (jobs !== undefined) return parseJobs(String(jobs), 'jobs');
  const variable = ['NUM_BUILDERS', 'MAX_JOBS'].find((name) => process.env[name]);
  return variable ? parseJobs(process.env[variable] ?? '', variable) : undefined;
}

export async function openProject(options: BuildOptions): Promise<Project> {
  const { cwd = process.cwd(), buildDir, targets = [], timeoutMs } = options;
  if (timeoutMs !== undefined && !(timeoutMs > 0))
    throw new InputError(`timeoutMs is ${timeoutMs}; use a number above 0`);
  const loaded = await loadManifest(options.manifest, cwd, options.vars);
  const { root } = loaded;
  for (const [name, value] of Object.entries(loaded.fromEnvironment)) {
    const { Redactor } = await import('../record/redactor.ts');
    const message = `${new Redactor(process.env).text(`${name}=${shellWord(value)}`)}, from the environment`;
    options.onProgress?.({ type: 'note', message });
  }
  const asked = jobsAskedFor(options);
  // Where nvcc is installed too, hipcc would hand its work to it.
  const env: Record<string, string | undefined> = { ...withoutLinks(process.env, cwd), PWD: root, HIP_PLATFORM: 'amd' };
  if (asked) env.KILN_JOBS = String(asked);
  const folder = buildDir === undefined ? path.join(root, DEFAULT_FOLDER) : path.resolve(cwd, buildDir);
  const settings = loadSettings(env, root);
  // Commands name the project's files by relative paths already.
  if (settings.relative_paths) env.PWD = '/proc/self/cwd';
  const cache = options.cache !== false && !settings.disable;
  const jobs = settings.jobs ?? allowedCores();
  const underWay = cache && usesFarm(settings) ? Math.max(jobs, settings.executor_jobs) : jobs;
  return { loaded, targets, folder, env, jobs, underWay, cache };
}
