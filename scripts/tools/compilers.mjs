// The compilers and build tools that the tests drive. nvcc is added by setup.mjs where it is missing.
export const apt = [
  ...['build-essential', 'cmake', 'ninja-build', 'git', 'python3', 'sqlite3', 'bzip2', 'bsdutils'],
  ...['hipcc', 'rocm-device-libs', 'libamdhip64-dev'],
  ...['clang-19', 'lld-19', 'llvm-19', 'clang-tools-19', 'libclang-rt-19-dev'],
];

export const conda = {};
