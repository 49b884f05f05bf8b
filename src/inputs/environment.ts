// The variables that the compilers are known to read. A wrapper may read any other: see wrappers.ts.
import { digestOfRecord } from '../base/digest.ts';
import type { Environment } from '../base/files.ts';
import type { Roots } from '../base/roots.ts';
import { CALLED_AS, RUN_ID, SETTINGS, variableOf } from '../base/settings.ts';
import { SECRET_NAME } from '../store/remote/variables.ts';

/** Read by a driver, so their effect shows in its plan. */
const DRIVER =
  /^(NVCC_|HIP|HCC_|ROCM_|HSA_PATH$|DEVICE_LIB_PATH$|CUDA_(PATH|HOME)$|CCC_|PERL|(SYSTEM_)?INCLUDES$|LIBRARIES$|(CUDAFE|PTXAS|OCG|NVVM|NVLINK|NVASM)_FLAGS$|BASH_ENV$|ENV$)/;
/** Read by the programs that do the work. */
const TOOL =
  /^(NV_|NVVM(?!_FLAGS)|LIBNVVM|__NV|CICC|PTXAS(?!_FLAGS)|CUDAFE(?!_FLAGS)|EDG_|AMD_|(FORCE_)?CLANG_|CC_(PRINT|LOG)_|RC_DEBUG_|\w+OS(X)?_DEPLOYMENT_TARGET$|LLVM_|LLD_|OFFLOAD_BUNDLER_|COMPRESSED_BUNDLE_|GCC_(?!COLORS|URLS)|COMPILER_PATH$|LIBRARY_PATH$|CPATH$|\w+_INCLUDE_PATH$|LD_|GNUTARGET$|SDKROOT$|POSIXLY_CORRECT$|AS_)/;
/** Only builds read the two homes. */
const HARMLESS = /_VISIBLE_DEVICES$|^(CUDA|ROCM)_HOME$/;
const DISPLAY = /^(LANG|LANGUAGE|LC_\w+|TERM|COLORTERM|TERM_URLS|COLUMNS|NO_COLOR|CLICOLOR\w*|GCC_COLORS|GCC_URLS)$/;

function select(env: Environment, wanted: (name: string) => boolean): [string, string][] {
  return Object.keys(env)
    .filter(wanted)
    .sort()
    .map((name) => [name, env[name] ?? '']);
}

/** It counts only for a text that has a date, unless it is malformed, which clang refuses at once. */
export const EPOCH = 'SOURCE_DATE_EPOCH';

export function keyedVariables(env: Environment, roots: Roots, forDriver: boolean): string[] {
  const matters = (name: string): boolean =>
    name === EPOCH
      ? !/^\d{1,11}$/.test(env[name] ?? '')
      : (TOOL.test(name) || (forDriver && DRIVER.test(name))) && !HARMLESS.test(name);
  return select(env, matters).map(([name, value]) => `${name}=${roots.text.mask(value)}`);
}

/** Kiln's own settings, the variables that it replaces for every step, and those that a shell sets by itself. */
const NOT_THE_USERS = new Set([
  ...Object.keys(SETTINGS).map(variableOf),
  CALLED_AS,
  RUN_ID,
  'TMPDIR',
  '_',
  'SHLVL',
  'OLDPWD',
]);

/** Every variable, less the name of make's jobserver, which is new in each build. */
export function wholeEnvironment(env: Environment, roots: Roots): string {
  const variables = select(env, (name) => !NOT_THE_USERS.has(name)).map(([name, value]) => [
    name,
    roots.text.mask(/^M(AKE)?FLAGS$/.test(name) ? value.replace(/--jobserver-\S+/g, '') : value),
  ]);
  return digestOfRecord(variables);
}

/** What a step is given on another machine: the variables that matter, and those that its driver added to the user's. */
export function travellingVariables(env: Environment, usersOwn: Environment): Record<string, string> {
  const matters = (name: string): boolean =>
    TOOL.test(name) ||
    DRIVER.test(name) ||
    DISPLAY.test(name) ||
    /^(PATH|PWD|SOURCE_DATE_EPOCH|PYTHON(PATH|HOME))$/.test(name);
  const travels = (name: string): boolean => (matters(name) || env[name] !== usersOwn[name]) && !SECRET_NAME.test(name);
  return Object.fromEntries(select(env, travels));
}

/** Everything that decides how messages look. It counts only for a result that has messages. */
export function displayOf(env: Environment, columns: number | undefined): string {
  return digestOfRecord([columns, select(env, (name) => DISPLAY.test(name))]);
}
