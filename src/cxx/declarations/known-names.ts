// Names that a compiler looks up, or calls, although the source does not spell them. A declaration of one is never unused.
import { anyOf } from '../../base/patterns.ts';
import { MATH } from '../harmless-names.ts';

/** gcc calls `stpcpy` for `strcpy` once it is declared, and a declaration's attributes apply to such calls. */
const OF_THE_C_LIBRARY = String.raw`
  c?(${MATH}|[jy][01n]|gamma|drem|pow10|scalb|significand)([flq]|[fd]\d+x?)?(_r)? (l{1,2}|imax)abs ffs(l{0,2}|imax)
  w?mem(p?cpy|ccpy|move|set|cmp|r?chr) (str|stp|wcs)(n?(cpy|cat|cmp|casecmp|len|dup)|l(cpy|cat)|r?chr|c?spn|pbrk|str|fmon|ftime) b(cmp|copy|zero) r?index (m|c|re)alloc free alloca aligned_alloc posix_memalign
  v?(s|sn|f)?(printf|scanf)(_unlocked)? f?put(s|c|char)(_unlocked)? fwrite(_unlocked)? abort exit atexit fork exec[lv][pe]? d?c?gettext
  (isw?|tow?)(alnum|alpha|ascii|blank|cntrl|digit|graph|lower|print|punct|space|upper|xdigit) fe[a-z]+(except|flag|env|round)`;

const OF_THE_LANGUAGE =
  'main std begin end get FILE tm (sig)?jmp_buf ucontext_t f(env|except)_t va_list (size|ptrdiff|wchar|max_align)_t';

const OF_COROUTINES = String.raw`
  await_(ready|suspend|resume|transform) yield_value return_(value|void) (initial|final)_suspend get_return_object\w* unhandled_exception`;

const OF_RUNTIMES = String.raw`(cuda|hip|cu|nv)[A-Z]\w* dim3 fatbinData hostRef\w+ (omp|GOMP|GOACC|acc)_\w+`;

/** `#pragma GCC aarch64` declares the types and intrinsics of Neon and SVE. */
const OF_ARM = String.raw`(u?int|[bm]?float|poly)\d+x\d\w*_t sv(u?int|[bm]?float|bool|count)\w*_t (v|sv)[a-z\d]+(_\w+)?_([supfb]|[bm]f)(8|16|32|64|128)(_\w+)?`;

export const KNOWN_TO_COMPILERS = anyOf(
  String.raw`_\w* ${OF_THE_C_LIBRARY} ${OF_THE_LANGUAGE} ${OF_COROUTINES} ${OF_RUNTIMES} ${OF_ARM}`,
);
