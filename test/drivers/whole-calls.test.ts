// Calls that run unchanged and are cached whole: those that only list dependencies, and nvcc's with a plan that cannot be split.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { parseNvccPlan } from '../../src/drivers/nvcc/plan.ts';
import { Unsplittable } from '../../src/engine/bypass.ts';
import { clangHip } from '../support/compilers.mjs';
import { Launcher } from '../support/launcher.ts';

const FILES = { 'k.cu': '#include "a.h"\n', 'k.c': '#include "a.h"\n', 'l.c': '', 'inc/a.h': '', 'inc/b.h': '' };

test.each([
  'gcc -MM -Iinc k.c l.c',
  'gcc -M -MP -MT k.o -MF k.d -Iinc k.c',
  'gcc -MM -Iinc -c k.c -o k.d',
  'clang-19 -MM -Iinc k.c',
  'clang-19 -M -Iinc k.c -o k.d',
  `${clangHip(19).join(' ')} -nogpuinc -nogpulib --offload-arch=gfx906 -MM -Iinc -x hip k.c`,
  'nvcc -MM -dc -Iinc k.cu',
  'nvcc -M -MT k.o -Iinc k.cu -o k.d',
])('%s hits, and follows a new header', async (command) => {
  const p = new Launcher(FILES);
  await p.follows(command, () => p.write({ 'inc/a.h': '#include "b.h"\n' }));
});

test('a printed rule follows a header that shadows another, and a generated one that appears', async () => {
  const p = new Launcher({ ...FILES, 'k.c': '#include "a.h"\n#include "made.h"\n' });
  const command = 'gcc -MM -MG -Iinc k.c';
  await p.follows(command, () => p.write({ 'a.h': '' }));
  expect((await p.same(command)).how).toBe('hit');
  p.write({ 'inc/made.h': '' });
  await p.same(command);
  expect(p.last.stdout).toContain('inc/made.h');
});

test('a printed rule names the files of another checkout, whose spaces it escapes', async () => {
  const p = new Launcher();
  const rules = [];
  for (const checkout of ['one', 't o']) {
    p.write({ [`${checkout}/k.c`]: '#include "a.h"\n', [`${checkout}/a.h`]: '', [`${checkout}/kiln.toml`]: '' });
    const command = ['gcc', '-MM', '-MT', p.path(`${checkout}/k.o`), p.path(`${checkout}/k.c`)];
    const served = await p.served(command, { cwd: checkout, env: { KILN_VERIFY: '1' } });
    const unbroken = ({ stdout }) => stdout.replaceAll(' \\\n', '');
    expect(unbroken(served)).toBe(unbroken(await p.run(command, { cwd: checkout })));
    rules.push(served.how);
  }
  expect(rules).toEqual(['miss', 'hit']);
});

test('a missing header fails the call once, and an option for another tool asks for no rule', async () => {
  const p = new Launcher(FILES);
  expect((await p.same('gcc -MM k.c', { fails: true })).how).toBe('failed');
  expect(fs.existsSync(`${p.store}/bypass.log`)).toBe(false);
  expect((await p.served('gcc -Xpreprocessor -M -c l.c')).how).toBe('does not compile');
});

test.each(['clang-19 -MM -MMD k.c', 'clang-19 -M -MD -MF k.d k.c -o k.i', 'gcc -MM -dM k.c'])(
  '%s gives source text too, and is not stored',
  async (command) => {
    const p = new Launcher({ 'k.c': '#define WHEN __TIME__\nconst char *s = WHEN;\n' });
    const { status, stats } = await p.served(command);
    expect([status, stats.notStored]).toEqual([0, { 'unfamiliar plan': 1 }]);
  },
);

const KERNEL = '#include "v.h"\n__global__ void k(int *p) { *p = V; }\n';

test.each([
  [
    'a wrapper does more than start the compiler',
    'bin/nvcc -ptx k.cu',
    { 'bin/nvcc': '#!/bin/sh\nnvcc "$@" || exit\nif [ -e k.ptx ]; then echo "// more" >>k.ptx; fi\n' },
  ],
  ['the call has -MD together with -odir or -MMD', 'nvcc -MD -odir out -c k.cu', { 'out/.keep': '' }],
])('nvcc is cached whole if %s', async (reason, command, files) => {
  const p = new Launcher({ 'k.cu': KERNEL, 'v.h': '#define V 1\n', ...files });
  const { stats } = await p.follows(command, () => p.write({ 'v.h': '#define V 2\n' }));
  expect(stats.notSplit).toEqual({ [reason]: 1 });
});

