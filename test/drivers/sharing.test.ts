// Checkouts share a result exactly when their path does not reach it.
import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { clangHip, nvccOf, TINY_HIP } from '../support/compilers.mjs';
import { Launcher } from '../support/launcher.ts';
import { compilerStepsRun } from '../support/steps.mjs';

function checkouts(files, names = ['one', 'two']) {
  const entries = names.flatMap((name) =>
    Object.entries({ '.git/HEAD': '', 'build/.keep': '', ...files }).map(([file, text]) => [`${name}/${file}`, text]),
  );
  return new Launcher(Object.fromEntries(entries));
}

async function second(p, command, names = ['one', 'two']) {
  await p.same(command(p.path(names[0])), { cwd: `${names[0]}/build` });
  return (await p.same(command(p.path(names[1])), { cwd: `${names[1]}/build` })).how;
}

const PLAIN = '#include "v.h"\nint f() { int unused; return V; }\n';
const LAMBDA =
  'template <class T> const char *name(T) { return __PRETTY_FUNCTION__; }\nconst char *f() { return name([] {}); }\n';
const CALLER = `#include <source_location>
template <int N> int known() { return N; }
int n = known<__builtin_strlen(std::source_location::current().file_name())>();
`;
const MEMBER = `template <class T> struct Of { static void member() {} };
template <auto P> constexpr int length() { return sizeof __PRETTY_FUNCTION__; }
auto lambda = [] {};
int n = length<&Of<decltype(lambda)>::member>();
`;
const ASSERT = `void __assert_fail(const char *, int, const char *);
void f() { __assert_fail(__builtin_FILE (), __builtin_LINE (), __extension__ __PRETTY_FUNCTION__); }
`;

test.each([
  ['g++', 'warnings and a dependency file', PLAIN, '-Wall -MD -MP -fdiagnostics-color=always', true],
  ['g++', 'debug information with a prefix map', PLAIN, '-g -ffile-prefix-map=ROOT=.', true],
  ['g++', 'only the length of __FILE__', 'int n = sizeof(__FILE__);\n', '-O2', false],
  ['g++', '__builtin_FILE', 'int n = __builtin_FILE()[20];\n', '-O2', false],
  ['g++', 'a position builtin that is never called', '#include <source_location>\nint n;\n', '-std=c++20', true],
  ['g++', "the length of its caller's name", CALLER, '-std=c++20', false],
  ['g++', 'that with a prefix map', CALLER, '-std=c++20 -ffile-prefix-map=ROOT=.', true],
  ['g++', 'that with a map for debug information', CALLER, '-std=c++20 -fdebug-prefix-map=ROOT=.', false],
  ['g++', "glibc's assert", ASSERT, '-O2', false],
  ['g++', "glibc's assert with a prefix map", ASSERT, '-ffile-prefix-map=ROOT=.', true],
  ['nvcc', 'a prefix map, which it ignores', CALLER, '-x cu -std=c++20 -Xcompiler=-ffile-prefix-map=ROOT=.', false],
  ['clang++-19', 'a name that no prefix map reaches', MEMBER, '-ffile-prefix-map=ROOT=.', false],
  ['clang++-15', "glibc's assert with a prefix map", ASSERT, '-ffile-prefix-map=ROOT=.', true],
  ['clang++-19', 'warnings and a dependency file', PLAIN, '-Wall -MMD', true],
  ['clang++-19', "a lambda's name", LAMBDA, '-O2', false],
])('%s with %s', async (compiler, _, source, flags, shared) => {
  const names = ['one', 'second'];
  const p = checkouts({ 'src/a.cpp': source, 'inc/v.h': '#define V 1\n' }, names);
  const command = (root) => [
    compiler,
    ...flags.replace('ROOT', root).split(' '),
    `-I${root}/inc`,
    '-c',
    `${root}/src/a.cpp`,
    '-o',
    'a.o',
  ];
  expect((await second(p, command, names)) === 'hit').toBe(shared);
});

test('checkouts with spaces and other scripts in their names get their own dependency files', async () => {
  const names = ['plain', 'with späce 頭'];
  const p = checkouts({ 'a.cpp': PLAIN, 'v.h': '#define V 1\n' }, names);
  const command = (root) => ['g++', '-MMD', '-c', `${root}/a.cpp`, '-o', 'a.o'];
  await p.kiln(command(p.path(names[0])), { cwd: `${names[0]}/build` });
  expect((await p.served(command(p.path(names[1])), { cwd: `${names[1]}/build` })).how).toBe('hit');
  expect(p.read(`${names[1]}/build/a.d`)).toContain(`${p.root}/with\\ späce\\ 頭/v.h`);
});

test("a copied file that names the first checkout is not taken to name the second's", async () => {
  const p = checkouts({ 'a.c': '#include <v.h>\nint x = V;\n', 'inc/v.h': '#define V 1\n' });
  for (const file of ['one/flags', 'two/flags', 'outside']) p.write({ [file]: `-I${p.path('one/inc')}` });
  const commands = ['gcc @flags -c a.c', `gcc @${p.path('outside')} -c a.c`];
  for (const command of commands) await p.same(command, { cwd: 'one' });
  p.write({ 'one/inc/v.h': '#define V 2\n' });
  for (const command of commands) expect((await p.same(command, { cwd: 'two' })).how).not.toBe('hit');
});

test('two build folders of one checkout share', async () => {
  const p = checkouts(
    {
      'a.c': '#include <made.h>\n',
      'b1/build.ninja': '',
      'b2/build.ninja': '',
      'b1/made.h': 'int x;',
      'b2/made.h': 'int x;',
    },
    ['one'],
  );
  const inFolder = async (name) =>
    (await p.same(`gcc -MD -I${p.path(`one/${name}`)} -c ${p.path('one/a.c')}`, { cwd: `one/${name}` })).how;
  expect([await inFolder('b1'), await inFolder('b2')]).toEqual(['miss', 'hit']);
});

