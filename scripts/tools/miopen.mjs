// What the tests and the benchmark of `kiln miopen` and `kiln exec` need beyond the compilers.
export const apt = ['make', 'time'];

export const conda = {};
