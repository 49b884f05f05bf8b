// MIOpen's versions, and what each one expects.
import { InputError } from '../base/errors.ts';

export interface Release {
  major: number;
  minor: number;
  /** `major.minor.patch.tweak`, the name of the user's cache folder. Unknown if only a part of it is. */
  full?: string | undefined;
}

export function isAtLeast(release: Release, major: number, minor: number): boolean {
  return release.major > major || (release.major === major && release.minor >= minor);
}

export function parseRelease(text: string): Release {
  const [, major, minor, tweak] = /^(\d+)\.(\d+)(?:\.\d+(\.[^/\s]*)?)?$/.exec(text) ?? [];
  const release = { major: Number(major), minor: Number(minor), full: tweak === undefined ? undefined : text };
  if (release.major === 2 || release.major === 3) return release;
  throw new InputError(`"${text}" is not a version of MIOpen; give MIOpen's own, such as 2.9 or 3.2.0, not ROCm's`);
}

/** The first ROCm of each MIOpen, newest first. */
// biome-ignore format: a table
const BY_ROCM: [rocm: [number, number], miopen: string][] = [
  [[7, 13], '3.6'], [[7, 0], '3.5'], [[6, 4], '3.4'], [[6, 3], '3.3'], [[6, 2], '3.2'], [[6, 1], '3.1'],
  [[6, 0], '3.0'], [[5, 6], '2.20'], [[5, 4], '2.19'], [[5, 3], '2.18'], [[5, 2], '2.17'], [[5, 1], '2.16'],
  [[5, 0], '2.15'], [[4, 4], '2.14'], [[4, 3], '2.12'], [[4, 2], '2.11'], [[4, 1], '2.10'],
];

/** The MIOpen that was released with a HIP. Without a HIP either, the newest whose source was checked. */
export function releaseForHip(hip: Release | undefined): Release {
  return parseRelease(hip ? (BY_ROCM.find(([rocm]) => isAtLeast(hip, ...rocm))?.[1] ?? '2.9') : '3.3');
}
