// The common mistakes in putting Kiln in front of a build's compilers.
import { type Environment, statOf } from '../base/files.ts';
import { findProgram } from '../base/programs.ts';
import { wasDuringRun } from '../run/history.ts';
import type { ConfiguredBuild } from './builds.ts';
import { chainOf, type SourceLanguage } from './calls.ts';
import { type DoctorFinding, type Examination, ok, warning } from './check.ts';
import { cmakeLaunchers } from './setup.ts';

interface Traced {
  language: SourceLanguage;
  caches: string[];
  found: boolean;
  command: string;
}

const list = (items: string[]): string => [...new Set(items)].join(' and ');
const languagesOf = (calls: Traced[]): string => list(calls.map(({ language }) => language));
const usesKiln = ({ caches }: Traced): boolean => caches.includes('kiln');
const isDevice = ({ language }: Traced): boolean => language !== 'C++';

function cureFor({ tool }: ConfiguredBuild, calls: Traced[]): string {
  if (tool === 'Meson') return 'set up a new build folder with the lines for Meson below';
  if (tool !== 'CMake') return 'put kiln before the compiler, as in the lines below';
  return `run cmake again with ${cmakeLaunchers([...new Set(calls.filter(isDevice).map(({ language }) => language))])}`;
}

/**
 * Warns of other caches chained with Kiln. In the environment, also of one without Kiln: adding Kiln would chain them.
 */
function otherCaches(build: ConfiguredBuild, calls: Traced[]): DoctorFinding[] {
  const { folder, tool } = build;
  const chained = calls.filter((call) => usesKiln(call) && call.caches.length > 1);
  const rivals =
    chained.length > 0 || folder ? chained : calls.filter((call) => !usesKiln(call) && call.caches.length > 0);
  const [first] = rivals;
  if (!first) return [];
  const others = list(rivals.flatMap(({ caches }) => caches.filter((cache) => cache !== 'kiln')));
  const remove = `take ${others} out of the launcher, of wrapper scripts and of the links on PATH`;
  const addedByProject = tool === 'CMake' && first.caches[0] !== 'kiln';
  const turnOff = `if the project still adds ${others}, turn off its option for that, such as -DGGML_CCACHE=OFF`;
  const problem = `${others} is in the chain${usesKiln(first) ? ' with Kiln' : ''} for ${languagesOf(rivals)}`;
  const cure = addedByProject ? `${cureFor(build, rivals)}; ${turnOff}` : remove;
  return [warning(`${folder ?? 'the environment'}: ${problem} (${first.command})`, cure)];
}

/** PyTorch wraps $CXX only in the Ninja file that it writes, so no variable shows the chain. */
function addedByPyTorch(env: Environment, cwd: string): DoctorFinding[] {
  const cache = ['ccache', 'sccache'].find((name) => findProgram(name, env, cwd));
  if (!cache || !env.PYTORCH_NVCC || env.TORCH_NO_COMPILER_WRAPPER) return [];
  const { caches } = chainOf({ programs: [env.CXX ?? 'c++'] }, env, cwd);
  if (!caches.includes('kiln')) return [];
  const message = `the environment: PyTorch will put ${cache} in front of Kiln for C++, where it can return stale objects`;
  return [warning(message, 'export TORCH_NO_COMPILER_WRAPPER=1')];
}

/** Many ways to wrap a compiler do not show in the environment, so warn only if just the host compiler is wrapped. */
function inEnvironment(calls: Traced[], hasGpuCompiler: boolean): DoctorFinding[] {
  const wrapped = calls.filter(usesKiln);
  const [first] = wrapped;
  if (!first) return [];
  const hasKernels = hasGpuCompiler || calls.some((call) => isDevice(call) && call.found);
  if (wrapped.some(isDevice) || !hasKernels) return [ok(`the environment: ${languagesOf(wrapped)} through Kiln`)];
  const message = `the environment: only the host compiler is wrapped (${first.command}), so kernels are not cached`;
  return [warning(message, 'wrap nvcc or hipcc too, as in the lines below')];
}

function inFolder(build: ConfiguredBuild, calls: Traced[]): DoctorFinding[] {
  const { folder, unreadable } = build;
  if (unreadable) return [warning(`${folder} cannot be read (${unreadable})`, 'configure the build again')];
  if (calls.length === 0) return [ok(`${folder}: no compile was found in its files`)];
  const wrapped = calls.filter(usesKiln);
  const bare = calls.filter((call) => !usesKiln(call));
  const rivals = list(bare.flatMap(({ caches }) => caches));
  const instead = rivals ? `; it uses ${rivals}` : '';
  if (wrapped.length === 0)
    return [warning(`${folder} does not use Kiln${instead}`, `build it with kiln run, or ${cureFor(build, bare)}`)];
  const kernels = bare.filter(isDevice);
  if (kernels.length === 0) return [ok(`${folder}: ${languagesOf(wrapped)} through Kiln`)];
  const what = wrapped.some(isDevice) ? 'some kernels bypass Kiln' : 'only the host compiler is wrapped';
  return [warning(`${folder}: ${what}, so ${languagesOf(kernels)} is not cached${instead}`, cureFor(build, kernels))];
}

/** Configuring or building a folder changes at least one of these. */
const TOUCHED = ['CMakeCache.txt', 'CMakeFiles', 'build.ninja', '.ninja_log', 'compile_commands.json'];

/** Under `kiln run` and `kiln env` every compiler is caught and other caches step aside, whatever the build's files say. */
function isCaught({ folder }: ConfiguredBuild, { env, settings }: Examination): boolean {
  // native/catch/main.c sets this as it leaves the doctor's environment.
  if (env.KILN_CATCHING) return true;
  if (folder === undefined) return false;
  return wasDuringRun(settings.dir, Math.max(...TOUCHED.map((name) => statOf(`${folder}/${name}`)?.mtimeMs ?? 0)));
}

export function checkWrapping(examination: Examination): DoctorFinding[] {
  const { builds, compilers, env, cwd } = examination;
  const hasGpuCompiler = compilers.some(({ language }) => language !== 'C++');
  return builds.flatMap((build) => {
    const calls = build.calls.map((call): Traced => {
      const { caches, compiler } = chainOf(call, env, build.folder ?? cwd);
      const named = call.programs.join(' ');
      const hidden = caches.filter((cache) => !named.includes(cache));
      const command = hidden.length > 0 ? `${named}, which leads to ${list(hidden)}` : named;
      return { ...call, caches, found: compiler !== undefined, command };
    });
    const found = calls.filter((call) => call.found);
    if (found.length > 0 && isCaught(build, examination))
      return ok(`${build.folder ?? 'the environment'}: ${languagesOf(found)} through Kiln, with kiln run or kiln env`);
    if (build.folder !== undefined) return [...inFolder(build, calls), ...otherCaches(build, calls)];
    return [...inEnvironment(calls, hasGpuCompiler), ...otherCaches(build, calls), ...addedByPyTorch(env, cwd)];
  });
}
