// The options under which Kiln's shortcuts are known to be exact (docs/reuse.md has the arguments). They are drawn from
// the option tables of gcc 16, clang 22 and nvcc 13.2, which keep the spellings of earlier releases.
// Except for `DEBUG`, none lets a line number, a comment or a path reach the output, records the command line or writes another
// file. An option that is not listed costs reuse and nothing else, so add one only after checking that.
import { alternatives, anyOf } from '../base/patterns.ts';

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
  allow-half-arguments-and-returns native-half-(type|arguments-and-returns) include-default-header
  concepts-(ts|diagnostics-depth) new-(inheriting-ctors|ttp-matching|alignment) strong-eval-order range-for-ext-temps implicit-constexpr
  immediate-escalation implement-inlines enforce-eh-specs extern-tls-init nonansi-builtins pretty-templates elide-type weak
  use-cxa-get-exception-ptr declone-ctor-dtor lax-vector-conversions extended-identifiers wide-exec-charset permitted-flt-eval-methods
  assume-(sane-operators?-new(-delete)?|nothrow-exception-dtor|unique-vtables) assumptions c\+\+-static-destructors coro-aligned-allocation
  double-square-bracket-attributes experimental-library force-(emit-vtables|enable-int128) rtti-data gnu-inline-asm max-type-align
  (pcc|reg)-struct-return (fixed|call-saved|call-used)-[a-z]+\d* zero-init-padding-bits wrapv-pointer fine-grained-bitfield-accesses
  (pointer|struct-path)-tbaa emulated-tls use-init-array register-global-dtors-with-atexit trampolines sync-libcalls link-libatomic
  keep-(static-functions|persistent-storage-variables) whole-program dwarf2-cfi-asm merge-debug-strings separate-named-sections
  stack-(check|reuse|size-section) split-stack hardened harden-[a-z-]+ patchable-function-entry (min|limit)-function-alignment
  fp-(exception-behavior|int-builtin-inexact) complex-arithmetic cx-method protect-parens veclib convergent-functions discard-value-names
  atomic-(fine-grained-memory|remote-memory|ignore-denormal-mode) gpu-exclude-wrong-side-overloads offload-implicit-host-device-templates
  (macro-backtrace|spell-checking)-limit spell-checking operator-arrow-depth max-include-depth track-macro-expansion tabstop
  show-(overloads|source-location) caret-diagnostics-max-lines crash-diagnostics debug-default-version binutils-version use-linker-plugin
  diagnostics-(column-(origin|unit)|escape-format|minimum-margin-width|text-art-charset|all-candidates|fixit-info|print-source-range-info)`;

/** gcc's optimisers, from `--help=optimizers`, and those of clang that have a switch. Each may also start with `no-`. */
const PASSES = `
  aggressive-loop-optimizations (allocation-|malloc-|ext-)?dce dse allow-store-data-races auto-inc-dec avoid-store-forwarding bit-tests
  branch-count-reg caller-saves code-hoisting combine-stack-adjustments compare-elim conserve-stack cprop-registers crossjumping
  cse-follow-jumps defer-pop delayed-branch delete-dead-exceptions dep-fusion devirtualize-speculatively (early|indirect|partial)-inlining
  expensive-optimizations fold-(mem-offsets|simple-inlines) forward-propagate function-cse gcse-(after-reload|las|lm|sm) global-isel
  graphite(-identity)? guess-branch-probability hoist-adjacent-loads if-conversion2? ira-(algorithm|region|(hoist|loop)-pressure|share-[a-z-]+)
  isolate-erroneous-paths-[a-z]+ ivopts late-combine-instructions live-range-shrinkage loop-[a-z-]+ lra-remat modulo-sched(-allow-regmoves)?
  move-loop-(invariants|stores) nothrow-opt optimize-(crc|strlen) peephole2? predictive-commoning printf-return-value ree
  rerun-cse-after-loop reschedule-modulo-scheduled-loops (sel-)?sched2?-(?!verbose)[a-z-]+ schedule-fusion selective-scheduling2? section-anchors
  shrink-wrap(-separate)? simd-cost-model split-(ivs-in-unroller|loops|paths|wide-types(-early)?) ssa-(backprop|phiopt) stdarg-opt
  store-merging thread-jumps tracer unconstrained-commons unit-at-a-time unreachable-traps variable-expansion-in-unroller
  version-loops-for-strides web`;

/** The language standards in which no construct but a builtin sees a position. C++26's contracts hold their lines. */
const STANDARDS = String.raw`(c|gnu)(89|90|99|9x|11|1x|17|18|23|2x)|iso9899:.*|(c|gnu)\+\+(98|03|0x|11|1y|14|1z|17|2a|20|2b|23)|(cl|CL)(\d\.\d|[cC]\+\+(1\.0|2021)?)?|cuda|hip`;

const OF_GCC_AND_CLANG = String.raw`
  -[cSEws] -[DUILlBOox].* -M(M?D|P|[FTQ].*) -W(?![alp],).* -Wl,.* -Wp,-[DU][^,]* -Wp,-MM?D,[^,]* -Wa,(--noexecstack|-m[^,]*|--?defsym[,=][^,]*|-I[^,]*)
  -i(system|quote|dirafter|sysroot|macros|nclude(?!-pch)).* --(include|sysroot|target|param|gcc-toolchain|gcc-install-dir|driver-mode)(=.*)?
  --?std=(${STANDARDS}) -ansi -pedantic(-errors)? -pipe -pthread -pg -nostd\S+ --?(stdlib|rtlib|unwindlib)=.* -shared -static\S* -rdynamic -(no-)?pie
  -no-canonical-prefixes -Qunused-arguments --(start|end)-no-unused-arguments -g0 -gno-.* -emit-llvm -m(?!odule).* -cl-.*
  -f(no-)?(${alternatives(CODE_GENERATION + PASSES)})(=.*)? -fno-(lto|openmp|sanitize.*|(implicit-|cxx-)?modules)
  -X(clang|arch_\w+) -nogpu\w+ -nocuda\w+ -nohipwrapperinc -no-hip-rt -(no-)?use-spirv-backend -cuid=.* -parallel-jobs=.* --genco
  --(no-)?(rocm|hip|cuda|offload|gpu|amdgpu)-[a-z-]+(=.*)? --(no-)?offloadlib
  -fopenmp(=lib(g?omp|iomp5)|-version=\d+)? -fdiagnostics-format=(text|clang|msvc|vi) -Q[ny] -undef -canonical-prefixes -(no|i)builtininc
  -i(with)?prefix.* -(cxx|stdlib\+\+)-isystem.* -[zTu] --(no-)?system-header-prefix=.* --no-default-config
  (--config(-(system|user)-dir)?|--gcc-triple|--ptxas-path|-resource-dir)(=.*)?`;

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
  --?(ftemplate-(backtrace-limit|depth)|split-compile(-extended)?|Ofast-compile|dopt|jobserver|frandom-seed|jump-table-density|jtd)(=.*)?
  --?(target-dir(ectory)?|libdevice-directory|archiver-binary|arbin|entries|e|brief-diag(nostics)?|device-stack-protector)(=.*)?
  --?(host-linker-script|hls|augment-host-linker-script|aug-hls|(host-)?relocatable-link|r|relocatable-ptx|reloc-ptx)(=.*)?
  --?(link|lib|shared|m64|profile|no-device-link|nodlink|nohd(initlist|moveforward)|keep-device-functions|no-align-double|skip-ptx-semantics-check)
  -X(compiler|ptxas|fatbin|nvlink|linker|archive)=.* --(compiler|ptxas|fatbin|nvlink|linker|archive)-options=.*
  -Xcudafe=([\s,]*--(diag_\w+[=\s]\w+(,\w+)*|display_error_number|promote_warnings))+`;

