// The compilers under test. `family` chooses the knobs and faults, `pipeline` the names of the steps.
import { clangCuda, clangHip, GXX_16 } from '../support/compilers.mjs';

export const NVCC = process.env.KILN_TEST_NVCC ?? 'nvcc';
/** nvcc 13.0 takes gcc up to 15, so name another one for it. */
export const NEW_GXX = process.env.KILN_TEST_GXX ?? GXX_16;

/** How the program gets its runtime. A driver lists its choices, the usual one first. */
const HIP_HEADERS = {
  // The real host API, without the device library and the C++ headers that clang adds: under half the time.
  api: { include: 'hip/hip_runtime_api.h', options: '-nogpuinc -D__HIP_PLATFORM_AMD__' },
  full: { include: 'hip/hip_runtime.h', options: '' },
  standIn: { include: 'tiny_hip.h', options: '-nogpuinc' },
};

const hip = (command, overrides) => ({
  family: 'hip',
  pipeline: 'hip',
  file: 'k.hip',
  runtimes: [HIP_HEADERS.api, HIP_HEADERS.full],
  // With the unit id pinned, objects can be compared byte for byte.
  command: [...command, '-cuid=0123456789abcdef'],
  architectures: ['gfx906', 'gfx90a', 'gfx900', 'gfx908'],
  target: (architecture) => `--offload-arch=${architecture}`,
  ...overrides,
});

const DRIVERS = {
  nvcc: {
    family: 'nvcc',
    pipeline: 'nvcc',
    file: 'k.cu',
    runtimes: [{ include: 'cuda_runtime.h', options: '' }],
    command: [NVCC],
    architectures: ['80', '90', '75', '86'],
    target: (architecture) => `-gencode=arch=compute_${architecture},code=sm_${architecture}`,
  },
  gcc: {
    family: 'gcc',
    pipeline: 'gcc',
    file: 'k.cpp',
    runtimes: [{ include: 'no_gpu.h', options: '' }],
    command: ['g++'],
    architectures: [],
  },
  'clang19-host': {
    family: 'gcc',
    pipeline: 'gcc',
    file: 'k.cpp',
    runtimes: [{ include: 'no_gpu.h', options: '' }],
    command: ['clang++-19'],
    architectures: [],
  },
  hipcc: hip(['hipcc']),
  clang15: hip(clangHip(15)),
  clang19: hip(clangHip(19)),
  clang22: hip(clangHip(22)),
  'clang22-new-driver': hip([...clangHip(22), '--offload-new-driver']),
  // As clang 23 compiles by default.
  'clang22-new-driver-lto': hip([...clangHip(22), '--offload-new-driver', '-foffload-lto']),
  'clang22-cuda': hip(clangCuda(22), {
    pipeline: 'clangCuda',
    file: 'k.cu',
    runtimes: [{ include: 'tiny_cuda.h', options: '' }],
    architectures: ['sm_80', 'sm_90', 'sm_75', 'sm_86'],
  }),
  'clang19-full': hip(clangHip(19), { runtimes: [HIP_HEADERS.full] }),
  // For faults that HIP's own header has no part in, at a fraction of the time.
  'clang19-stand-in': hip(clangHip(19), { runtimes: [HIP_HEADERS.standIn] }),
};

const withOptions = (driver, ...options) => ({ ...driver, command: [...driver.command, ...options] });
const seeing = (driver, lines) => ({ ...driver, linesSeenBy: [...(driver.linesSeenBy ?? []), lines] });

/** What may follow a driver's name, each after a `+`. */
const VARIANTS = {
  g: { families: ['nvcc', 'gcc'], apply: (driver) => seeing(withOptions(driver, '-g'), 'host') },
  lineinfo: { families: ['nvcc'], apply: (driver) => seeing(withOptions(driver, '-lineinfo'), 'device') },
  dc: { families: ['nvcc'], apply: (driver) => ({ ...driver, action: '-dc' }) },
  openmp: {
    families: ['nvcc', 'gcc'],
    apply: (driver) => ({
      ...withOptions(driver, driver.family === 'nvcc' ? '-Xcompiler=-fopenmp' : '-fopenmp'),
      knobs: {
        openMp: {
          calm: [
            'parallel for reduction(+ : a)',
            'simd reduction(+ : a)',
            'parallel for num_threads(LEVEL) firstprivate(a)',
          ],
          exact: ['parallel for lastprivate(conditional : a)', 'parallel for num_threads(__LINE__)'],
        },
      },
    }),
  },
  // C++20, and now and then the common standard headers.
  'new-gcc': {
    families: ['nvcc', 'gcc'],
    apply: (driver) => ({
      ...driver,
      ...(driver.family === 'nvcc' ? { host: NEW_GXX } : { command: driver.command.with(0, NEW_GXX) }),
      standard: 'c++20',
      runtimes: [...driver.runtimes, { ...driver.runtimes[0], options: '-include standard.h' }],
    }),
  },
};

/** `name` is a key of `DRIVERS` and any variants, as in `nvcc+g+dc`. */
export function driverOf(name) {
  const [base, ...variants] = name.split('+');
  if (!DRIVERS[base]) throw new Error(`no driver ${base}; there are ${Object.keys(DRIVERS).join(', ')}`);
  return variants.reduce((driver, variant) => {
    if (!VARIANTS[variant]?.families.includes(driver.family)) throw new Error(`${base} has no variant ${variant}`);
    return VARIANTS[variant].apply(driver);
  }, DRIVERS[base]);
}
