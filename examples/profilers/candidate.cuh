#pragma once
#include "profiler.h"

template <int Block, int Unroll>
__global__ void scale(float* data) {
  for (int i = 0; i < Unroll; i++) data[(blockIdx.x * Unroll + i) * Block + threadIdx.x] *= 2.0f;
}

// Defining one adds it to the program's list.
template <int Block, int Unroll>
struct Candidate : Profiled {
  Candidate() : Profiled(Block, Unroll) {}
  void launch(float* data, int count) const override { scale<Block, Unroll><<<count / (Block * Unroll), Block>>>(data); }
};
