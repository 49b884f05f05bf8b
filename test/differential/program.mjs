// Turns a state (knobs.mjs) into one compile of a small GPU program: its files, command line and environment.
import { TINY_CUDA, TINY_HIP } from '../support/compilers.mjs';
import { DIAGNOSED, IN_HEADER, IN_SOURCE, LOOK_ALIKES, MORE } from './declarations.mjs';
import { PROJECT } from './workspace.mjs';
import { FLAGS_VARIABLE, wrapperPath } from './wrappers.mjs';

/** Lets the program compile as plain C++. */
const NO_GPU = `#pragma once
#include <stddef.h>
#define __global__
#define __device__
#define __host__
#define __constant__
#define __noinline__ __attribute__((noinline))
#define __forceinline__ inline
#define __launch_bounds__(n)
`;

const STANDARD_HEADERS = 'algorithm chrono cmath functional iostream memory string vector'.replace(
  /(\w+) ?/g,
  '#include <$1>\n',
);

/** What the last leading header leaves in force, and code in the source file whose output depends on it. */
const LEADING = {
  none: {},
  counter: {
    header: 'enum { TICKET_A = __COUNTER__, TICKET_B = __COUNTER__ };',
    source: 'int next_ticket() { return __COUNTER__; }',
  },
  visibility: { header: '#pragma GCC visibility push(hidden)' },
  externalName: {
    header: '#pragma redefine_extname old_entry new_entry',
    source: 'extern "C" int old_entry();\nint enter() { return old_entry(); }',
    namesInPragmas: true,
  },
  section: { header: '#pragma clang section data=".tuning"', source: 'int tuning = 3;', namesInPragmas: true },
  mainName: { header: 'const int NAME_SIZE = sizeof(__BASE_FILE__);', source: 'int name_size() { return NAME_SIZE; }' },
  warning: { header: 'inline void compare(int a) { a == 1; }' },
  // Only host code can write the variable. A compiler that loses that use folds the kernel's load to 0.
  deviceVariable: {
    header: `static __constant__ int weights[2];
void copy_to_symbol(const void *symbol, int value);
inline void set_weights(int value) { copy_to_symbol(weights, value); }`,
    source: `__global__ void weigh(int *out) { *out = weights[1]; }
void prepare() { set_weights(4); }`,
  },
};

const NAME_SUM = `template <class T> __host__ __device__ constexpr int name_sum(T) {
  int sum = 0;
  for (const char *c = __PRETTY_FUNCTION__; *c; ++c) sum += *c;
  return sum;
}`;

/** gcc takes two `#pragma once` files for the same if their text and their times are equal. */
const ONCE = '#pragma once\n+ 1\n';
const COUNT_COPIES = 'int copies() { return 0\n#include "first/once.h"\n#include "second/once.h"\n; }';

const when = (condition, text) => (condition ? text : '');

/** clang expands macros in these pragmas. gcc, which preprocesses for nvcc, does not, so they are expanded first. */
const pragma = (family, text) => (family === 'hip' ? `#pragma ${text}` : `EXPANDED_PRAGMA(${text})`);

