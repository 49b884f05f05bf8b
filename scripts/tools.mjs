// The tools that the tests, the benchmark and the packages need, for setup.mjs to install: Debian's packages, and
// conda-forge's by their folder in .tools/. setup.mjs adds nvcc where it is missing.

/** gcc, and one clang for HIP. Python runs the generators and wrappers of many tests. */
export const COMPILERS = {
  apt: [
    ...['build-essential', 'python3', 'git', 'bsdutils', 'util-linux', 'mount', 'zstd'],
    ...['clang-19', 'lld-19', 'llvm-19', 'clang-tools-19', 'rocm-device-libs', 'libamdhip64-dev'],
  ],
};

/** hipcc brings clang 15. Linking a HIP program takes clang's runtime. */
export const HIPCC = { apt: ['hipcc', 'libclang-rt-19-dev'] };

export const CLANG_22 = { apt: ['clang-22', 'lld-22', 'llvm-22', 'clang-tools-22', 'libclang-rt-22-dev'] };

/** The `-impl` package is nvcc without conda's own gcc. */
export const CUDA_12_9 = { conda: { 'cuda-12.9': ['cuda-nvcc-impl=12.9'] } };
export const CUDA_13_2 = { conda: { 'cuda-13.2': ['cuda-nvcc-impl=13.2'] } };

/** Compilers and headers that the lists of harmless names must cover. glibc 2.39 is Ubuntu 24.04's, as is gcc 13's library. */
export const HEADERS = {
  conda: {
    'gcc-16': ['gxx_impl_linux-64=16'],
    'gcc-15-arm64': ['gxx_impl_linux-aarch64=15', 'sysroot_linux-aarch64=2.39'],
    'libstdc++-13': ['--no-deps', 'libstdcxx-devel_linux-64=13'],
    libraries: ['--no-deps', 'cutlass=4.3.5', 'libtorch=2.13.0=cpu_generic*'],
  },
};

export const BUILD_TOOLS = { apt: ['cmake', 'ninja-build'] };

/** What `kiln run`, `kiln doctor` and `kiln completion` serve. Build tools that find ccache on PATH use it unasked. */
export const INTEGRATIONS = { apt: ['meson', 'zsh', 'fish'], conda: { ccache: ['ccache=4'] } };

/** Readers of MIOpen's database, and bitcode for AMD GPUs that are newer than Debian's libraries. */
export const KERNEL_LIBRARIES = {
  apt: ['sqlite3', 'bzip2', 'time'],
  conda: { 'rocm-device-libs': ['rocm-device-libs=6.4.3'] },
};

/** Reference readers of device code, and real libraries to read. */
export const BINARY_READERS = {
  apt: ['librocrand1', 'time', 'zip'],
  conda: {
    cuobjdump: ['cuda-cuobjdump=13.2'],
    'nvjpeg-12.8': ['libnvjpeg=12.3.5.92'],
    'nvjpeg-12.9': ['libnvjpeg=12.4.0.76'],
    'nvjpeg-13.2': ['libnvjpeg=13.0.4.44'],
  },
};

/** The oracles of rewritten debug information. */
export const DEBUG_READERS = { apt: ['gdb'], conda: { cuobjdump: BINARY_READERS.conda.cuobjdump } };

/** Debian's packages of these servers would start a service. */
export const REDIS = { conda: { redis: ['redis-server'] } };
export const CACHE_SERVERS = {
  apt: ['openssl'],
  conda: { ...REDIS.conda, valkey: ['valkey-server'], seaweedfs: ['seaweedfs'], webdav: ['rclone', 'nginx'] },
};

/** Bazel's reference worker. Java 22 and later run it from its source. */
export const FARM_WORKER = {
  apt: ['bazel-bootstrap-data', 'bazel-bootstrap-source', 'openssl'],
  conda: { java: ['openjdk=25'] },
};

export const STRACE = { apt: ['strace'] };

export const BROWSER = { apt: ['chromium', 'fonts-dejavu-core'] };

/** The Node that the wheel and the tarball hold, and the old glibc that their C libraries are linked against. */
export const PACKAGING = {
  conda: {
    node: ['nodejs=24.16.0'],
    sysroot: [`sysroot_linux-${process.arch === 'arm64' ? 'aarch64' : '64'}=2.28`],
  },
};

export const PIP = { apt: ['python3-pip', 'python3-setuptools', 'python3-wheel'] };
