// Every compiler version that the manual names must split, hit and give the plain compiler's result.
import { expect, test } from 'vitest';
import { clangHip, nvccOf, TINY_HIP } from '../support/compilers.mjs';
import { Launcher } from '../support/launcher.ts';
import { compilerStepsRun } from '../support/steps.mjs';

const KERNEL = '__global__ void k(float *x) { x[0] = x[1] / 3; }\nint launch(float *x) { k<<<1, 1>>>(x); return 1; }\n';

/** Compares each compile with the plain one, and gives how it was served, how many steps ran, and which compiled. */
async function afterEachEdit(p, source, command, architecture) {
  const served = async (more = []) => {
    const { how, ran } = await p.same([...command, '-MD', '-c', source, ...more]);
    return `${how} ${ran}: ${compilerStepsRun((await p.json('why --last')).steps).join(', ')}`;
  };
  const cold = await served();
  let again = '';
  const restored = await p.outcome(async () => {
    const result = await p.served([...command, '-MD', '-c', source]);
    again = result.how;
    return result;
  });
  expect(restored).toEqual(p.last);
  p.edit(source, 'return 1', 'return 2');
  const hostEdit = await served();
  p.edit(source, '/ 3', '/ 5');
  return { cold, again, hostEdit, kernelEdit: await served(), architectureAdded: await served([architecture]) };
}

test.each(['12.9', '13.2'])('nvcc %s', async (version) => {
  const p = new Launcher({ 'k.cu': KERNEL });
  const gencode = (number) => `-gencode=arch=compute_${number},code=sm_${number}`;
  expect((await p.run([nvccOf(version), '--version'])).stdout).toContain(`release ${version},`);
  expect(await afterEachEdit(p, 'k.cu', [nvccOf(version), gencode(90)], gencode(80))).toEqual({
    cold: 'miss 5: cicc compute_90, cudafe, host, nvvm compute_90, ptxas sm_90',
    again: 'hit',
    hostEdit: 'partial 3: cicc compute_90, cudafe, host',
    kernelEdit: 'partial 4: cicc compute_90, cudafe, nvvm compute_90, ptxas sm_90',
    architectureAdded: 'partial 3: cicc compute_80, nvvm compute_80, ptxas sm_80',
  });
});

const hipProject = () => new Launcher({ 'k.hip': `#include <tiny.h>\n${KERNEL}`, 'inc/tiny.h': TINY_HIP });
const clang = (version) => [...clangHip(version), '-nogpuinc', '-Iinc', '-O2', '-cuid=k', '--offload-arch=gfx906'];

/** The counts include each pass's preprocessor. `last` names the step that ends a device pass. */
const hipSteps = (last) => ({
  cold: `miss 7: back gfx906, back host, front gfx906, front host, ${last} gfx906`,
  again: 'hit',
  hostEdit: 'partial 5: back host, front gfx906, front host',
  kernelEdit: `partial 6: back gfx906, front gfx906, front host, ${last} gfx906`,
  architectureAdded: `partial 4: back gfx90a, front gfx90a, ${last} gfx90a`,
});

test.each([15, 19, 22])('clang %i', async (version) => {
  expect(await afterEachEdit(hipProject(), 'k.hip', clang(version), '--offload-arch=gfx90a')).toEqual(hipSteps('lld'));
});

test.each([[[]], [['-foffload-lto']]])("clang 22's new offload driver %j", async (options) => {
  // A device pass has a link-time code generator in the place of lld. clang 23 adds the option by itself.
  const command = [...clang(22), '--offload-new-driver', ...options];
  expect(await afterEachEdit(hipProject(), 'k.hip', command, '--offload-arch=gfx90a')).toEqual(hipSteps('lto'));
});
