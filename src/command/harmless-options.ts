// The options under which Kiln's shortcuts are known to be exact (docs/reuse.md has the arguments).
// None of them lets a line number, a comment or a path reach the output, or records the command line.
// An option that is not listed costs reuse and nothing else, so add one only after checking that.
import { anyOf } from '../base/patterns.ts';
import { hidesPaths, seesPositions } from './options.ts';

/** What a list of options lets the output see besides tokens. Each field names an option that does so, as a reason. */
export interface Exposure {
  /** The output holds line numbers and paths, as text that a search finds. */
  debug?: string;
  /** The output may hold anything, in any encoding. */
  unknown?: string;
}

const unlisted = (option: string): Exposure => ({ unknown: `the option ${option} is not known to be harmless` });
const ofDebug = (option: string): Exposure => ({ debug: `${option} writes line numbers into the output` });

/** Why the output may depend on more than tokens, if it may. */
export const seesMoreThanTokens = ({ unknown, debug }: Exposure): string | undefined => unknown ?? debug;

/** Each may also start with `no-`. */
const CODE_GENERATION = String.raw`
  PIC pic PIE pie plt common exceptions cxx-exceptions non-call-exceptions rtti threadsafe-statics use-cxa-atexit
  permissive builtin(-\w+)? freestanding hosted asm gnu-keywords gnu-unique gnu89-inline operator-names access-control
  char8_t coroutines concepts aligned-(new|allocation) sized-deallocation elide-constructors implicit-(inline-)?templates
  delayed-template-parsing declspec dollars-in-identifiers ext-numeric-literals abi-(compat-)?version clang-abi-compat
  gnuc-version relaxed-template-template-args new-infallible check-new blocks
  (un)?signed-(char|bitfields) short-(enums|wchar) pack-struct strict-[a-z-]+ wrapv trapv delete-null-pointer-checks
  visibility(-[a-z-]+)? semantic-interposition direct-access-external-data tls-model function-sections data-sections
  unique-section-names addrsig ident keep-(inline-functions|static-consts) merge-(all-)?constants zero-initialized-in-bss
  omit-frame-pointer (asynchronous-)?unwind-tables jump-tables optimize-sibling-calls align-[a-z]+
  stack-protector(-[a-z]+)? stack-clash-protection cf-protection trivial-auto-var-init zero-call-used-regs lifetime-dse
  inline(-[a-z-]+)? unroll-(all-)?loops peel-loops unswitch-loops (slp-)?vectorize tree-[a-z-]+ ipa-[a-z-]+ vect-cost-model
  devirtualize gcse schedule-insns2? rename-registers prefetch-loop-arrays reorder-[a-z-]+ toplevel-reorder
  var-tracking(-assignments)? finite-loops offload-uniform-block offload-lto openmp-simd
  fast-math finite-math-only math-errno unsafe-math-optimizations associative-math reciprocal-math signed-zeros
  trapping-math rounding-math signaling-nans honor-(nans|infinities) approx-func fp-(contract|model|eval-method)
  denormal-fp-math(-f32)? excess-precision float-store cx-(limited-range|fortran-rules) single-precision-constant
  template-(depth|backtrace-limit)(-\d+)? constexpr-[a-z-]+ bracket-depth error-limit max-errors
  diagnostics-(color|urls|show-[a-z-]+|plain-output|absolute-paths) (color|caret)-diagnostics ansi-escape-codes
  message-length show-column (file|macro|debug)-prefix-map (debug|file|coverage)-compilation-dir canonical-system-headers
  input-charset exec-charset random-seed integrated-(as|cc1) use-ld use-cuid rtlib-add-rpath
  (gpu|cuda)-(rdc|flush-denormals-to-zero|approx-transcendentals|allow-device-init|defer-diag|default-stream|short-ptr|inline-threshold)
  hip-(new-launch-api|fp32-correctly-rounded-divide-sqrt|kernel-arg-name|emit-relocatable)
  allow-half-arguments-and-returns native-half-(type|arguments-and-returns) include-default-header`;

