#include <hip/hip_runtime.h>

// Scales C before a matrix product adds to it.
extern "C" __global__ void beta_only(float* c, float beta, unsigned count) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) c[i] = beta == 0.0f ? 0.0f : beta * c[i];
}
