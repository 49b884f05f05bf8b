// HIP under today's drivers: the new offload driver, SPIR-V, and a hipcc that prints.
import fs from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseWrapperPlan } from '../../src/optimise/per-architecture/linker-wrapper.ts';
import { clangHip, TINY_HIP } from '../support/compilers.mjs';
import { Launcher } from '../support/launcher.ts';

const KERNEL = `#include "tiny.h"
static __device__ float scale;
__noinline__ __device__ float third(float x) { return x / 3 * scale++; }
__global__ void k(float *x) { x[0] = third(x[1]); }
int launch(float *x) { k<<<1, 1>>>(x); return 1; }
`;
const FILES = { 'k.hip': KERNEL, 'tiny.h': TINY_HIP };
const OPTIONS = '-nogpuinc -O2 --offload-arch=gfx906';
const OLD = `${clangHip(22).join(' ')} ${OPTIONS}`;
const NEW = `${OLD} --offload-new-driver`;

const DRIVERS = [
  ['the old driver', OLD],
  ['the new driver', NEW],
];

const ranHere = async (p) =>
  (await p.json('why --last')).steps.flatMap(({ name, where }) => (where === 'local' ? name : [])).sort();
const heavy = (names) => names.filter((name) => /^(front|back|compile|lto|lld|clang-linker-wrapper)\b/.test(name));

test.each([
  '--offload-arch=gfx90a:xnack+ --offload-arch=gfx90a:xnack- --offload-arch=gfx1030 -MD',
  '--offload-arch=gfx90a:xnack+ -foffload-lto --offload-compress --offload-compression-level=5 --offload-jobs=2',
  '--offload-arch=gfx90a -g',
  '--offload-arch=gfx90a -Rpass-analysis=kernel-resource-usage',
])('each architecture is generated alone, with the plain result: %s', async (options) => {
  const p = new Launcher(FILES);
  const { stats } = await p.same(`${NEW} -cuid=k -c k.hip ${options}`);
  expect(stats.notSplit).toEqual({});
  expect(await ranHere(p)).toEqual(expect.arrayContaining(['lto gfx906']));
});

test('an option with a space leaves the linker wrapper whole', async () => {
  const p = new Launcher(FILES);
  await p.same([...NEW.split(' '), '-cuid=k', '-c', 'k.hip', '-Xoffload-linker', '-L/no such']);
  expect(await ranHere(p)).toContain('clang-linker-wrapper');
});

test('a warning of the code generator is the plain one after its line has moved', async () => {
  const source = '#include "tiny.h"\n__global__ void k() { asm volatile(".warning \\"careful\\""); }\n';
  const p = new Launcher({ ...FILES, 'k.hip': source });
  for (const comment of ['', '// A comment.\n']) {
    p.write({ 'k.hip': comment + source });
    await p.same(`${NEW} -cuid=k -c k.hip`);
    expect(p.last.stderr).toContain('careful');
  }
});

test.each(['-Xoffload-linker --lto-emit-llvm', '--offload-device-only -S -emit-llvm'])(
  'an output that keeps the offsets of `asm` follows them: %s',
  async (options) => {
    const p = new Launcher(FILES);
    for (const comment of ['', '// A comment.\n']) {
      p.write({ 'k.hip': `${comment}#include "tiny.h"\n__global__ void k() { asm volatile("s_nop 0"); }\n` });
      await p.same(`${NEW} -cuid=k -c k.hip ${options}`);
    }
  },
);

test('a translator that rewrites its input runs before the bundler', async () => {
  // Debian has no translator for clang 19, whose plan names one file for its input and its output.
  const p = new Launcher({ ...FILES, 'bin/llvm-spirv': '#!/bin/sh\nfor last; do :; done\necho translated >"$last"\n' });
  p.env.PATH = `${p.path('bin')}:${p.env.PATH}`;
  const { stats } = await p.same(
    `${clangHip(19).join(' ')} -nogpuinc -nogpulib --offload-arch=amdgcnspirv -cuid=k -c k.hip`,
  );
  expect([stats.notSplit, stats.bypasses]).toEqual([{}, {}]);
});

test.each(['', ' -foffload-lto'])('checkouts share, before and after an edit%s', async (option) => {
  const compiler = NEW + option;
  const p = new Launcher();
  const compile = (name) => p.same(`${compiler} -cuid=k -c ${p.path(name)}/k.hip -o k.o`, { cwd: name });
  for (const name of ['a', 'b'])
    p.write({ [`${name}/k.hip`]: KERNEL, [`${name}/tiny.h`]: TINY_HIP, [`${name}/.git/HEAD`]: '' });
  await compile('a');
  expect((await compile('b')).how).toBe('hit');
  p.edit('b/tiny.h', '#pragma once', '#pragma once\n// A comment.');
  await compile('b');
  expect(heavy(await ranHere(p))).toEqual([]);
});

test.each(DRIVERS)('the number of link jobs changes no step: %s', async (_, compiler) => {
  const p = new Launcher(FILES);
  await p.served(`${compiler} -c k.hip --offload-jobs=4`);
  await p.served(`${compiler} -c k.hip --offload-jobs=8`);
  expect(heavy(await ranHere(p))).toEqual([]);
});

test('relocatable code is compiled in steps, and a kernel edit leaves the host alone', async () => {
  const p = new Launcher(FILES);
  const command = `${NEW} -fgpu-rdc -cuid=k -c k.hip`;
  await p.same(command);
  p.edit('k.hip', '/ 3', '/ 5');
  await p.same(command);
  expect(heavy(await ranHere(p))).toEqual(['compile gfx906', 'front host']);
});

