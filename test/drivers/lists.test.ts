// The lists of harmless names cover real headers and options, and hold nothing that is known to see a position.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { configuredOptions, wordsOfConfig } from '../../src/command/clang-config.ts';
import { exposureOf, isHarmlessWarning } from '../../src/command/harmless-options.ts';
import { quotedWords } from '../../src/command/words.ts';
import { extensionsIn, pragmaThatChangesMacros } from '../../src/cxx/harmless.ts';
import { ownOptions } from '../../src/drivers/nvcc/depfile.ts';
import { clangHip, GXX_15_ARM64, GXX_16, inTools, NVCC_ARM64 } from '../support/compilers.mjs';
import { Launcher } from '../support/launcher.ts';
import { Project, words } from '../support/project.ts';

const includes = (names) => names.replace(/\s*(\S+)/g, '#include <$1>\n');
const GLIBC =
  includes(`aio.h arpa/inet.h complex.h dirent.h dlfcn.h endian.h err.h error.h fcntl.h fenv.h malloc.h math.h
  netdb.h obstack.h poll.h pthread.h sched.h semaphore.h setjmp.h signal.h spawn.h stdio.h stdlib.h string.h sys/epoll.h
  sys/mman.h sys/socket.h sys/stat.h syslog.h unistd.h wchar.h`);
const INTRINSICS = `#if __x86_64__\n${includes('x86intrin.h')}#else\n${includes('arm_neon.h arm_sve.h arm_acle.h')}#endif\n`;
const STANDARD = includes('bits/stdc++.h execution') + GLIBC + INTRINSICS;
const CUDA =
  includes(`cuda.h cuda_fp16.h cuda_bf16.h cuda_fp8.h mma.h cooperative_groups.h cuda/pipeline cuda/atomic cub/cub.cuh
  thrust/device_vector.h thrust/system/omp/execution_policy.h nvtx3/nvToolsExt.h
  cute/tensor.hpp cutlass/gemm/device/gemm_universal_adapter.h cutlass/gemm/collective/collective_builder.hpp`);
const TORCH = includes('torch/all.h torch/library.h ATen/Parallel.h ATen/cpu/vec/vec.h');

const HARDENED = '-O2 -ffast-math -fopenmp -D_FORTIFY_SOURCE=2 -D_GLIBCXX_ASSERTIONS -D_GLIBCXX_USE_TBB_PAR_BACKEND=0';
const LIBRARIES = ['', '/torch/csrc/api/include'].map((folder) => `-I${inTools('libraries/include')}${folder}`);
const HOST_PASS = '-Xcompiler=-U__CUDA_ARCH__';

function libstdcxx13() {
  const releases = inTools('libstdc++-13/lib/gcc/x86_64-conda-linux-gnu');
  const folder = `${releases}/${fs.readdirSync(releases)[0]}/include/c++`;
  return ['-nostdinc++', '-isystem', folder, '-isystem', `${folder}/x86_64-conda-linux-gnu`];
}
const cxx = (standard, ...command) => [...command, `-std=${standard}`, ...words(HARDENED), '-x', 'c++'];
const cuda = (...command) => [...command, ...LIBRARIES, ...words('-std=c++20 -arch=sm_90a -Xcompiler=-fopenmp -x cu')];

test.each([
  ["the system's gcc", STANDARD, () => cxx('c++2b', 'g++')],
  ["gcc 13's library", STANDARD, () => cxx('c++23', GXX_16, ...libstdcxx13())],
  ['gcc 15 for arm64', STANDARD, () => cxx('c++23', GXX_15_ARM64)],
  ['gcc 16', STANDARD, () => cxx('c++26', GXX_16)],
  ['gcc 16 for C', GLIBC + includes('stdatomic.h stdckdint.h tgmath.h'), () => [GXX_16, ...words(`${HARDENED} -x c`)]],
  ['clang 15', STANDARD, () => cxx('c++20', 'clang++-15')],
  ['clang 22', STANDARD, () => cxx('c++23', 'clang++-22')],
  ['HIP', includes('hip/hip_runtime.h hip/hip_fp16.h'), () => [...clangHip(22), '--offload-arch=gfx90a', '-x', 'hip']],
  ['CUDA and CUTLASS, on the device', CUDA, () => cuda('nvcc')],
  ['CUDA and CUTLASS, on an arm64 host', CUDA, () => cuda(...NVCC_ARM64, HOST_PASS)],
  ['PyTorch', TORCH, () => cxx('c++20', GXX_16, ...LIBRARIES)],
  ['PyTorch, under nvcc for arm64', TORCH, () => cuda(...NVCC_ARM64)],
])('the headers of %s have only listed builtins, attributes and pragmas', (_, source, command) => {
  const p = new Project({ source });
  const [compiler, ...args] = command();
  execFileSync(compiler, [...args, '-w', '-E', 'source', '-o', 'text'], { cwd: p.root });
  const text = fs.readFileSync(p.path('text'), 'latin1');
  expect(text).toContain('__builtin_');
  const { unlisted, namesInPragmas } = extensionsIn(text);
  expect(unlisted).toBeUndefined();
  // nvcc's tools read the text itself. gcc and clang read the source, which must hide nothing from `-E`.
  if (compiler !== 'nvcc') expect(namesInPragmas).toBeUndefined();
  if (/g\+\+$/.test(compiler) && !compiler.includes('clang')) expect(pragmaThatChangesMacros(text)).toBeNull();
});

