// Which declarations count as unused, and when two units' copies of one are the same.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Roots } from '../../src/base/roots.ts';
import { KNOWN_TO_COMPILERS } from '../../src/cxx/declarations/known-names.ts';
import { scanText } from '../../src/cxx/scan.ts';

const SYSTEM = `typedef unsigned long size_t;
namespace std { template <class C> class basic_string { }; typedef basic_string<char> string; extern string nothing; }
struct Heavy { Heavy(); }; struct Derived : Heavy { };`;

function scan(header, { before = '', main = 'int used;' } = {}) {
  const text = `# 1 "k.cc"\n# 1 "/s.h" 1 3\n${SYSTEM}\n# 2 "k.cc" 2\n${before}\n# 1 "a.h" 1\n${header}\n# 9 "k.cc" 2\n${main}\n`;
  return scanText(new Roots({}), Buffer.from(text), { startedAt: 0, omitsUnused: true });
}

const isLeftOut = (declaration, context = {}, rest = '') =>
  scan(`${rest}\n${declaration}`, context).tokens.digest === scan(rest, context).tokens.digest;

test.each([
  'void f(void);',
  'extern "C" __attribute__((visibility("default"))) const char *f(size_t n, int (*g)(int, ...), char s[4]);',
  '[[nodiscard]] std::string f(const std::string &s, Heavy h, int n = -1, Heavy *p = nullptr) noexcept;',
  'struct S { int a, *b; unsigned c : 3; size_t d[2][3] = {}; S *next; union { int e; float g; }; };',
  'enum E : unsigned char { A = 1 << 2, B = A | 1, }; struct S { E e = B; char s[A]; }; S f(E);',
  'typedef struct Handle *handle_t; void f(handle_t);',
  'typedef struct { int a; } T, *P; using U = const T *;',
  'int\n# 1 "a.h" 3 4\nf\n# 1 "a.h"\n(int);',
  'void f(int); void f(long);',
  'template <typename T, class U> using Callback = void (*)(const T *, size_t, U);',
  'struct alignas(16) S { wchar_t w; bool b; }; __attribute__((cold)) int stride(S, __builtin_va_list);',
])('%s is left out', (declaration) => {
  expect(isLeftOut(declaration)).toBe(true);
});

test.each([
  'using H = struct { int a; } *;',
  'struct __attribute__((packed)) { int a; } v;',
  'typedef struct [[x]] : Heavy { } *H;',
  'int n = sizeof(enum { A });',
])('an unused unnamed type keeps its number before %s', (main) => {
  expect(isLeftOut('enum { UNUSED };', { main })).toBe(false);
  expect(isLeftOut('enum { UNUSED };', { main: 'typedef struct { int a; } T; struct S { union { int a; }; };' })).toBe(
    true,
  );
});

test.each(['enum class E { verbose };', 'template <class verbose> using P = verbose *;'])(
  '%s is checked again where it may shadow',
  (declaration) => {
    const idsAfter = (before) => scan(declaration, { before }).reduced.declarations.unused;
    expect(idsAfter('static bool other;')).toEqual(idsAfter(''));
    expect(idsAfter('static bool verbose;')).not.toEqual(idsAfter(''));
  },
);

test.each([
  'static union { int T; };',
  'enum class E { T }; using enum E;',
  'int (*(*T)(int))(int);',
  'size_t (T);',
  'const size_t ((T[2]));',
  'auto &[u, T] = pair;',
])('a prototype is checked again where %s hides its type', (hiding) => {
  const idsAfter = (before) =>
    scan('void f(T *);', { before: `struct T { int a; }; ${before}` }).reduced.declarations.unused;
  expect(idsAfter('void g(T);')).toEqual(idsAfter(''));
  expect(idsAfter(hiding)).not.toEqual(idsAfter(''));
});

test('a prototype stays if one of its types has no linkage', () => {
  expect(isLeftOut('void f(H);', {}, 'typedef struct { int a; } *H;')).toBe(false);
  expect(isLeftOut('void f(H);', {}, 'typedef struct { int a; } T, *H;')).toBe(true);
});

