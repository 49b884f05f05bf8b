// The targets that clang 23 has and the tests' clang lacks.
import { expect, test } from 'vitest';
import { Project } from '../support/project.ts';

/** `e_flags` as clang 23.1.3 writes them in a V6 code object, and a GPU that loads the code. */
const TARGETS = [
  ['gfx1154', 0x57, 'gfx1154'],
  ['gfx1170', 0x5d, 'gfx1170'],
  ['gfx1171', 0x5e, 'gfx1171'],
  ['gfx1172', 0x5c, 'gfx1172'],
  ['gfx1250', 0x549, 'gfx1250:sramecc+'],
  ['gfx1251', 0x55a, 'gfx1251:sramecc+'],
  ['gfx1310', 0x50, 'gfx1310'],
  ['gfx11-7-generic', 0x1000062, 'gfx1172'],
  ['gfx12-5-generic', 0x100055b, 'gfx1250'],
  ['gfx13-generic', 0x1000063, 'gfx1310'],
];
const E_FLAGS = 48;

test('kiln check names each of them, and knows where it loads', async () => {
  const p = new Project({ 'k.cl': 'kernel void k() {}\n' });
  const built = await p.run('clang-19 --target=amdgcn-amd-amdhsa -mcpu=gfx1100 -nogpulib k.cl -o k.co');
  expect(built.status, built.stderr).toBe(0);
  const code = p.read('k.co', null);
  for (const [target, flags, gpu] of TARGETS) {
    code.writeUInt32LE(flags, E_FLAGS);
    p.write({ 'k.co': code });
    expect((await p.kiln(`check k.co --arch ${target} --runs-on ${gpu}`)).status, target).toBe(0);
    expect((await p.kiln('check k.co --runs-on gfx1100')).status, target).toBe(1);
  }
});
