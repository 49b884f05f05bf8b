// The extensions of C++ that are known not to see line numbers or file names. The standard language sees
// them only through the preprocessor, whose output is in the key, and through `__builtin_source_location`.
// Text with any other builtin, attribute or pragma is keyed exactly (docs/reuse.md).

import { anyOf } from '../base/patterns.ts';
import { isHarmlessWarning } from '../command/harmless-options.ts';
import type { Construct } from './file-names.ts';
import { DIRECTIVE, END, Lexer } from './lexer.ts';
import { isSystem, lastNamedMarker, type NamedMarker } from './markers.ts';

export const MATH =
  `a?(sin|cos|tan)h? atan2 sincos exp(2|10|m1)? log(2|10|1p|b)? ilogb pow powi sqrt cbrt hypot erfc? [lt]gamma f?abs
  ceil floor trunc l{0,2}(round|rint) roundeven nearbyint fmod remainder remquo modf frexp ldexp scalbl?n next(after|toward)
  fdim fma fmax fmin copysign signbit nans? inf huge_val canonicalize arg proj conj real imag finite isinf isnan`
    .split(/\s+/)
    .join('|');

const BUILTIN = anyOf(String.raw`
  c?(${MATH})([flq]|f\d+x?)? l{1,2}abs is(finite|normal|greater|less|unordered|signaling|subnormal|zero|inf_|fpclass)\w* fpclassify flt_rounds complex
  (ia32|amdgcn|nvvm|nvptx|neon|sve|arm|aarch64|altivec|vsx|cpu|elementwise|reduce|nontemporal|coro|va|ms_va|is|has)_\w+
  (clz|ctz|clrsb|ffs|popcount|parity)(l{0,2}|[sg]) (bswap|bitreverse|rotateleft|rotateright)\d+ [su]?(add|sub|mul)l{0,2}_overflow(_p)? (add|sub)c[bsl]{0,2}
  _{0,2}(w?mem|w?str|wcs|stp|bc|bz)\w+ _{0,2}v?(sn?|f)?printf(_chk)? r?index puts putchar abort exit (m|c|re)alloc free alloca\w* operator_(new|delete)
  expect(_with_probability)? unpredictable assume(_aligned)? unreachable (debug)?trap prefetch constant_p choose_expr types_compatible_p classify_type
  addressof offsetof launder bit_cast clear_padding (dynamic_)?object_size shuffle(vector)? convertvector nondeterministic_value align_(up|down)
  (frame|return)_address read(cycle|steady)counter common_type invoke structured_binding_size new_allocator new_deleter ret_type`);

const ATTRIBUTE = anyOf(String.raw`
  device host global shared constant managed grid_constant device_builtin\w* cudart_builtin launch_bounds maxnreg local_maxnreg cluster_dims block_size nv_\w+
  amdgpu_\w+ address_space opencl_\w+ reqd_work_group_size convergent noconvergent noduplicate overloadable enable_if ext_vector_type vector_size neon_\w+ mode
  aligned align_value packed may_alias transparent_union section visibility type_visibility weak weakref alias used retain unused externally_visible
  abi_tag internal_linkage exclude_from_explicit_instantiation using_if_exists init_priority constructor destructor cleanup tls_model no_destroy
  always_inline noinline gnu_inline flatten artificial nodebug noclone noipa optnone optimize target min_vector_width hot cold
  const pure leaf nothrow noreturn returns_twice malloc alloc_size alloc_align assume_aligned nonnull returns_nonnull access nonstring noescape
  format format_arg sentinel warn_unused(_result)? deprecated unavailable warning error diagnose_if fallthrough lifetimebound trivial_abi
  no_sanitize\w* no_instrument_function no_stack_protector no_unique_address preferred_name standalone_debug regparm pass_object_size
  loader_uninitialized uninitialized likely unlikely nodiscard maybe_unused assume`);

const PRAGMA =
  /^(once|(no)?unroll|pack|weak|redefine_extname|(push|pop)_macro|(end)?region|STDC|nv_\w+|hd_warning_disable|diag_\w+|(GCC|clang) +(visibility|system_header|(push|pop|reset)_options|target|optimize|unroll|ivdep|poison|loop|fp|section|force_cuda_host_device))\b/;
const DIAGNOSTIC = /^(?:GCC|clang) +diagnostic +(?:push|pop|ignored\b|\w+ +"([^"]*)")/;
/** The words that these pragmas take. Any other may be a macro, which `clang -E` does not expand there. */
const PRAGMA_WORD = anyOf(
  'push pop default hidden protected internal begin end on off ON OFF DEFAULT FP_CONTRACT fast contract enable disable full unroll unroll_count vectorize interleave',
);

export interface Extensions {
  /** A construct that is not on the lists. */
  unlisted: Construct | undefined;
  /** A builtin that is not listed may compute with a file name, and OpenMP's directives do. */
  usesPaths: boolean;
  /** A pragma with an operand that may be a macro. */
  namesInPragmas: Construct | undefined;
}

