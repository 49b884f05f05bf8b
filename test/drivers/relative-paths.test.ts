// Checkouts share under KILN_RELATIVE_PATHS and CCACHE_BASEDIR, and a prefix map never makes them share wrongly.
import fs from 'node:fs';
import path from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { withRelativeInputs } from '../../src/command/relative-inputs.ts';
import { linkRoot } from '../../src/command/root-links.ts';
import { withGivenNames } from '../../src/engine/given-names.ts';
import { clangHip, TINY_HIP } from '../support/compilers.mjs';
import { Launcher } from '../support/launcher.ts';
import { meaning } from '../support/objects.mjs';

const ON = { KILN_RELATIVE_PATHS: '1' };
const HOST = `#include <h.h>
const char *file(int own) { return own ? __FILE__ : header(); }
template <int N> int known() { return N; }
int computed() { return known<sum(caller())>() + known<ofHeader>() + named([] {}); }
`;
const KERNEL = '__global__ void k(int *x) { *x = __FILE__[*x] + __builtin_FILE()[*x]; }\n';
const HEADER = `inline const char *header() { return __FILE__; }
constexpr const char *caller(const char *file = __builtin_FILE()) { return file; }
constexpr int sum(const char *text) { return *text ? *text + sum(text + 1) : 0; }
constexpr int ofHeader = sum(__builtin_FILE());
template <class T> int named(T) { constexpr int ofName = sum(__PRETTY_FUNCTION__); return ofName; }
`;
const FAR = 'longer/than/any/other/root';
const FILES = {
  '.git/HEAD': '',
  'build/build.ninja': '',
  'include/h.h': HEADER,
  'src/k.cpp': HOST,
  'src/k.cu': HOST + KERNEL,
  'src/k.hip': TINY_HIP.replace('#pragma once', '') + HOST + KERNEL,
};

function checkouts(names) {
  const inEach = names.flatMap((name) => Object.entries(FILES).map(([file, text]) => [`${name}/${file}`, text]));
  return new Launcher(Object.fromEntries(inEach));
}

test.each([
  ['gcc', ['g++', '-g'], 'k.cpp', 'build', 'a'],
  ['gcc in the root', ['g++', '-g'], 'k.cpp', '.', 'a=1'],
  ['nvcc', ['nvcc', '-g'], 'k.cu', 'build', 'a'],
  ['nvcc with line tables', ['nvcc', '-lineinfo'], 'k.cu', 'build', 'a 1'],
  ['HIP', [...clangHip(19), '-g', '-nogpuinc', '-nogpulib', '--offload-arch=gfx906'], 'k.hip', 'build', 'a'],
])('a second checkout hits, with the object that a bypass gives: %s', async (_, compiler, source, folder, first) => {
  const second = first.replace('a', 'second');
  const p = checkouts([first, second]);
  const compile = (name, env) => {
    const args = [`-I${p.path(name)}/include`, '-c', p.path(`${name}/src/${source}`), '-o', 'k.o'];
    const pinned = source === 'k.hip' ? ['-cuid=1'] : [];
    return p.served([...compiler, ...pinned, ...args], { cwd: `${name}/${folder}`, env });
  };
  const object = p.path(`${second}/${folder}/k.o`);
  expect((await compile(first, ON)).how).toBe('miss');
  expect((await compile(second, ON)).how).toBe('hit');
  const cached = meaning(object);
  expect(fs.readFileSync(object).includes(p.root)).toBe(false);
  expect((await compile(second, { ...ON, KILN_DISABLE: '1' })).how).toBe('disabled');
  expect(meaning(object)).toEqual(cached);
  if (source !== 'k.cpp') return;
  expect((await compile(second, {})).how).toBe('miss');
  expect(fs.readFileSync(object).includes(p.path(`${second}/src`))).toBe(true);
});

test.each([
  ['nvcc', 'k.cu'],
  ['g++', 'k.cpp'],
])("%s: pip's new build folder and environment hit, in another checkout", async (compiler, source) => {
  const p = checkouts(['a', FAR]);
  const compile = (name, suffix, env) => {
    const [build, include] = [`tmp${suffix}.build-temp`, `pip-build-env-${suffix}/overlay/include`];
    p.write({ [`${build}/build.ninja`]: '', [`${include}/h.h`]: HEADER });
    const args = ['-isystem', p.path(include), '-c', p.path(`${name}/src/${source}`), '-o', p.path(`${build}/k.o`)];
    return p.served([compiler, '-MD', '-MF', 'k.d', ...args], { cwd: build, env });
  };
  const made = () => [meaning(p.path('tmp22.build-temp/k.o')), p.read('tmp22.build-temp/k.d').match(/[^\s\\]+/g)];
  expect((await compile('a', '1', ON)).how).toBe('miss');
  expect((await compile(FAR, '22', ON)).how).toBe('hit');
  const cached = made();
  expect(cached[1]).toEqual(
    expect.arrayContaining(
      [`${FAR}/src/${source}`, 'pip-build-env-22/overlay/include/h.h'].map((file) => p.path(file)),
    ),
  );
  await compile(FAR, '22', { ...ON, KILN_DISABLE: '1' });
  expect(made()).toEqual(cached);
});

