#pragma once
#include <cmath>

// Smooths `in` with a window of 2 * Radius + 1 weights, a tile of shared memory at a time.
template <int Radius>
__global__ void smooth(const float *in, float *out, int count) {
  __shared__ float tile[256 + 2 * Radius];
  const int at = blockIdx.x * 256 + threadIdx.x;
  for (int i = threadIdx.x; i < 256 + 2 * Radius; i += 256) {
    tile[i] = in[min(max(at - int(threadIdx.x) + i - Radius, 0), count - 1)];
  }
  __syncthreads();
  float sum = 0, total = 0;
#pragma unroll
  for (int offset = -Radius; offset <= Radius; offset++) {
    const float value = tile[threadIdx.x + Radius + offset];
    const float weight = expf(-fabsf(value - tile[threadIdx.x + Radius])) / (1 + abs(offset));
    sum += weight * value;
    total += weight;
  }
  if (at < count) out[at] = sum / total;
}
