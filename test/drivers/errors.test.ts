// A mistake in the source is reported from the step that met it, as the driver would report it, with no second compile.
import { expect, test } from 'vitest';
import { isUsersError } from '../../src/drivers/nvcc/failure.ts';
import { clangHip, nvccOf, TINY_HIP } from '../support/compilers.mjs';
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
  ["cudafe++'s limit of errors", 'static_assert(false);\n'.repeat(101), '-c'],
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

test.each([
  ['-c', ['preprocess', 'cudafe']],
  ['-dc', ['preprocess', 'cudafe']],
  ['-fatbin', ['preprocess', 'cicc']],
])("on one core, the first front end's error under %s comes before any other pass, as in nvcc", async (mode, ran) => {
  const p = new Launcher({ 'k.cu': 'int f() { return x; }\n' });
  const two = '-gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=sm_90';
  await p.same(`nvcc ${mode} ${two} k.cu`, { fails: true, env: { KILN_JOBS: '1' } });
  const { steps } = await p.json('why --last');
  expect(steps.flatMap(({ name }) => name.match(/^(preprocess|cudafe|cicc)/g) ?? [])).toEqual(ran);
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
  expect(await ranPlain(p)).toBe(false);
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

test('under --threads, the steps that run beside the failing one print their messages too', async () => {
  const p = new Launcher();
  const command = 'nvcc -t 2 -gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=sm_90 -MD -c k.cu';
  for (const [source, times] of [
    ['int f() { return x; }\n', 1],
    ['int h();\n__global__ void k() { h(); }\n', 2],
  ]) {
    p.write({ 'k.cu': source });
    const { status, stderr, how } = await p.served(command);
    expect([status, how, await ranPlain(p)]).toEqual([255, 'failed', false]);
    // How many of plain nvcc's threads meet the error depends on timing.
    const plain = await p.run(command);
    const once = /^.*?detected in .*?\n/s.exec(plain.stderr)[0];
    expect([status, stderr]).toEqual([plain.status, once.repeat(times)]);
  }
});

test('under --threads, an error that only a later step would meet is left out, as nvcc may leave it out', async () => {
  // The host's preprocessor ends last, so cudafe++ never starts.
  const slow = '#!/bin/sh\ncase "$*" in *.cpp4.ii*) until [ -s log ]; do sleep 0.05; done;; esac\nexec g++ "$@"\n';
  const source = '#ifdef __CUDA_ARCH__\n#error device\n#else\nint f() { return x; }\n#endif\n';
  const p = new Launcher({ 'k.cu': source, 'cc/g++': slow });
  const { status, stderr } = await p.served('nvcc -t 2 -c k.cu');
  const plain = await p.run(['sh', '-c', 'nvcc -ccbin cc/g++ -t 2 -c k.cu 2>log']);
  expect([status, stderr, await ranPlain(p)]).toEqual([plain.status, p.read('log'), false]);
});

test.each([
  ['every pass', '#include "none.h"\n', 'nvcc -t 2 -ptx'],
  ['the host pass', '#ifndef __CUDA_ARCH__\n#error host\n#endif\n', `${nvccOf('12.9')} -t 2 -arch=sm_80 -c`],
  [
    'the second architecture',
    '#if __CUDA_ARCH__ == 900\n#include "none.h"\n#endif\n',
    `${nvccOf('13.2')} -t 2 -gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=sm_90 -c`,
  ],
])('under --threads with -MD, nvcc misses the text of %s after its preprocessor fails', async (_, source, command) => {
  const p = new Launcher({ 'k.cu': source });
  await p.same(`${command} -MD k.cu`, { fails: true });
  expect([p.last.stderr.includes('Could not open input file'), await ranPlain(p)]).toEqual([true, false]);
});

test('on a terminal, gcc has colours unless nvcc collects its messages for --threads', async () => {
  const p = new Launcher({ 'a.cpp': 'int f(int a, unsigned b) { return a < b; }\n' });
  const onTerminal = async (command) =>
    (await p.run(['script', '-qec', command, '/dev/null'], { env: { TERM: 'xterm' } })).stdout;
  for (const threads of ['', '-t 2']) {
    const command = `nvcc ${threads} -Xcompiler -Wall -c a.cpp`;
    const cached = await onTerminal(`'${KILN}' ${command}`);
    expect([cached, cached.includes('\x1b[')]).toEqual([await onTerminal(command), threads === '']);
  }
});

/** The steps of the last call that ran a front end. */
const frontEndsRun = async (p) =>
  (await p.json('why --last')).steps
    .map(({ name }) => name)
    .filter((name) => /^(cudafe|front|compile|plain)/.test(name));

test('a wrapper acts on the failure, and nvcc does not compile again', async () => {
  const wrapper = [
    ...['#!/bin/sh', 'echo "wrapper: warning: old" >&2', 'echo starting', 'nvcc -O1 -O2 "$@" && exit'],
    ...['echo "status $? with $(ls *.d); see the manual"', 'exit 9', ''],
  ];
  const p = new Launcher({ 'k.cu': 'int f() { return x; }\n', 'bin/nvcc': wrapper.join('\n') });
  await p.same('bin/nvcc -MD -c k.cu', { fails: true });
  expect(p.last).toMatchObject({ status: 9, stdout: 'starting\nstatus 2 with k.d; see the manual\n' });
  expect([await frontEndsRun(p), await ranPlain(p)]).toEqual([['cudafe'], false]);
  // The library stands in for nvcc, which would have started the host compiler.
  p.write({ 'cc/g++': '#!/bin/sh\n[ -z "$KILN_REPLAY" ] || echo "started again" >&2\nexec g++ "$@"\n' });
  await p.same('bin/nvcc -ccbin cc/g++ -MD -c k.cu', { fails: true });
  expect(await ranPlain(p)).toBe(false);
});

test.each(['nvcc -DX=1', 'NVCC_APPEND_FLAGS=-DX=1 nvcc'])(
  'a wrapper that recovers with %s gives its own output',
  async (again) => {
    const p = new Launcher({
      'k.cu': 'int f() { return X; }\n',
      'bin/nvcc': `#!/bin/sh\nnvcc "$@" || ${again} "$@"\n`,
    });
    await p.same('bin/nvcc -ptx k.cu');
    expect(Object.keys(p.last.files)).toEqual(['k.ptx']);
  },
);

const HIP_MISTAKES = [
  ['in every pass', 'int f() { int idle; return x; }\n'],
  ['for the second architecture', '#warning all\n#ifdef __gfx90a__\nint f() { return x; }\n#endif\n'],
  ['for the host', '#warning all\n#ifndef __HIP_DEVICE_COMPILE__\nint f() { return x; }\n#endif\n'],
  ['before a missing header', 'int f() { return x; }\n#include "none.h"\n'],
  ["of the host's preprocessor", '#warning all\n#ifndef __HIP_DEVICE_COMPILE__\n#error host\n#endif\n'],
  ["of the second architecture's preprocessor", '#warning all\n#ifdef __gfx90a__\n#include "none.h"\n#endif\n'],
  ['in a header', '#include "bad.h"\n'],
  ['at the end of the file', 'namespace n {\nint f() {\n'],
  ['past the limit of errors', 'static_assert(false, "");\n'.repeat(30)],
];

test.each([
  ['hipcc', ['hipcc'], HIP_MISTAKES.slice(0, 4)],
  ['clang 19', clangHip(19), HIP_MISTAKES],
  ['the new offload driver', [...clangHip(22), '--offload-new-driver'], HIP_MISTAKES.slice(0, 4)],
])('%s gives the plain messages, status and files for a mistake in HIP', async (_, compiler, mistakes) => {
  const p = new Launcher({ 'tiny.h': TINY_HIP, 'bad.h': 'int g() { return y; }\n' });
  const command = [
    ...compiler,
    ...'-nogpuinc -nogpulib --offload-arch=gfx906 --offload-arch=gfx90a -MD -c k.hip'.split(' '),
  ];
  for (const [title, source] of mistakes) {
    p.write({ 'k.hip': `// A comment.\n#include "tiny.h"\n${source}` });
    const { how } = await p.same(command, { fails: true });
    const ran = await frontEndsRun(p);
    expect([how, ran.length, await ranPlain(p)], title).toEqual(['failed', new Set(ran).size, false]);
  }
});

const UNDEFINED_ON_DEVICE = `#warning all
__attribute__((device)) int g();
#ifdef __gfx90a__
__attribute__((device, used)) int f() { return g(); }
#endif
`;

test.each([
  ['hipcc', ['hipcc']],
  ['clang 19', [...clangHip(19), '-fcolor-diagnostics', '-Wfatal-errors']],
])('%s gives the plain messages, status and files for an undefined device function', async (_, compiler) => {
  const p = new Launcher({ 'k.hip': UNDEFINED_ON_DEVICE });
  const options = '-nogpuinc -nogpulib --offload-arch=gfx906 --offload-arch=gfx90a -MD -c k.hip';
  await p.same([...compiler, ...options.split(' ')], { fails: true });
  expect([p.last.stderr.includes('amdgcn-link command failed'), await ranPlain(p)]).toEqual([true, false]);
});

test('a missing header in HIP removes an earlier dependency file, as in clang', async () => {
  const p = new Launcher({ 'k.hip': '#ifndef __HIP_DEVICE_COMPILE__\n#include "none.h"\n#endif\n' });
  const command = [...clangHip(19), ...'-nogpuinc -nogpulib --offload-arch=gfx906 -MD -c k.hip'.split(' ')];
  for (const launcher of [[], [KILN]]) {
    p.write({ 'k.d': 'old', 'k.o': 'old' });
    expect([(await p.run([...launcher, ...command])).status, p.files()]).toEqual([1, ['k.hip']]);
  }
  expect(await ranPlain(p)).toBe(false);
});

test.each(['1', '2'])(
  "with KILN_JOBS=%s, the error of HIP's first pass of three comes before any work for the others",
  async (jobs) => {
    const p = new Launcher({ 'k.hip': 'int f() { return 1; }\n' });
    const command = [
      ...clangHip(19),
      ...'-nogpuinc -nogpulib --offload-arch=gfx906 --offload-arch=gfx90a -c k.hip'.split(' '),
    ];
    const env = { KILN_JOBS: jobs };
    expect((await p.served(command, { env })).status).toBe(0);
    p.edit('k.hip', '1', 'x');
    await p.same(command, { fails: true, env });
    const { steps } = await p.json('why --last');
    expect(steps.map(({ name }) => name)).toEqual(['plan', 'preprocess gfx906', 'front gfx906']);
  },
);

test("only the failure of HIP's host pass removes an earlier object", async () => {
  const p = new Launcher();
  const command = [...clangHip(19), ...'-nogpuinc -nogpulib --offload-arch=gfx906 -c k.hip'.split(' ')];
  for (const [at, stays] of [
    [0, true],
    [2, false],
  ]) {
    for (const launcher of [[], [KILN]]) {
      p.write({ 'k.hip': HIP_MISTAKES[at][1], 'k.o': 'old' });
      expect((await p.run([...launcher, ...command])).status).toBe(1);
      expect(p.files().includes('k.o')).toBe(stays);
    }
  }
});

test("gcc's note about an unknown warning option does not hide that the source is to blame", async () => {
  const p = new Launcher({ 'a.c': 'int f(void) { return x; }\n' });
  await p.same('gcc -Wno-such-warning -c a.c', { fails: true });
  expect([p.last.stderr.includes('cc1: note'), await ranPlain(p)]).toEqual([true, false]);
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
