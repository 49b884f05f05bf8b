import fs from 'node:fs';
import { expect, test } from 'vitest';
import { TINY_HIP } from '../support/compilers.mjs';
import { APP, KERNEL, MAIN, Workshop } from './support.ts';

const AWKWARD = "a b,c $HOME `x` \\\\ ;#'é";
const SAY = '#include <stdio.h>\nint main() { printf("%d %s", CARDS, TEXT); }\n';

test('a CUDA library with constants, and a program in variants with a RUNPATH', async () => {
  const shop = new Workshop({
    'model.cu': '#include <kernel.h>\n',
    'my $headers/kernel.h': KERNEL,
    'main.cu': KERNEL + SAY,
    'constants.bin': 'data',
    'kiln.toml': `[targets.model]
kind = "shared"
sources = ["model.cu"]
include_dirs = ["my $headers"]
embed = ["constants.bin"]
archs = ["sm_80", "sm_90"]
output = "out/libmodel.so"

[targets.split]
kind = "executable"
sources = ["main.cu"]
archs = ["sm_90"]
matrix = { cards = [2, 3] }
defines = { CARDS = "{cards}", TEXT = ${JSON.stringify(`"${AWKWARD}"`)} }
output = "out/split-{cards}"
runpath = "$ORIGIN"
check = { forbid_libs = ["rccl"] }
`,
  });
  const { stdout, stderr } = await shop.kiln('build');
  expect(stdout, stderr).toBe('out/libmodel.so\nout/split-2\nout/split-3\n');
  expect(await shop.output('out/split-3')).toBe(`3 ${AWKWARD.replace('\\\\', '\\')}`);
  expect(await shop.output('readelf -d out/split-2')).toMatch(/RUNPATH.*\[\$ORIGIN\]/);
  expect(await shop.output('nm -D out/libmodel.so')).toMatch(
    /R _binary_constants_bin_end\n.* R _binary_constants_bin_start/,
  );
  expect((await shop.kiln('check out/libmodel.so --arch sm_80,sm_90 --no-exec-stack')).status).toBe(0);
  shop.write({ 'constants.bin': 'DATA' });
  expect((await shop.build()).ran).toEqual(['embed constants.bin', 'link out/libmodel.so']);
});

test('relocatable device code links across a static library, for CUDA and HIP', async () => {
  const kernel = '__device__ int far();\n__global__ void near(int* data) { *data = far(); }\nint main() {}\n';
  const gpu = { rdc: true, matrix: { arch: ['sm_90', 'gfx906'] }, archs: ['{arch}'] };
  const header = '#ifdef __HIP__\n#include "tiny.h"\n#endif\n';
  const shop = new Workshop(
    { 'tiny.h': TINY_HIP, 'far.cu': `${header}__device__ int far() { return 1; }\n`, 'near.cu': header + kernel },
    {
      far: { ...gpu, kind: 'static', sources: ['far.cu'], output: 'out/{arch}/libfar.a' },
      near: {
        ...gpu,
        kind: 'executable',
        sources: ['near.cu'],
        link: ['far'],
        output: 'out/{arch}/near',
        check: { runs_on: ['{arch}'] },
      },
    },
  );
  expect((await shop.build(['near'])).states).toEqual(['built', 'built', 'built', 'built']);
  expect((await shop.kiln('check out/sm_90/near --runs-on sm_90')).status).toBe(0);
});

test('a HIP program that links an archive is cached whole', async () => {
  const shop = new Workshop(
    { 'main.c': MAIN, 'k.hip': `${TINY_HIP + KERNEL}extern "C" int value() { return 4; }\n` },
    {
      k: { kind: 'static', sources: ['k.hip'], archs: ['gfx906'], output: 'out/libk.a' },
      app: { ...APP, link: ['k'], runpath: '$ORIGIN', check: { arch: ['gfx906'] } },
    },
  );
  await shop.build();
  expect(await shop.output('out/app')).toBe('4');
  expect((await shop.build()).steps).toEqual([]);
});

