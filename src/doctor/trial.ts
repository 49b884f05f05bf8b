// Runs a real miss and hit with each compiler, through the shipped command. The trials use a temporary store and server
// and no shared cache, so they leave the user's untouched.
import fs from 'node:fs';
import path from 'node:path';
import { type Environment, readIfPresent } from '../base/files.ts';
import { DIST } from '../base/install.ts';
import { runProgram } from '../base/run.ts';
import { sampleFor } from '../compile/fingerprint.ts';
import type { OptimisationOff } from '../record/format.ts';
import { type DoctorFinding, type Examination, failed, ok, warning } from './check.ts';
import type { CompilerCandidate } from './compilers.ts';

export const KILN = `${DIST}/kiln`;
const TIMEOUT_MS = 120_000;

interface Ran {
  /** What went wrong, if anything did. */
  problem: string | undefined;
  stdout: string;
  ms: number;
}

export type Run = (argv: string[], extra?: Environment) => Promise<Ran>;

async function runIn(argv: string[], cwd: string, env: Environment, interrupt?: AbortSignal): Promise<Ran> {
  const startedAt = performance.now();
  const deadline = AbortSignal.timeout(TIMEOUT_MS);
  const signal = AbortSignal.any([deadline, ...(interrupt ? [interrupt] : [])]);
  const { status, error, printed } = await runProgram(argv, { cwd, env, signal });
  const lines = String(printed('stderr')).split('\n');
  const said = (lines.find((line) => /error|fatal/i.test(line)) ?? lines.find((line) => line.trim()))
    ?.trim()
    .slice(0, 300);
  const problem = deadline.aborted ? 'it did not finish in 2 minutes' : (said ?? `status ${error?.code ?? status}`);
  const ms = performance.now() - startedAt;
  return { problem: status === 0 ? undefined : problem, stdout: String(printed('stdout')), ms };
}

function isolated({ env, scratch }: Examination): Environment {
  const store = `${scratch}/store`;
  fs.rmSync(store, { recursive: true, force: true });
  fs.mkdirSync(store);
  // An empty kiln.toml stops the upward search for a project's settings.
  fs.writeFileSync(`${scratch}/kiln.toml`, '');
  const inherited = Object.entries(env).filter(([name]) => !/^(KILN_|MAKEFLAGS$|NODE_EXTRA_CA_CERTS$)/.test(name));
  return {
    ...Object.fromEntries(inherited),
    PWD: scratch,
    XDG_CONFIG_HOME: scratch,
    KILN_DIR: store,
    KILN_REMOTE: 'none',
    KILN_IDLE_TIMEOUT: '1m',
    CCACHE_DISABLE: '1',
  };
}

function sampleOf({ file, language }: CompilerCandidate): ReturnType<typeof sampleFor> {
  // Only a build tells plain clang where ROCm or CUDA is, so the sample must compile without either.
  if (language === 'C++' || /nvcc|hipcc/.test(path.basename(file))) return sampleFor(file, []);
  const sample = sampleFor(file, ['--offload-arch']);
  const target =
    language === 'HIP' ? ['--offload-arch=gfx906'] : ['-xcuda', '--offload-arch=sm_80', '--cuda-device-only', '-S'];
  return { ...sample, args: [...sample.args, '-nogpulib', ...target] };
}

/** Writes the sample source, and returns the command that compiles it to `sample.o`. */
export function writeSample(compiler: CompilerCandidate, scratch: string): string[] {
  const { file, text, args } = sampleOf(compiler);
  fs.writeFileSync(`${scratch}/${file}`, text);
  return [compiler.file, ...args, '-c', file, '-o', 'sample.o'];
}

/** What a toolchain's own headers and configuration turn off for every file. Empty if it has no C++20 library. */
async function optimisationsOff(command: string[], run: Run, scratch: string): Promise<string[]> {
  fs.writeFileSync(`${scratch}/library.h`, '#include <chrono>\n#include <iosfwd>\n#include <math.h>\n');
  await run([KILN, ...command, '-std=c++20', '-include', 'library.h'], { KILN_RECACHE: '1' });
  await run([KILN, 'stats', '--zero']);
  const { problem, stdout } = await run([KILN, 'why', '--last', '--json']);
  const off: OptimisationOff[] = problem ? [] : (JSON.parse(stdout).calls[0]?.optimisationsOff ?? []);
  return off.map(({ optimisation, reason }) => `no ${optimisation}: ${reason}`);
}

