// Calls by which a build learns about its compiler. They are no part of the build's work, so one that the plain
// compiler answers, or that fails, is not reported as a bypassed or failed compile.

import { statOf, under } from '../base/files.ts';
import type { Probe } from '../engine/types.ts';
import { parseOptions, valuesIn } from './option-table.ts';
import { likelySources } from './options.ts';

/** With these a compiler prints an answer and reads no source. */
const ASKS = /^(--?help.*|--version|-dump(machine|\w*version|specs)|--?print-.*|--?list-gpu-.*)$/;
/** These ask something only when the command names no input file. */
const ASKS_WITHOUT_INPUT =
  /^(-[vVhEQ]|--verbose|-q?version|-###|--?dryrun|-fsyntax-only|(-Wl,|-Xlinker=)(-v|-V|--version|--verbose|--help)|\/dev\/null)$/;
/** The folders and files of CMake's, Meson's and Autoconf's checks. */
const OF_A_CHECK =
  /(^|\/)(CMakeFiles\/(CMakeScratch|CMakeTmp|_CMakeLTOTest-\w+|Check(CUDA|HIP|CXX|C)|[^/]+\/CompilerId\w+)(\/|$)|cmTC_[0-9a-f]{5}(\.dir\/|$)|meson-private\/(sanity|tmp)|conftest\.(c|cc|cpp|cu)$)/;

export function probeIn(args: readonly string[], cwd: string): Probe | undefined {
  const parsed = parseOptions(args);
  const isInput = (name: string): boolean => name[0] === '@' || statOf(under(cwd, name))?.isFile() === true;
  const hasInput = (): boolean => likelySources(args).length > 0 || valuesIn(parsed, 'input').some(isInput);
  if (parsed.some(({ spelling }) => ASKS.test(spelling))) return 'question';
  if (args.some((arg) => ASKS_WITHOUT_INPUT.test(arg)) && !hasInput()) {
    // Standard input is a real source if an object is made from it.
    const [output = args.includes('-c') ? '-.o' : '/dev/null'] = valuesIn(parsed, 'output');
    if (!args.includes('-') || output === '/dev/null') return 'question';
  }
  return [cwd, ...args].some((word) => word[0] !== '-' && OF_A_CHECK.test(word)) ? 'check' : undefined;
}
