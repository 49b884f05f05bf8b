// Edits that leave the preprocessed tokens alone, and that the compiler sees all the same.
import { expect, test } from 'vitest';
import { hasEmptyBody } from '../../src/cxx/empty-bodies.ts';
import { clangHip, TINY_HIP } from '../support/compilers.mjs';
import { Launcher } from '../support/launcher.ts';

const HIP = [
  ...clangHip(19),
  '-nogpuinc',
  '-include',
  'tiny.h',
  '-O2',
  '--offload-arch=gfx906',
  '-cuid=k',
  '-c',
  'k.hip',
];
const project = (source) => new Launcher({ 'k.hip': source, 'tiny.h': TINY_HIP });
const LOOP = '__global__ void k(int *x, int n) {\n#pragma unroll N\nfor (int i = 0; i < n; i++) x[i] += x[i / 2];\n}\n';

test.each([
  ['a macro in #pragma unroll', `#define N 2\n${LOOP}`, 'N 2', 'N 8'],
  [
    'a macro in #pragma pack',
    '#define P 1\n#pragma pack(P)\nstruct S { char c; long l; };\nint n = sizeof(S);\n',
    'P 1',
    'P 8',
  ],
  [
    'a line that a builtin reports',
    'int line(int at = __builtin_LINE());\nint f() { return line(); }\n',
    'int f',
    '\nint f',
  ],
  ['a column that a builtin reports', 'int f() { /**/ return __builtin_COLUMN(); }\n', '/**/', '/* longer */'],
  ['a line that an attribute records', '__attribute__((annotate("a"))) int x;\n', '__attribute', '\n__attribute'],
  [
    'a macro written out by hand, which brings out a warning',
    '#define SAME(a) ((a) == (a))\nint f(int a) { return SAME(a); }\n#pragma clang diagnostic warning "-Wall"\nint g(int a) { return SAME(a); }\n',
    'g(int a) { return SAME(a)',
    'g(int a) { return ((a) == (a))',
  ],
])('HIP follows %s', async (name, source, before, after) => {
  const p = project(source);
  // The optimiser drops an annotation.
  const command = name.includes('attribute') ? [...HIP, '--offload-host-only', '-emit-llvm', '-S'] : HIP;
  await p.follows(command, () => p.edit('k.hip', before, after));
});

test('HIP follows a -D that only a pragma uses', async () => {
  const p = project(LOOP);
  await p.same([...HIP, '-DN=2']);
  const before = p.last;
  await p.same([...HIP, '-DN=8']);
  expect(p.last).not.toEqual(before);
});

test.each([
  ['-Werror=documentation', '/// \\param a x\nint f(int a);\n', 'param a', 'param b'],
  ['-Wall -Werror', 'int g(int);\nvoid f(int a) {\n    if (a)\n        g(1);\n g(2);\n}\n', ' g(2)', '\tg(2)'],
  ['-Wcomment -Werror', 'int x; /* one */\n', 'one', 'one /* two'],
  ['-Werror=newline-eof', 'int x;\n', ';\n', ';'],
  ['-Werror=unused-macros', 'int x;\n', 'int', '#define UNUSED\nint'],
  ['-Werror=empty-body', 'void f(int a) {\n  if (a)\n  ;\n}\n', '(a)\n  ;', '(a) ;'],
  ['-Werror', '#define IF(a) if (a)\nvoid f(int a) {\n  IF(a)\n  ;\n}\n', '(a)\n  ;', '(a) ;'],
])('under %s, an edit that fails the plain HIP compile fails through Kiln', async (options, source, before, after) => {
  const p = project(source);
  const command = [...HIP, ...options.split(' ')];
  await p.same(command);
  p.edit('k.hip', before, after);
  await p.same(command, { fails: true });
});

test("an edit that fails nvcc's host compile only through its layout", async () => {
  const p = new Launcher({ 'k.cu': 'void g(int);\nvoid f(int a) {\n  if (a)\n    g(1);\n  g(2);\n}\n' });
  const command = 'nvcc -Xcompiler -Werror=misleading-indentation -x c++ -c k.cu';
  await p.same(command);
  p.edit('k.cu', '  g(2)', '    g(2)');
  await p.same(command, { fails: true });
});

test('a device variable that only a leading header names from host code stays a variable', async () => {
  const p = project('#include "table.h"\n__global__ void k(int *x) { x[0] = table[1]; }\n');
  p.write({ 'table.h': 'static __constant__ int table[4];\ninline void *address() { return table; }\n' });
  await p.same(HIP);
  p.edit('k.hip', 'x[0]', 'x[1]');
  expect((await p.same(HIP)).how).toBe('partial');
});

test.each([
  [[...HIP, '-frecord-command-line']],
  [[...HIP, '-g', '-grecord-command-line']],
  [['gcc', '-frecord-gcc-switches', '-g3', '-x', 'c++', '-c', 'k.hip']],
])('nothing that Kiln adds reaches an output that records its command: %j', async (command) => {
  await project('int f() { return 1; }\n').twice(command);
});

test('a call that reuses only the preprocess that Kiln added is a miss, and costs time', async () => {
  const p = new Launcher({ 'a.c': 'int f(void) { return 1; }\n' });
  await p.kiln('gcc -c a.c -o one.o');
  const { how, stats } = await p.served('gcc -c a.c -o one.o -Wa,--noexecstack');
  expect(how).toBe('miss');
  expect(stats.savedMs).toBeLessThan(0);
  await p.kiln('gcc -c a.c -o two.o');
  expect((await p.kiln('stats')).stdout).toMatch(/Time saved +none: Kiln took [\d.]+ s more CPU time/);
});

test.each([
  ['if (f(a)) ;', true],
  ['if constexpr (a) /* ) */ ;', true],
  ['{ } while (a)\n# 3 "k.hip"\n;', true],
  ['for (;;);', true],
  ['#define M if (a) \\\n;', true],
  ['if (a)\n# 5 "k.hip"\n;', true],
  ['if (a)\n# 5 "k.hip" // c\n;', true],
  ['if (a)\n# 5 "k.hip"\n#pragma unroll\nf();', false],
  ['do { if (a) { f(); } } while (0);', false],
  ["if (a) f('(', \"if (a);\", 1'0); // if (a);", false],
])('an empty body in %j: %s', (text, expected) => expect(hasEmptyBody(text)).toBe(expected));
