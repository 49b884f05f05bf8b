import fs from 'node:fs';
import { expect, test } from 'vitest';
import { clangHip, TINY_HIP } from '../support/compilers.mjs';
import { Launcher } from '../support/launcher.ts';

const KERNEL =
  '#include <tiny.h>\n__global__ void k(float *x) { x[0] = x[1] / 3; }\nint launch(float *x) { k<<<1, 1>>>(x); return 1; }\n';
const project = (more = {}) => new Launcher({ 'k.hip': KERNEL, 'inc/tiny.h': TINY_HIP, ...more });
const COMMON = '-nogpuinc -Iinc -O2 --offload-arch=gfx906';
const CLANG = `${clangHip(19).join(' ')} ${COMMON} -cuid=k`;
const HIPCC = `hipcc ${COMMON} -cuid=k`;

test.each([
  `${HIPCC} --offload-arch=gfx90a:xnack+ -c k.hip -MD -MT t -MF k.d`,
  `${HIPCC} -fgpu-rdc -c k.hip`,
  `${HIPCC} --genco k.hip -o k.hsaco`,
  `${CLANG} --offload-arch=gfx1030 --offload-compress -c k.hip`,
  `${CLANG} --offload-arch=gfx1030 --offload-device-only -c k.hip -o k.co`,
  `${CLANG} --offload-arch=gfx1030 --offload-device-only -S k.hip`,
  `${CLANG} --offload-host-only -c k.hip`,
  `${CLANG} -g -c k.hip -L/unused`,
  `${CLANG} -flto -c k.hip`,
  `${CLANG} -fgpu-rdc --offload-new-driver -c k.hip`,
  'clang-19 -x cl -cl-std=CL2.0 --target=amdgcn-amd-amdhsa -mcpu=gfx906 -nogpulib k.cl -o k.hsaco',
  'clang-19 -x assembler --target=amdgcn-amd-amdhsa -mcpu=gfx906 -c k.s',
  'clang++-19 -x cuda --cuda-gpu-arch=sm_80 --cuda-device-only -nocudainc -nocudalib -S k.cu',
])('%s', async (command) => {
  const others = {
    'k.cl': 'kernel void k(global int *o) { *o = 1; }\n',
    'k.s': 's_endpgm\n',
    'k.cu': '__attribute__((device)) int f() { return 1; }\n',
  };
  await project(others).twice(command);
});

test('the unit id follows the macros that the source uses, and no others', async () => {
  const p = project({ 'k.hip': `${KERNEL}int variant = VARIANT;\n` });
  const compile = async (macros) => {
    const { ran } = await p.served(`${CLANG.replace(' -cuid=k', '')} ${macros} -c k.hip`);
    return { ran, id: /__hip_cuid_\w+/.exec((await p.run('nm k.o')).stdout)[0] };
  };
  const first = await compile('-DVARIANT=1 -DREVISION=a');
  expect(await compile('-DVARIANT=1 -D REVISION=b'), 'the two preprocessors').toEqual({ ran: 2, id: first.id });
  expect((await compile('-DVARIANT=2 -DREVISION=a')).id).not.toBe(first.id);
});

test('an architecture is reused without a pinned unit id, unless that is turned off', async () => {
  const p = project();
  const ran = async (more, env) => (await p.served(`${clangHip(19).join(' ')} ${COMMON} -c k.hip${more}`, { env })).ran;
  expect([await ran(' --offload-arch=gfx908'), await ran('')]).toEqual([11, 0]);
  const off = { KILN_ARCH_REUSE: '0' };
  expect([await ran(' --offload-arch=gfx908', off), await ran('', off)]).toEqual([11, 7]);
});

test("an assertion's text names a lambda by its line, so moved lines are compiled again", async () => {
  const checked =
    'extern "C" void __assert_fail(const char *, const char *, unsigned, const char *);\ntemplate <class F> void check(F) { __assert_fail("x", "f", 1, __extension__ __PRETTY_FUNCTION__); }\n';
  const p = project({ 'k.hip': `${KERNEL}${checked}void g() { check([] {}); }\n` });
  await p.follows(`${CLANG} -c k.hip`, () => p.edit('k.hip', 'void g', '\nvoid g'));
});

test("a new #warning, and a back end's warning, are reported as the compiler does", async () => {
  const p = project({ 'k.hip': `${KERNEL}void big(char *);\nvoid frame() { char a[5000]; big(a); }\n` });
  await p.follows(`${CLANG} -Wframe-larger-than=1000 -c k.hip`, () =>
    p.edit('k.hip', 'int launch', '#warning new\nint launch'),
  );
});

test.each(['-ffp-contract=fast', '-cl-unsafe-math-optimizations'])(
  '%s fuses what a pragma left apart, as the plain compiler does',
  async (option) => {
    const apart = '{\n#pragma clang fp contract(off)\n  return x[0] * x[1] + x[2];\n}\n';
    const fma = process.arch === 'x64' ? '-mfma ' : '';
    const p = project({ 'k.hip': `${KERNEL}float host(float *x) ${apart}` });
    await p.same(`${CLANG} ${fma}${option} --offload-host-only -c k.hip`);
  },
);

test('a pass that is parked whole follows its own source as data', async () => {
  const p = project({ 'k.hip': `${KERNEL}asm(".incbin \\"k.hip\\"");\n` });
  const command = `${CLANG} -ffast-math --offload-host-only -c k.hip`;
  await p.follows(command, () => p.edit('k.hip', 'int launch', '// A comment.\nint launch'));
});

test('the device link of relocatable code survives a host edit', async () => {
  const p = project();
  const link = `${clangHip(19).join(' ')} --offload-arch=gfx906 -fgpu-rdc --hip-link -shared k.o -o k.so`;
  const linked = async () => {
    await p.kiln(`${CLANG} -fgpu-rdc -fPIC -c k.hip`);
    const { ran } = await p.served(link);
    const bytes = p.read('k.so', 'latin1');
    await p.run(link);
    expect(bytes === p.read('k.so', 'latin1')).toBe(true);
    fs.rmSync(p.path('k.so'));
    return ran;
  };
  expect(await linked()).toBe(1);
  p.edit('k.hip', 'return 1', 'return 2');
  expect(await linked()).toBe(0);
  p.edit('k.hip', '/ 3', '/ 5');
  expect(await linked()).toBe(1);
});
