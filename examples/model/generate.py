"""Generates a small dense network: its CUDA code, its constants, and the answers that it should give."""

import random
import struct
from pathlib import Path

WIDTHS = [16, 32, 24, 8]

rng = random.Random(1)
folder = Path(__file__).parent / "generated"
folder.mkdir(exist_ok=True)


def numbers(count):
    return [rng.randint(-8, 8) / 8 for _ in range(count)]


example = values = numbers(WIDTHS[0])
constants, launches, offset = [], [], 0
for layer, (inputs, outputs) in enumerate(zip(WIDTHS, WIDTHS[1:])):
    relu = layer < len(WIDTHS) - 2
    launches.append(
        f"  dense<{inputs}, {str(relu).lower()}><<<1, {outputs}>>>"
        f"(constants + {len(constants)}, values + {offset}, values + {offset + inputs});"
    )
    rows = [numbers(inputs + 1) for _ in range(outputs)]
    constants += [number for row in rows for number in row]
    values = [row[-1] + sum(weight * value for weight, value in zip(row, values)) for row in rows]
    values = [max(value, 0.0) for value in values] if relu else values
    offset += inputs

body = "\n".join(launches)
(folder / "constants.bin").write_bytes(struct.pack(f"<{len(constants)}f", *constants))
(folder / "expected.h").write_text(
    f"const float INPUT[] = {{{str(example)[1:-1]}}};\nconst float EXPECTED[] = {{{str(values)[1:-1]}}};\n"
)
(folder / "model.cu").write_text(f"""#include "model.h"

extern "C" const char _binary_constants_bin_start[], _binary_constants_bin_end[];

extern "C" const char* run_model(const float* input, float* output) {{
  const size_t bytes = _binary_constants_bin_end - _binary_constants_bin_start;
  float* constants;
  cudaError_t error = cudaMalloc(&constants, bytes + {sum(WIDTHS)} * sizeof(float));
  if (error) return cudaGetErrorString(error);
  float* values = constants + bytes / sizeof(float);
  cudaMemcpy(constants, _binary_constants_bin_start, bytes, cudaMemcpyHostToDevice);
  cudaMemcpy(values, input, {WIDTHS[0]} * sizeof(float), cudaMemcpyHostToDevice);
{body}
  cudaMemcpy(output, values + {offset}, {WIDTHS[-1]} * sizeof(float), cudaMemcpyDeviceToHost);
  error = cudaGetLastError();
  cudaFree(constants);
  return error ? cudaGetErrorString(error) : nullptr;
}}
""")
