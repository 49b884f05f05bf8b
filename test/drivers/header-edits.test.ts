// What an edit to a shared header costs, and what `kiln why` says of it.
import { expect, test } from 'vitest';
import { Launcher } from '../support/launcher.ts';
import { KILN } from '../support/paths.ts';

const HEADER = '#include <stdbool.h>\n#include <stddef.h>\nstruct Used { int a; };\n';
const sourceOf = (name) => `#include "shared.h"\nint ${name}(struct Used *u) { return u->a; }\n`;

function project(extension = 'c', more = {}) {
  const sources = ['a', 'b', 'c'].map((name) => [`${name}.${extension}`, sourceOf(name)]);
  return new Launcher({ 'shared.h': HEADER, ...Object.fromEntries(sources), ...more });
}

const add = (project, text) => project.write({ 'shared.h': project.read('shared.h') + text });

async function compiled(project) {
  const { steps } = await project.json('why --last');
  return steps.some(({ name, where }) => where === 'local' && !/^(plan|preprocess|fatbinary)/.test(name));
}

test.each([
  ['gcc -O2 -Wall -Wextra -MD -fopenmp', 'c'],
  ['clang-19 -O2 -Wall -MMD -MP', 'c'],
  ['nvcc -MD', 'cu'],
])('with %s, one file compiles a new declaration and the next only preprocesses', async (command, extension) => {
  const shop = project(extension);
  const [a, b] = ['a', 'b'].map((name) => `${command} -c ${name}.${extension}`);
  for (const one of [a, b]) await shop.same(one);
  add(shop, '// Why.\nbool fresh(size_t n,\n           struct Used *u);\n');
  await shop.same(a);
  expect((await shop.kiln('why --last')).stdout).toContain('fresh was added to shared.h; it is unused');
  expect((await shop.same(b)).how).toBe('partial');
  expect(await compiled(shop)).toBe(false);
});

test('files that meet a new declaration together compile it once', async () => {
  const shop = project('c', { Makefile: 'all: a.o b.o c.o\n%.o: %.c shared.h\n\t$(KILN) gcc -c $<\n' });
  const build = () => shop.run(['make', '-j3', '-B', `KILN=${KILN}`]);
  await build();
  add(shop, 'struct Fresh { long b; };\n');
  await build();
  expect((await shop.json('why')).totals).toMatchObject({ miss: 1, partial: 2 });
});

test('a declaration that was silent under other options is compiled again', async () => {
  const shop = project();
  const [lax, strict] = ['gcc -c a.c', 'gcc -Wstrict-prototypes -c b.c'];
  for (const one of [lax, strict]) await shop.same(one);
  add(shop, 'int fresh();\n');
  await shop.same(lax);
  expect((await shop.same(strict)).stderr).toContain('strict-prototypes');
});

test('a declaration is compiled again where a name that it uses means something else', async () => {
  const shop = project('c', {
    'shared.h': 'typedef ELEMENT first_t;\ntypedef first_t second_t;\nstruct Used { int a; };\n',
  });
  const [a, b] = ['gcc -DELEMENT=int -c a.c', 'gcc -DELEMENT=void -c b.c'];
  for (const one of [a, b]) await shop.same(one);
  add(shop, 'struct Fresh { second_t b; };\n');
  await shop.same(a);
  await shop.same(b, { fails: true });
});

test('KILN_OMIT_UNUSED=0 makes every file compile a new declaration', async () => {
  const shop = project();
  const options = { env: { KILN_OMIT_UNUSED: '0' } };
  for (const name of ['a', 'b']) await shop.same(`gcc -c ${name}.c`, options);
  add(shop, 'void fresh(void);\n');
  for (const name of ['a', 'b']) expect((await shop.same(`gcc -c ${name}.c`, options)).how).toBe('miss');
});

test.each(['gcc -g', 'clang-19 -g'])(
  'with %s, an unused macro is harmless and a moved line is not',
  async (command) => {
    const shop = project();
    await shop.same(`${command} -DREVISION=1 -c a.c`);
    expect((await shop.same(`${command} -DREVISION=2 -c a.c`)).how).toBe('partial');
    shop.write({ 'shared.h': `\n${HEADER}` });
    expect((await shop.same(`${command} -DREVISION=2 -c a.c`)).how).toBe('miss');
    shop.edit('shared.h', '};', '}; // clang keeps a checksum of this.');
    await shop.same(`${command} -DREVISION=2 -c a.c`);
  },
);

