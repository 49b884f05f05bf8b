#pragma once

// Runs the model on the GPU. Returns null, or what went wrong.
extern "C" const char* run_model(const float* input, float* output);

// One layer: a thread for each output, whose weights are followed by its bias.
#ifdef __CUDACC__
template <int Inputs, bool Relu>
__global__ void dense(const float* constants, const float* input, float* output) {
  const float* row = constants + threadIdx.x * (Inputs + 1);
  float sum = row[Inputs];
  for (int i = 0; i < Inputs; i++) sum += row[i] * input[i];
  output[threadIdx.x] = Relu ? fmaxf(sum, 0.0f) : sum;
}
#endif
