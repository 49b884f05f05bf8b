// Fills kernel databases from a list.
import fs from 'node:fs';
import path from 'node:path';
import { stopperAfter } from '../base/aborts.ts';
import { loadSettings } from '../base/config.ts';
import { errorCode, errorMessage, InputError } from '../base/errors.ts';
import { allowedCores } from '../base/machine.ts';
import { formatAmdTarget } from '../binary/amd-targets.ts';
import { BlobCodec } from './blob.ts';
import { readCodeObject } from './code-object.ts';
import { KernelCompiler } from './compiler.ts';
import { KernelDatabase, type RowKey } from './database.ts';
import { findInstallation, type InstallationOptions } from './installation.ts';
import { readList } from './list.ts';
import { cachedPacking } from './packing.ts';
import { type Destinations, type Planned, planBuild } from './plan.ts';
import { recipeFor, type Setup } from './recipe.ts';
import { deviceOfKey, keyOf, type Note, type Row, splitOptions } from './row.ts';
import { indexSources } from './sources.ts';
import { findToolchain } from './toolchain.ts';

export interface BuildOptions extends Destinations, InstallationOptions {
  kernels: string;
  replace?: boolean | undefined;
  compiler?: string | undefined;
  codeObjectVersion?: number | undefined;
}

interface Failure extends RowKey {
  /** In the list. */
  line: number;
  message: string;
}

export interface Filled {
  file: string;
  arch: string;
  stored: number;
  kept: number;
  /** Rows of a log that are for another GPU. */
  skipped: number;
  failed: Failure[];
}

interface BuildReport {
  miopenVersion: string;
  /** No MIOpen was found or named. */
  versionAssumed: boolean;
  notes: Note[];
  databases: Filled[];
}

export interface Progress {
  signal: AbortSignal;
  onFailure(failure: Failure): void;
  onRow(done: number, total: number): void;
}

/** Rows in hand for each job: enough for the scheduler to start long kernels first, and few enough for flat memory. */
const ROWS_PER_JOB = 8;
const MAX_ROWS_IN_HAND = 512;
/** So that a header that breaks every row does not fill the memory with messages. */
const MAX_MESSAGE = 2000;

async function makeCode(setup: Setup, compiler: KernelCompiler, row: Row, { device }: Planned): Promise<Buffer> {
  if (row.problem) throw new Error(row.problem);
  const keyed = deviceOfKey(row.options);
  const target = { ...device, xnack: keyed?.xnack ?? device.xnack };
  const recipe = recipeFor(setup, row.kernel, splitOptions(row.options), target);
  const code = await compiler.compile(recipe);
  // A bad row makes MIOpen throw where a missing one only makes it compile.
  const { elf, version } = await readCodeObject(code, [{ processor: device.processor }]);
  if (version !== recipe.codeObjectVersion) {
    throw new Error(
      `${recipe.argv[0]} made a V${version} code object, not V${recipe.codeObjectVersion}; give another --compiler`,
    );
  }
  return recipe.unbundle ? elf : code;
}

/** A name that is taken is left alone. */
function linkAliases({ file, aliases }: Planned): void {
  for (const alias of aliases) {
    try {
      fs.symlinkSync(path.basename(file), alias);
    } catch (error) {
      if (errorCode(error) === 'EEXIST') continue;
      throw new InputError(`cannot make the link ${alias} (${errorCode(error)}); name one file with --db FILE`);
    }
  }
}

export async function buildDatabases(
  listFile: string,
  options: BuildOptions,
  progress: Progress,
): Promise<BuildReport> {
  const { env } = process;
  const settings = loadSettings(env, process.cwd());
  const installation = findInstallation(options, env);
  const list = await readList(listFile);
  const plans = planBuild(list, options, installation);
  const sources = indexSources(options.kernels);
  const toolchain = findToolchain(installation, options.compiler, env);
  const setup = { installation, toolchain, sources, codeObjectVersion: options.codeObjectVersion };
  const jobs = settings.jobs ?? allowedCores();
  const stopper = stopperAfter(progress.signal);
  const { signal } = stopper;
  signal.throwIfAborted();
  const compiler = new KernelCompiler(sources.folder, jobs, !settings.disable, signal);

  const open = plans.map((plan) => {
    const database = new KernelDatabase(plan.file, options.replace ? 'replace' : 'keep');
    if (options.system) database.useRollbackJournal();
    linkAliases(plan);
    const skipped = list.rows.length - plan.rows.length;
    const arch = formatAmdTarget(plan.device);
    const filled: Filled = { file: plan.file, arch, stored: 0, kept: 0, skipped, failed: [] };
    return { plan, database, filled };
  });
  const work = open.flatMap((destination) => destination.plan.rows.map((row) => ({ destination, row })));
  const queue = work.values();
  const codec = new BlobCodec();
  const pack = cachedPacking(codec, settings);
  let done = 0;
  const fill = async ({ plan, database, filled }: (typeof open)[number], row: Row): Promise<void> => {
    const key = keyOf(row, list.format, plan.device.processor);
    if (!options.replace && database.has(key)) return void filled.kept++;
    const packed = makeCode(setup, compiler, row, plan).then(pack);
    const blob = await packed.catch((error) => {
      signal.throwIfAborted();
      const failure = { line: row.line, ...key, message: structuredClone(errorMessage(error).slice(0, MAX_MESSAGE)) };
      filled.failed.push(failure);
      progress.onFailure(failure);
    });
    if (!blob) return;
    database.add(key, blob);
    filled.stored += 1;
  };
  const lane = async (): Promise<void> => {
    for (const { destination, row } of queue) {
      signal.throwIfAborted();
      await fill(destination, row);
      progress.onRow(++done, work.length);
    }
  };
  const lanes = Math.min(jobs * ROWS_PER_JOB, MAX_ROWS_IN_HAND);
  await Promise.all(Array.from({ length: lanes }, () => lane().catch((error) => stopper.abort(error))));
  await codec.close();
  for (const { database, filled } of open) {
    database.close();
    filled.failed.sort((a, b) => a.line - b.line);
  }
  signal.throwIfAborted();
  const { release, assumed } = installation;
  return {
    miopenVersion: release.full ?? `${release.major}.${release.minor}`,
    versionAssumed: assumed,
    notes: list.notes,
    databases: open.map(({ filled }) => filled),
  };
}
