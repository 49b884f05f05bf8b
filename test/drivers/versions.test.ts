// Every compiler version that the manual names must split, hit and give the plain compiler's result.
import { expect, test } from 'vitest';
import { clangHip, nvccOf, TINY_HIP } from '../support/compilers.mjs';
import { Launcher } from '../support/launcher.ts';

const KERNEL = '__global__ void k(float *x) { x[0] = x[1] / 3; }\nint launch(float *x) { k<<<1, 1>>>(x); return 1; }\n';

/** Compares each compile with the plain one, and gives how it was served and how many steps ran. */
async function afterEachEdit(p, source, command, architecture) {
  const served = async (more = []) => {
    const { how, ran } = await p.same([...command, '-MD', '-c', source, ...more]);
    return `${how} ${ran}`;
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
  // The steps are cudafe++, cicc, NVVM, ptxas and the host compile.
  expect(await afterEachEdit(p, 'k.cu', [nvccOf(version), gencode(90)], gencode(80))).toEqual({
    cold: 'miss 5',
    again: 'hit',
    hostEdit: 'partial 3',
    kernelEdit: 'partial 4',
    architectureAdded: 'partial 3',
  });
});

const hipProject = () => new Launcher({ 'k.hip': `#include <tiny.h>\n${KERNEL}`, 'inc/tiny.h': TINY_HIP });
const clang = (version) => [...clangHip(version), '-nogpuinc', '-Iinc', '-O2', '-cuid=k', '--offload-arch=gfx906'];

// clang.test.ts takes clang 19 through the same edits.
test.each([15, 22])('clang %i', async (version) => {
  // Each pass is a preprocess, a front end and a back end; a device pass also has lld.
  expect(await afterEachEdit(hipProject(), 'k.hip', clang(version), '--offload-arch=gfx90a')).toEqual({
    cold: 'miss 7',
    again: 'hit',
    hostEdit: 'partial 5',
    kernelEdit: 'partial 6',
    architectureAdded: 'partial 4',
  });
});

test.each([[[]], [['-foffload-lto']]])("clang 22's new offload driver %j", async (options) => {
  // A device pass has a link-time code generator in the place of lld. clang 23 adds the option by itself.
  const command = [...clang(22), '--offload-new-driver', ...options];
  expect(await afterEachEdit(hipProject(), 'k.hip', command, '--offload-arch=gfx90a')).toEqual({
    cold: 'miss 7',
    again: 'hit',
    hostEdit: 'partial 5',
    kernelEdit: 'partial 6',
    architectureAdded: 'partial 4',
  });
});
