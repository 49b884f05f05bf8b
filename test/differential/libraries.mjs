// Real libraries, the newest targets and the options that change cicc's command line. With each, cicc split at its
// bitcode must give plain nvcc's cubin and messages. Those marked `unsplit` must only give the same.
import { NVCC } from './drivers.mjs';

const SMALL = `#include <cstdio>
#include <cuda_fp16.h>
struct Pair { float a; int b; };
template <class T> __device__ __forceinline__ T square(T x) { return x * x; }
__device__ __noinline__ float pick(Pair p) { float v[4] = {1, 2, 3, p.a}; return v[p.b & 3] + sqrtf(p.a); }
__global__ void k(float *x, __half *h, Pair p) {
  x[threadIdx.x] = square(pick(p)) / x[threadIdx.x + 1] + __half2float(__hmul(h[0], h[1]));
  if (p.b == 7) printf("%d\\n", threadIdx.x);
}
void launch(float *x) { k<<<1, 32>>>(x, nullptr, {}); }
`;

/** Only the back end knows that this pointer is to local memory, and it warns. */
const BACK_END_WARNING = `__global__ void k(int *out) {
  int local[4] = {out[0], out[1], out[2], out[3]};
  atomicAdd(&local[out[4] & 3], 1);
  out[5] = local[out[6] & 3];
}
`;

const CUB = `#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>
void primitives(void *t, size_t &n, float *a, float *b, int count) {
  cub::DeviceRadixSort::SortKeys(t, n, a, b, count);
  cub::DeviceScan::InclusiveSum(t, n, a, b, count);
}
`;

const CUTLASS = `#include <cutlass/gemm/device/gemm.h>
using Half = cutlass::half_t;
using Row = cutlass::layout::RowMajor;
using Gemm = cutlass::gemm::device::Gemm<Half, Row, Half, cutlass::layout::ColumnMajor, Half, Row, float,
                                         cutlass::arch::OpClassTensorOp, cutlass::arch::Sm80>;
cutlass::Status multiply(Half *a, Half *b, Half *c, int n) { return Gemm()({{n, n, n}, {a, n}, {b, n}, {c, n}, {c, n}, {1, 0}}); }
`;

/** Edits for harness.mjs. An old toolkit rejects the newest targets, with and without Kiln. */
export function librariesAndOptions(cutlass) {
  const forCutlass = `-I${cutlass} --expt-relaxed-constexpr`;
  const cases = [
    ...['90', '90a', '100', '120'].map((target) => [SMALL, target, '']),
    ...['-rdc=true', '-lineinfo', '-lineinfo -rdc=true', '-g', '-use_fast_math'].map((one) => [SMALL, '90', one]),
    ...['100', '120'].map((target) => [SMALL, target, '-lineinfo']),
    [SMALL, '90', '-G', 'unsplit'],
    [BACK_END_WARNING, '90', '', 'unsplit'],
    ...[
      ['90a', '-lineinfo'],
      ['100', ''],
    ].map(([target, options]) => [CUB, target, options]),
    ...(cutlass
      ? [
          [CUTLASS, '90a', forCutlass],
          [CUTLASS, '120', forCutlass],
        ]
      : []),
  ];
  return cases.map(([text, target, options, unsplit]) => ({
    label: `${text.split('\n')[0]} sm_${target} ${options}`,
    files: { 'k.cu': text },
    argv: [
      NVCC,
      '-std=c++17',
      `-arch=sm_${target}`,
      ...options.split(' ').filter(Boolean),
      '-cubin',
      'k.cu',
      '-o',
      'k.cubin',
    ],
    pipeline: 'nvcc',
    calm: !unsplit,
    reuse: 'splitAtBitcode',
  }));
}