function commonHeader(k, { family }) {
  return `#pragma once
${k.headerComment}#define STEP(x) ${k.macro}
#define SAME(x) (x == x)
#define PRAGMA(...) _Pragma(#__VA_ARGS__)
#define EXPANDED_PRAGMA(...) PRAGMA(__VA_ARGS__)
#ifndef __launch_bounds__
#define __launch_bounds__(n) __attribute__((amdgpu_flat_work_group_size(1, n)))
#endif
#ifndef WRAPPER_VALUE
#define WRAPPER_VALUE 0
#endif
#ifndef FORCED_VALUE
#define FORCED_VALUE 0
#endif
#if __has_include(<optional.h>)
#define OPTIONAL_VALUE 1
#else
#define OPTIONAL_VALUE 0
#endif
${when(k.pragmaMacroFrom === '#define', `#define IN_PRAGMA ${k.pragmaMacroValue}`)}
template <int N> __host__ __device__ inline int nest(int x) { return nest<N - 1>(x) * 3 + N; }
template <> __host__ __device__ inline int nest<0>(int x) { return x; }
${when(k.pragmaMacro === 'pack', pragma(family, 'pack(push, IN_PRAGMA)'))}
struct ${k.alignment} Pair { char tag; int a, b; };
${when(k.pragmaMacro === 'pack', '#pragma pack(pop)')}
const int FROM_FOLDER =
#include "tables/${k.folder}/value.def"
;
${IN_HEADER}
${k.unusedDeclaration}
${{ none: '', ...LOOK_ALIKES, ...DIAGNOSED }[k.lookAlike]}
`;
}

const includes = (k) => `#include <config.h>
${k.moreIncludes ?? ''}#include <version.h>
#include <${k.runtime.include}>
#include <leading.h>
#include "common.h"`;

function source(k, { family }) {
  const launch = when(family !== 'gcc', '<<<1, 1>>>');
  return `${k.topComment}${includes(k)}
${k.directive}
${when(k.position.includes('name_sum'), NAME_SUM)}
int first_symbol() { return sizeof(${k.raw}); }
${LEADING[k.leading].source ?? ''}
__constant__ int table[4] = {${k.table}};
${k.inlining} __device__ int helper(int x) { ${k.deviceStatement} return STEP(${k.deviceLambda}) + LEVEL; }
${k.middleComment}${when(k.namespace, `${k.namespace} {`)}
__global__ void ${k.bounds} kernel(int *${k.restrict} out, const Pair *${k.restrict} in, int n) {
${k.pragmaMacro === 'unroll' ? pragma(family, 'unroll IN_PRAGMA') : k.unroll}
  for (int i = 0; i < 8; i++) out[i] = helper(in[i].a) + table[i & 3] + in[i].b;
  out[8] = (n ^ ${k.kernelConstant}) + nest<${k.depth}>(n) + ${k.position};
  out[9] = CONFIG_VALUE;
  out[10] = WRAPPER_VALUE;
  out[11] = SDK_VERSION + 4 * OPTIONAL_VALUE + 8 * FORCED_VALUE;
}
${when(k.namespace, '}')}
template <class T> __global__ void scale(T *out, float by) { *out = *out / by; }
${k.hostFunction}
enum ${k.lastTypeName} { LAST_TYPE };
${IN_SOURCE}
${when(k.copies !== 'none', COUNT_COPIES)}
/// \\param ${k.documented} any number
int adjust(int a) {
  if (${k.comparison}) a += CONFIG_VALUE;
  switch (a) {
    case 1: a *= 5; /* ${k.caseComment} */
    case 2: a -= FROM_FOLDER;
  }
        if (a > 9)
          a /= 3;
${k.outdentedComment}${k.indent}  a += WRAPPER_VALUE;
  return a;
}
void fail(const char *, int, const char *);
int launch(int *out, int a) {
  ${k.hostStatement} ${k.assertion}
  kernel${launch}(out, (const Pair *)out + 9, a);
  scale${launch}((${k.launched} *)out, 2);
${when(k.openMp, `#pragma omp ${k.openMp}\n  for (int i = 0; i < 64; i++) a += out[i];\n`)}#if !defined(__CUDA_ARCH__) && !defined(__HIP_DEVICE_COMPILE__)
  a += ${k.hostPassOnly};
#endif
  return ${k.hostLambda} * ${k.hostConstant} + STEP(a);
}
`;
}

function commandLine(k, { family, command, file, target, host, standard = 'c++14', action = '-c' }) {
  const words = (text) => text.split(' ').filter(Boolean);
  const [compiler, ...fixed] = command;
  const [wrapper, ccbin] = k.wrapper.split(' as ');
  return [
    wrapper === 'none' || ccbin ? compiler : wrapperPath(wrapper, compiler),
    ...(ccbin ? [ccbin, wrapperPath(wrapper, host ?? 'g++')] : host ? ['-ccbin', host] : []),
    ...fixed,
    ...words(k.runtime.options),
    // gcc opens a system header by its resolved path if that is the shorter, and so never names the link.
    ...['-isystem', `${PROJECT}/current-sdk`],
    ...words(`-std=${standard} -Iinclude -Ioverride ${k.flags} ${k.depfile} ${k.forced}`),
    ...words(`-DLEVEL=${k.level} -DUNUSED_${k.unusedDefine}`),
    ...words(when(k.pragmaMacroFrom === '-D', `-DIN_PRAGMA=${k.pragmaMacroValue}`)),
    ...words(k.warnings).map((option) => (family === 'nvcc' ? `-Xcompiler=${option}` : option)),
    ...k.architectures.map((architecture) => target(architecture)),
    ...[action, file, '-o', 'k.o'],
  ];
}

/** A file whose text is null does not exist. */
export function render(k, driver) {
  return {
    files: {
      [driver.file]: source(k, driver),
      [`sibling-${driver.file}`]: `${includes(k)}\nint sibling() { return 1; }\n`,
      'more.h': MORE,
      'common.h': commonHeader(k, driver),
      // Of one length, so that only the content and the time tell two versions apart.
      'include/config.h': `#define CONFIG_VALUE ${`${k.configValue}`.padStart(6)}\n`,
      'sdk-1/version.h': '#define SDK_VERSION 1\n',
      'sdk-2/version.h': '#define SDK_VERSION 2\n',
      'override/README': 'Searched before the SDK.\n',
      'override/version.h': k.override === 'version.h' ? '#define SDK_VERSION 3\n' : null,
      'override/optional.h': k.override === 'optional.h' ? '' : null,
      'forced.h': `#define FORCED_VALUE ${k.forcedValue}\n`,
      'include/leading.h': `#pragma once\n${k.leadingComment}${LEADING[k.leading].header ?? ''}\n`,
      'include/standard.h': STANDARD_HEADERS,
      'include/no_gpu.h': NO_GPU,
      'include/tiny_hip.h': TINY_HIP,
      'include/tiny_cuda.h': TINY_CUDA,
      [`tables/${k.folder}/value.def`]: `${k.folderValue}\n`,
      'first/once.h': ONCE,
      'second/once.h': ONCE,
    },
    links: { 'current-sdk': k.sdk },
    times: { 'first/once.h': 1.5e9, 'second/once.h': k.copies === 'different times' ? 1.6e9 : 1.5e9 },
    namesInPragmas: k.pragmaMacro !== 'none' || LEADING[k.leading].namesInPragmas,
    argv: commandLine(k, driver),
    env: { [FLAGS_VARIABLE]: `-DWRAPPER_VALUE=${k.wrapperValue}` },
    unrelatedEnv: { BUILD_NUMBER: `${k.unrelatedVariable}` },
  };
}
