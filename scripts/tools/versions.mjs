// The other compiler versions that test/drivers/versions.test.ts drives. clang 15 comes with hipcc.
export const apt = ['clang-22', 'lld-22', 'llvm-22', 'clang-tools-22', 'libclang-rt-22-dev'];

// The `-impl` package is nvcc without conda's own gcc.
export const conda = {
  'cuda-12.9': ['cuda-nvcc-impl=12.9'],
  'cuda-13.2': ['cuda-nvcc-impl=13.2'],
};
