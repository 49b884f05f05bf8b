// The source on which a new toolkit's front ends are compared. It is C++11, and has what each half of cicc treats in a
// way of its own: floating point under every rounding option, libdevice, memory spaces, attributes, loops, calls and assembly.

const HEADER = `#pragma once
namespace {
__device__ int counter;
}
template <class T, int N> struct Tile {
  T at[N];
  __host__ __device__ T sum() const {
    T total = T();
#pragma unroll
    for (int i = 0; i < N; i++) total += at[i];
    return total;
  }
};
struct Shape {
  __device__ virtual float area(float x) const { return x; }
};
struct Circle : Shape {
  __device__ float area(float x) const override { return 3.14159f * x * x; }
};
__device__ __noinline__ static int ackermann(int m, int n) {
  return m == 0 ? n + 1 : ackermann(m - 1, n == 0 ? 1 : ackermann(m, n - 1));
}
#ifdef WITH_WARNINGS
inline int in_header() { int idle; return 0; }
#endif
`;

const SOURCE = `#include "sample.h"
extern "C" __device__ int printf(const char *, ...);
__constant__ float weights[4] = {0.5f, 0.25f, 1e-40f, 2};
__device__ float (*indirect)(float);

__global__ void __launch_bounds__(128, 2) arithmetic(const float *__restrict__ in, float *out, double *wide, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
    float x = in[i] * weights[i & 3] + out[i];
    out[i] = x / in[i + 1] + sqrtf(x) + rsqrtf(x) + expf(x) + 1 / x + fminf(x, 1e-39f);
    wide[i] = wide[i] * x + sqrt(wide[i + 1]) / 3;
  }
}

template <class T> __global__ void reduce(T *values, Tile<T, 3> bias) {
  __shared__ T partial[32];
  extern __shared__ unsigned flags[];
  T value = values[threadIdx.x] + bias.sum();
  for (int step = 16; step > 0; step /= 2) value += __shfl_down_sync(~0u, value, step);
  partial[threadIdx.x / 32] = value;
  __syncthreads();
  if (flags[threadIdx.x]) atomicAdd(values, partial[threadIdx.x % 32]);
}

static __global__ void control(int *out, int choice, char letter) {
  Circle circle;
  Shape plain;
  const Shape *shape = choice ? &plain : &circle;
  auto twice = [&](int x) { return 2 * x + letter; };
  int table[8], lane;
  asm volatile("mov.u32 %0, %%laneid;" : "=r"(lane));
  for (int i = 0; i < 8; i++) table[i] = twice(out[i]);
  switch (choice) {
    case 1: *out = ackermann(lane, table[lane & 7]); break;
    case 2: *out = static_cast<int>(shape->area(indirect(1.0f))); break;
    case 7: printf("%d of %s\\n", atomicAdd(&counter, 1), __func__); break;
    default: __trap();
  }
#ifdef WITH_WARNINGS
  int idle;
#endif
}

void launch(int *numbers, float *values) {
  reduce<<<1, 32>>>(numbers, Tile<int, 3>());
  reduce<<<1, 32>>>(values, Tile<float, 3>());
  control<<<1, 1>>>(numbers, 1, 'a');
}
`;

export const SAMPLE_NAME = 'sample.cu';
export const SAMPLE_FILES = { [SAMPLE_NAME]: SOURCE, 'sample.h': HEADER };