/** The language standards in which no construct but a builtin sees a position. C++26's contracts hold their lines. */
const STANDARDS = String.raw`(c|gnu)(89|90|99|9x|11|1x|17|18|23|2x)|iso9899:.*|(c|gnu)\+\+(98|03|0x|11|1y|14|1z|17|2a|20|2b|23)|(cl|CL)(\d\.\d|[cC]\+\+(1\.0|2021)?)?|cuda|hip`;
/** The last releases whose default standards are among those. */
const LAST_CHECKED = { gcc: 16, clang: 23 };

const OF_GCC_AND_CLANG = String.raw`
  -[cSEws] -[DUILlBOox].* -M(M?D|P|[FTQ].*) -W(?![alp],).* -Wl,.* -Wp,-[DU][^,]* -Wp,-MM?D,[^,]* -Wa,(--noexecstack|-m[^,]*|--?defsym[,=][^,]*|-I[^,]*)
  -i(system|quote|dirafter|sysroot|macros|nclude(?!-pch)).* --(include|sysroot|target|param|gcc-toolchain|gcc-install-dir|driver-mode)(=.*)?
  --?std=(${STANDARDS}) -ansi -pedantic(-errors)? -pipe -pthread -fopenmp -nostd\S+ --?(stdlib|rtlib|unwindlib)=.* -shared -static\S* -rdynamic -(no-)?pie
  -no-canonical-prefixes -Qunused-arguments --(start|end)-no-unused-arguments -g0 -gno-.* -emit-llvm -m(?!odule).* -cl-.*
  -f(no-)?(${CODE_GENERATION.trim().split(/\s+/).join('|')})(=.*)? -fno-(lto|openmp|sanitize.*|(implicit-|cxx-)?modules)
  -X(clang|arch_\w+) -nogpu\w+ -nocuda\w+ -nohipwrapperinc -no-hip-rt -(no-)?use-spirv-backend -cuid=.* -parallel-jobs=.* --genco
  --(no-)?(rocm|hip|cuda|offload|gpu|amdgpu)-[a-z-]+(=.*)?`;

/** nvcc takes the others too, and passes on what it does not know. */
const OF_NVCC = String.raw`
  --?(ptx|cubin|fatbin|compile|d[cw]|device-[cw]|dlink|device-link|rdc|relocatable-device-code|ewp|extensible-whole-program)(=.*)?
  --?(arch|code|gencode|generate-code|gpu-architecture|gpu-code|ccbin|compiler-bindir|machine|std|optimize|x|t|threads)(=.*)? -t\d+
  --(define-macro|undefine-macro|include-path|system-include|pre-include|library|library-path|output-file|output-directory)(=.*)?
  --(generate-(nonsystem-)?dependencies-with-compile|generate-dependency-targets|dependency-(output|target-name))(=.*)?
  --?(use_fast_math|ftz|prec-div|prec-sqrt|fmad|maxrregcount|restrict|extra-device-vectorization|default-stream|cudart|cudadevrt)(=.*)?
  --?((expt-)?extended-lambda|expt-relaxed-constexpr|no-host-device-[a-z-]+|forward-unknown-[a-z-]+|allow-unsupported-compiler)
  --?(compress-mode|no-compress|static-global-template-stub|device-entity-has-hidden-visibility|no-exceptions|noeh)(=.*)?
  --(W[a-z-]+|disable-warnings)(=.*)? --?((no-)?display-error-number|(no-)?err-no|diag-(suppress|warn|error)|res-usage|resource-usage)(=.*)?
  -X(compiler|ptxas|fatbin|nvlink|linker)=.* --(compiler|ptxas|nvlink|linker)-options=.*
  -Xcudafe(=(,?--(diag_\w+=\w+|display_error_number))+)? --diag_\w+=[\w,]+ --display_error_number`;

const DEBUG = anyOf(String.raw`
  -g(gdb)?[1-3]? -gdwarf(-\d|32|64)? -gline-(tables|directives)-only -g(column-info|strict-dwarf|split-dwarf|pubnames)
  -f(no-)?(standalone-debug|limit-debug-info|eliminate-unused-debug-\w+) -R(no-)?pass.*
  --?(lineinfo|generate-line-info|G|device-debug|debug|src-in-ptx|source-in-ptx)`);

const HOST = anyOf(OF_GCC_AND_CLANG);
const NVCC = anyOf(OF_NVCC);
/** The next word is for another tool: one that reads no source, or one whose own command is checked in the plan. */
const PASSES_ON =
  /^(-X(linker|offload-linker\S*|compiler|ptxas|fatbin|nvlink)|--(compiler|ptxas|nvlink|linker)-options|-mllvm|-target)$/;

