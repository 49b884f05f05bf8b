// Finds ROCm and MIOpen on this machine, from their headers. Nothing is run.
import path from 'node:path';
import { InputError } from '../base/errors.ts';
import { type Environment, readIfPresent, statOf } from '../base/files.ts';
import { parseRelease, type Release, releaseForHip } from './release.ts';

export interface InstallationOptions {
  rocm?: string | undefined;
  miopenVersion?: string | undefined;
}

export interface Installation {
  /** Where ROCm's parts are looked for, in order. */
  prefixes: string[];
  release: Release;
  /** The release was neither given nor found, and is a guess. */
  assumed: boolean;
  /** The prefix that holds MIOpen. */
  miopen: string | undefined;
  hip: (Release & { patch: number; prefix: string }) | undefined;
}

/** The first prefix with a header that defines the version. Older releases nest each part in its own folder. */
function findVersion(prefixes: string[], part: string, header: string) {
  for (const prefix of prefixes) {
    for (const folder of [prefix, `${prefix}/${part}`]) {
      const text = String(readIfPresent(`${folder}/include/${part}/${header}`) ?? '');
      const fields = ['MAJOR', 'MINOR', 'PATCH', 'TWEAK'].map((field) => {
        const definition = new RegExp(`^#define ${part.toUpperCase()}_VERSION_${field}\\b[ \\t]*(\\S*)`, 'm');
        return definition.exec(text)?.[1] ?? '';
      });
      if (fields.slice(0, 3).every((field) => /^\d+$/.test(field))) return { prefix, fields };
    }
  }
  return undefined;
}

export function findInstallation(
  { rocm, miopenVersion: version }: InstallationOptions,
  env: Environment,
): Installation {
  if (rocm !== undefined && !statOf(rocm)?.isDirectory()) {
    throw new InputError(`--rocm ${rocm} is not a folder; name ROCm's installation, such as /opt/rocm`);
  }
  const named = rocm ?? env.ROCM_PATH;
  // A named installation is never mixed with another ROCm. Distributions keep some parts in /usr.
  const prefixes = named ? [path.resolve(named), '/usr'] : ['/opt/rocm', '/usr/local', '/usr'];
  const miopen = findVersion(named ? prefixes.slice(0, 1) : prefixes, 'miopen', 'version.h');
  const found = findVersion(prefixes, 'hip', 'hip_version.h');
  const [major = 0, minor = 0, patch = 0] = found?.fields.map(Number) ?? [];
  const hip = found && { major, minor, patch, prefix: found.prefix };
  const installed = miopen?.fields.join('.');
  // `--miopen-version 2.9` beside an installed 2.9 still gets its folder name.
  const text = version === undefined || installed?.startsWith(`${version}.`) ? installed : version;
  const release = text === undefined ? releaseForHip(hip) : parseRelease(text);
  return { prefixes, release, assumed: text === undefined, miopen: miopen?.prefix, hip };
}