test('objects, archives and libraries link into a program that finds them, under any names', async () => {
  const shop = new Workshop(
    {
      'main.c': MAIN,
      'my src/данные [1].cpp': 'extern "C" int inner();\nextern "C" int value() { return inner() + 1; }\n',
      'a/same.c': 'int root(void);\nint inner(void) { return root() + 10; }\n',
      'b/same.c': '#include <math.h>\nvolatile double x = 1e6;\nint root(void) { return cbrt(x) + 0.5; }\n',
    },
    {
      app: { ...APP, link: ['outer'], output: 'out/my bin/app' },
      outer: { kind: 'shared', sources: ['my src/*'], link: ['inner'], output: 'out/lib/libouter.so.1', debug: true },
      inner: { kind: 'static', sources: ['?/same.c'], libs: ['m'], output: 'out/libinner.a' },
      joined: { kind: 'object', sources: ['?/same.c'], output: 'out/joined.o' },
      single: { kind: 'object', sources: ['main.c'], output: 'out/main.o' },
    },
  );
  expect((await shop.build()).ran.filter((step) => step.startsWith('compile'))).toHaveLength(4);
  expect(await shop.output(['out/my bin/app'], { cwd: '.' })).toBe('111');
  expect(await shop.output('nm out/joined.o')).toMatch(/T inner[\s\S]*T root/);
  expect(await shop.output('readelf -S out/lib/libouter.so.1')).toContain('.debug_info');
  await shop.output('gcc -O3 -fPIC -c main.c -o plain.o');
  expect(shop.read('out/main.o', 'hex')).toBe(shop.read('plain.o', 'hex'));
  shop.write({ 'a/same.c': 'int inner(void) { return 20; }\n' });
  await shop.build(['app']);
  expect(await shop.output(['out/my bin/app'])).toBe('21');
});

test('a sanitizer is built in', async () => {
  const overflow = 'volatile int large = 2147483647;\nint value(void) { return large + 1; }\n';
  const shop = new Workshop({ 'main.c': MAIN, 'value.c': overflow }, { app: { ...APP, sanitizers: ['undefined'] } });
  await shop.build();
  expect((await shop.run('out/app')).stderr).toContain('signed integer overflow');
});

const SIZES = `#include <stdint.h>
#include <stdio.h>
extern const char _binary_data_bin_start[], _binary_data_bin_end[], _binary_empty_start[], _binary_empty_end[];
int main(void) {
  const char *volatile start = _binary_data_bin_start, *volatile end = _binary_data_bin_end;
  printf("%td %d %c %td", end - start, (int)((uintptr_t)start % 256), end[-1], _binary_empty_end - _binary_empty_start);
}
`;

test('embedded data is aligned and read-only, and is deleted only after a successful build', async () => {
  const shop = new Workshop(
    { 'main.c': 'wrong', 'deep/down/data.bin': 'abc', empty: '' },
    { app: { ...APP, embed: ['deep/down/data.bin', 'empty'], delete_embedded: true } },
  );
  expect((await shop.kiln('build')).status).toBe(1);
  expect(shop.has('empty')).toBe(true);
  shop.write({ 'main.c': SIZES });
  await shop.build();
  expect(await shop.output('out/app')).toBe('3 0 c 0');
  expect(await shop.output('nm out/app')).toContain('R _binary_data_bin_start');
  expect(await shop.output('readelf -lW out/app')).toMatch(/GNU_STACK.* RW +0x/);
  expect([shop.has('empty'), shop.has('deep/down/data.bin')]).toEqual([false, false]);
  expect((await shop.kiln('build --clean')).stdout).toBe('out/app\n');
});