test.each([
  'static void f();',
  'inline void f();',
  'void f() {}',
  'template <class T> void f(T);',
  'template <> void f(int);',
  'template <class T> using A = std::basic_string<T>;',
  'template <class T> using A = typename T::type;',
  'template <class T = Heavy> using A = T;',
  'template <int N> using A = char[N];',
  'Heavy operator+(Heavy, Heavy);',
  'void f(std::basic_string<int>);',
  'void f(Heavy = 0);',
  'void f(Heavy array[2]);',
  'void f(Derived);',
  'Heavy f();',
  'struct S { struct size_t *p; };',
  'void f(const Heavy & = {});',
  'void f(Unknown *);',
  'void f(struct Undeclared *);',
  'Heavy variable(std::nothing);',
  'extern int variable;',
  'void f() __attribute__((constructor));',
  'void f() __attribute__((weak));',
  'void f() asm("g");',
  'struct S { Heavy h; };',
  'struct S { void f(); };',
  'struct S { static int n; };',
  'struct S : Heavy { };',
  'struct S { int a; } variable;',
  'struct S { struct T { int a; } t; };',
  'struct S { struct Elsewhere *p; };',
  'struct S { int a[sizeof(Heavy)]; };',
  'union { int a; };',
  '#pragma nv_exec_check_disable\nvoid f();',
  'void *memcpy(void *, const void *, size_t);',
  'int *begin(Heavy);',
  'void __f();',
])('%s stays', (declaration) => {
  expect(isLeftOut(declaration)).toBe(false);
});

test.each([
  ['code', 'int x = f();'],
  ['a template that is never used', 'template <class T> int g(T t) { return f(t); }'],
  ['a pragma', '#pragma weak f'],
  ['a string', 'static int g() __attribute__((weakref("f")));'],
])('a declaration stays if %s names it', (_, main) => {
  expect(isLeftOut('int f();', { main })).toBe(false);
});

test("a header's first plain declaration is left out, though no system header had to be split before it", () => {
  const before = `# 1 "/large.h" 1 3\n${'extern int many;\n'.repeat(999)}# 2 "k.cc" 2`;
  expect(isLeftOut('void f(size_t);', { before }, 'inline void g() {}')).toBe(true);
});

test('a declaration stays if one that is used names it', () => {
  const digestWith = (type) =>
    scan(`struct S { ${type} a; }; typedef S T; int f(T *);`, { main: 'int x = f(0);' }).tokens.digest;
  expect(digestWith('int')).not.toBe(digestWith('long'));
});

test.each([
  ['a class', 'struct C { virtual void g();\n', '};'],
  ['a function', 'void g() {\n', '}'],
  ['a function with digraphs', 'void g() <% ;\n', '%>'],
  ['a template head', 'template <class T> requires requires { 1; }\n', ''],
  ['a raw string', 'auto s = R"(;\n', ')";'],
  ['an unnamed namespace', 'namespace {\n', '}'],
  ['std', 'namespace std {\n', '}'],
])('a prototype stays inside %s', (_, opener, closer) => {
  expect(scan(`${opener}void f();\n${closer}`).tokens.digest).not.toBe(
    scan(`${opener}void h();\n${closer}`).tokens.digest,
  );
});

test('a tag in another namespace does not keep a struct from declaring its own', () => {
  const before = 'namespace a { struct node; } namespace z { } using namespace z;';
  expect(isLeftOut('struct Y { struct node *p; };', { before })).toBe(false);
});

test('a declaration after `#pragma GCC system_header` is another one', () => {
  const [plain, quiet] = ['', '# 1 "a.h" 3\n'].map((marker) => scan(`${marker}int f();`).reduced.declarations.unused);
  expect(quiet).not.toEqual(plain);
});

test('an unnamed type leaves a mark only before one that is mangled by its number', () => {
  expect(isLeftOut('typedef struct { int a; } T;', { main: 'typedef struct { int b; } U; U u;' })).toBe(true);
  expect(isLeftOut('typedef struct { int a; } T;', { main: 'enum { LATER };' })).toBe(false);
});

const identity = (before) => scan('void f(T *, K);', { before }).reduced.declarations.unused.at(-1);
const TYPES = 'typedef int E; typedef E T; enum K { ONE };';

test.each([
  ['other declarations', `${TYPES} struct Other { T t; void g(K); }; T h(E);`],
  ['a name in another namespace', `namespace other { struct T; } ${TYPES}`],
  [
    'pragmas that were popped',
    `#pragma GCC diagnostic push\n#pragma GCC diagnostic ignored "-Wall"\n${TYPES}\n#pragma GCC diagnostic pop`,
  ],
  [
    'a region that has ended',
    `${TYPES}\n#pragma clang force_cuda_host_device begin\n#pragma clang force_cuda_host_device end`,
  ],
])('a declaration is the same after %s', (_, before) => {
  expect(identity(before)).toBe(identity(TYPES));
  expect(identity(before)).toBeDefined();
});

