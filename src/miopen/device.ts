// A GPU as MIOpen names it, and the place of its database.
import fs from 'node:fs';
import os from 'node:os';
import { InputError } from '../base/errors.ts';
import { ancestors, type Environment, statOf } from '../base/files.ts';
import { type AmdTarget, hasFeature, parseAmdTarget } from '../binary/amd-targets.ts';
import type { Installation } from './installation.ts';
import { isAtLeast, type Release } from './release.ts';

const ALIASES: [names: RegExp, processor: string][] = [
  [/^(gfx80[024]|ellesmere|baffin|racerx|polaris1[01]|tonga|fiji)$/, 'gfx803'],
  [/^(gfx901|vega10)$/, 'gfx900'],
];

export function parseDevice(text: string): AmdTarget {
  const [name = '', ...features] = text.toLowerCase().split(':');
  const processor = ALIASES.find(([names]) => names.test(name))?.[1] ?? name;
  const known = (feature: string): boolean =>
    /^(xnack|sramecc)[+-]$/.test(feature) &&
    (feature.endsWith('-') || hasFeature(processor, feature.startsWith('x') ? 'xnack' : 'sramecc'));
  if (!/^gfx[0-9a-f]{3,4}$/.test(processor) || !features.every(known)) {
    throw new InputError(`--arch ${text} is not an AMD GPU; use a name such as gfx906 or gfx90a:xnack+`);
  }
  const { xnack } = parseAmdTarget([processor, ...features].join(':'));
  // MIOpen builds for either state of sramecc.
  return { processor, xnack: hasFeature(processor, 'xnack') ? xnack : undefined };
}

/** `sramecc` is the part of the name that tells that feature's state, if any does. */
export function databaseName(
  device: AmdTarget,
  computeUnits: number,
  release: Release,
  system: boolean,
  sramecc = '',
): string {
  const xnack = device.xnack === '+' && isAtLeast(release, 2, 10) ? '_xnack' : '';
  const units = computeUnits > 64 ? computeUnits.toString(16) : `_${computeUnits}`;
  return `${device.processor}${sramecc}${xnack}${units}.${system ? 'kdb' : 'ukdb'}`;
}

/**
 * The ways in which this MIOpen may write the sramecc state of `arch` in a file's name, likeliest first.
 * Until 3.4 it assumes each processor's usual state and writes nothing. During 3.5.1 it began to write `_nosramecc`
 * for a gfx906 or gfx908 that reports the feature off. Some development revisions since write `_sramecc` for other
 * processors that report it on. The version number does not tell these builds apart.
 */
export function srameccSpellings(arch: string, release: Release): [string, ...string[]] {
  const { processor, sramecc } = parseAmdTarget(arch.toLowerCase());
  const usuallyOn = processor === 'gfx906' || processor === 'gfx908';
  if (!isAtLeast(release, 3, 5) || sramecc !== (usuallyOn ? '-' : '+')) return [''];
  if (!usuallyOn) return ['', '_sramecc'];
  return isAtLeast(release, 3, 6) ? ['_nosramecc', ''] : ['', '_nosramecc'];
}

/** NFS, SMB, SMB2, CIFS, Coda, OCFS2, AFS, Lustre and Ceph, by the magic numbers of `statfs`. */
const NETWORKED = [0x6969, 0x517b, 0xfe534d42, 0xff534d42, 0x73757245, 0x7461636f, 0x5346414f, 0x0bd00bd0, 0x00c36400];

function isNetworked(folder: string): boolean {
  const existing = [...ancestors(folder)].find((above) => statOf(above)) ?? '/';
  return NETWORKED.includes(fs.statfsSync(existing).type >>> 0);
}

/** The folder in which this MIOpen looks for the user's database. */
export function userFolder({ release }: Installation, env: Environment, networked = isNetworked): string {
  const home = env.HOME && env.HOME !== '/' ? env.HOME : os.tmpdir();
  const versioned = (parent: string): string => {
    if (release.full !== undefined) return `${parent}/${release.full}`;
    throw new InputError(
      "cannot name MIOpen's cache folder without its whole version, from include/miopen/version.h; give --rocm DIR, --miopen-version MAJOR.MINOR.PATCH.TWEAK or --db FILE",
    );
  };
  // Which release after 3.3 began to add its version is not known. If it has run here, its folder shows it.
  const addsVersion = (parent: string): boolean =>
    isAtLeast(release, 3, 6) || (isAtLeast(release, 3, 4) && statOf(`${parent}/${release.full}`) !== undefined);
  const custom = env.MIOPEN_CUSTOM_CACHE_DIR?.replace(/^~(?=\/|$)/, () => home);
  if (custom) return addsVersion(custom) ? versioned(custom) : custom;
  const usual = versioned(`${home}/.cache/miopen`);
  if (!isAtLeast(release, 2, 20) || !networked(usual)) return usual;
  const temporary = `${os.tmpdir()}/.cache/miopen`;
  return addsVersion(temporary) ? versioned(temporary) : os.tmpdir();
}

export function systemFolder({ miopen }: Installation, env: Environment): string {
  if (env.MIOPEN_SYSTEM_DB_PATH) return env.MIOPEN_SYSTEM_DB_PATH;
  if (!miopen) throw new InputError('MIOpen is not installed here; give --rocm DIR or --db FILE for --system');
  const [flat, nested] = [`${miopen}/share/miopen/db`, `${miopen}/miopen/share/miopen/db`];
  return !statOf(flat) && statOf(nested) ? nested : flat;
}