async function tryCompiler(compiler: CompilerCandidate, run: Run, scratch: string): Promise<DoctorFinding> {
  const name = `${compiler.file} (${compiler.language})`;
  if (compiler.untrusted)
    return warning(`${name} was not run, as it lies in the project`, 'if you trust it, name it with --compiler');
  const command = writeSample(compiler, scratch);
  const object = `${scratch}/sample.o`;
  const compile = async (launcher: string[], extra?: Environment): Promise<Ran & { output: Buffer | undefined }> => {
    fs.rmSync(object, { force: true });
    const ran = await run([...launcher, ...command], extra);
    return { ...ran, output: readIfPresent(object) };
  };
  const report = 'please report this, with the output of kiln toolchain';
  // Force a miss: this may be another name for a compiler that was just tried.
  const miss = await compile([KILN], { KILN_RECACHE: '1' });
  if (miss.problem) {
    const plain = await compile([], { KILN_DISABLE: '1' });
    await run([KILN, 'stats', '--zero']);
    if (!plain.problem) return failed(`${name} fails through Kiln only: ${miss.problem}`, report);
    if (compiler.language === 'HIP' && plain.problem.startsWith('nvcc'))
      return warning(
        `${name} calls nvcc here, and is not cached when it does`,
        'set HIP_PLATFORM=amd to build for AMD',
      );
    return warning(`${name} fails even without Kiln: ${plain.problem}`, 'repair it, if your builds use it');
  }
  const hit = await compile([KILN]);
  const verified = await compile([KILN], { KILN_VERIFY: '1' });
  const stats = JSON.parse((await run([KILN, 'stats', '--zero', '--json'])).stdout);
  const [reason] = Object.keys({ ...stats.bypasses, ...stats.notStored });
  if (reason) return failed(`${name} is not cached: ${reason}`, 'docs/launcher.md gives the cure for each reason');
  const problem = hit.problem ?? verified.problem;
  if (problem) return failed(`${name}: ${problem}`, report);
  if (stats.hits !== 2) {
    const cure = 'if it is a wrapper, see that it passes the same options and files each time';
    return failed(`${name}: the same compile again was no hit`, cure);
  }
  if (!hit.output || !miss.output?.equals(hit.output)) return failed(`${name}: the hit is not what was stored`, report);
  const times = `miss in ${Math.round(miss.ms)} ms, hit in ${Math.round(hit.ms)} ms`;
  const off = await optimisationsOff(command, run, scratch);
  return ok([`${name}: ${times}, same as the plain compiler`, ...off].join('; '));
}

/** Tries each compiler, with a fresh store and its server. */
export async function* trials(
  examination: Examination,
  compilers: CompilerCandidate[],
  attempt: (compiler: CompilerCandidate, run: Run) => Promise<DoctorFinding>,
): AsyncGenerator<DoctorFinding> {
  const { scratch, signal } = examination;
  const env = isolated(examination);
  try {
    // Start the server first, so that its start-up is not timed as part of the first miss.
    const { problem } = await runIn([KILN, 'server', 'start'], scratch, env);
    if (problem) throw new Error(`no compiler was tried: ${problem}`);
    const run: Run = (argv, extra) => runIn(argv, scratch, { ...env, ...extra }, signal);
    for (const compiler of compilers) yield await attempt(compiler, run);
  } finally {
    await runIn([KILN, 'server', 'stop'], scratch, env);
  }
}

export function checkCompilers(examination: Examination): DoctorFinding[] | AsyncGenerator<DoctorFinding> {
  const { compilers, scratch } = examination;
  if (compilers.length === 0)
    return [failed('no compiler was found', 'put nvcc or hipcc on PATH, or name one with --compiler')];
  return trials(examination, compilers, (compiler, run) => tryCompiler(compiler, run, scratch));
}
