// Makes the catcher's folder, which toolchain/catcher.ts describes.
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { digestOfRecord } from '../base/digest.ts';
import { errorCode, errorMessage, InputError } from '../base/errors.ts';
import { type Environment, readIfPresent, statOf, temporaryBeside, writeAtomically } from '../base/files.ts';
import { DIST, nativeProgram, REBUILD_CURE, whyNativeIsMissing } from '../base/install.ts';
import { readProc } from '../base/processes.ts';
import { privateFolder } from '../base/temporary.ts';
import { CATCHER, dataFolder, withoutCatcher } from '../toolchain/catcher.ts';
import { emptyLibrary, type Processor } from './empty-library.ts';

/** By Node's name for each. `platforms` are the values that glibc's loader gives to `${PLATFORM}`. */
const PROCESSORS: Record<string, Processor & { platforms: string[] }> = {
  x64: { bits: 64, machine: 62, platforms: ['x86_64', 'haswell', 'xeon_phi'] },
  ia32: { bits: 32, machine: 3, platforms: ['i586', 'i686'] },
  arm64: { bits: 64, machine: 183, platforms: ['aarch64'] },
  arm: { bits: 32, machine: 40, flags: 0x05000000, platforms: ['v6l', 'v7l', 'v8l'] },
};

/** The loader splits LD_PRELOAD at the first two, expands the third, and has no way to quote them. */
const NOT_FOR_THE_LOADER = /[\s:$]/;

/** A build may be using the link, so it is replaced in one step. */
function link(target: string, file: string): void {
  if (statOf(file, false)?.isSymbolicLink() && fs.readlinkSync(file) === target) return;
  const temporary = temporaryBeside(file);
  fs.symlinkSync(target, temporary);
  fs.renameSync(temporary, file);
}

/** A process that has the old library loaded keeps it, since the new one is another file. */
function update(file: string, content: Buffer): void {
  if (!readIfPresent(file)?.equals(content)) writeAtomically(file, content);
}

/** Returns the entry for LD_PRELOAD. Throws if the library cannot be kept in `home`, or loaded from there. */
function installIn(home: string, library: Buffer): string {
  if (NOT_FOR_THE_LOADER.test(home)) throw new Error('LD_PRELOAD can hold no space, colon or dollar sign');
  const folder = `${home}/catch-${digestOfRecord([DIST, process.arch]).slice(0, 12)}`;
  update(`${folder}/${CATCHER}`, library);
  link(`${DIST}/kiln`, `${folder}/kiln`);
  link(DIST, `${folder}/kiln-dist`);
  link(process.execPath, `${folder}/kiln-node`);
  for (const [name, { platforms, ...processor }] of Object.entries(PROCESSORS)) {
    for (const platform of platforms) {
      if (name === process.arch) link('.', `${folder}/${platform}`);
      else update(`${folder}/${platform}/${CATCHER}`, emptyLibrary(processor));
    }
  }
  const entry = `${folder}/${readProc('self', 'maps').includes('/ld-musl-') ? '.' : `\${PLATFORM}`}/${CATCHER}`;
  // The folder may be mounted without execution.
  const { stderr } = spawnSync('/bin/sh', ['-c', ':'], { env: { LD_PRELOAD: entry }, encoding: 'utf8' });
  if (stderr) throw new Error(stderr.trim());
  return entry;
}

/**
 * Returns the entry for LD_PRELOAD. Unless it `mustLast`, as in an image, the catcher may go to the user's temporary
 * folder. It never goes to the store, which may be removed while a shell names it, or be written by other users.
 */
export function installCatcher(env: Environment, cwd: string, mustLast = false): string {
  const compiled = nativeProgram('catch');
  if (!compiled) throw new InputError(`${whyNativeIsMissing()}; ${REBUILD_CURE}`);
  const [library, home] = [fs.readFileSync(compiled), dataFolder(env, cwd)];
  let obstacle: string | undefined;
  for (const folder of mustLast ? [home] : [home, privateFolder()]) {
    try {
      return installIn(folder, library);
    } catch (error) {
      obstacle ??= errorCode(error) ?? errorMessage(error);
    }
  }
  throw new InputError(
    `the library that catches compilers cannot be kept in ${home} (${obstacle}); set XDG_DATA_HOME to another folder`,
  );
}

/** The variables that put Kiln in front of a build's compilers. The build's own libraries come first, as a sanitizer's must. */
export function catchingVariables(env: Environment, catcher: string): Record<string, string> {
  return { LD_PRELOAD: [withoutCatcher(env).LD_PRELOAD, catcher].filter(Boolean).join(':') };
}
