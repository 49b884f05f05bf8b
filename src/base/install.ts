// Where this copy of Kiln is installed, and the small C programs that it compiles on first use.
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { homeStore } from './config.ts';
import { digestOf } from './digest.ts';
import { type Environment, listIfPresent, makeFolder, readIfPresent, statOf } from './files.ts';
import { findProgram, isProgram, searchPath } from './programs.ts';
import { makeStoreFolder } from './store-folder.ts';
import { temporaryIn } from './temporary.ts';

declare const KILN_BUILD: { id: string; version: string } | undefined;

/** `id` is a digest of the sources, set by the bundler. A server with another id is replaced. */
export const BUILD = typeof KILN_BUILD === 'undefined' ? { id: 'source', version: '0.0.0' } : KILN_BUILD;

export const DIST = path.dirname(fileURLToPath(import.meta.url));

/** An older Node would load Kiln, and fail in the middle of a compile. */
export function requireSupportedNode(): void {
  if (Number.parseInt(process.versions.node, 10) < 20)
    throw new Error(`${process.execPath} is Node ${process.versions.node}; put Node 20 or later on PATH`);
}

export type NativeProgram = 'client' | 'trace' | 'watch' | 'realpath' | 'park' | 'park-clang' | 'relocate' | 'catch';

function* cCompilers(env: Environment): Generator<string> {
  yield* ['cc', 'gcc', 'clang', 'amdclang'];
  for (const folder of searchPath(env)) {
    yield* listIfPresent(folder).filter((name) => /^((gcc|clang)-\d+|.*-linux-gnu-gcc)$/.test(name));
  }
}

/** Each program answers a call without arguments with status 125, unless its folder allows no execution. */
const answers = (program: string): boolean => spawnSync(program, { stdio: 'ignore' }).status === 125;

/** The catcher asks for no version of a symbol, so that it loads under any glibc. musl has no libdl.so.2. */
function waysToLinkLibrary(name: NativeProgram): string[][] {
  if (name !== 'catch') return [['-shared', '-fPIC', '-ldl']];
  const bare = ['-shared', '-fPIC', '-ffreestanding', '-nostdlib'];
  return [[...bare, '-Wl,--no-as-needed', '-l:libdl.so.2'], bare];
}

/** Everything is written in `folder`, so that removing it leaves nothing of a compiler that is still running. */
function compile(name: NativeProgram, folder: string, env: Environment): string | undefined {
  const table: Record<NativeProgram, string[]> = JSON.parse(fs.readFileSync(`${DIST}/../native/programs.json`, 'utf8'));
  const sources = table[name].map((file) => path.join(DIST, '../native', file));
  const program = `${folder}/${name}`;
  const isLibrary = name === 'realpath' || name === 'catch' || name.startsWith('park');
  // The wheel and the tarball hold the programs ready-made.
  const prebuilt = readIfPresent(path.join(DIST, '../runtime', name));
  if (prebuilt) {
    fs.writeFileSync(program, prebuilt, { mode: 0o777 });
    return isLibrary || answers(program) ? program : undefined;
  }
  const own = { PATH: env.PATH, TMPDIR: folder, KILN_DISABLE: '1' };
  for (const candidate of cCompilers(env)) {
    const compiler = findProgram(candidate, env, '/');
    if (!compiler) continue;
    // A static program starts sooner, and still runs when containers share the store.
    for (const linking of isLibrary ? waysToLinkLibrary(name) : [['-static'], []]) {
      const args = ['-O1', '-s', `-DBUILD_ID="${BUILD.id}"`, '-D_GNU_SOURCE=', ...sources, '-o', program, ...linking];
      if (!statOf(folder)) throw new Error('the store has been removed');
      if (spawnSync(compiler, args, { env: own, stdio: 'ignore', timeout: 60_000 }).status !== 0) continue;
      if (isLibrary || answers(program)) return program;
    }
  }
  return undefined;
}

/** Where bin/kiln.sh looks for the client. */
export function nativePath(name: NativeProgram, env: Environment, cwd: string): string {
  return `${homeStore(env, cwd)}/native/${BUILD.id}-${process.arch}-${env.LOGNAME ?? ''}/${name}`;
}