test.each([
  ['a type that it uses through another', TYPES.replace('int', 'void')],
  ['an attribute on such a type', TYPES.replace('E T', 'E T __attribute__((deprecated))')],
  ['a function that hides a type', `${TYPES} int K(int);`],
  ['a using-directive', `namespace other { struct T; } using namespace other; ${TYPES}`],
  ['a pragma', `${TYPES}\n#pragma GCC diagnostic ignored "-Wall"`],
  ['a region of host and device code', `${TYPES}\n#pragma clang force_cuda_host_device begin`],
  ['an earlier declaration of its name', `${TYPES}\n# 1 "b.h" 1\nint f(T *, K);\n# 3 "k.cc" 2`],
])('a declaration is another one with %s', (_, before) => {
  expect(identity(before)).not.toBe(identity(TYPES));
});

test('exactly the declarations that the source cannot reach are left out', () => {
  const uses = fc.array(fc.array(fc.nat(), { maxLength: 3 }), { minLength: 1, maxLength: 12 });
  fc.assert(
    fc.property(uses, fc.nat(), fc.constantFrom('\n', ' ', '\n\n'), (lists, root, gap) => {
      const earlier = lists.map((list, at) => (at === 0 ? [] : list.map((one) => one % at)));
      const reached = new Set([root % lists.length]);
      for (const one of reached) for (const other of earlier[one]) reached.add(other);
      const header = earlier.map(
        (list, at) => `struct S${at} { ${list.map((one, n) => `S${one} m${n};`).join(' ')} };`,
      );
      const { unused, plain } = scan(header.join(gap), { main: `S${root % lists.length} s;` }).reduced.declarations;
      expect(unused).toEqual(plain.filter((_, at) => !reached.has(at)));
      expect(plain).toHaveLength(lists.length);
    }),
  );
});

test('wherever headers cut the text, only comments, paths and unused declarations are left out', () => {
  const AROUND = [
    ['', ''],
    ['namespace n {', '}'],
    ['struct Used@ { int first;', 'void method(); };'],
    ['inline void used@() {', '}'],
  ];
  const header = fc.record({ name: fc.nat(40), around: fc.constantFrom(...AROUND), isSystem: fc.boolean() });
  const digestOf = (headers, { folder = '/one', gap = '', unused = '', changed = -1 }) => {
    const included = headers.map(({ name, around: [open, close], isSystem }, at) => {
      const inner = `# 1 "${folder}/${name}.h" 1${isSystem ? ' 3' : ''}\n${gap}int v${at}[${at === changed ? 2 : 1}];`;
      return `${unused}\n${open}\n${gap}${inner}\n# ${100 * at + 99} "a.h" 2\n${close}`.replaceAll('@', at);
    });
    const text = `# 1 "k.cc"\n# 1 "a.h" 1\n${included.join('\n')}\n# 2 "k.cc" 2\nint used;\n`;
    return scanText(new Roots({ B: folder }), Buffer.from(text), { startedAt: 0, omitsUnused: true }).tokens.digest;
  };
  fc.assert(
    fc.property(fc.array(header, { minLength: 1, maxLength: 12 }), fc.nat(), (headers, place) => {
      const digest = digestOf(headers, {});
      expect(digestOf(headers, { folder: '/an/other', gap: '\n\n', unused: 'void f@(int);' })).toBe(digest);
      expect(digestOf(headers, { changed: place % headers.length })).not.toBe(digest);
    }),
  );
});

test('no cut hides an attribute', () => {
  for (let name = 0; name < 40; name++)
    expect(
      scan(`int v __attribute__((\n# 1 "${name}.h" 1\nunheard_of\n# 2 "a.h" 2\n));`).tokens.unlisted,
    ).toBeDefined();
});

test('every library function that gcc has built in is a known name', () => {
  const compiler = fs.readFileSync(
    execFileSync('gcc', ['-print-prog-name=cc1'], { encoding: 'utf8' }).trim(),
    'latin1',
  );
  const names = new Set([...compiler.matchAll(/__builtin_([a-zA-Z]\w*)\0/g)].map(([, name]) => name));
  const input = [...names].map((name) => `#if __has_builtin(${name})\n"${name}"\n#endif\n`).join('');
  const builtIn = execFileSync('gcc', ['-E', '-P', '-fopenmp', '-'], { input, encoding: 'utf8' }).match(/\w+/g);
  expect(builtIn).toContain('stpcpy');
  expect(builtIn.filter((name) => !KNOWN_TO_COMPILERS.test(name))).toEqual([]);
});
