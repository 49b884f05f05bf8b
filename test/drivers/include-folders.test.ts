// Another include folder is no miss while it answers every look-up as the old one did, and its path reaches no code.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { clangHip, TINY_HIP } from '../support/compilers.mjs';
import { Launcher } from '../support/launcher.ts';
import { compilerStepsRun } from '../support/steps.mjs';

const SOURCE = '#include <stddef.h>\n#include <dep.h>\nint f(void) { return g(); }\n';
const HEADER = 'static inline int g(void) { int unused; return 1; }\n';
const HIP = `${clangHip(19).join(' ')} --offload-arch=gfx906 -nogpuinc -nogpulib -x hip`;

/** Two folders beside the project, with names of one length, so that dependency files break their lines alike. */
function libraries(first, second = first, files = {}) {
  const p = new Launcher({ '.git/HEAD': '', 'a.c': SOURCE, ...files });
  const folders = Object.entries({ one: first, two: second }).map(([name, headers]) => {
    const folder = `${p.base}/${name}/include`;
    fs.mkdirSync(folder, { recursive: true });
    for (const [file, text] of Object.entries(headers)) p.write({ [`${folder}/${file}`]: text });
    return folder;
  });
  return [p, ...folders];
}

/** How the second folder's compile is served. Both must give what the plain compiler does. */
async function second(p, command, folders, options = {}) {
  const outcomes = [];
  for (const folder of folders) outcomes.push((await p.same(command.replaceAll('DIR', folder), options)).how);
  return outcomes.at(-1);
}

test.each([
  'gcc -Wall -MD -IDIR',
  'gcc -MD -isystem DIR/',
  'clang-19 -Wall -MMD -I DIR -IDIR/absent',
  'nvcc -x cu -MD -isystem DIR',
  `${HIP} -cuid=k -MD -IDIR`,
])('the same headers elsewhere hit, with their own name in messages and dependencies: %s', async (compiler) => {
  const [p, one, two] = libraries({ 'dep.h': HEADER }, { 'dep.h': HEADER, 'other.h': '' });
  await p.kiln(`${compiler.replaceAll('DIR', one)} -c a.c -o a.o`);
  for (const file of [`${p.base}/one`, p.path('a.o'), p.path('a.d')]) fs.rmSync(file, { recursive: true });
  expect(await second(p, `${compiler} -c a.c -o a.o`, [two])).toBe('hit');
});

const WITH_NAME = 'const char *name = __FILE__;\nint g(void);\n';

test.each([
  ['another header', 'gcc -IDIR', { 'dep.h': HEADER }, { 'dep.h': HEADER.replace('1', '2') }],
  ['a look-up that no longer fails', 'gcc -IDIR', { 'dep.h': HEADER }, { 'dep.h': HEADER, 'stddef.h': 'int n;' }],
  ['__FILE__', 'gcc -IDIR', { 'dep.h': WITH_NAME }],
  ['a letter of its name', 'g++ -IDIR', { 'dep.h': 'int n = __builtin_FILE()[3];\nint g(void);\n' }],
])('%s is no hit', async (_, compiler, one, two = one) => {
  const [p, ...folders] = libraries(one, two);
  expect(await second(p, `${compiler} -c a.c`, folders)).not.toBe('hit');
});

test("clang's debug information gets the new folder, though it has the name in two parts", async () => {
  const [p, ...folders] = libraries({ 'dep.h': HEADER });
  for (const folder of folders) await p.kiln(`clang-19 -g -I${folder} -c a.c`);
  const { stdout } = await p.run('readelf --debug-dump=rawline a.o');
  expect([stdout.includes('two/include'), stdout.includes('one/include')]).toEqual([true, false]);
});

test('a folder that was absent, with its parent, does not stand for one that has a header', async () => {
  const [p, , two] = libraries({}, { 'dep.h': HEADER.replace('1', '2') }, { 'own/dep.h': HEADER });
  expect(await second(p, 'gcc -IDIR -Iown -c a.c', [`${p.base}/absent/include`, two])).toBe('miss');
});