/** Gives the path of each compiled program: in the store, or else in a temporary folder inside `spare`. */
export function nativeFinder(env: Environment, cwd: string, spare?: string): NativeFinder {
  let folder: string | undefined;
  return (name) => {
    const inStore = nativePath(name, env, cwd);
    if (folder && isIntact(`${folder}/${name}`)) return `${folder}/${name}`;
    if (ensureNative(name, inStore, env, homeStore(env, cwd))) return inStore;
    if (spare === undefined) return undefined;
    if (!folder || !statOf(folder)) folder = temporaryIn(spare, `kiln-programs-${process.pid}-${Date.now()}`);
    return ensureNative(name, `${folder}/${name}`, env) ? `${folder}/${name}` : undefined;
  };
}

export type NativeFinder = (name: NativeProgram) => string | undefined;

const RETRY_MS = 600_000;
const ROOM_TO_COMPILE = 2 << 20;
/**
 * Fixed modification times, in seconds, of a program and its digest file. bin/kiln.sh compares them to see, without
 * hashing, that the program was neither modified nor touched together with its digest.
 */
const FIXED_TIMES = { '': 0, '.sha256': 1_000_000_000 };
const checked = new Map<string, string>();

/** Whether the program is this user's own and matches the digest beside it. One that does not match is removed. */
function isIntact(program: string): boolean {
  const files = [program, `${program}.sha256`];
  const stats = files.map((file) => statOf(file));
  if (stats.some((one) => one?.uid !== process.getuid?.()) || !isProgram(stats[0])) return false;
  const version = stats.map((one) => `${one?.ino} ${one?.ctimeMs}`).join();
  if (checked.get(program) === version) return true;
  const [content, digest] = files.map(readIfPresent);
  if (!content || !digest) return false;
  if (digestOf(content) === String(digest)) {
    checked.set(program, version);
    return true;
  }
  try {
    fs.unlinkSync(program);
  } catch {
    // The store is read-only, or another process got there first.
  }
  return false;
}

/** Sets `FIXED_TIMES`, which copying the store loses. Only the client needs them: it runs without a digest check. */
function fixTimes(program: string): void {
  try {
    for (const [ending, time] of Object.entries(FIXED_TIMES)) {
      if (statOf(program + ending)?.mtimeMs !== time * 1000) fs.utimesSync(program + ending, time, time);
    }
  } catch {
    // The store is read-only, so bin/kiln.sh falls back to the Node client.
  }
}

function install(name: NativeProgram, target: string, env: Environment): boolean {
  const folder = temporaryIn(path.dirname(target));
  try {
    makeFolder(folder);
    const { bavail, bsize, blocks } = fs.statfsSync(folder);
    if (blocks > 0 && bavail * bsize < ROOM_TO_COMPILE) return false;
    const program = compile(name, folder, env);
    if (!program) {
      fs.writeFileSync(`${target}.failed`, '');
      return false;
    }
    fs.writeFileSync(`${program}.sha256`, digestOf(fs.readFileSync(program)));
    fixTimes(program);
    for (const ending of ['.sha256', '']) fs.renameSync(program + ending, target + ending);
    return true;
  } finally {
    fs.rmSync(folder, { recursive: true, force: true, maxRetries: 2 });
  }
}

/** Makes sure that `target` holds the compiled program. A failed attempt is not repeated for a while. */
function ensureNative(name: NativeProgram, target: string, env: Environment, store?: string): boolean {
  if (isIntact(target)) {
    if (name === 'client') fixTimes(target);
    return true;
  }
  // Leave another user's recent program alone, or two users with one LOGNAME would replace it at every call.
  const present = statOf(target);
  const others = present?.uid === process.getuid?.() ? undefined : present?.ctimeMs;
  const recent = (time = 0): boolean => Math.abs(Date.now() - time) < RETRY_MS;
  if (recent(others) || recent(statOf(`${target}.failed`)?.ctimeMs)) return false;
  try {
    if (store) makeStoreFolder(store);
    return install(name, target, env);
  } catch {
    // The store is not writable.
    return false;
  }
}
