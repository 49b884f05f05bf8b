// A mistake in the source is reported from the step that met it, as nvcc would report it, with no second compile.
import { expect, test } from 'vitest';
import { isUsersError } from '../../src/drivers/nvcc/failure.ts';
import { Launcher } from '../support/launcher.ts';
import { KILN } from '../support/paths.ts';

/** The plain compiler runs only after a call is declined, and each such call is logged. */
const ranPlain = (p) => p.run(['test', '-s', `${p.store}/bypass.log`]).then(({ status }) => status === 0);

const MISTAKES = [
  ['a missing header', '#include "none.h"\n', '-MD -c'],
  ['the device preprocessor', '#ifdef __CUDA_ARCH__\n#error device\n#endif\n#warning both\n', '-MD -c'],
  ['cudafe++', 'int f() { int idle; return x; }\n', '-MD -c'],
  ['cicc, for two architectures', 'int h();\n__global__ void k() { h(); }\n', '-MD -c -arch=all-major'],
  [
    'a warning of cicc as an error',
    '__global__ void k() {\n#ifdef __CUDA_ARCH__\nint idle;\n#endif\n}\n',
    '-c -Werror all-warnings',
  ],
  ["cicc's limit of errors", `#ifdef __CUDA_ARCH__\n${'static_assert(false);\n'.repeat(101)}#endif\n`, '-c'],
  ['ptxas', '__global__ void k() { asm("unknown;"); }\n', '-c'],
  ['the host compiler', 'int f(int a, unsigned b) { return a < b; }\n', '-MD -c -Xcompiler -Wall,-Werror'],
  [
    'cicc before the host compiler',
    'int h(); int f(int a, unsigned b) { return a < b; }\n__global__ void k() { h(); }\n',
    '-c -Xcompiler -Wall,-Werror',
  ],
  ['nvlink', '__device__ int g();\n__global__ void k() { g(); }\nint main() {}\n', '-rdc=true'],
];

test('each step that can meet a mistake gives the plain messages, status and files', async () => {
  const p = new Launcher();
  for (const [title, source, options] of MISTAKES) {
    p.write({ 'k.cu': source });
    const two = '-gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=sm_90';
    const { how } = await p.same(`nvcc ${options.replace('-arch=all-major', two)} k.cu`, { fails: true });
    expect([how, await ranPlain(p)], title).toEqual(['failed', false]);
  }
});

test("on one core, cudafe++'s error comes before any work for the device, as in nvcc", async () => {
  const p = new Launcher({ 'k.cu': 'int f() { return x; }\n' });
  await p.same('nvcc -c k.cu', { fails: true, env: { KILN_JOBS: '1' } });
  const { steps } = await p.json('why --last');
  const names = steps.map(({ name }) => name);
  expect(names.filter((name) => /^(preprocess|cudafe|cicc)/.test(name))).toEqual(['preprocess', 'cudafe']);
});

test('of two sources, the first is compiled when the second fails', async () => {
  const p = new Launcher({ 'a.cu': 'int a() { return 1; }\n', 'b.cu': 'int b() { return x; }\n' });
  await p.same('nvcc -c a.cu b.cu', { fails: true });
  expect([Object.keys(p.last.files), await ranPlain(p)]).toEqual([['a.o'], false]);
});

test.each([
  ['', true],
  [',-pipe', false],
])('a failing host compile with "%s" treats an earlier object as nvcc does', async (more, stays) => {
  const p = new Launcher({ 'k.cu': 'int f(int a, unsigned b) { return a < b; }\n' });
  for (const launcher of [[], [KILN]]) {
    p.write({ 'k.o': 'old' });
    expect((await p.run([...launcher, ...`nvcc -c k.cu -Xcompiler -Wall,-Werror${more}`.split(' ')])).status).toBe(1);
    expect(p.files().includes('k.o')).toBe(stays);
  }
});

test('after a link error the compile is kept', async () => {
  const p = new Launcher({ 'k.cu': 'int g();\nint main() { return g(); }\n' });
  await p.same('nvcc k.cu -o k', { fails: true });
  await p.same('nvcc k.cu -o k', { fails: true });
  const { steps } = await p.json('why --last');
  expect(steps.filter(({ phase }) => phase === 'cudafe' || phase === 'cicc').map(({ where }) => where)).toEqual([
    'store',
    'store',
  ]);
  expect([p.last.stderr.includes('undefined reference'), await ranPlain(p)]).toEqual([true, false]);
});

test.each([
  ['threads', 'nvcc --threads 2 -gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=sm_90 -c k.cu'],
  ['a wrapper that may act on the failure', 'bin/nvcc -c k.cu'],
])('with %s the plain compiler runs', async (_, command) => {
  const p = new Launcher({
    'k.cu': 'int f() { return x; }\n',
    'bin/nvcc': '#!/bin/sh\nnvcc "$@" || { echo "see the manual"; exit 9; }\n',
  });
  await p.same(command, { fails: true });
  expect(await ranPlain(p)).toBe(true);
});

test.each([
  [
    'cudafe',
    4,
    'k.cu(1): catastrophic error: out of memory\n1 catastrophic error detected in the compilation of "k.cu".\n',
  ],
  ['cicc', 139, 'k.cu(1): error: x\n1 error detected in the compilation of "k.cu".\n'],
  ['cicc', 1, 'k.cu(1): error: x\nLLVM ERROR: out of memory\n'],
  ['ptxas', 255, 'ptxas fatal   : Memory allocation failure\n'],
  ['host', 1, 'k.cu:1:1: fatal error: error writing to /tmp/a.s: No space left on device\n'],
  ['host', 1, 'k.cu:1:1: note: here\ngcc: fatal error: Killed signal terminated program cc1plus\n'],
  ['link', 1, '/usr/bin/ld: final link failed: No space left on device\n'],
  ['fatbinary', 1, 'k.cu(1): error: x\n'],
])('a failure of %s with status %i may be the machine’s', (role, status, stderr) => {
  expect(isUsersError(role, status, stderr)).toBe(false);
});
