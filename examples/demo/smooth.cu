// An edge-preserving filter at several radii. With a GPU it checks itself against the CPU.
#include <algorithm>
#include <cstdio>
#include <vector>

#include "stencil.cuh"

constexpr float kTolerance = 1e-3f;

template <int Radius>
bool agrees(const std::vector<float> &signal, const float *in, float *out) {
  const int count = int(signal.size());
  std::vector<float> result(count);
  smooth<Radius><<<(count + 255) / 256, 256>>>(in, out, count);
  if (cudaMemcpy(result.data(), out, count * sizeof(float), cudaMemcpyDeviceToHost) != cudaSuccess) return false;
  for (int at = 0; at < count; at++) {
    float sum = 0, total = 0;
    for (int offset = -Radius; offset <= Radius; offset++) {
      const float value = signal[std::clamp(at + offset, 0, count - 1)];
      const float weight = std::exp(-std::fabs(value - signal[at])) / (1 + std::abs(offset));
      sum += weight * value;
      total += weight;
    }
    if (!(std::fabs(result[at] - sum / total) < kTolerance)) return false;
  }
  return true;
}

int main() {
  std::vector<float> signal(10000);
  for (size_t at = 0; at < signal.size(); at++) signal[at] = float(at * at % 97) / 10;
  const size_t bytes = signal.size() * sizeof(float);
  float *in, *out;
  if (cudaMalloc(&in, bytes) != cudaSuccess || cudaMalloc(&out, bytes) != cudaSuccess) {
    std::puts("no GPU");
    return 2;
  }
  cudaMemcpy(in, signal.data(), bytes, cudaMemcpyHostToDevice);
  const bool right = agrees<16>(signal, in, out) && agrees<64>(signal, in, out) && agrees<160>(signal, in, out);
  std::puts(right ? "right" : "WRONG");
  return right ? 0 : 1;
}