test('data over 2 GB links', async () => {
  const shop = new Workshop(
    { 'main.c': SIZES, 'data.bin': '', empty: '' },
    { app: { ...APP, embed: ['data.bin', 'empty'] } },
  );
  fs.truncateSync(shop.path('data.bin'), 2 ** 31 + 4096);
  fs.appendFileSync(shop.path('data.bin'), 'z');
  // Without the cache, which would only add the time to hash it.
  await shop.build(['--no-cache']);
  expect(await shop.output('out/app')).toBe(`${2 ** 31 + 4097} 0 z 0`);
});

test('code objects are what the plain compiler makes', async () => {
  const shop = new Workshop(
    { 'k.cu': `extern "C" ${KERNEL}` },
    { k: { kind: 'code-objects', sources: ['k.cu'], archs: ['sm_90', 'compute_90'], output: 'out' } },
  );
  const { steps } = await shop.build();
  const { command } = steps.find(({ label }) => label.endsWith('sm_90'));
  await shop.output([...command.slice(0, -1), 'plain.cubin']);
  expect(shop.read('out/sm_90/k.cubin', 'hex')).toBe(shop.read('plain.cubin', 'hex'));
  expect(shop.read('out/compute_90/k.ptx')).toContain('.entry fill');
});

test('an output that breaks a rule, or lacks an architecture, is not published', async () => {
  const shop = new Workshop({ 'main.c': MAIN, 'value.c': 'int value(void) { return 1; }\n' }, { app: APP });
  await shop.build();
  shop.write({ 'value.c': 'int value(void) { return 2; }\n', 'k.hip': TINY_HIP + KERNEL });
  const flags = ['--no-offload-arch=gfx908'];
  shop.describe({
    app: { ...APP, check: { forbid_symbols: ['^printf'], max_size: '1KiB' } },
    k: { kind: 'object', sources: ['k.hip'], archs: ['gfx906', 'gfx908'], compiler: './clang++', output: 'out/k.o' },
  });
  shop.write({ 'clang++': `#!/bin/sh\nexec clang++-15 "$@" ${flags}\n` });
  for (const _ of ['first', 'again']) {
    const { status, stdout, stderr } = await shop.kiln('build --keep-going');
    expect([status, stdout]).toEqual([1, '']);
    expect(stderr).toMatch(/app: forbid-symbol: imports printf.*\napp: max-size/);
    expect(stderr).toMatch(/k\.o, unit \d+: arch: no code for gfx908/);
  }
  expect(fs.readdirSync(shop.path('out'))).toEqual(['app']);
  expect(await shop.output('out/app')).toBe('1');
});

test('a CMake project is built for each variant through the cache, then checked and renamed', async () => {
  const target = {
    kind: 'cmake',
    project: 'the project',
    cmake_targets: ['app'],
    matrix: { n: [2, 3] },
    defines: { N: '{n}', CMAKE_C_COMPILER_WORKS: true },
    runpath: '$ORIGIN',
    outputs: { app: 'out/app-{n}' },
  };
  const shop = new Workshop(
    {
      'the project/main.c': MAIN,
      'the project/value.c': 'int value(void) { return N; }\n',
      'the project/CMakeLists.txt': `cmake_minimum_required(VERSION 3.20)
project(app C)
add_executable(app main.c value.c)
set_source_files_properties(value.c PROPERTIES COMPILE_DEFINITIONS N=\${N})
add_executable(broken value.c)
`,
    },
    { app: target },
  );
  await shop.build(['-j1']);
  expect([await shop.output('out/app-2'), await shop.output('out/app-3')]).toEqual(['2', '3']);
  expect((await shop.json('stats')).hits).toBeGreaterThan(0);
  expect((await shop.build()).states).toEqual(['unchanged', 'unchanged']);
  fs.renameSync(shop.root, `${shop.base}/moved`);
  shop.root = `${shop.base}/moved`;
  shop.describe({ app: { ...target, check: { forbid_libs: ['libc'] } } });
  expect((await shop.json('build')).failures[0].reason).toBe('check');
});
