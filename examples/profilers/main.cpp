// Times every candidate that is linked in.
#include <cuda_runtime_api.h>
#include <stdio.h>

#include "profiler.h"

int main() {
  constexpr int count = 1 << 24, rounds = 20;
  void* data;
  if (cudaError_t error = cudaMalloc(&data, count * sizeof(float))) {
    fprintf(stderr, "cannot profile: %s\n", cudaGetErrorString(error));
    return 2;
  }
  cudaEvent_t start, end;
  cudaEventCreate(&start);
  cudaEventCreate(&end);
  for (const Profiled* it = Profiled::first; it; it = it->next) {
    it->launch(static_cast<float*>(data), count);
    cudaEventRecord(start);
    for (int round = 0; round < rounds; round++) it->launch(static_cast<float*>(data), count);
    cudaEventRecord(end);
    cudaEventSynchronize(end);
    float ms;
    cudaEventElapsedTime(&ms, start, end);
    printf("block %d, unroll %d: %.1f us\n", it->block, it->unroll, 1000 * ms / rounds);
  }
  return cudaGetLastError() != cudaSuccess;
}
