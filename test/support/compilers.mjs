// How the tests and the benchmark call the HIP compilers that Debian ships, and other versions of nvcc.
import fs from 'node:fs';
import path from 'node:path';

const BITCODE = fs
  .readdirSync('/usr/lib')
  .map((name) => `/usr/lib/${name}/amdgcn/bitcode`)
  .find(fs.existsSync);

export const clangHip = (version) => [
  `clang++-${version}`,
  '--rocm-path=/usr',
  '--hip-version=5.2.21153',
  `--rocm-device-lib-path=${BITCODE}`,
  // Debian's HIP headers and device libraries are older than the defaults of clang 22.
  ...(version >= 22 ? ['-mcode-object-version=5', '-D__AMDGCN_WAVEFRONT_SIZE=64'] : []),
];

/** A path among the tools that scripts/tools.mjs lists. */
export const inTools = (name) => path.resolve(import.meta.dirname, '../../.tools', name);

export const nvccOf = (version) => inTools(`cuda-${version}/bin/nvcc`);

export const GXX_16 = inTools('gcc-16/bin/x86_64-conda-linux-gnu-g++');
export const GXX_15_ARM64 = inTools('gcc-15-arm64/bin/aarch64-conda-linux-gnu-g++');

/** nvcc for an arm64 host. It takes the headers of its own target, which are the same. */
export const NVCC_ARM64 = [
  'nvcc',
  '-ccbin',
  GXX_15_ARM64,
  '--target-directory',
  process.arch === 'arm64' ? 'sbsa-linux' : 'x86_64-linux',
];

/** Enough of HIP's runtime header for a kernel and its launch; the real one takes seconds to compile. */
export const TINY_HIP = `#pragma once
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __noinline__ __attribute__((noinline))
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(n) __attribute__((amdgpu_flat_work_group_size(1, n)))
typedef __SIZE_TYPE__ size_t;
struct dim3 { unsigned x, y, z; dim3(unsigned x = 1) : x(x), y(1), z(1) {} };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
extern "C" int __hipPushCallConfiguration(dim3, dim3, unsigned long = 0, void * = 0);
`;

/** clang for CUDA, with a toolkit's tools and none of its headers. */
export const clangCuda = (version) => [
  `clang++-${version}`,
  `-B${path.dirname(nvccOf('12.9'))}`,
  ...['-nocudainc', '-nocudalib', '--cuda-feature=+ptx80', '-Wno-unknown-cuda-version'],
];

/** TINY_HIP for CUDA. Which functions a launch calls depends on whether clang finds a toolkit. */
export const TINY_CUDA = `${TINY_HIP.replace('amdgpu_flat_work_group_size(1, n)', 'launch_bounds(n)').replaceAll('hip', 'cuda')}\
extern "C" int cudaConfigureCall(dim3, dim3, unsigned long = 0, void * = 0);
extern "C" int cudaSetupArgument(const void *, unsigned long, unsigned long);
extern "C" int cudaLaunch(const void *);
`;