// One search for each: a pattern that starts with a fixed text is several times faster than their union.
const BUILTIN_USE = /__builtin_\w+/g;
const ONE_ATTRIBUTE = /__attribute__ ?\(\(\w+\)\)/g;
const ATTRIBUTE_LIST = /__attribute(?!__ ?\(\(\w+\)\))(?:__)?\s*\(\s*\(/g;
/** `[[using gnu: …]]` is not taken apart, and counts as the name `gnu:`. */
const SCOPED_ATTRIBUTE = /(?:gnu|lang|omp)(?:__)? ?:(?<=\b(?:gnu|clang|omp|__gnu__|__omp__|_Clang) ?:)(?:: ?\w+)?/g;
const PRAGMA_USE = /pragma(?<=^[ \t]*#[ \t]*pragma)[ \t]+.*/gm;

const bare = (name: string): string => name.replace(/^__|__$/g, '');

/** Adds the names in the list that starts at `from`, and in the lists within it. Gives the offset of its end. */
function readAttributes(text: string, from: number, names: Map<string, number>): number {
  const lexer = new Lexer(text, { start: from });
  // The depth of parentheses at which each open list has its names.
  const lists = [0];
  for (let depth = 0; depth >= 0; ) {
    const kind = lexer.next();
    if (kind === END) {
      names.set('cut short', from);
      break;
    }
    const part = lexer.spelling;
    if (part === '(') depth += 1;
    else if (part === ')') {
      if (depth-- === lists.at(-1)) lists.pop();
    } else if (bare(part) === 'attribute') lists.push(depth + 2);
    else if (depth === lists.at(-1) && part !== ',' && kind !== DIRECTIVE) names.set(part, from);
  }
  return lexer.end;
}

/** The distinct matches of `use`, each less `trim` and with its first offset. */
function distinctUses(text: string, use: RegExp, trim: RegExp): Construct[] {
  const offsets = new Map<string, number>();
  for (const { 0: one, index } of text.matchAll(use)) if (!offsets.has(one)) offsets.set(one, index);
  return [...offsets].map(([one, offset]) => [one.replace(trim, ''), offset]);
}

/** `text` is preprocessed. The builtins that ask for a position are tokens.ts's concern, and count as listed. */
export function extensionsIn(text: string): Extensions {
  const builtins = distinctUses(text, BUILTIN_USE, /^__builtin_/);
  const pragmas = distinctUses(text, PRAGMA_USE, /^pragma\s+/);
  const attributes = new Map([
    ...distinctUses(text, ONE_ATTRIBUTE, /^.*\(|\)\)$/g),
    ...distinctUses(text, SCOPED_ATTRIBUTE, /^.*:: ?/),
  ]);
  let listEnd = 0;
  for (const { 0: opening, index } of text.matchAll(ATTRIBUTE_LIST))
    if (index >= listEnd) listEnd = readAttributes(text, index + opening.length, attributes);
  const unlistedBuiltin = builtins.find(
    ([name]) => !BUILTIN.test(name) && !/^(LINE|COLUMN|FILE|FILE_NAME|FUNCTION|source_location)$/.test(name),
  );
  const attribute = [...attributes].find(([name]) => !ATTRIBUTE.test(bare(name)));
  let unlisted: Construct | undefined = unlistedBuiltin && [`__builtin_${unlistedBuiltin[0]}`, unlistedBuiltin[1]];
  unlisted ??= attribute && [`attribute ${attribute[0]}`, attribute[1]];
  let namesInPragmas: Construct | undefined;
  for (const [pragma, offset] of pragmas) {
    const [diagnostic, enabled] = DIAGNOSTIC.exec(pragma) ?? [];
    const head = diagnostic ?? PRAGMA.exec(pragma)?.[0];
    // A second preprocessing, as of nvcc's host text, would expand `__LINE__` in an operand.
    if (head === undefined || (enabled !== undefined && !isHarmlessWarning(enabled)) || /\b__[A-Z]+__/.test(pragma))
      unlisted ??= [`#pragma ${pragma}`, offset];
    const operands = pragma.slice(head?.length).replace(/"[^"]*"/g, '');
    if ((operands.match(/\b[A-Za-z_$\x80-\xff]\w*/g) ?? []).some((word) => !PRAGMA_WORD.test(word)))
      namesInPragmas ??= [`#pragma ${pragma}`, offset];
  }
  const usesOpenMp =
    pragmas.some(([one]) => /^omp\b/.test(one)) || [...attributes].some(([one]) => /directive|sequence|omp/.test(one));
  return { unlisted, usesPaths: Boolean(unlistedBuiltin) || usesOpenMp, namesInPragmas };
}

/**
 * gcc's compiler defines macros for `#pragma GCC target` and `optimize`, and `gcc -E` does not. So its text may lack
 * code that is compiled. In gcc's own headers that code only declares intrinsics.
 */
export function pragmaThatChangesMacros(text: string): Construct | null {
  let marker: NamedMarker | undefined;
  let searched = 0;
  for (const { 0: pragma, index } of text.matchAll(/pragma GCC (?:target|optimize)/g)) {
    marker = lastNamedMarker(text.slice(searched, index)) ?? marker;
    searched = index;
    if (!marker || !isSystem(marker) || !/\/include\/(\w*intrin|mm3dnow|arm_\w+)\.h$/.test(marker.file))
      return [`#${pragma}`, index];
  }
  return null;
}
