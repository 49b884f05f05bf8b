// The extensions of C++ that are known not to see line numbers or file names. The standard language sees
// them only through the preprocessor, whose output is in the key, and through `__builtin_source_location`.
// The names are drawn from the tables of gcc 16 and clang 22, which keep those of earlier releases, for x86-64, arm64
// and the GPUs. docs/reuse.md names those that do see positions, and test/drivers/lists.test.ts keeps them off these lists.
import { alternatives, anyOf } from '../base/patterns.ts';

export const MATH = alternatives(`
  a?(sin|cos|tan)(h|pi)? atan2(pi)? sincos(pi)? exp(2|10|m1|i)? log(2|10|1p|b)? ilogb pow powi pow10 sqrt cbrt hypot erfc? [lt]?gamma f?abs
  (l{0,2}|i)(ceil|floor|round|rint) trunc roundeven nearbyint fmod remainder drem remquo modf frexp ldexp scalb(l?n)? next(after|toward) significand
  fdim fma f(max|min)(imum(_num)?)? copysign signbit nans? inf huge_val canonicalize arg proj conj real imag finite isinf isnan [jy][01n]`);

const OF_THE_C_LIBRARY = String.raw`
  c?(${MATH})([flq]|[fd]\d+[xb]?)?(_r)? u?(l{1,2}|i?max)?abs is(finite|normal|greater|less|unordered|signaling|subnormal|zero|inf_|fpclass|eqsig)\w*
  fpclassify (set_)?flt_rounds complex tgmath fe[a-z]+(except|flag|env|round) isw?(alnum|alpha|ascii|blank|cntrl|digit|graph|lower|print|punct|space|upper|xdigit)
  tow?(lower|upper|ascii) _{0,2}(w?mem|w?str|wcs|stp|bc|bz)\w+ char_memchr r?index _{0,2}v?(sn?|f)?(printf|scanf)(_chk|_unlocked)?
  (f?put[sc]|putchar|fwrite)(_unlocked)? d?c?gettext abort _?exit _Exit fork exec[lv][pe]? (set|long)jmp (m|c|re|aligned_)alloc posix_memalign free alloca\w*`;

const OF_ARITHMETIC = String.raw`
  (clz|ctz|clrsb|ffs|popcount|parity)(l{0,2}|[sg]|imax) (bswap|bitreverse|rotateleft|rotateright)(\d+|g) stdc_\w+ (rev_)?crc\d+_data\d+
  [su]?(add|sub|mul)l{0,2}_overflow(_p)? (add|sub)c[bsl]{0,2} assoc_barrier align_(up|down) (load|store)_halff? astype
  (elementwise|reduce|nontemporal|masked|matrix)_\w+ shuffle(vector)? convertvector vectorelements`;

const OF_TYPES = String.raw`
  (is|has)_\w+ [lg][te]_synthesizes_from_spaceship choose_expr types_compatible_p classify_type alignof offsetof common_type invoke dedup_pack type_order
  structured_binding_size ret_type omp_required_simd_align get_device_side_mangled_name`;

/** `verbose_trap` writes its message only into debug information. */
const OF_THE_RUNTIME = String.raw`
  (ia32|amdgcn|nvvm|nvptx|neon|sve|sme|arm|aarch64|altivec|vsx|cpu|coro|va|(ms|sysv|c23)_va|stack|dwarf|eh|unwind|omp_(get|is))_\w+ acc_on_device
  operator_(new|delete) new_allocator new_deleter expect(_with_probability)? unpredictable assume(_aligned|_dereferenceable|_separate_storage)?
  unreachable (debug|verbose_)?trap prefetch constant_p addressof launder bit_cast clear_padding (dynamic_)?object_size counted_by_ref
  nondeterministic_value trivially_relocate get_vtable_pointer function_start observable_checkpoint current_exception uncaught_exceptions
  (frame|return)_address (extract|frob)_return_addr (set_)?thread_pointer sponentry read(cycle|steady)counter __clear_cache
  speculation_safe_value call_with_static_chain apply(_args)? return next_arg`;

/** Each name less `__builtin_`. */
export const BUILTIN = anyOf(OF_THE_C_LIBRARY + OF_ARITHMETIC + OF_TYPES + OF_THE_RUNTIME);

