// Compiles the programs of programs.json. npm runs this file on install; scripts/build.mjs calls `buildNative`.
import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

const thisFile = fileURLToPath(import.meta.url);
const here = path.dirname(thisFile);
const run = promisify(execFile);
const FLAGS = ['-O1', '-s', '-Wall', '-Wextra', '-D_GNU_SOURCE='];
const LIBRARY = /^(catch|realpath|replay|park.*)$/;

/** The ways to link a program, best first. A static one starts sooner. */
function linkings(name, libraryFlags) {
  if (!LIBRARY.test(name)) return [['-static'], []];
  const shared = [...libraryFlags, '-shared', '-fPIC'];
  if (name !== 'catch') return [[...shared, '-ldl']];
  // The catcher asks for no version of a symbol, so that it loads under any glibc. musl has no libdl.so.2.
  const bare = [...shared, '-ffreestanding', '-nostdlib', '-fvisibility=hidden'];
  return [[...bare, '-Wl,--no-as-needed', '-l:libdl.so.2'], bare];
}

async function compilersOnPath() {
  const namesIn = (folder) => fs.promises.readdir(folder).catch(() => []);
  const names = (await Promise.all((process.env.PATH ?? '').split(':').map(namesIn))).flat();
  const usual = ['cc', 'gcc', 'clang', 'amdclang'].filter((name) => names.includes(name));
  return new Set([...usual, ...names.filter((name) => /^((gcc|clang)-\d+|.*-linux-gnu-gcc)$/.test(name))]);
}

/** Gives what went wrong, if anything did. */
async function compile(compiler, args, program, ways) {
  const env = { PATH: process.env.PATH, TMPDIR: path.dirname(program), KILN_DISABLE: '1' };
  let failure;
  for (const linking of ways) {
    failure = await run(compiler, [...args, '-o', program, ...linking], { cwd: here, env }).then(
      () => undefined,
      (error) => `${compiler} failed: ${error.stderr || error.message}`,
    );
    if (!failure) break;
  }
  if (failure || LIBRARY.test(path.basename(program))) return failure;
  // Each program answers a call without arguments with 125.
  const { code } = await run(program).catch((error) => error);
  return code === 125 ? undefined : `what ${compiler} made does not run in ${path.dirname(program)} (${code})`;
}

/** Does nothing if `folder` is up to date. Gives what went wrong, which it also leaves in `folder` for `kiln doctor`. */
export async function buildNative(folder, { flags = [], libraryFlags = [] } = {}) {
  const files = fs.readdirSync(here, { recursive: true }).filter((file) => /\.(c|h|json|mjs)$/.test(file));
  const texts = files.sort().map((file) => fs.readFileSync(`${here}/${file}`, 'utf8'));
  const digest = createHash('sha256')
    .update(JSON.stringify([texts, flags, libraryFlags, process.arch]))
    .digest('hex');
  const programs = JSON.parse(fs.readFileSync(`${here}/programs.json`, 'utf8'));
  // A build farm's workers must be x86-64, and so must the machine that sends them this program.
  if (process.arch !== 'x64') delete programs.relocate;
  const stamp = `built-${digest}`;
  if ([stamp, ...Object.keys(programs)].every((name) => fs.existsSync(`${folder}/${name}`))) return undefined;
  let failure;
  for (const compiler of await compilersOnPath()) {
    fs.rmSync(folder, { recursive: true, force: true });
    fs.mkdirSync(folder, { recursive: true });
    const compiles = Object.entries(programs).map(([name, sources]) =>
      compile(compiler, [...FLAGS, ...flags, ...sources], `${folder}/${name}`, linkings(name, libraryFlags)),
    );
    const first = (await Promise.all(compiles)).find(Boolean);
    if (!first) return fs.writeFileSync(`${folder}/${stamp}`, '');
    failure ??= first;
  }
  failure ??= 'there was no C compiler on PATH';
  fs.rmSync(folder, { recursive: true, force: true });
  fs.mkdirSync(folder, { recursive: true });
  fs.writeFileSync(`${folder}/failure.txt`, failure);
  return failure;
}

// The install succeeds either way: without these programs, Kiln runs the plain compiler.
if (process.argv[1] === thisFile) {
  const failure = await buildNative(path.resolve(here, '../dist/native')).catch(String);
  if (failure) console.error(`kiln: nothing will be cached, since Kiln's C programs were not built: ${failure}`);
}
