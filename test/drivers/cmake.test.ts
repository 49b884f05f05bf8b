import fs from 'node:fs';
import { expect, test } from 'vitest';
import { Launcher } from '../support/launcher.ts';
import { KILN } from '../support/paths.ts';

const FILES = {
  'CMakeLists.txt':
    'cmake_minimum_required(VERSION 3.21)\nproject(p CXX CUDA)\nadd_library(p STATIC k.cu h.cpp)\ntarget_include_directories(p PRIVATE inc)\n',
  'k.cu': '#include "v.h"\nstatic __global__ void k(int *o) { *o = V; }\nvoid launch(int *o) { k<<<1, 1>>>(o); }\n',
  'h.cpp': '#include "v.h"\nint h() { return V; }\n',
  'inc/v.h': '#define V 1\n',
};

test('CMake and Ninja: hits after a clean and in another checkout, and then nothing to do', async () => {
  const p = new Launcher(FILES);
  const launchers = ['CXX', 'CUDA'].map((language) => `-DCMAKE_${language}_COMPILER_LAUNCHER=${KILN}`);
  const build = async (source) => {
    if (!fs.existsSync(p.path(`${source}/build`)))
      await p.run([
        'cmake',
        '-GNinja',
        `-S${source}`,
        `-B${source}/build`,
        '-DCMAKE_CUDA_ARCHITECTURES=80',
        ...launchers,
      ]);
    expect((await p.run(`ninja -C ${source}/build`)).status).toBe(0);
    expect((await p.run(`ninja -C ${source}/build`)).stdout).toContain('no work to do');
    return (await p.json('stats --zero')).hits;
  };
  p.write(Object.fromEntries(Object.entries(FILES).map(([file, text]) => [`../second/${file}`, text])));
  expect(await build('.')).toBe(0);
  await p.run('ninja -C build clean');
  expect([await build('.'), await build('../second')]).toEqual([2, 2]);
  p.write({ '../second/inc/v.h': '#define V 2\n' });
  expect((await p.run('ninja -n -C ../second/build')).stdout).toContain('[3/3]');
});