/** Each name less its scope, and less the two underscores that it may have at each end. */
export const ATTRIBUTE = anyOf(String.raw`
  device host global shared constant managed grid_constant device_builtin\w* cudart_builtin launch_bounds maxnreg local_maxnreg cluster_dims block_size nv_\w+
  no_cluster (device|nvptx)_kernel atomic maybe_undef amdgpu_\w+ address_space opencl_\w+ reqd_work_group_size work_group_size_hint vec_type_hint
  convergent noconvergent noduplicate overloadable enable_if ext_vector_type vector_size matrix_type neon_\w+ mode
  aarch64_(vector|sve)_pcs arm_sve_vector_bits clang_arm_builtin_alias (clang_)?builtin_alias diagnose_as_builtin no_builtin simd
  aligned align_value packed may_alias transparent_union scalar_storage_order (ms|gcc)_struct designated_init flag_enum enum_extensibility hardbool
  section visibility type_visibility weak weakref weak_import alias ifunc symver used retain unused externally_visible (no)?common noinit persistent
  selectany model copy no_reorder noplt nodirect_extern_access abi_tag internal_linkage exclude_from_explicit_instantiation using_if_exists
  init_priority constructor destructor cleanup tls_model (no|always)_destroy require_(constant|explicit)_initialization no_specializations
  always_inline noinline gnu_inline flatten artificial nodebug noclone noipa no_icf nomerge optnone minsize optimize hot cold code_align
  target(_clones|_version)? cpu_(dispatch|specific) min_vector_width musttail not_tail_called disable_tail_calls expected_throw
  const pure reproducible unsequenced leaf nothrow (analyzer_)?noreturn returns_twice malloc alloc_size alloc_align assume_aligned
  nonnull(_if_nonzero)? returns_nonnull access nonstring null_terminated_string_arg fd_arg(_read|_write)? tainted_args noescape noderef callback
  (counted|sized)_by(_or_null)? strict_flex_array ownership_(holds|returns|takes) pass_(dynamic_)?object_size
  format(_arg|_matches)? sentinel warn_unused(_result)? deprecated unavailable availability warning error diagnose_if fallthrough suppress
  lifetimebound lifetime_capture_by no_dangling reinitializes unsafe_buffer_usage coro_\w+ trivial_abi carries_dependency
  (shared_|reentrant_)?capability (scoped_)?lockable (pt_)?guarded_(by|var) acquired_(after|before) lock_returned locks_excluded
  (assert|acquire|try_acquire|release|requires)_(shared_|generic_)?capability (exclusive|shared)_(locks_required|(try)?lock_function)
  unlock_function assert_(exclusive|shared)_lock no_thread_safety_analysis
  no_sanitize\w* no_address_safety_analysis disable_sanitizer_instrumentation no_(profile_)?instrument_function xray_(always|never)_instrument
  no_stack_(protector|limit) stack_protect no_split_stack (no)?cf_check zero_call_used_regs patchable_function_entry (no_)?speculative_load_hardening
  cdecl (std|fast|this|vector|reg)call (ms|sysv)_abi preserve_(all|most|none) (sse)?regparm force_align_arg_pointer naked interrupt
  no_calle[er]_saved_registers indirect_(branch|return) function_return nouwtable
  no_unique_address preferred_(name|type) standalone_debug btf_(decl|type)_tag lto_visibility_public
  loader_uninitialized uninitialized likely unlikely nodiscard maybe_unused assume`);

/** These start a pragma. Neither gcc nor clang knows `warning`, `vector` and the others of MSVC's and Intel's compilers. */
const PRAGMAS = String.raw`
  once (no)?unroll(_and_jam)? pack weak redefine_extname (push|pop)_macro (end)?region mark STDC float_control message OPENCL
  nv_\w+ hd_warning_disable diag_\w+ diagnostic warning ivdep (no)?vector (no)?prefetch loop_count simd`;
const OF_GCC_AND_CLANG = `
  visibility system_header (push|pop|reset)_options target optimize unroll ivdep novector poison aarch64
  loop fp section attribute force_cuda_host_device`;
export const PRAGMA = new RegExp(`^(${alternatives(PRAGMAS)}|(GCC|clang) +(${alternatives(OF_GCC_AND_CLANG)}))\\b`);

/** The words that those pragmas take. Any other may be a macro, which `clang -E` does not expand there. */
export const PRAGMA_WORD = anyOf(`
  push pop default hidden protected internal begin end on off ON OFF DEFAULT FP_CONTRACT FENV_ACCESS CX_LIMITED_RANGE fast contract reassociate
  enable disable full assume_safety unroll unroll_count vectorize vectorize_width interleave interleave_count distribute`);

/**
 * The directives and clauses of OpenMP on the host. Their calls into clang's runtime name a position only under debug information.
 * `target` and `error` write theirs, and `declare target` and `requires` go with offloading.
 */
const OPENMP_WORD = anyOf(`
  omp parallel for simd loop sections? single master masked scope critical barrier atomic flush ordered scan unroll tile
  task(wait|yield|group|loop)? cancel cancellation point threadprivate declare reduction
  if num_threads proc_bind default shared (first|last|copy)?private copyin schedule collapse nowait order bind filter hint initializer
  safelen simdlen aligned linear uniform nontemporal (not)?inbranch inclusive exclusive threads full partial sizes
  read write update capture compare weak fail seq_cst acq_rel acquire release relaxed
  depend final untied mergeable priority grainsize num_tasks nogroup`);
/** clang names the helpers of a task's reduction, and of a conditional `lastprivate`, by a variable's offset in the source. */
const NAMED_BY_OFFSET = /\bconditional\b|^(?=.*\breduction\b).*\btask(loop)?\b/;

export function isHarmlessOpenMp(pragma: string): boolean {
  if (!/^omp\b/.test(pragma) || NAMED_BY_OFFSET.test(pragma) || /["']/.test(pragma)) return false;
  let depth = 0;
  for (const [token] of pragma.matchAll(/[()]|[^\s(),]+/g)) {
    if (token === '(' || token === ')') depth += token === '(' ? 1 : -1;
    else if (depth <= 0 && !OPENMP_WORD.test(token)) return false;
  }
  return depth === 0;
}