export const DEBUG = anyOf(String.raw`
  -g(gdb)?[1-3]? -gdwarf(-\d|32|64)? -gz(=(none|zlib|zstd))? -gline-(tables|directives)-only -g(column-info|strict-dwarf|split-dwarf|(gnu-)?pubnames|lldb|full|simple-template-names)
  -g(statement-frontiers|variable-location-views|inline-points|as-loc(view)?-support) -f(no-)?debug-types-section
  -f(no-)?(standalone-debug|limit-debug-info|eliminate-unused-debug-\w+) -R(no-)?pass.*
  --?(lineinfo|generate-line-info|G|device-debug|debug|src-in-ptx|source-in-ptx) --optimization-info(=.*)?`);

/** The warnings that the preprocessor gives by itself, or that depend only on tokens and on their layout within lines. */
export const WARNING = anyOf(String.raw`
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
  (missing-(format-attribute|parameter-type)|attributes|invalid-pch|endif-labels|trigraphs|jump-misses-init|overlength-strings)
  abi(-tag|=\d+)? absolute-value abstract-\S+ aggregate-return aggressive-loop-optimizations aligned-new(=\w+)? alloc-(size|zero)\S*
  ambiguous-(delete|ellipsis|member-template|reversed-operator) array-(bounds|compare|parameter)\S* assign-enum attribute-alias\S*
  bitfield-width bitwise-\S+ bool-(compare|operation) builtin-(declaration-mismatch|macro-redefined) c\+\+\w+-(compat|extensions|narrowing)
  catch-value(=\d)? class-(memaccess|varargs) clobbered comma(-subscript)? compare-distinct-pointer-types conditionally-supported conversion-null
  covered-switch-default ctad-maybe-unsupported dangling(-\S+)? defaulted-function-deleted delete-\S+ disabled-optimization div(ision)?-by-zero
  discarded-array-qualifiers duplicate-(decl-specifier|enum) effc\+\+ empty-init-stmt enum-\S+ exceptions exit-time-destructors
  expansion-to-defined extra-(semi-stmt|qualification|tokens) (for-)?loop-analysis fortify-source four-char-constants frame-address
  free-nonheap-object global-constructors gnu(-(?!line-marker|zero-line)\S+)? header-hygiene inaccessible-base infinite-recursion init-list-lifetime
  inline integer-overflow interference-size invalid-(constexpr|noreturn|offsetof) literal-(range|suffix) macro-redefined main
  memset-\S+ mismatched-(dealloc|new-delete|tags) missing-(attributes|designated-field-initializers|requires|template-keyword)
  move multiple-inheritance multistatement-macros nested-anon-types non-(template-friend|c-typedef-for-linkage|pod-varargs) nonnull-compare
  nontrivial-mem(access|call) null-(arithmetic|pointer-\S+) odr over-aligned override-init\S* packed-\S+ placement-new(=\d)? pmf-conversions
  pragmas pragma-pack redundant-(parens|tags) register reorder-\S+ reserved-(identifier|id-macro|macro-identifier)
  return-(local-addr|mismatch|stack-address|std-move) shadow=\S+ shorten-64-to-32 sized-deallocation sizeof-\S+ stack-protector string-\S+
  subobject-linkage suggest-(attribute=\S+|destructor-override|final-\S+) terminate trampolines uninitialized-\S+ unknown-(attributes|warning-option)
  undefined-(func-template|var-template|inline|internal|reinterpret-cast) unneeded-\S+ unsequenced use-after-free(=\d)? used-but-marked-unused
  varargs vexing-parse virtual-(inheritance|move-assign) vla-(cxx-extension|extension|parameter) void-pointer-to-\S+ volatile weak-vtables
  writable-strings xor-used-as-pow zero-length-\S+`);

export const HOST = anyOf(OF_GCC_AND_CLANG);
export const NVCC = anyOf(OF_NVCC);
