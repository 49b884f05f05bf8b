// The common mistakes in putting Kiln in front of a build's compilers.
import type { Build } from './builds.ts';
import { chainOf, type Language } from './calls.ts';
import { type Examination, type Finding, ok, warning } from './check.ts';

interface Traced {
  language: Language;
  caches: string[];
  found: boolean;
  command: string;
}

const list = (items: string[]): string => [...new Set(items)].join(' and ');
const languagesOf = (calls: Traced[]): string => list(calls.map(({ language }) => language));
const usesKiln = ({ caches }: Traced): boolean => caches.includes('kiln');
const isDevice = ({ language }: Traced): boolean => language !== 'C++';

function cureFor({ tool }: Build, calls: Traced[]): string {
  if (tool === 'Meson') return 'set up a new build folder with the lines for Meson below';
  if (tool !== 'CMake') return 'put kiln before the compiler, as in the lines below';
  const flags = calls.map(({ language }) => `-DCMAKE_${language.replace('++', 'XX')}_COMPILER_LAUNCHER=kiln`);
  return `run cmake again with ${[...new Set(flags)].join(' ')}`;
}

/** In the environment another cache counts even alone: it joins the chain as soon as Kiln is added. */
function otherCaches({ folder }: Build, calls: Traced[]): Finding[] {
  const chained = calls.filter((call) => usesKiln(call) && call.caches.length > 1);
  const rivals =
    chained.length > 0 || folder ? chained : calls.filter((call) => !usesKiln(call) && call.caches.length > 0);
  const [first] = rivals;
  if (!first) return [];
  const others = list(rivals.flatMap(({ caches }) => caches.filter((cache) => cache !== 'kiln')));
  return [
    warning(
      `${folder ?? 'the environment'}: ${others} is in the chain${usesKiln(first) ? ' with Kiln' : ''} for ${languagesOf(rivals)} (${first.command})`,
      `take ${others} out of the launcher, of wrapper scripts and of the links on PATH`,
    ),
  ];
}

/** Many ways to wrap a compiler leave no trace here, so only a half-done job counts against it. */
function inEnvironment(calls: Traced[], hasGpuCompiler: boolean): Finding[] {
  const wrapped = calls.filter(usesKiln);
  const [first] = wrapped;
  if (!first) return [];
  const hasKernels = hasGpuCompiler || calls.some((call) => isDevice(call) && call.found);
  if (wrapped.some(isDevice) || !hasKernels) return [ok(`the environment: ${languagesOf(wrapped)} through Kiln`)];
  return [
    warning(
      `the environment: only the host compiler is wrapped (${first.command}), so kernels are not cached`,
      'wrap nvcc or hipcc too, as in the lines below',
    ),
  ];
}

function inFolder(build: Build, calls: Traced[]): Finding[] {
  const { folder, unreadable } = build;
  if (unreadable) return [warning(`${folder} cannot be read (${unreadable})`, 'configure the build again')];
  if (calls.length === 0) return [ok(`${folder}: no compile was found in its files`)];
  const wrapped = calls.filter(usesKiln);
  const bare = calls.filter((call) => !usesKiln(call));
  const rivals = list(bare.flatMap(({ caches }) => caches));
  const instead = rivals ? `; it uses ${rivals}` : '';
  if (wrapped.length === 0) return [warning(`${folder} does not use Kiln${instead}`, cureFor(build, bare))];
  const kernels = bare.filter(isDevice);
  if (kernels.length === 0) return [ok(`${folder}: ${languagesOf(wrapped)} through Kiln`)];
  const what = wrapped.some(isDevice) ? 'some kernels bypass Kiln' : 'only the host compiler is wrapped';
  return [warning(`${folder}: ${what}, so ${languagesOf(kernels)} is not cached${instead}`, cureFor(build, kernels))];
}

export function checkWrapping({ builds, compilers, env, cwd }: Examination): Finding[] {
  const hasGpuCompiler = compilers.some(({ language }) => language !== 'C++');
  return builds.flatMap((build) => {
    const calls = build.calls.map((call): Traced => {
      const { caches, compiler } = chainOf(call, env, build.folder ?? cwd);
      const named = call.programs.join(' ');
      const hidden = caches.filter((cache) => !named.includes(cache));
      return {
        ...call,
        caches,
        found: compiler !== undefined,
        command: hidden.length > 0 ? `${named}, which leads to ${list(hidden)}` : named,
      };
    });
    return [
      ...(build.folder === undefined ? inEnvironment(calls, hasGpuCompiler) : inFolder(build, calls)),
      ...otherCaches(build, calls),
    ];
  });
}