test.each([
  ['code that only the compiler sees', '#pragma GCC target("avx2")\n#ifdef __AVX2__\nint line = __LINE__;\n#endif\n'],
  ['a source that embeds itself', '__asm__(".section .rodata\\n.incbin \\"a.c\\"\\n.text");\n'],
  ['a line number that only the compiler knows', 'int line(void) { return __builtin_LINE(); }\n'],
])('a comment counts in %s', async (_, code) => {
  const shop = project('c', { 'a.c': `// One.\n${code}` });
  await shop.follows('gcc -c a.c', () => shop.edit('a.c', '// One.', '// One,\n// two.'));
});

test("the target pragmas of gcc's own headers are harmless", async () => {
  const shop = project('c', { 'a.c': `#include <${process.arch === 'x64' ? 'mm3dnow' : 'arm_acle'}.h>\nint n;\n` });
  await shop.same('gcc -DREVISION=1 -c a.c');
  expect((await shop.same('gcc -DREVISION=2 -c a.c')).how).toBe('partial');
});

test("a compile that read gcc's precompiled header is not reused in parts", async () => {
  const shop = project();
  await shop.run('gcc shared.h');
  await shop.same('gcc -MD -DREVISION=1 -c a.c');
  expect((await shop.same('gcc -MD -DREVISION=2 -c a.c')).how).toBe('miss');
});

test('kiln why names the declaration that changed, and kiln report ranks its header', async () => {
  const shop = project('cc', {
    'shared.h': 'namespace n { struct Used { int a; }; }\nusing n::Used;\nvoid spare(int);\n',
  });
  shop.write({ 'a.cc': '#include "shared.h"\nint a(Used *u) { return u->a; }\n' });
  await shop.same('g++ -c a.cc');
  shop.edit('shared.h', 'int a;', 'int b, a;');
  shop.edit('shared.h', 'spare(int)', 'spare(long)');
  await shop.same('g++ -c a.cc');
  expect((await shop.kiln('why --last')).stdout).toContain('Declarations\n  struct n::Used changed in shared.h\n\n');
  expect((await shop.json('report')).headers).toMatchObject([{ name: 'shared.h', declarations: ['struct n::Used'] }]);
});

test.each([
  ['g++', 'cc'],
  ['nvcc', 'cu'],
])('with %s, an unused unnamed type counts where a compound literal is named after it', async (compiler, extension) => {
  const shop = project(extension, { [`b.${extension}`]: '#include "shared.h"\nconst int *p = (const int[]){1, 2};\n' });
  await shop.follows(`${compiler} -c b.${extension}`, async () => {
    add(shop, 'typedef struct { int a; } Fresh;\n');
    await shop.same(`${compiler} -c a.${extension}`);
  });
});

test('a new declaration does not hold up a cicc that runs again unsplit', async () => {
  const warnsInBackEnd = '#include "shared.h"\n__global__ void k(int *o) { int l = o[1]; atomicAdd(&l, 1); *o = l; }\n';
  const shop = project('cu', { 'a.cu': warnsInBackEnd });
  await shop.same('nvcc -w -cubin a.cu');
  add(shop, 'void fresh(int);\n');
  await shop.same('nvcc -w -cubin a.cu');
});

test('a declaration that only the host compiler rejects is forgotten once it is removed', async () => {
  const shop = project('cu', { 'shared.h': `${HEADER}const int bad(int);\n` });
  const command = 'nvcc -Xcompiler -Wignored-qualifiers,-Werror -diag-suppress 815 -c a.cu';
  await shop.same(command, { fails: true });
  shop.write({ 'shared.h': HEADER });
  await shop.twice(command);
});

test.each([
  ['gcc', '#pragma GCC diagnostic error "-Wcomment"\nint a; /* x */\n', '/* x /* y */'],
  ['clang-19 -std=c89 -pedantic-errors', 'int a;\n#define M 2 /* x */\n', '// x'],
])('%s rejects a comment that its preprocessor accepts', async (compiler, text, comment) => {
  const shop = project('c', { 'a.c': text });
  await shop.same(`${compiler} -c a.c`);
  shop.edit('a.c', '/* x */', comment);
  await shop.same(`${compiler} -c a.c`, { fails: true });
});