test.each([
  ...['annotation', 'dump_struct', 'FUNCSIG', 'infer_alloc_token'].map((name) => `__builtin_${name}();`),
  ...['annotate', 'annotate_type'].map((name) => `[[clang::${name}("a")]] int a;`),
  ...['omp target', 'omp declare target', 'omp error at(execution)', 'acc parallel', 'clang __debug sloc_usage'].map(
    (text) => `#pragma ${text}\n`,
  ),
  ...['taskloop reduction(+ : a)', 'for reduction(task, + : a)', 'for lastprivate(conditional : a)'].map(
    (text) => `#pragma omp ${text}\n`,
  ),
])('%j sees a position, and is not listed', (text) => expect(extensionsIn(text).unlisted).toBeDefined());

test('options and warnings that see positions, comments or the command line, or write a file, are not listed', () => {
  const options = `-fsanitize=undefined -fprofile-arcs -fpath-coverage -flto -fverbose-asm -frecord-gcc-switches -fstack-usage
    -fcallgraph-info -fopt-info -fsave-optimization-record -fsched-verbose=1 -fopenacc -fopenmp-targets=amdgcn -fcontracts -freflection
    -fdiagnostics-format=sarif-file -funique-internal-linkage-names -fembed-bitcode -fparse-all-comments -fdirectives-only -C -P`;
  expect(options.split(/\s+/).filter((option) => !exposureOf([option]).unknown)).toEqual([]);
  const warnings = `documentation everything newline-eof trailing-whitespace leading-whitespace=tabs bidi-chars invalid-utf8
    unused-macros c++98-compat-pedantic c90-c99-compat traditional nullability-completeness larger-than=9 pass-failed frame-larger-than=9`;
  expect(warnings.split(/\s+/).filter((name) => isHarmlessWarning(`-W${name}`))).toEqual([]);
});

test("each of nvcc's options is classed, and alike in both its spellings", () => {
  const help = execFileSync('nvcc', ['--help'], { encoding: 'utf8' });
  const classOf = (option) => Object.keys(exposureOf(ownOptions([option], {}, '/'), 'nvcc')).join();
  const spellings = [...help.matchAll(/^(--\S+) .*\((-\S+)\) *$/gm)];
  const unlisted = spellings.filter(([, long]) => classOf(long) === 'unknown').map(([, long]) => long.slice(2));
  // These make no object, keep IR that holds paths, write other files, or are for other systems.
  expect(unlisted.join(' ')).toMatchInlineSnapshot(
    `"cuda optix-ir ltoir preprocess generate-dependencies generate-nonsystem-dependencies run objdir-as-tempdir use-local-env force-cl-env-setup dlink-time-opt lto gen-opt-lto dont-use-profile dryrun verbose fdevice-syntax-only fdevice-time-trace keep keep-dir save-temps clean-targets time run-args input-drive-prefix dependency-drive-prefix drive-prefix qpp-config compile-as-tools-patch list-gpu-code list-gpu-arch sanitize help version options-file"`,
  );
  const differing = spellings.filter(([, long, short]) => classOf(long) !== 'unknown' && classOf(short) === 'unknown');
  expect(differing.map(([, , short]) => short)).toEqual([]);
});

test.each([
  ['--diag_suppress=177,--diag_suppress=field_without_dll_interface', false],
  ['--diag_suppress=177,550 --display_error_number', false],
  ['--next_year', true],
])('what -Xcudafe passes on is checked: %s', (value, isUnknown) => {
  for (const args of [['-Xcudafe', value], [`-Xcudafe=${value}`]])
    expect('unknown' in exposureOf(ownOptions(args, {}, '/'), 'nvcc')).toBe(isUnknown);
});