test('a header that names its folder leads there from a copy too', async () => {
  const [p, one, two] = libraries({ 'inner.h': HEADER });
  for (const folder of [one, two]) p.write({ [`${folder}/dep.h`]: `#include "${one}/inner.h"\n` });
  await second(p, 'gcc -IDIR -c a.c', [one]);
  p.edit(`${one}/inner.h`, '1', '2');
  expect(await second(p, 'gcc -IDIR -c a.c', [two])).toBe('miss');
});

test.each(['gcc', 'clang-19'])('%s drops a folder that is also a system folder, and not its copy', async (compiler) => {
  const files = { 'a.c': SOURCE.replace('#include <stddef.h>', '') };
  const [p, one, two] = libraries({ 'dep.h': HEADER }, undefined, files);
  // The compiler searches this folder by itself, and a link leads to it.
  const [own, link] = [`${p.base}/sysroot/usr/include`, `${p.base}/lnk/include`];
  p.write({ [`${own}/dep.h`]: HEADER, [`${p.base}/lnk/.keep`]: '' });
  fs.symlinkSync(own, link);
  const command = `${compiler} --sysroot=${p.base}/sysroot -Wall -IDIR -c a.c`;
  for (const folders of [
    [own, one],
    [two, link],
  ])
    await second(p, command, folders, { env: { KILN_TOKEN_KEYS: String(Number(folders[0] === own)) } });
});

test.each(['gcc', 'clang-19'])(
  '%s includes a copy of a header with #pragma once, but not its second name',
  async (compiler) => {
    const files = { 'a.c': '#include "../one/include/dep.h"\n#include <dep.h>\n' };
    const [p, one, two] = libraries({ 'dep.h': '#pragma once\nint n = 1;\n' }, undefined, files);
    fs.utimesSync(`${two}/dep.h`, 1000, 1000);
    await p.same(`${compiler} -I${one} -c a.c`);
    await p.same(`${compiler} -I${two} -c a.c`, { fails: true });
  },
);

test("gcc looks for a system header's neighbour beside the target of its link", async () => {
  const outer = '#include "inner.h"\n';
  const [p, one, two] = libraries({ 'dep.h': outer, 'inner.h': HEADER }, { 'inner.h': HEADER });
  p.write({ '../dep.h': outer, '../inner.h': HEADER.replace('1', '2') });
  fs.symlinkSync(`${p.base}/dep.h`, `${two}/dep.h`);
  expect(await second(p, 'gcc -MD -isystem DIR -c a.c', [one, two])).toBe('miss');
});

test("a system header in the checkout that becomes a link has its target's neighbours", async () => {
  const outer = '#include "inner.h"\n';
  const p = new Launcher({ 'a.c': SOURCE, 'sys/deep/dep.h': outer, 'sys/deep/inner.h': HEADER });
  p.write({ 'x/dep.h': outer, 'x/inner.h': HEADER.replace('1', '2') });
  const command = `gcc -isystem ${p.path('sys/deep')} -c a.c`;
  await p.same(command);
  fs.rmSync(p.path('sys/deep/dep.h'));
  fs.symlinkSync('../../x/dep.h', p.path('sys/deep/dep.h'));
  expect((await p.same(command)).how).toBe('miss');
});

test('absolute paths in messages follow a link above the folder', async () => {
  const [p, one] = libraries({ 'dep.h': HEADER });
  fs.symlinkSync('two', `${p.base}/lnk`);
  await second(p, 'clang-19 -Wall -fdiagnostics-absolute-paths -IDIR -c a.c', [one, `${p.base}/lnk/include`]);
});

test('absolute paths in messages name the checkout, though the command does not', async () => {
  const p = new Launcher({ 'one/a.c': HEADER, 'one/.git/HEAD': '', 'two/a.c': HEADER, 'two/.git/HEAD': '' });
  for (const cwd of ['one', 'two']) await p.same('clang-19 -Wall -fdiagnostics-absolute-paths -c a.c', { cwd });
});