test("a response file for nvcc's host compiler stays its own", async () => {
  const p = checkouts(['a']);
  p.write({ 'a/build/host': '-Wall -fPIC', 'a/build/own': `-I${p.path('a/include')}` });
  const command = `nvcc -Xcompiler @host --options-file own -MD -c ${p.path('a/src/k.cpp')}`;
  expect((await p.served(command, { cwd: 'a/build', env: ON })).how).toBe('miss');
  expect((await p.served(command, { cwd: 'a/build', env: { ...ON, KILN_VERIFY: '1' } })).how).toBe('hit');
  expect([p.read('a/build/k.o').includes('../include/h.h'), p.read('a/build/k.d')]).toEqual([
    true,
    expect.stringContaining(p.path('a/include/h.h')),
  ]);
});

test('a dependency file gets back the given paths, and keeps those that were relative', () => {
  const name = fc
    .array(fc.constantFrom('a', 'ab', 'é b', '..'), { minLength: 1, maxLength: 3 })
    .map((parts) => parts.join('/'));
  const rule = (files) => files.map((file) => file.replaceAll(' ', '\\ '));
  const text = (files) => Buffer.from(`a/k.o: ${rule(files).join(' \\\n ')}\n\n${rule(files)[0]}:\n`);
  fc.assert(
    fc.property(fc.constantFrom('.', '..', '.src', 'a b'), name, (relative, file) => {
      const renamings = { changed: [[relative, '/c# $1']], kept: [`${relative}/own`] };
      const given = (rest) => `/c\\# $$1/${rest}`;
      const before = [`${relative}/${file}`, `/usr/${file}`, `${relative}/own/${file}`];
      expect(String(withGivenNames(text(before), renamings))).toBe(
        String(text([given(file), ...before.slice(1)])).replace('\n\n', () => ` ${rule([given(`own/${file}`)])}\n\n`),
      );
    }),
  );
});

test('a link to a root replaces only a link that leads nowhere', () => {
  const p = new Launcher({ 'build/.src': 'mine', 'one/h.h': '', 'two/h.h': '' });
  const link = (name, root) => linkRoot(p.path('build'), name, p.path(root));
  expect([link('B', 'one'), link('E', 'one'), link('E', 'one'), link('E', 'two')]).toEqual([false, true, true, false]);
  fs.rmSync(p.path('one'), { recursive: true });
  expect([link('E', 'two'), p.read('build/.src')]).toEqual([true, 'mine']);
  expect(fs.realpathSync(p.path('build/.build-env'))).toBe(p.path('two'));
});

test('as ccache, the paths below CCACHE_BASEDIR become relative', async () => {
  const p = checkouts(['a', 'b']);
  const outcomes = [];
  for (const name of ['a', 'b']) {
    const args = ['g++', '-I', `${p.path(name)}/include`, '-c', p.path(`${name}/src/k.cpp`)];
    outcomes.push((await p.served(['ccache', ...args], { cwd: `${name}/build`, env: { CCACHE_BASEDIR: p.root } })).how);
  }
  expect(outcomes).toEqual(['miss', 'hit']);
  await p.run('g++ -I ../include -c ../src/k.cpp -o plain.o', { cwd: 'b/build' });
  expect(meaning(p.path('b/build/k.o'))).toEqual(meaning(p.path('b/build/plain.o')));
});

test('what a prefix map leaves of a path is in the key', async () => {
  const p = checkouts(['a', 'b']);
  p.write({ 'a/other/build.ninja': '', 'a2/h.h': FILES['include/h.h'] });
  const compile = (name, cwd, mapped, include = `${name}/include`) => {
    const args = [`-ffile-prefix-map=${p.path(mapped)}=.`, `-I${p.path(include)}`, '-c', p.path(`${name}/src/k.cpp`)];
    return p.same(['g++', '-g', ...args], { cwd: `${name}/${cwd}` });
  };
  for (const folder of ['build', 'other']) await compile('a', folder, 'a');
  for (const name of ['a', 'b']) await compile(name, 'build', '.');
  for (const name of ['a', 'b']) await compile(name, 'build', name, 'a2');
  expect((await compile('b', 'build', 'b')).how).toBe('hit');
});

test('a relative input names the same file, and an output keeps its name', () => {
  const p = new Launcher();
  const folders = fc
    .array(fc.constantFrom('a', 'ab', '-x', 'é b'), { maxLength: 3 })
    .map((names) => p.path(names.join('/')));
  fc.assert(
    fc.property(folders, folders, folders, (base, cwd, folder) => {
      for (const one of [base, cwd, folder]) fs.mkdirSync(one, { recursive: true });
      const args = [`-I${folder}`, '-isystem', folder, `${folder}/k.c`, '-o', `${folder}/k.o`, `-DX=${folder}`];
      const [joined, , apart, source, ...rest] = withRelativeInputs(args, [base], cwd).args;
      const named = [joined.slice(2), apart, path.dirname(source)].map((file) => path.resolve(cwd, file));
      expect([named, rest, source[0] === '-']).toEqual([[folder, folder, folder], args.slice(4), false]);
      expect(path.isAbsolute(source)).toBe(!`${folder}/`.startsWith(`${base}/`));
    }),
  );
});

test.each([[[]], [['-save-temps']]])('an option that Kiln adds fails no compile: %j', async (options) => {
  const refusesMaps = '#!/bin/sh\ncase "$*" in *prefix-map*) echo unknown option >&2; exit 1 ;; esac\nexec gcc "$@"\n';
  const p = new Launcher({ 'kiln.toml': '', 'old-gcc': refusesMaps, 'a.c': 'int n;\n', 'bad.c': 'int n = ;\n' });
  await p.same(['./old-gcc', ...options, '-c', p.path('a.c')], { env: ON });
  await p.same(['gcc', ...options, '-c', p.path('bad.c')], { env: ON, fails: true });
});
