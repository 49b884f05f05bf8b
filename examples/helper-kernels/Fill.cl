kernel void fill(global float* data, float value, uint count) {
  const size_t i = get_global_id(0);
  if (i < count) data[i] = value;
}
