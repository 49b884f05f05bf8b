// What the tests of `kiln inspect` and `kiln check` need beyond the compilers: reference readers and real libraries.
export const apt = ['binutils', 'librocrand1', 'time', 'zip', 'zstd'];

export const conda = {
  cuobjdump: ['cuda-cuobjdump=13.2'],
  'nvjpeg-12.8': ['libnvjpeg=12.3.5.92'],
  'nvjpeg-12.9': ['libnvjpeg=12.4.0.76'],
  'nvjpeg-13.2': ['libnvjpeg=13.0.4.44'],
};