const PRIVATE = 'namespace { __global__ void k() {} struct L { L() { k<<<1, 1>>>(); } } launch; }\n';
const UNVERIFIED = { 'hits that could not be verified': 1 };
const HIP = [...clangHip(19), '--offload-arch=gfx906', '-nogpuinc', '-fPIC'];

test.each([
  ['nvcc', ['nvcc', '-x', 'cu', '-Xcompiler=-fPIC'], PRIVATE],
  ['HIP', [...HIP, '-x', 'hip'], TINY_HIP.replace('#pragma once', '') + PRIVATE],
])('%s: twins in one project link together, and each hits in another checkout', async (_, compiler, source) => {
  const p = checkouts({ 'a/k.cc': source, 'b/k.cc': source });
  for (const [checkout, expected] of [
    ['one', /miss|partial/],
    ['two', /hit/],
  ]) {
    for (const folder of ['a', 'b']) {
      expect((await p.served([...compiler, '-c', 'k.cc'], { cwd: `${checkout}/${folder}` })).how).toMatch(expected);
    }
    expect(await p.run('ld -r a/k.o b/k.o -o both.o', { cwd: checkout })).toMatchObject({ status: 0, stderr: '' });
  }
  // Without a marked project, nothing says that the two folders are not in one build.
  for (const checkout of ['one', 'two']) fs.rmSync(p.path(`${checkout}/.git`), { recursive: true });
  for (const folder of ['one/a', 'two/a']) await p.kiln([...compiler, '-c', 'k.cc'], { cwd: folder });
  expect(await p.run('ld -r one/a/k.o two/a/k.o -o both.o')).toMatchObject({ status: 0, stderr: '' });
});

test("nvcc's packed IR varies with the path, so it is not shared", async () => {
  const p = checkouts({ 'k.cu': '__global__ void k(int *o) { *o = 1; }\n' });
  expect(await second(p, (root) => ['nvcc', '-optix-ir', `${root}/k.cu`])).toBe('miss');
});

test('HIP with absolute paths hits in a second checkout', async () => {
  const p = checkouts({ 'k.hip': '#include "tiny.h"\n__global__ void k(int *o) { *o = 1; }\n', 'tiny.h': TINY_HIP });
  expect(await second(p, (root) => [...HIP, '-cuid=k', '-MD', '-c', `${root}/k.hip`, '-o', 'k.o'])).toBe('hit');
});

test("after a hit in a second checkout, its HIP edits reuse the first one's back ends", async () => {
  const names = ['one', 'second'];
  const source = '#include "tiny.h"\n__global__ void k(int *o) { *o = 1; }\nint h() { return 1; }\n';
  const p = checkouts({ 'k.hip': source, 'tiny.h': TINY_HIP }, names);
  const compile = async (name, env = {}) => {
    const served = await p.served([...HIP, '-O2', '-c', p.path(`${name}/k.hip`)], { cwd: `${name}/build`, env });
    expect(served).toMatchObject({ status: 0, stats: { events: expect.not.objectContaining(UNVERIFIED) } });
    return compilerStepsRun((await p.json('why --last')).steps).filter((step) => !/^(front|verify)/.test(step));
  };
  await compile('one');
  expect(await compile('second')).toEqual([]);
  p.edit('second/k.hip', 'return 1', 'return 2');
  expect(await compile('second', { KILN_VERIFY: '1' })).toEqual(['back host']);
  p.write({ 'second/k.hip': source.replace('*o = 1', '*o = 2') });
  expect(await compile('second', { KILN_VERIFY: '1' })).toEqual(['back gfx906', 'lld gfx906']);
});

test.each([
  ['nvcc -lineinfo -cubin', 'k.cu', '__global__ void k(int *x) { *x = 1; }\n'],
  ['clang-19 -g -c', 'k.c', 'int x;\n'],
])('%s of a relative source names the checkout that it ran in', async (compiler, name, text) => {
  const p = checkouts({ [name]: text });
  for (const root of ['one', 'two']) fs.utimesSync(p.path(`${root}/${name}`), 1e9, 1e9);
  expect(await second(p, () => `${compiler} ../${name}`)).toBe('hit');
});

test("pip's new build environment is no miss, unless its path reaches the output", async () => {
  const p = new Launcher({ 'pyproject.toml': '', 'a.c': '#include <dep.h>\nconst char *name = NAME;\n' });
  const compile = async (random, name) => {
    const include = `${p.base}/pip-build-env-${random}/overlay/include`;
    p.write({
      [`${include}/dep.h`]: `static const char *own(void) { return ${name}; }\n#define NAME "x"\nvoid *used = own;\n`,
    });
    return (await p.same(`gcc -MD -I${include} -c a.c`)).how;
  };
  await compile('a1', '""');
  expect(await compile('b2', '""')).toBe('hit');
  await compile('c3', '__FILE__');
  expect(await compile('d4', '__FILE__')).toBe('miss');
});

test('a toolkit hits through a link to its folder', async () => {
  const p = new Launcher({ 'k.cu': '__global__ void k(int *x) { *x = 1; }\n' });
  const toolkit = path.dirname(path.dirname(nvccOf('13.2')));
  fs.symlinkSync(toolkit, `${p.base}/cuda`);
  await p.kiln(`${fs.realpathSync(toolkit)}/bin/nvcc -ptx k.cu`);
  fs.rmSync(p.path('k.ptx'));
  expect((await p.same(`${p.base}/cuda/bin/nvcc -ptx k.cu`)).how).toBe('hit');
});
