// Headers that ask for positions tie a compile to the main file's lines only if those can reach the output.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { positionsAreSeen } from '../../src/cxx/positions.ts';
import { compiledLines } from '../../src/cxx/tokens.ts';
import { prefixesOf, sharedPrefix, startsWith } from '../../src/engine/parking/prefix.ts';
import { endsOfHeaders } from '../../src/optimise/ends-of-headers.ts';
import { withOtherId } from '../../src/optimise/side-by-side/index.ts';
import { Launcher } from '../support/launcher.ts';

const HERE = 'inline int here(int line = __builtin_LINE()) { return line; }\n';
const seen = (headers, main = 'int f() { return g(); }') =>
  positionsAreSeen(main, `\nint before;\n${headers}\nint after;`);

test.each([
  HERE,
  `${HERE} inline int g() { return here(); }`,
  `${HERE} inline int outer(int line = 1 + here()) { return line; }`,
  `${HERE} struct It { It(int x) : here(x) {} int here; };`,
  `${HERE} struct It { template <class T = int> It(T x) noexcept(f(g(x.here))) : here(x) {} int here; };`,
  `${HERE} struct It { It(const It &x) requires(1) : here((x.here))\n# 7\n{} int here; };`,
  `${HERE} inline bool g() { return 1 == here() || 2 <= here(); }`,
  `${HERE} const char *text = "here()";`,
  'struct L { static constexpr L current(const char *f = __builtin_FILE(), int l = __builtin_LINE()) { return {}; } };',
  'using P = decltype(__builtin_source_location());',
  'using P = __decltype((__builtin_source_location()));',
])('the main file is not seen through %s', (headers) => {
  expect(seen(headers)).toBe(false);
});

test.each([
  'inline int g(int line = __builtin_LINE()) { return line; }',
  `${HERE} inline int g(int line = here()) { return line; }`,
  `${HERE} inline int g(int line = (here)()) { return line; }`,
  `${HERE} inline int g(int line = ((here))()) { return line; }`,
  `${HERE} inline int g(int line = here()) {}`,
  `${HERE} inline int g(int line = (here)\n# 7\n());`,
  `${HERE} inline int g(A a = A{}, int line = max(A{}, here())) { return line; }`,
  `${HERE} inline int g(L l = {here()}) { return l.line; }`,
  `${HERE} inline int g(int l = max([] { return 1; }(), here())) { return l; }`,
  `${HERE} inline int a\\u00e9(int line = here());`,
  `${HERE} struct T <% int line<%here()%>; %>;`,
  `${HERE} struct T { T(int line = here()); };`,
  `${HERE} struct T { explicit T(int x, int line = here()); };`,
  `${HERE} struct T { template <class U> T(U, int line = here()); };`,
  `${HERE} struct T { int line = here(); };`,
  `${HERE} struct T { int line{here()}; };`,
  `${HERE} struct T { int operator()(int line = here()); };`,
  `${HERE} struct T { int *begin(int line = here()); };`,
  `${HERE} inline auto made() { return [](int line = here()) { return line; }; }`,
  `${HERE} struct promise_type { void return_value(int v, int line = here()); };`,
  `${HERE} struct T { template <class U> requires fits<U>::value T(U, int line = here()); };`,
  `${HERE} template <int Line = here()> int tagged();`,
  `${HERE} void *operator new(unsigned long, int line = here());`,
])('the main file may be seen through %s', (headers) => {
  expect(seen(headers)).toBe(true);
});

test('a kernel edit leaves the host compile alone unless a line that the host sees has moved', async () => {
  const source = (kernel, host) =>
    `#include "l.h"\n__global__ void k(int *x) {\n${kernel}\n}\nint f(int *x) { k<<<1, 1>>>(x); return ${host}; }\n`;
  const p = new Launcher({ 'l.h': `${HERE}inline int own() { return here(); }\n` });
  const hostAfter = async (kernel, host) => {
    p.write({ 'k.cu': source(kernel, host) });
    await p.same('nvcc -c k.cu');
    return (await p.json('why --last')).steps.find(({ name }) => name === 'host').where;
  };
  expect(await hostAfter('*x = 1;', 'own()')).toBe('local');
  expect(await hostAfter('\n*x = 2;\n', 'own()')).toBe('store');
  p.edit('l.h', 'inline int own', '\ninline int own');
  expect(await hostAfter('\n*x = 2;\n', 'own()')).toBe('local');
  expect(await hostAfter('*x = 3;', 'here()')).toBe('local');
  expect(await hostAfter('*x = 4 + x[1];', 'here()')).toBe('store');
  expect(await hostAfter('\n*x = 4 + x[1];', 'here()')).toBe('local');
});

test("gcc follows the lines that a header's builtin sees, and no others", async () => {
  const own = 'inline int own() { return here(); }\n';
  const p = new Launcher({
    'l.h': `#include <source_location>\n${HERE}${own}`,
    'k.cc': '#include "l.h"\nint f() { return own(); }\n',
  });
  const compilesAfter = async (...edit) => {
    p.edit(...edit);
    return (await p.same('g++ -std=c++20 -c k.cc')).ran;
  };
  expect(await compilesAfter('k.cc', 'int f', 'int g')).toBe(1);
  expect(await compilesAfter('k.cc', 'int g', '// A comment.\nint g')).toBe(0);
  expect(await compilesAfter('l.h', own, `// A comment.\n${own}`)).toBe(1);
  expect(await compilesAfter('k.cc', 'own()', 'std::source_location::current().line()')).toBe(1);
  expect(await compilesAfter('k.cc', 'int g', '\nint g')).toBe(1);
});

test('a switched-off block counts only by the lines that it moves', () => {
  const text = (body, next) => `int a;\n#if 0\n${body}\n#endif\n${next}int b;\n`;
  expect(compiledLines(text('x;\ny;', '# 9\n'))).toBe(compiledLines(text('z;', '# 9\n')));
  expect(compiledLines(text('x;', ''))).toBe(compiledLines(text('z;', '')));
  expect(compiledLines(text('x;\ny;', ''))).not.toBe(compiledLines(text('z;', '')));
});

test('a prefix to park at is one of the text, and a shared one is one of both', () => {
  const prefixesIn = (text) => prefixesOf(text, endsOfHeaders(text));
  const line = fc.constantFrom('int a;', 'int b;', '# 3 "k.cu" 2', '# 7 "s.h" 2 3', '# 1 "s.h" 1', '');
  const text = fc.array(line, { maxLength: 40 }).map((lines) => lines.join('\n'));
  fc.assert(
    fc.property(text, text, text, (start, ...ends) => {
      const [one, other] = ends.map((end) => Buffer.from(start + end));
      for (const prefix of prefixesIn(one)) expect(startsWith(one, prefix)).toBe(true);
      const { length = 0 } = sharedPrefix(prefixesIn(one), prefixesIn(other)) ?? {};
      expect(one.subarray(0, length)).toEqual(other.subarray(0, length));
    }),
  );
});

test('a stub takes another module id, with the lengths in its mangled names', () => {
  expect(withOtherId('_ZN13_INTERNAL_abc1xE _ZN15_GLOBAL__N__abc1yE id_abc', '_abc', '_longer')).toBe(
    '_ZN16_INTERNAL_longer1xE _ZN18_GLOBAL__N__longer1yE id_longer',
  );
});
