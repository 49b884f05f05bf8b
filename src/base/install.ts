// Where this copy of Kiln is installed, and the small C programs that it compiles on first use.
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { homeStore } from './config.ts';
import { type Environment, listIfPresent, statOf, temporaryBeside } from './files.ts';
import { findProgram, searchPath } from './programs.ts';

declare const KILN_BUILD: { id: string; version: string } | undefined;

/** `id` is a digest of the sources, set by the bundler. A server with another id is replaced. */
export const BUILD = typeof KILN_BUILD === 'undefined' ? { id: 'source', version: '0.0.0' } : KILN_BUILD;

export const DIST = path.dirname(fileURLToPath(import.meta.url));

export type NativeProgram = 'client' | 'trace' | 'realpath' | 'relocate';

function* cCompilers(env: Environment): Generator<string> {
  yield* ['cc', 'gcc', 'clang', 'amdclang'];
  for (const folder of searchPath(env)) {
    yield* listIfPresent(folder).filter((name) => /^((gcc|clang)-\d+|.*-linux-gnu-gcc)$/.test(name));
  }
}

function compile(name: NativeProgram, target: string, env: Environment): boolean {
  const source = path.join(DIST, '../native', `${name}.c`);
  const temporary = temporaryBeside(target);
  for (const candidate of cCompilers(env)) {
    const compiler = findProgram(candidate, env, '/');
    if (!compiler) continue;
    // A static program starts sooner, and still runs when containers share the store.
    const isLibrary = name === 'realpath';
    for (const linking of isLibrary ? [['-shared', '-fPIC']] : [['-static'], []]) {
      const args = ['-O1', '-s', ...linking, `-DBUILD_ID="${BUILD.id}"`, source, '-o', temporary];
      spawnSync(compiler, args, { env: { PATH: env.PATH, KILN_DISABLE: '1' }, stdio: 'ignore', timeout: 60_000 });
      // Each program answers a call without arguments with status 125.
      if (isLibrary ? !statOf(temporary) : spawnSync(temporary, { stdio: 'ignore' }).status !== 125) continue;
      fs.renameSync(temporary, target);
      return true;
    }
  }
  fs.rmSync(temporary, { force: true });
  return false;
}

/** Where bin/kiln.sh looks for the client. */
export function nativePath(name: NativeProgram, env: Environment, cwd: string): string {
  return `${homeStore(env, cwd)}/native/${BUILD.id}-${process.arch}-${env.LOGNAME ?? ''}/${name}`;
}

/** Gives the path of each compiled program, from the first of the places that can hold it. */
export function nativeFinder(env: Environment, cwd: string, ...sparePrefixes: string[]): NativeFinder {
  return (name) =>
    [nativePath(name, env, cwd), ...sparePrefixes.map((prefix) => `${prefix}.${BUILD.id}.${name}`)].find((place) =>
      ensureNative(name, place, env),
    );
}

export type NativeFinder = (name: NativeProgram) => string | undefined;

const RETRY_MS = 600_000;

/** Makes sure that `target` holds the compiled program. A failed attempt is not repeated for a while. */
export function ensureNative(name: NativeProgram, target: string, env: Environment): boolean {
  if (statOf(target)?.uid === process.getuid?.()) return true;
  const failed = `${target}.failed`;
  if (Date.now() - (statOf(failed)?.mtimeMs ?? 0) < RETRY_MS) return false;
  try {
    fs.mkdirSync(path.dirname(target), { recursive: true });
    if (compile(name, target, env)) return true;
    fs.writeFileSync(failed, '');
  } catch {
    // A store that cannot be written has no place for it.
  }
  return false;
}
