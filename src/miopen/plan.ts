// Which databases a build fills, and with which rows. Every mistake in the request shows here, before anything is written.
import path from 'node:path';
import { InputError } from '../base/errors.ts';
import { statOf } from '../base/files.ts';
import type { AmdTarget } from '../binary/amd-targets.ts';
import { databaseName, parseDevice, srameccSpellings, systemFolder, userFolder } from './device.ts';
import type { Installation } from './installation.ts';
import { deviceOfKey, type KernelList, type Row } from './row.ts';

export interface Destinations {
  arch: string[];
  /** One count for all architectures, or one for each. */
  cus?: number[] | undefined;
  /** A file, or a folder for files with MIOpen's names. */
  db?: string | undefined;
  system?: boolean | undefined;
}

export interface Planned {
  file: string;
  /** Other names under which MIOpen may look for the file, in the same folder. */
  aliases: string[];
  device: AmdTarget;
  rows: Row[];
}

function filesFor(wanted: Destinations, at: number, device: AmdTarget, installation: Installation) {
  const { arch, cus = [], db, system = false } = wanted;
  if (db !== undefined && !db.endsWith('/') && !statOf(db)?.isDirectory()) {
    if (arch.length === 1) return { file: path.resolve(db), aliases: [] };
    throw new InputError(`--db ${db} is one file, but each architecture needs its own; name a folder, ending in /`);
  }
  const units = cus.length === 1 ? cus[0] : cus.length === arch.length ? cus[at] : undefined;
  if (units === undefined) {
    throw new InputError("the file's name holds the GPU's compute units; give --cus N, or one N for each --arch");
  }
  const { release } = installation;
  const folder = db ?? (system ? systemFolder : userFolder)(installation, process.env);
  const named = (sramecc: string): string =>
    path.resolve(folder, databaseName(device, units, release, system, sramecc));
  const spellings = srameccSpellings(arch[at] ?? '', release);
  // A database that is already there under a name with sramecc shows which name this MIOpen uses.
  const spelling = spellings.find((one) => one && statOf(named(one), false)?.isFile()) ?? spellings[0];
  return { file: named(spelling), aliases: spellings.filter((one) => one !== spelling).map(named) };
}

/** A log's keys are for the GPU that it was made on: another GPU would be given other options. */
function rowsFor({ file, format, rows }: KernelList, { processor }: AmdTarget): Row[] {
  if (format === 'csv') return rows;
  const processorOf = (row: Row): string | undefined => (row.problem ? undefined : deviceOfKey(row.options)?.processor);
  const named = new Set(rows.flatMap((row) => processorOf(row) ?? []));
  if (named.size > 0 && !named.has(processor)) {
    throw new InputError(
      `${file} has keys for ${[...named].join(', ')} and none for ${processor}; change --arch, or make a log with MIOPEN_DEVICE_ARCH=${processor}`,
    );
  }
  return rows.filter((row) => (processorOf(row) ?? processor) === processor);
}

export function planBuild(list: KernelList, wanted: Destinations, installation: Installation): Planned[] {
  const planned = wanted.arch.map(parseDevice).map((device, at) => ({
    ...filesFor(wanted, at, device, installation),
    device,
    rows: rowsFor(list, device),
  }));
  const shared = planned.find(({ file }, at) => planned.findIndex((other) => other.file === file) !== at);
  if (shared) throw new InputError(`two of ${wanted.arch.join(', ')} share ${shared.file}; name only one of them`);
  const isFree = (alias: string): boolean => planned.every(({ file }) => file !== alias);
  return planned.map((plan) => ({ ...plan, aliases: plan.aliases.filter(isFree) }));
}
