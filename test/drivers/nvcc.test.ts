import fs from 'node:fs';
import { expect, test } from 'vitest';
import { Launcher } from '../support/launcher.ts';

const KERNEL =
  '#include "v.h"\n__global__ void k(float *x) { x[0] = x[1] / V; }\nint launch(float *x) { k<<<1, 1>>>(x); return 1; }\n';
const project = (more = {}) => new Launcher({ 'k.cu': KERNEL, 'v.h': '#define V 3\n', ...more });
const gencode = (...numbers) => numbers.map((n) => `-gencode=arch=compute_${n},code=sm_${n}`).join(' ');

test.each([
  '-ptx k.cu -MMD',
  '-ptx k.cu -arch=sm_90',
  '-optix-ir k.cu',
  '-ltoir -dlto -arch=sm_80 k.cu',
  '-dw k.cu -Xptxas -v -MD -MP -MT target',
  `-fatbin k.cu -o out.fatbin ${gencode(80, 90)} --generate-nonsystem-dependencies-with-compile`,
  '-c k.cu -g -lineinfo',
  '-c k.cu -ccbin clang++-19',
])('nvcc %s', async (args) => {
  await project().twice(`nvcc ${args}`);
});

test('with clang for the host, cicc runs in halves and reads UTF-8 as it does whole', async () => {
  const p = new Launcher({ 'k.cu': '__device__ char16_t text[] = u"é€";\n' });
  await p.same('nvcc -ccbin clang++-19 -ptx k.cu');
  expect((await p.json('why --last')).steps.map(({ name }) => name.split(' ')[0])).toContain('nvvm');
});

test.each([
  [
    'CMake',
    [
      '-forward-unknown-to-host-compiler',
      '--options-file',
      'includes.rsp',
      '-DNAME=\\"a b\\"',
      '-O3',
      '--generate-code=arch=compute_80,code=[compute_80,sm_80]',
      '-Xcompiler=-fPIC',
      '-MD',
      '-MT',
      'k.cu.o',
      '-MF',
      'k.cu.o.d',
      '-x',
      'cu',
      '-c',
      'k.cu',
      '-o',
      'k.cu.o',
    ],
  ],
  [
    'PyTorch and flash-attention',
    [
      '--generate-dependencies-with-compile',
      '--dependency-output',
      'k.o.d',
      '-c',
      '-c',
      'k.cu',
      '-o',
      'k.o',
      '--expt-relaxed-constexpr',
      '--expt-extended-lambda',
      '--compiler-options',
      "'-fPIC'",
      '-U__CUDA_NO_HALF_OPERATORS__',
      '--use_fast_math',
      '--threads',
      '4',
      '-gencode',
      'arch=compute_90a,code=sm_90a',
      '-DPYBIND11_COMPILER_TYPE="_gcc"',
      '--ptxas-options=--verbose,--warn-on-local-memory-usage',
      '-Xfatbin',
      '-compress-all',
      '-Xcudafe',
      '--diag_suppress=177',
    ],
  ],
  [
    'AITemplate',
    [
      '-t=0',
      '-w',
      '-gencode=arch=compute_80,code=[sm_80,compute_80]',
      '-Xcompiler=-Wconversion',
      '-Xcompiler',
      '-fvisibility=hidden',
      '-Xcompiler=-fno-strict-aliasing',
      '-c',
      '-o',
      'k.obj',
      'k.cu',
    ],
  ],
])("%s's spelling", async (_, args) => {
  await project({ 'includes.rsp': '-I"some dir" --options-file inner.rsp', 'inner.rsp': '-isystem=.' }).twice([
    'nvcc',
    ...args,
  ]);
});

test('ptxas checks the new PTX, not the file that an earlier compile left', async () => {
  const p = project();
  await p.kiln('nvcc -ptx k.cu -arch=sm_90');
  p.edit('k.cu', 'x[0] =', 'asm("bogus;"); x[0] =');
  expect(await p.kiln('nvcc -ptx k.cu -arch=sm_90')).toMatchObject({ status: 255 });
});

test('a wrapper that sets variables and adds options', async () => {
  const wrapper = '#!/bin/sh\nexport CPATH=hidden\nnvcc -MT renamed "$@"\n';
  const p = project({ 'k.cu': KERNEL.replace('"v.h"', '<w.h>'), 'hidden/w.h': '#define V 1\n', 'bin/nvcc': wrapper });
  await p.follows('bin/nvcc -MMD -c k.cu', () => p.edit('hidden/w.h', '1', '2'));
});

test('compile and link in one call: the compiles are reused and the program runs', async () => {
  const p = project({
    'main.cpp': '#include <cstdio>\nint launch(float *);\nint main() { std::printf("%d", launch(nullptr)); }\n',
  });
  const command = 'nvcc k.cu main.cpp -o program';
  expect((await p.served(command)).how).toBe('miss');
  expect(await p.served(command)).toMatchObject({ how: 'partial', ran: 0, status: 0 });
  expect((await p.run('./program')).stdout).toBe('1');
});