const LOOPS = [
  'parallel for reduction(+ : v[:n]) schedule(dynamic) num_threads(n) copyin(g)',
  'parallel for reduction(most : s) lastprivate(n)',
  ...['parallel loop', 'simd safelen(4)', 'taskloop grainsize(2) shared(v)', 'for ordered nowait'],
];
const BLOCKS = [
  'parallel',
  'single copyprivate(g)',
  'masked',
  'critical(name)',
  'task depend(inout : a[0])',
  'taskgroup',
];
const OPENMP = `int g; void use(int);
#pragma omp threadprivate(g)
#pragma omp declare reduction(most : int : omp_out = omp_in > omp_out ? omp_in : omp_out) initializer(omp_priv = 0)
#pragma omp declare simd uniform(b) notinbranch
int add(int a, int b) { return a + b; }
int f(int n, int *a) {
  int s = 0, v[n];
${LOOPS.map((one) => `#pragma omp ${one}\n  for (int i = 0; i < 99; i++) s += a[i] + v[i];`).join('\n')}
${BLOCKS.map((one) => `#pragma omp ${one}\n  use(s);`).join('\n')}
#pragma omp barrier
#pragma omp taskwait
#pragma omp flush
#pragma omp atomic capture seq_cst
  s = a[0]++;
  return s;
}
`;

test.each([
  ['g++', '-fopenmp'],
  ['clang++-19', '-fopenmp=libomp'],
])("%s: a comment above OpenMP's listed directives costs no compile", async (compiler, option) => {
  const p = new Launcher({ 'k.cc': OPENMP });
  const command = `${compiler} ${option} -w -O1 -c k.cc`;
  await p.same(command);
  p.write({ 'k.cc': `// A comment.\n${OPENMP}` });
  expect(await p.same(command)).toMatchObject({ how: 'partial', ran: 0 });
});

test('cicc is split for an arm64 host, whose characters are unsigned', async () => {
  const p = new Launcher({ 'k.cu': '__global__ void k(float *p, char c, wchar_t w) { *p = c / 3 + float(w); }\n' });
  await p.same([...NVCC_ARM64, '-ptx', 'k.cu']);
  expect((await p.json('why --last')).steps.map(({ name }) => name).join()).toContain('nvvm');
});

test("the words of a configuration file are clang's", () => {
  const p = new Project({ 'k.c': '' });
  const value = fc.array(fc.constantFrom('a', '#', '"b c"', "'\\'\"'", '\\ ', '\\\n', '\\\\', '\\\r\n', '""'), {
    maxLength: 4,
  });
  const ending = fc.constantFrom(' ', '\t', '\n', '\r\n', '\n  # -DC \\\n', '"d e\n', '\n#\n');
  const texts = fc.array(fc.tuple(value, ending), { minLength: 20, maxLength: 30 });
  fc.assert(
    fc.property(texts, (options) => {
      p.write({ 'a.cfg': options.map(([parts, end]) => `-DX=${parts.join('')}${end}`).join('') });
      const plan = execFileSync('sh', ['-c', 'clang-19 --config=./a.cfg -### -c k.c 2>&1'], { cwd: p.root });
      const macros = quotedWords(String(plan)).filter((word) => word.startsWith('X='));
      expect(wordsOfConfig(p.read('a.cfg'))).toEqual(macros.map((macro) => `-D${macro}`));
    }),
    { numRuns: 8 },
  );
});

test('a configuration file includes others from its own folder, and an option in any of them counts', async () => {
  const p = new Launcher({
    'k.c': 'int n;\n',
    'etc/clang.cfg': '@amd/rocm.cfg\n',
    'etc/amd/rocm.cfg': "$-Wl,--enable-new-dtags\n--rocm-path='<CFGDIR>/../..'\n--config=./more.cfg\n",
    'etc/amd/more.cfg': '-O2\n',
    'loop.cfg': '@loop.cfg @missing.cfg',
  });
  expect(configuredOptions(p.path('etc/clang.cfg'))).toEqual([
    '-Wl,--enable-new-dtags',
    `--rocm-path=${p.path('etc/amd')}/../..`,
    '-O2',
  ]);
  expect(exposureOf(configuredOptions(p.path('loop.cfg')))).toHaveProperty('unknown');
  const command = 'clang-22 --config=etc/clang.cfg -c k.c';
  await p.same(command);
  p.write({ 'k.c': '// A comment.\nint n;\n' });
  expect((await p.same(command)).ran).toBe(0);
  p.write({ 'etc/amd/more.cfg': '-O2 -fsanitize=address\n' });
  await p.same(command);
  expect((await p.kiln('why --last')).stdout).toContain('-fsanitize=address is not known');
  p.write({ 'etc/amd/more.cfg': '-ftime-report\n' });
  expect((await p.served(command)).how).toBe('reports timings');
});