test("preprocessed HIP is cached whole, as is relocatable code under clang 19's new driver, which ignores -cuid", async () => {
  const p = new Launcher({ ...FILES, 'k.hipi': 'int x;\n' });
  const { stats } = await p.same(
    `${clangHip(19).join(' ')} ${OPTIONS} --offload-new-driver -fgpu-rdc -cuid=k -c k.hip`,
  );
  expect(stats.notSplit).toEqual({ 'relocatable code has no unit id': 1 });
  expect((await p.served(`${OLD} --offload-host-only -c k.hipi`)).stats.notSplit).toEqual({
    'the plan runs clang on a file that is not HIP or CUDA source': 1,
  });
});

test.each(DRIVERS)('SPIR-V leaves the other architectures their steps: %s', async (_, compiler) => {
  const p = new Launcher(FILES);
  const command = `${compiler} -cuid=k -use-spirv-backend -MD -c k.hip`;
  await p.served(command);
  const { stats } = await p.served(`${command} --offload-arch=amdgcnspirv`);
  expect([stats.notSplit, stats.bypasses]).toEqual([{}, {}]);
  expect(heavy(await ranHere(p)).filter((name) => /gfx906|host/.test(name))).toEqual([]);
  const cached = fs.readFileSync(p.path('k.o'));
  await p.run(`${command} --offload-arch=amdgcnspirv`);
  const plain = fs.readFileSync(p.path('k.o'));
  // Two plain runs differ in a few of SPIR-V's result numbers too.
  expect(cached.length).toBe(plain.length);
  expect(plain.filter((byte, at) => byte !== cached[at]).length).toBeLessThan(16);
});

test.each([
  ['HIPCC_VERBOSE', 'hipcc', { HIPCC_VERBOSE: '7' }],
  ['a warning and a blank line', 'bin/hipcc', {}],
])("hipcc's own output is given, and the call is split: %s", async (_, hipcc, env) => {
  const wrapper =
    '#!/bin/sh\necho\necho "Warning: The --amdgpu-target option has been deprecated" >&2\nexec hipcc "$@"\n';
  const p = new Launcher({ ...FILES, 'bin/hipcc': wrapper });
  const { stats, ran } = await p.same(`${hipcc} ${OPTIONS} -cuid=k -c k.hip`, { env });
  expect([stats.notSplit, ran]).toEqual([{}, 7]);
  expect(p.last.stdout).not.toBe('');
});

test('a Python hipcc, as pip installs it, is split and hits until a package changes what it starts', async () => {
  const script = (options = '') => `import os, sys\nos.execvp("clang++-22", ["clang++-22", ${options}*sys.argv[1:]])\n`;
  const p = new Launcher({
    ...FILES,
    '../venv/bin/hipcc': `#!/usr/bin/python3
import importlib.util, os, sys
sys.path.append(os.path.dirname(__file__) + "/../site-packages")
importlib.import_module("devel" if importlib.util.find_spec("devel") else "core")
`,
    '../venv/site-packages/core.py': script(),
  });
  const command = `../venv/bin/hipcc ${OPTIONS} -nogpulib -cuid=k --offload-device-only -c k.hip -o k.co`;
  expect((await p.served(command)).ran).toBe(4);
  p.write({ '../venv/bin/other': '', '../venv/site-packages/other.py': '' });
  expect((await p.served(command)).how).toBe('hit');
  p.write({ '../venv/site-packages/devel.py': script('"-ffast-math", ') });
  expect((await p.served(command)).how).toBe('miss');
});

test.each([
  ['-gsplit-dwarf -g', '', '-split-dwarf-file writes another file'],
  ['-frecord-command-line', '', 'the output records its command line'],
  ['', 'echo "$#"', 'a wrapper prints a line that Kiln does not know'],
  ['-fgpu-rdc -fuse-cuid=none', '', 'relocatable code has no unit id'],
  ['', 'echo starting >&2', 'the plan has a line that Kiln does not know'],
])('stats and why say why a call is cached only whole: %s%s', async (options, line, reason) => {
  const p = new Launcher({ ...FILES, 'bin/clang++': `#!/bin/sh\n${line}\nexec ${OLD} "$@"\n` });
  const { stats } = await p.served(`bin/clang++ -c k.hip ${options}`.trim());
  expect(stats.notSplit).toEqual({ [reason]: 1 });
  expect((await p.kiln('why --last')).stdout).toContain(`Not split, so any edit compiles all of it: ${reason}`);
});

test("the wrapper's plan is used only if none of the wrapper's own files is left in it", () => {
  const word = fc.constantFrom(
    ...['-o', '-dumpdir', '/t 1/a.o', '/t 1/a.img', '-L/t 1/x', '-mcpu=gfx906', '-type=o', '-input=/t 1/a.img'],
    ...['-output=/t 1/b', '-input=/t 1/other', '-flto'],
  );
  const line = (program, ...start) =>
    fc.array(word, { maxLength: 2 }).map((words) => ` "/bin/${program}" ${[...start, ...words].join(' ')}\n`);
  const links = fc.array(line('clang', '-o /t 1/a.img -mcpu=gfx906 /t 1/a.o'), { maxLength: 2 });
  let accepted = 0;
  fc.assert(
    fc.property(links, line('clang-offload-bundler', '-type=o'), (lines, last) => {
      const plan = parseWrapperPlan([...lines, last].join(''), '/t 1');
      accepted += Number(plan !== undefined);
      expect(JSON.stringify(plan ?? '')).not.toMatch(/\/t 1|\\u0000/);
    }),
  );
  expect(accepted).toBeGreaterThan(0);
});