test('the device link is cached, and survives a host edit', async () => {
  const p = project();
  const [compile, link] = [`nvcc -dc k.cu ${gencode(80, 90)}`, `nvcc -dlink k.o -o linked.o ${gencode(80, 90)}`];
  await p.kiln(compile);
  await p.twice(link);
  p.edit('k.cu', 'return 1', 'return 2');
  await p.kiln(compile);
  expect(await p.same(link)).toMatchObject({ how: 'hit' });
  p.edit('v.h', '3', '5');
  await p.kiln(compile);
  expect((await p.same(link)).ran, 'nvlink twice, and the stub').toBe(3);
  expect((await p.same(link, { env: { KILN_DEVICE_LINK: '0' } })).how).toBe('links');
});

test.each([
  ['KILN_TOKEN_KEYS', ['#include', '\n#include'], 3],
  ['KILN_DETACH_HOST', ['/ V', '* V'], 5],
  ['KILN_CUT_OFF', ['return 1', 'return 2'], 3],
])(
  '%s=0 turns its optimisation off, and uses nothing that was stored with it',
  async (name, [before, after], steps) => {
    const p = project();
    const env = { [name]: '0' };
    await p.kiln('nvcc -c k.cu');
    expect(await p.served('nvcc -c k.cu', { env })).toMatchObject({
      status: 0,
      stats: { hits: 0, steps: { reused: 0 } },
    });
    p.edit('k.cu', before, after);
    const { ran, stats } = await p.same('nvcc -c k.cu', { env });
    expect([ran, 'device compiles cut off' in stats.events]).toEqual([steps, name === 'KILN_TOKEN_KEYS']);
  },
);

test("a host warning after moved lines names the new line, although the front end's text was reused", async () => {
  const p = project({ 'k.cu': `${KERNEL}bool less(int a, unsigned b) { return a < b; }\n` });
  await p.kiln('nvcc -c k.cu');
  p.edit('k.cu', '#include', '\n\n#include');
  expect((await p.same('nvcc -c k.cu -Xcompiler -Wall')).stderr).toContain('k.cu:6');
});

test('a touched source hits, and line tables get its new time', async () => {
  const p = new Launcher({ 'k.cu': '__global__ void k(int *o) { *o = 1; }\n' });
  const touch = (seconds) => fs.utimesSync(p.path('k.cu'), seconds, seconds);
  const command = 'nvcc -arch=sm_100 -lineinfo -c k.cu';
  expect((await p.follows(command, () => touch(1e9))).how).toBe('hit');
  // After a host edit, the cubin is reused alone.
  p.write({ 'k.cu': `${p.read('k.cu')}int f() { return 1; }\n` });
  await p.same(command);

  const compressed = 'nvcc -G -fatbin k.cu';
  await p.kiln(compressed);
  touch(1.5e9);
  expect((await p.served(compressed)).how).toBe('hit');
  await p.kiln('inspect k.fatbin --extract out');
  const [cubin] = fs.readdirSync(p.path('out')).filter((name) => name.endsWith('.cubin'));
  expect((await p.run(`readelf --debug-dump=rawline out/${cubin}`)).stdout).toMatch(/\b1500000000\s+\d+\s+k\.cu/);
  expect(await p.served(compressed, { env: { KILN_VERIFY: '1' } })).toMatchObject({ how: 'hit', status: 0 });
});

test('line tables leave the host its token keys', async () => {
  const p = new Launcher({ 'k.h': 'int f();\n', 'k.cu': '#include "k.h"\n__global__ void k(int *o) { *o = 1; }\n' });
  await p.kiln('nvcc -lineinfo -c k.cu');
  p.edit('k.cu', '\n', '\n// A comment.\n');
  await p.same('nvcc -lineinfo -c k.cu');
  const ran = (await p.json('why --last')).steps.filter(({ where }) => where === 'local');
  expect(ran.flatMap(({ name }) => /^(cudafe|cicc|ptxas|host)/.exec(name)?.[0] ?? [])).toEqual(['cicc', 'ptxas']);
});

test('a hit on a unit without external symbols passes verification', async () => {
  const p = project({ 'k.cu': 'namespace { __global__ void k() {} struct L { L() { k<<<1, 1>>>(); } } l; }\n' });
  await p.kiln('nvcc -c k.cu');
  const { how, stats } = await p.served('nvcc -c k.cu', { env: { KILN_VERIFY: '1' } });
  expect([how, stats.events]).toEqual(['hit', {}]);
});

test('with idle cores, a first compile of a small text runs no front end twice', async () => {
  const p = new Launcher({ 'k.cu': '__global__ void k(int *o) { *o = 1; }\n' });
  const two = '-gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=sm_90';
  await p.same(`nvcc ${two} -c k.cu`, { env: { KILN_JOBS: '8' } });
  const { steps } = await p.json('why --last');
  const names = steps.map(({ name }) => name).filter((name) => /^(cicc|host)/.test(name));
  expect(names.sort()).toEqual(['cicc compute_80', 'cicc compute_90', 'host']);
});

test.each([
  ['small', 1],
  ['large', 9000],
])('steps that ran side by side on a %s text have the keys that they have when run one at a time', async (_, lines) => {
  const p = new Launcher({
    'k.h': `static_assert(true, "${'x'.repeat(1000)}");\n`.repeat(lines),
    'k.cu': '#include "k.h"\n__global__ void k(int *o) { *o = 1; }\n',
  });
  await p.same('nvcc -MD -c k.cu', { env: { KILN_JOBS: '8' } });
  p.edit('k.cu', '\n', ' // one\n');
  expect(await p.served('nvcc -MD -c k.cu', { env: { KILN_JOBS: '1' } })).toMatchObject({ how: 'partial', ran: 0 });
});
