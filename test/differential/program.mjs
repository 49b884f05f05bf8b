// A small GPU program with many knobs. An edit turns one knob.

const lines = (count) => '// moved\n'.repeat(count);
const RARELY = (usual, ...others) => [usual, usual, usual, ...others];

const COMMON = {
  // Positions
  headerShift: [0, 1, 2, 12].map(lines),
  topShift: [0, 1, 3, 20].map(lines),
  middleShift: ['', '\n', '\n\n/* a\n   b */\n', lines(9)],
  position: RARELY('7', '__LINE__', '__builtin_LINE()', 'sizeof(__FILE__)', '__COUNTER__', 'name_sum([] {})'),
  // Host code
  hostConstant: ['1', '2', '3', '4', '5', '6'],
  hostFunction: [
    '',
    'int extra(int a) { return a * 3; }',
    'struct Extra { int f() const; };\nint Extra::f() const { return 9; }',
  ],
  hostLambda: ['a', '[=] { return a + 1; }()', '[](auto b) { return b * 2; }(a)'],
  assertion: RARELY('', 'if (a < 0) fail(__builtin_FILE(), __builtin_LINE(), __extension__ __PRETTY_FUNCTION__);'),
  hostOnly: ['0', '1', '2'],
  hostWarning: RARELY('', 'int spare;', 'a == 2;'),
  launched: ['int', 'float', 'short'],
  // Device code
  kernelConstant: ['1', '2', '3', '1000'],
  table: ['1, 2, 3, 4', '4, 3, 2, 1'],
  macro: ['((x) + 1)', '((x) * 2)', '((x) ^ 5)'],
  pragma: ['', '#pragma unroll', '#pragma unroll 2', '#pragma unroll 1'],
  bounds: ['', '__launch_bounds__(64)', '__launch_bounds__(256)'],
  inlining: ['', '__noinline__', '__forceinline__', 'static'],
  restrict: ['', '__restrict__'],
  depth: ['1', '2', '5'],
  deviceLambda: ['x', '[=] { return x + 3; }()', '[](int y) { return y * y; }(x)'],
  linkage: [
    ['', ''],
    ['namespace {', '}'],
    ['namespace named {', '} using namespace named;'],
  ],
  alignment: ['', 'alignas(16)'],
  deviceWarning: RARELY('', 'int idle;'),
  directive: RARELY('', '#warning look here', '#pragma GCC diagnostic ignored "-Wunused-variable"'),
  raw: ['R"(a)"', 'R"(a\n)"', 'R"(a\n\n)"', 'R"(a\n# 3 "x"\n)"'],
  broken: RARELY('', '', '', '', 'undeclared();'),
  // The command line
  define: ['-DLEVEL=1', '-DLEVEL=2', '-DLEVEL=1 -DUNUSED'],
  depfile: ['', '-MD', '-MMD -MP'],
};

export const KNOBS = {
  nvcc: {
    ...COMMON,
    flags: RARELY(
      '-O2',
      '-O1',
      '-O2 --use_fast_math',
      '-O2 -Xcompiler -Wall',
      '-lineinfo',
      '-g',
      '-rdc=true',
      '-Xptxas -v',
      '-maxrregcount 32',
    ),
    architectures: ['80', '90', '80 90', '75 80', '75 80 90'].map((list) =>
      list.replace(/\d+/g, '-gencode arch=compute_$&,code=sm_$&'),
    ),
  },
  hip: {
    ...COMMON,
    flags: RARELY(
      '-O2',
      '-O0',
      '-O3 -ffast-math',
      '-O2 -Wall',
      '-O2 -g',
      '-O2 -fgpu-rdc',
      '-O2 -fPIC',
      '-O2 -Rpass=inline',
    ),
    architectures: ['906', '90a', '906 90a', '900 906', '900 906 1030'].map((list) =>
      list.replace(/\w+/g, '--offload-arch=gfx$&'),
    ),
  },
};

/** `head` is the text that opens the source file. */
export function render(k, head) {
  const header = `#pragma once
${k.headerShift}#define STEP(x) ${k.macro}
template <int N> __host__ __device__ inline int nest(int x) { return nest<N - 1>(x) * 3 + N; }
template <> __host__ __device__ inline int nest<0>(int x) { return x; }
struct ${k.alignment} Pair { int a, b; };
`;
  const naming = `template <class T> __host__ __device__ constexpr int name_sum(T) {
  int sum = 0;
  for (const char *c = __PRETTY_FUNCTION__; *c; ++c) sum += *c;
  return sum;
}
`;
  const source = `${k.topShift}${head}#include "common.h"
${k.directive}
${k.position.includes('name_sum') ? naming : ''}int first_symbol() { return sizeof(${k.raw}); }
__constant__ int table[4] = {${k.table}};
${k.inlining} __device__ int helper(int x) { ${k.deviceWarning} return STEP(${k.deviceLambda}) + LEVEL; }
${k.middleShift}${k.linkage[0]}
__global__ void ${k.bounds} kernel(int *${k.restrict} out, const Pair *${k.restrict} in, int n) {
  int local[8];
${k.pragma}
  for (int i = 0; i < 8; i++) { local[i] = helper(in[i].a) + table[i & 3]; out[i] = in[i].b; }
  out[8] = local[n & 7] * ${k.kernelConstant} + nest<${k.depth}>(n) + ${k.position};
}
${k.linkage[1]}
template <class T> __global__ void scale(T *out, float by) { *out = *out / by; }
${k.hostFunction}
void fail(const char *, int, const char *);
int launch(int *out, int a) {
  ${k.hostWarning} ${k.broken} ${k.assertion}
  kernel<<<1, 1>>>(out, nullptr, a);
  scale<<<1, 1>>>((${k.launched} *)out, 2);
#if !defined(__CUDA_ARCH__) && !defined(__HIP_DEVICE_COMPILE__)
  a += ${k.hostOnly};
#endif
  return ${k.hostLambda} * ${k.hostConstant} + STEP(a);
}
`;
  return { header, source, args: [k.flags, k.define, k.depfile, k.architectures].join(' ').split(' ').filter(Boolean) };
}