test.each([
  ['$FLAG', {}],
  ['$(echo $FLAG)', { 'the plan needs a shell': 1 }],
])("the variable in nvcc's option %s counts", async (option, notSplit) => {
  const p = new Launcher({ 'k.cu': KERNEL, 'v.h': '' });
  const command = ['nvcc', '-ptx', '-Xcompiler', option, 'k.cu'];
  const { stats } = await p.follows(command, () => ({ env: { FLAG: '-DV=2' } }), { env: { FLAG: '-DV=1' } });
  expect(stats.notSplit).toEqual(notSplit);
});

test("so does a wrapper's value for it", async () => {
  const p = new Launcher({ 'k.cu': KERNEL, 'v.h': '', 'bin/nvcc': '#!/bin/sh\nFLAG=-DV=$MINE exec nvcc "$@"\n' });
  const command = ['bin/nvcc', '-ptx', '-Xcompiler', '$FLAG', 'k.cu'];
  await p.follows(command, () => ({ env: { MINE: '2' } }), { env: { MINE: '1' } });
});

test("under relative paths, a whole call's dependency file has the caller's", async () => {
  const p = new Launcher({ 'k.cu': KERNEL, 'v.h': '#define V 1\n', 'kiln.toml': '', 'out/.keep': '' });
  const command = ['nvcc', '-MMD', '-odir', 'out', '-ptx', p.path('k.cu')];
  await p.twice(command, { env: { KILN_RELATIVE_PATHS: '1' } });
  expect(Object.keys(p.last.files)).toContain('out/k.d');
});

test('the time is found behind a wrapper that has taken the name of nvcc', async () => {
  const p = new Launcher({
    'k.cu': '__device__ char when[] = __TIME__;\n',
    'bin/nvcc': '#!/bin/sh\nexec "$0.real" "$@"\n',
  });
  const [, folder] = /^#\$ _HERE_=(.*)/m.exec((await p.run('nvcc --dryrun -ptx k.cu')).stderr);
  fs.copyFileSync(`${folder}/nvcc`, p.path('bin/nvcc.real'));
  p.write({ 'bin/nvcc.profile': fs.readFileSync(`${folder}/nvcc.profile`, 'utf8').replaceAll('$(_HERE_)', folder) });
  expect((await p.served('bin/nvcc -ptx k.cu')).stats.notStored).toEqual({ 'uses the date or time': 1 });
});

test("a whole call does not keep the host compiler's intermediate files", async () => {
  const p = new Launcher({ 'a.cpp': 'int n;\n', 'bin/nvcc': '#!/bin/sh\nnvcc "$@" 2>&1 | cat\n' });
  expect((await p.served('bin/nvcc -Xcompiler -save-temps -c a.cpp')).how).toBe('keeps intermediate files');
});

test('a whole call of nvcc is not stored if its text has the time, and reports an error once', async () => {
  const p = new Launcher({ 'k.cu': '__device__ char when[] = __TIME__;\n' });
  const command = 'nvcc -MD -odir . -ptx k.cu';
  expect((await p.served(command)).stats.notStored).toEqual({ 'uses the date or time': 1 });
  p.write({ 'k.cu': 'int f() { return x; }\n' });
  expect((await p.same(command, { fails: true })).how).toBe('failed');
  expect(fs.existsSync(`${p.store}/bypass.log`)).toBe(false);
});

test("nvcc's -cuda, which preprocesses generated code, is cached whole", async () => {
  const p = new Launcher({ 'k.cu': 'int first;\n' });
  const served = async () => [(await p.served('nvcc -lineinfo -cuda k.cu')).how, p.read('k.cu.cpp.ii')];
  const [how, text] = await served();
  expect([how, text.includes('int first')]).toEqual(['miss', true]);
  fs.rmSync(p.path('k.cu.cpp.ii'));
  expect(await served()).toEqual(['hit', text]);
});

test("a tile kernel's plan is not split", () => {
  const plan = '#$ TOP=/cuda\n#$ tileiras -arch=sm_100 "/t/tmpxft_0-7_k.tilebc" -o "/t/tmpxft_0-9_k.tile.cubin"\n';
  expect(() => parseNvccPlan(plan, {}, '/t')).toThrow(new Unsplittable('the plan runs tileiras'));
});
