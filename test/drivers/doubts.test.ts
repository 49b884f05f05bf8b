// An option or a construct that is not listed costs only the optimisations that it concerns.
import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { clangHip, TINY_HIP } from '../support/compilers.mjs';
import { Launcher } from '../support/launcher.ts';
import { wording } from '../support/objects.mjs';
import { compilerStepsRun } from '../support/steps.mjs';

const stepsRun = async (p) => compilerStepsRun((await p.json('why --last')).steps);
const reasons = async (p) => (await p.json('why --last')).calls[0].optimisationsOff;

const KERNEL = `struct Args { float scale; }; __device__ Args twice(Args a) { return {2 * a.scale}; }
template <int N> __global__ void k(float *p, Args a) { *p = 3 * twice(a).scale; }
void run(float *p) { k<1><<<1, 1>>>(p, {1}); }
`;
/** A cubin alone is not compressed, so another constant leaves its size the same. */
const NVCC = 'nvcc -gencode=arch=compute_80,code=sm_80 -c k.cu';
const DEVICE = ['cicc compute_80', 'cudafe', 'nvvm compute_80', 'ptxas sm_80'];

test("a kernel edit that renames the stub's parameter leaves the host compile alone", async () => {
  const p = new Launcher({ 'k.cu': KERNEL });
  await p.served(NVCC);
  p.edit('k.cu', '* twice(a)', '* twice(twice(twice(a)))');
  await p.same(NVCC);
  expect(await stepsRun(p)).toEqual(DEVICE);
});

test('with -g, a sanitizer and an unlisted attribute, cicc is split and the host is detached', async () => {
  const p = new Launcher({ 'k.cu': `${KERNEL}[[clang::annotate("a")]] int n;\n` });
  const command = `${NVCC} -w -g -Xcompiler=-fsanitize=address`;
  await p.served(command);
  p.edit('k.cu', '3 *', '5 *');
  await p.served(command);
  expect(await stepsRun(p)).toEqual(DEVICE);
  const decoded = () =>
    wording(execFileSync('readelf', ['--debug-dump=info', '-x', '.nv_fatbin', p.path('k.o')], { encoding: 'utf8' }))
      .replace(/offset: \w+\): |\S*tmpxft/g, '')
      .split('\n');
  const cached = decoded();
  await p.run(command.split(' '));
  expect(cached.join()).toContain('fatbinData');
  expect(cached).toEqual(decoded());
});

test('with -g, the stub follows the lines of a kernel in a header', async () => {
  const p = new Launcher({ 'k.cu': '#include "k.h"\n', 'k.h': '__global__ void k(float *p) {\n  *p = 1;\n}\n' });
  await p.served(`${NVCC} -g`);
  p.edit('k.h', '__global__', '// A comment.\n__global__');
  await p.same(`${NVCC} -g`);
  expect(await stepsRun(p)).toEqual(['cicc compute_80', 'cudafe', 'host']);
});

test("the assembler's listing shows the device code, and not a placeholder", async () => {
  const p = new Launcher({ 'k.cu': KERNEL });
  const command = `${NVCC} -Xcompiler=-Xassembler,-al`.split(' ');
  const dataIn = ({ stdout }) => stdout.match(/\.quad 0x\w{16},.*/g);
  const plain = dataIn(await p.run(command));
  expect(plain).not.toBeNull();
  expect(dataIn(await p.kiln(command))).toEqual(plain);
});

test.each([
  ['a configuration file', '-Xcompiler=--config=./a.cfg', 'int f(int a) { return a + 1; }\n'],
  [
    "a lambda's name",
    '-O1',
    `template <class T> constexpr int sum(T) { int n = 0; for (char c : __PRETTY_FUNCTION__) n += c; return n; }
    int f() { auto lambda = [] {}; constexpr int n = sum(lambda); return n; }\n`,
  ],
])("clang as nvcc's host compiler sees lines through %s", async (_, option, source) => {
  const p = new Launcher({ 'k.cu': source, 'a.cfg': '-fsanitize=signed-integer-overflow\n' });
  const command = `${NVCC} -ccbin clang++-19 ${option}`;
  await p.same(command);
  const before = p.last;
  p.write({ 'k.cu': `// A comment.\n${source}` });
  expect((await p.same(command)).how).toMatch(/^(miss|partial)$/);
  expect(p.last).not.toEqual(before);
});

test("a time report that the configuration of nvcc's host compiler asks for is not stored", async () => {
  const p = new Launcher({ 'k.cu': 'int n;\n', 'a.cfg': '-ftime-report\n' });
  expect((await p.served(`${NVCC} -ccbin clang++-19 -Xcompiler=--config=./a.cfg`)).how).toBe('reports timings');
});

test("bitcode with an unlisted attribute holds its own checkout's paths", async () => {
  const p = new Launcher();
  const options = '-nogpuinc -nogpulib --offload-arch=gfx906 -cuid=k -fgpu-rdc -c k.hip'.split(' ');
  for (const cwd of ['a', 'b']) {
    p.write({
      [`${cwd}/kiln.toml`]: '',
      [`${cwd}/k.hip`]: '#include <h.h>\n',
      [`${cwd}/h.h`]: '__attribute__((device, used, annotate("a"))) void f() {}\n',
    });
    await p.same(['clang++-19', `-I${p.path(cwd)}`, ...options], { cwd });
  }
});

test('HIP is split with an unlisted attribute or host option, but not with a pragma that may turn on a warning of the back end', async () => {
  const p = new Launcher({
    'tiny.h': TINY_HIP,
    'odd.h': '[[clang::annotate("a")]] int n;\n',
    'k.hip': '#include "tiny.h"\n#include "odd.h"\n__global__ void k(int *p) { *p = 1; }\n',
  });
  const command = [...clangHip(19), ...'-nogpuinc -O1 --offload-arch=gfx906 -cuid=k -c k.hip'.split(' ')];
  await p.served(command);
  p.write({ 'k.hip': `// A comment.\n${p.read('k.hip')}` });
  await p.same(command);
  expect((await stepsRun(p)).filter((name) => !name.startsWith('front'))).toEqual([]);
  const sanitized = [...command, '-Xarch_host', '-fsanitize=undefined'];
  await p.same(sanitized);
  expect((await stepsRun(p)).filter((name) => !name.startsWith('front'))).toEqual(['compile host']);
  p.write({ 'odd.h': '#pragma clang diagnostic error "-Wpass-failed"\n' });
  await p.served(command);
  expect(await reasons(p)).toContainEqual(expect.objectContaining({ optimisation: 'cut-off' }));
  p.write({ 'odd.h': 'inline int first() { return *__PRETTY_FUNCTION__; }\n' });
  await p.served(command);
  expect((await reasons(p))[0].reason).toMatch(/^__PRETTY_FUNCTION__ in .*odd\.h can name a lambda/);
});
