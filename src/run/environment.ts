// The variables that put Kiln in front of a build's compilers, with no edit to the build.
import type { Environment } from '../base/files.ts';
import { withoutCatcher } from '../toolchain/catcher.ts';

/** The build's own libraries come first, as a sanitizer's must. */
export function catchingVariables(env: Environment, catcher: string): Record<string, string> {
  return { LD_PRELOAD: [withoutCatcher(env).LD_PRELOAD, catcher].filter(Boolean).join(':') };
}
