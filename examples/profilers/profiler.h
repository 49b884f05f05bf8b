#pragma once

struct Profiled {
  static inline const Profiled* first = nullptr;
  const int block, unroll;
  const Profiled* const next;

  Profiled(int block, int unroll) : block(block), unroll(unroll), next(first) { first = this; }
  virtual void launch(float* data, int count) const = 0;
};