/** `args` are a driver's own, with response files expanded. */
export function exposureOf(args: readonly string[], driver: 'nvcc' | 'host' = 'host'): Exposure {
  let exposure: Exposure = {};
  for (let at = 0; at < args.length; at++) {
    const arg = args[at] ?? '';
    if (PASSES_ON.test(arg)) at += 1;
    else if (DEBUG.test(arg)) exposure = ofDebug(arg);
    else if (/^[-@]/.test(arg) && !HOST.test(arg) && !(driver === 'nvcc' && NVCC.test(arg))) return unlisted(arg);
  }
  return exposure;
}

/** A plan shows a standard that a specs file sets. `release` is the compiler's major version, if that is known. */
export function exposureOfStandard(job: readonly string[], family: 'gcc' | 'clang', release = 0): Exposure {
  const named = job.filter((arg) => arg.startsWith('-std='));
  const isUnchecked = named.length === 0 && release > LAST_CHECKED[family];
  return isUnchecked ? { unknown: `the default standard of ${family} ${release} was not checked` } : exposureOf(named);
}

/** For a command of a plan, which shows a driver's own defaults too. */
export function exposureOfJob(job: readonly string[]): Exposure {
  if (!seesPositions(job)) return {};
  const hiding = job.find((arg) => hidesPaths([arg]));
  return hiding ? unlisted(hiding) : ofDebug(job.find((arg) => seesPositions([arg])) ?? '');
}

/** The first reason of each kind stays. */
export const widest = (exposures: readonly Exposure[]): Exposure => Object.assign({}, ...exposures.toReversed());

/** The warnings that the preprocessor gives by itself, or that depend only on tokens and on their layout within lines. */
const WARNING = anyOf(String.raw`
  all most extra pedantic fatal-errors shadow(-\S+)? \S*conversion unused(?!-macros)(-\S+)? format(-\S+|=\d)? cast-\S+ sign-\S+
  switch(-\S+)? return-type (sometimes-|conditional-|maybe-)?uninitialized undef comment ignored-\S+ deprecated(-\S+)?
  missing-(prototypes|declarations|field-initializers|braces|noreturn|variable-declarations|include-dirs) strict-\S+ implicit(-(?!fallthrough=1)\S+)?
  (non-virtual-dtor|overloaded-virtual|suggest-override|reorder|narrowing|old-style-cast|zero-as-null-pointer-constant)
  (sequence-point|parentheses|empty-body|misleading-indentation|double-promotion|float-equal|pointer-arith|write-strings|vla)
  (null-dereference|type-limits|array-bounds|redundant-decls|init-self|range-loop-\S+|unreachable-code\S*|extra-semi|thread-safety\S*)
  (atomic-alignment|unknown-pragmas|pessimizing-move|redundant-move|inconsistent-missing-\S+|tautological-\S+|self-\S+|date-time|psabi)
  (logical-\S+|duplicated-(cond|branches)|nested-externs|old-style-(definition|declaration)|bad-function-cast|declaration-after-statement)
  (stringop-\S+|restrict|nonnull|address\S*|alloca|useless-cast|ctor-dtor-privacy|noexcept\S*|packed|padded|long-long|multichar|overflow)
  (int-\S+|incompatible-\S+|discarded-qualifiers|pointer-\S+|shift-\S+|char-subscripts|delete-non-virtual-dtor|variadic-macros)
  (missing-(format-attribute|parameter-type)|attributes|invalid-pch|endif-labels|trigraphs|jump-misses-init|overlength-strings)`);

/** Whether a `-W` option leaves gcc's and clang's messages the same when comments and blank lines come and go. */
export function isHarmlessWarning(option: string): boolean {
  return /^-W(no-.*|error|)$/.test(option) || WARNING.test(option.replace(/^-W(error=)?/, ''));
}

/** Why a job's messages may depend on comments or blank lines, if they may. */
export function unlistedWarningIn(job: readonly string[]): string | undefined {
  const option = job.find((arg) => /^-W(?![alp],)/.test(arg) && !isHarmlessWarning(arg));
  return option && unlisted(option).unknown;
}
