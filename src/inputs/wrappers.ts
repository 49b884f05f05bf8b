// Tells the compilers' own programs in a trace from wrappers: scripts, and binaries such as mpicxx.
//
// The variables that a compiler reads are known, and are in every key (environment.ts). A wrapper may
// read any variable. So a result that a wrapper took part in holds either for the commands that the
// wrapper runs, if a dry run can show them (drivers/dry-run.ts), or for the whole environment.
import path from 'node:path';
import type { Started, Trace } from './trace.ts';

export const GCC_DRIVER = /^(.*-)?(gcc|g\+\+|cc|c\+\+)(-[\d.]+)?$/;
const DRIVER = /^((.*-)?(gcc|g\+\+|cc|c\+\+)|clang(\+\+)?|nvcc)(-[\d.]+)?$/;
const TOOL =
  /^(cc1(plus)?|collect2|lto1|lto-wrapper|(.*-)?(as|ld(\.\w+)?|ar|ranlib|objcopy|strip)|mold|lld|llvm(-[a-z-]+)?|clang-(offload-[a-z]+|linker-wrapper)|cudafe\+\+|cicc|ptxas|fatbinary|nvlink|__nvcc_device_query|(amdgpu|nvptx|offload)-arch)(-[\d.]+)?$/;
/** The tools that start others in the course of their work. */
const STARTS_TOOLS = /^(collect2|lto-wrapper|lto1|clang-linker-wrapper|(.*-)?ld(\.\w+)?|mold|(.*-)?gcc-ar)(-[\d.]+)?$/;

/** A plug-in is unknown code too, inside the compiler. */
const PLUG_IN = /^(-fplugin=|-fpass-plugin=|-load$)/;

const nameOf = ({ executable }: Started): string => path.basename(executable);

/** The processes that ran a program of some name. */
export const pidsOf = ({ programs }: Trace, name: RegExp): Set<number> =>
  new Set(programs.filter((program) => name.test(nameOf(program))).map(({ pid }) => pid));

/** Whether a program with a compiler's name starts `child` as that compiler would. If not, it is a wrapper. */
function startsAsCompiler(parent: Started, child: Started): boolean {
  const [name, childName] = [nameOf(parent), nameOf(child)];
  if (child.pid === parent.pid) return false;
  if (!DRIVER.test(name)) return STARTS_TOOLS.test(name) && name !== childName;
  if (name === 'nvcc') return childName !== 'nvcc';
  return !DRIVER.test(childName) || /^-cc1/.test(child.argv[1] ?? '');
}

export interface Delegation {
  /** Some program is not a compiler's own. */
  wrapped: boolean;
  /** A compiler started such a program, as nvcc does when its host compiler is a wrapper. */
  nested: boolean;
  /** The compilers' programs that no other compiler started. */
  compilers: Started[];
  /** The wrappers did nothing while or after the last compiler ran, so a dry run shows their whole effect. */
  onlyStarts: boolean;
}

export function delegationOf({ programs, accesses }: Trace): Delegation {
  const known = new Set(programs.filter((program) => DRIVER.test(nameOf(program)) || TOOL.test(nameOf(program))));
  for (const program of programs)
    if (program.parent && !startsAsCompiler(program.parent, program)) known.delete(program.parent);
  const belowCompiler = new Set<Started>();
  const wrappers = programs.filter((program) => {
    const { parent, argv } = program;
    if (parent && (known.has(parent) || belowCompiler.has(parent))) belowCompiler.add(program);
    // nvcc runs each of its steps through the shell.
    const isNvccShell = parent && known.has(parent) && nameOf(parent) === 'nvcc' && argv[0] === 'sh';
    return !known.has(program) && !isNvccShell;
  });
  const plugIns = programs.some(({ argv }) => argv.some((arg) => PLUG_IN.test(arg)));
  const compilers = [...known].filter((program) => !belowCompiler.has(program));
  const last = compilers.at(-1);
  const above = new Set<Started>();
  for (let program = last?.parent; program; program = program.parent) above.add(program);
  // Any other program that runs while the compiler does is a filter.
  const onlyStarts =
    last !== undefined &&
    accesses.length <= last.until &&
    programs.every(
      (other) => other === last || above.has(other) || belowCompiler.has(other) || other.until <= last.from,
    ) &&
    programs.slice(programs.indexOf(last) + 1).every((other) => belowCompiler.has(other));
  return {
    wrapped: wrappers.length > 0 || plugIns,
    nested: plugIns || wrappers.some((program) => belowCompiler.has(program)),
    compilers,
    onlyStarts,
  };
}
