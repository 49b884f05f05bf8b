// clang as a CUDA compiler, step by step.
import { expect, test } from 'vitest';
import { clangCuda, TINY_CUDA } from '../support/compilers.mjs';
import { Launcher } from '../support/launcher.ts';
import { compilerStepsRun } from '../support/steps.mjs';

const SOURCE = `#include "runtime.h"
__global__ void k(float *x) {
#pragma clang fp contract(off)
  x[0] = x[1] * x[2] + 3;
}
int launch(float *x) { k<<<1, 1>>>(x); return 1; }
`;
const clang = (version) => `${clangCuda(version).join(' ')} -O2 --cuda-gpu-arch=sm_80`;
const project = (source = SOURCE) => new Launcher({ 'k.cu': source, 'runtime.h': TINY_CUDA, 'out/.keep': '' });

/** The steps that ran, for a result that is the plain compiler's. */
async function stepsOf(p, command) {
  await p.same(command);
  return compilerStepsRun((await p.json('why --last')).steps);
}

test('only the steps that an edit calls for run', async () => {
  const p = project();
  const command = `${clang(22)} -MD -c k.cu`;
  expect(await stepsOf(p, command)).toEqual(['back host', 'compile sm_80', 'front host', 'ptxas sm_80']);
  p.edit('k.cu', '__global__', '// A comment.\n__global__');
  expect(await stepsOf(p, command)).toEqual([]);
  p.edit('k.cu', 'return 1', 'return 2');
  expect(await stepsOf(p, command)).toEqual(['back host', 'compile sm_80', 'front host']);
  p.edit('k.cu', '+ 3', '+ 4');
  expect(await stepsOf(p, command)).toEqual(['compile sm_80', 'front host', 'ptxas sm_80']);
  const { steps } = await p.json('why --last');
  expect(steps.find(({ name }) => name === 'compile sm_80').skippedMs, 'it was parked').toBeDefined();
  expect(await stepsOf(p, `${command} --cuda-gpu-arch=sm_90`)).toEqual(['compile sm_90', 'ptxas sm_90']);
});

test("PTX has the plain compiler's comments, also when contraction is not fast", async () => {
  const p = project(`${SOURCE}__global__ void sum(float *x, int n) { for (int i = 1; i < n; i++) *x += x[i]; }\n`);
  await p.same(`${clang(19)} -ffp-contract=on --cuda-device-only -S k.cu -o out/k.ptx`);
});

test.each([
  [19, '-fgpu-rdc -cuid=k'],
  [22, '-fgpu-rdc -cuid=k'],
  [22, '--cuda-device-only -g'],
])('clang %i with %s, in two checkouts', async (version, options) => {
  const p = new Launcher();
  for (const name of ['one', 'second']) {
    p.write({ [`${name}/.git/HEAD`]: '', [`${name}/k.cu`]: SOURCE, [`${name}/runtime.h`]: TINY_CUDA });
    const { stats } = await p.same(`${clang(version)} ${options} -c ${p.path(name)}/k.cu -o k.o`, { cwd: name });
    expect(stats.notSplit).toEqual({});
  }
});

test("an assertion's text in PTX names a lambda by its line, so moved lines are compiled again", async () => {
  const p = project(`#include "runtime.h"
extern "C" __device__ void __assert_fail(const char *, const char *, unsigned, const char *);
template <class F> __device__ void check(F) { __assert_fail("x", "f", 1, __extension__ __PRETTY_FUNCTION__); }
__global__ void k() { check([] {}); }
`);
  await p.follows(`${clang(19)} --cuda-device-only -S k.cu`, () => p.edit('k.cu', '__global__', '\n__global__'));
});

test('an error is given as the plain compiler gives it', async () => {
  await project(`${SOURCE}int broken = ;\n`).same(`${clang(22)} --cuda-gpu-arch=sm_90 -c k.cu`, { fails: true });
});