test("a folder in the sysroot is not the one that the option's text names", async () => {
  const [p, ...folders] = libraries({}, {}, { 'a.c': '#include <dep.h>\n' });
  for (const [at, folder] of folders.entries()) p.write({ [`../sysroot${folder}/dep.h`]: `int n = ${at};\n` });
  expect(await second(p, `gcc --sysroot=${p.base}/sysroot -I=DIR -c a.c`, folders)).toBe('miss');
  for (const compiler of ['gcc', 'clang-19'])
    expect(await second(p, `${compiler} --sysroot=${p.base}/sysroot -I=DIR -M a.c`, folders)).toBe('miss');
});

test("with relative paths, a Python package's headers may use __FILE__", async () => {
  const headers = { 'site-packages/dep/dep.h': WITH_NAME };
  const [p, one, two] = libraries(headers);
  for (const folder of [one, two]) await p.kiln(`gcc -I${folder}/site-packages/dep -c a.c`);
  expect((await p.kiln('why --last')).stdout).toMatch(/include folder's path reaches.*\n.*KILN_RELATIVE_PATHS=1/);
  const compile = (folder) =>
    p.served(`gcc -I${folder}/site-packages/dep -c a.c`, { env: { KILN_RELATIVE_PATHS: '1' } });
  expect([(await compile(one)).how, (await compile(two)).how]).toEqual(['miss', 'hit']);
  const object = p.read('a.o', 'latin1');
  expect([object.includes('site-packages/dep/dep.h'), object.includes(p.base)]).toEqual([true, false]);
});

test('two mapped folders that change places keep their own names', async () => {
  const [p, one, two] = libraries({ 'dep.h': HEADER }, {});
  for (const [a, b] of [
    [one, two],
    [two, one],
  ])
    await p.same(`gcc -g -I${a} -I${b} -fdebug-prefix-map=${a}=first -fdebug-prefix-map=${b}=second -c a.c`);
});

const KERNEL = `${SOURCE}__global__ void k(int *o) { *o = 1; }\n`;

test.each([
  ['gcc', 'gcc', SOURCE],
  ['clang', 'clang-19', SOURCE],
  ['nvcc', 'nvcc -x cu', KERNEL],
  ['HIP', HIP, TINY_HIP.replace('#pragma once', '') + KERNEL],
])('%s: an unused folder and macro, another output and a new date cost no compile', async (_, compiler, source) => {
  const [p, used, unused] = libraries({ 'dep.h': 'int g(void);\n' }, {}, { 'a.c': source });
  await p.kiln(`${compiler} -I${used} -c a.c`, { env: { SOURCE_DATE_EPOCH: '1' } });
  const command = `${compiler} -I${unused} -Iabsent -isystem ${unused}/none -DREVISION=2 -I${used} -c a.c -o other.o`;
  expect(await p.kiln(command, { env: { SOURCE_DATE_EPOCH: '2' } })).toMatchObject({ status: 0 });
  expect(compilerStepsRun((await p.json('why --last')).steps)).toEqual([]);
});

test("nvcc's host compile follows a header that only its stub includes", async () => {
  const [p, one, two] = libraries({}, {}, { 'k.cu': '__global__ void k() {}\n' });
  const command = 'nvcc -IDIR -c k.cu';
  await second(p, command, [one]);
  const hiding = '#include_next <fatbinary_section.h>\nint hidden = 1;\n';
  await p.kiln(`nvcc -I${one} -I${two} -c k.cu -o first.o`);
  p.write({ [`${two}/fatbinary_section.h`]: hiding });
  fs.rmSync(p.path('first.o'));
  await p.same(`nvcc -I${one} -I${two} -c k.cu -o first.o`);
  await second(p, command, [two]);
});
