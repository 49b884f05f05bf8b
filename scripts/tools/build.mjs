// What the tests of `kiln build` need beyond the compilers: the example generators' Python, and bitcode for newer AMD GPUs.
export const apt = ['python3'];

export const conda = { 'rocm-device-libs': ['rocm-device-libs=6.4.3'] };
