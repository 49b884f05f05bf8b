// What `kiln why`, `kiln stats` and `kiln doctor` say must be true.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { probeIn } from '../../src/command/probes.ts';
import { Explained, recordOf, SOURCE } from './support.ts';

const FILES = { 'k.c': SOURCE, 'k.h': '#define K 1\n' };
const REPOSITORY = { '.git/config': '[remote "origin"]\n\turl = https://example.com/kernels.git\n' };
const NEW = ['miss', 'seen for the first time'];

test.each([
  ['-v', '/', 'question'],
  ['--version', '/', 'question'],
  ['-v __cmake_determine_cuda', '/', 'question'],
  ['-x c -E -dM -', '/', 'question'],
  ['-Werror -fnew -c -x c /dev/null -o tmp.o', '/', 'question'],
  ['-Wl,--version', '/', 'question'],
  ['--keep -v CMakeCUDACompilerId.cu', '/b/CMakeFiles/3.25.1/CompilerIdCUDA', 'check'],
  ['-v -c /m/ABI.c -o CMakeFiles/cmTC_8c151.dir/ABI.c.o', '/b/own', 'check'],
  ['-E conftest.c', '/b', 'check'],
  ['-v -c k.c', '/', undefined],
  ['-v /bin/sh -o linked', '/', undefined],
  ['-v @options', '/', undefined],
  ['-v -x c -c - -o k.o', '/', undefined],
  ['-c k.c -o /dev/null', '/', undefined],
  ['-c k.c -o CMakeFiles/k.dir/k.c.o', '/b', undefined],
])('%s in %s is the probe: %s', (args, cwd, probe) => {
  expect(probeIn(args.split(' '), cwd)).toBe(probe);
});

test("CMake's checks and questions to a compiler are neither bypassed nor failed compiles", async () => {
  const lists =
    'project(p C)\ninclude(CheckIncludeFile)\ncheck_include_file(absent.h HAS)\nadd_library(k OBJECT k.c)\n';
  const p = new Explained({ ...FILES, 'CMakeLists.txt': `cmake_minimum_required(VERSION 3.18)\n${lists}` });
  const built = await p.kiln(['run', '--', 'sh', '-c', 'cmake -G Ninja -B build && ninja -C build && gcc -v']);
  expect(built.stderr).toMatch(/^kiln: 1 miss; /m);
  const { bypasses, failures } = await p.json('stats');
  expect([Object.keys(bypasses), failures]).toEqual([['does not compile'], 0]);
  expect((await p.json('why --since 1h')).calls.map(({ name }) => name)).toEqual(['k.c']);
  const { checks } = await p.json('doctor --compiler cc build');
  expect(checks.find(({ check }) => check === 'bypasses').status).toBe('ok');
});

test('a call that links nothing is not called a link', async () => {
  const p = new Explained({ ...FILES, 'm.cppm': 'export module m;\n' });
  expect((await p.why('clang++-19 -std=c++20 --precompile m.cppm -o m.pcm'))[1]).toMatch(/uses C\+\+ modules/);
  expect(await p.why('gcc k.h -o k.h.gch')).toEqual(NEW);
});

test('the edited file is named though the last result was not stored', async () => {
  const p = new Explained({ ...FILES, 'k.c': `${SOURCE}const char *date = __TIME__;\n` });
  const options = { env: { SOURCE_DATE_EPOCH: undefined } };
  await p.kiln('gcc -c k.c', options);
  p.write({ 'k.h': '#define K 2\n' });
  expect(await p.why('gcc -c k.c', options)).toContain('header k.h changed');
});

test('a path is said to reach the output only if it is there', async () => {
  const p = new Explained();
  const cause = async (text, options) => {
    for (const checkout of ['a', 'b']) {
      p.write({ [`${checkout}/k.c`]: text });
      await p.kiln(`gcc -c ${p.path(`${checkout}/k.c`)} ${options}`, { cwd: checkout });
    }
    return (await p.json('why --last')).causes.map(({ text }) => text).join();
  };
  expect(await cause('int k;\n', '-fverbose-asm')).toMatch(/^the stored result is tied to the project's path/);
  expect(await cause('char k[] = __FILE__;\n', '-fverbose-asm -o other.o')).toMatch(/^the project's path reaches/);
});

test('a new file is not explained by another', async () => {
  const inBoth = (folder, k) => ({ [`${folder}/k.c`]: SOURCE, [`${folder}/k.h`]: `#define K ${k}\n` });
  const p = new Explained({ ...REPOSITORY, ...inBoth('a', 1), ...inBoth('b', 2), 'c/k.c': 'int c;\n', 'c/l.c': '' });
  for (const cwd of ['a', 'b', 'c']) expect(await p.why('gcc -c k.c -o k.o', { cwd })).toEqual(NEW);
  expect(await p.why('gcc -c l.c -o k.o', { cwd: 'c' })).toEqual(NEW);
  p.write({ 'c/k.c': 'int edited;\n' });
  expect(await p.why('gcc -c k.c -o k.o', { cwd: 'c' })).toEqual(['miss', 'source k.c changed']);
});

test('one architecture is not explained by another, and a former toolchain is named by its path', async () => {
  const p = new Explained({
    'k.cu': '__global__ void k(int *x) { *x = 1; }\n',
    nvcc_wrapper: '#!/bin/sh\nnvcc "$@"\n',
  });
  await p.kiln('nvcc -cubin k.cu -arch=sm_80 -o 80.cubin');
  expect(await p.why('nvcc -cubin k.cu -arch=sm_90 -o 90.cubin')).toEqual(NEW);

  const both = '-fatbin k.cu -gencode arch=compute_80,code=sm_80 -gencode arch=compute_86,code=sm_86';
  await p.kiln(`nvcc ${both}`);
  p.edit('k.cu', '= 1', '= 2');
  const { steps } = await p.explain(`nvcc ${both}`);
  const ofCode = steps.filter(({ phase }) => /^(cicc|nvvm|ptxas)$/.test(phase));
  expect(ofCode).toHaveLength(6);
  for (const { architecture, causes } of ofCode) expect(causes[0].text).toContain(architecture.slice(3));

  const said = await p.why(`./nvcc_wrapper ${both} -O2`);
  expect(said.join('\n')).not.toMatch(/\0|\(the toolchain\)|was removed/);
});

test("an earlier release's record shows no placeholder", async () => {
  const p = new Explained();
  const causes = [{ kind: 'tool', from: '\0T/bin/nvcc', to: 'nvcc_wrapper' }];
  p.seed([recordOf('k.cu', [{ name: 'compile', at: 0, ms: 1 }], { causes })]);
  expect((await p.kiln('why')).stdout).toContain('from (the toolchain)/bin/nvcc to');
});

test('a result that newer ones displaced is not blamed on eviction', async () => {
  const p = new Explained();
  for (let at = 0; at <= 12; at++) {
    p.write({ [`${at}/k.c`]: SOURCE, [`${at}/k.h`]: `#define K ${at}\n` });
    await p.kiln('gcc -c k.c', { cwd: String(at) });
  }
  fs.rmSync(p.path('0/k.o'));
  expect((await p.explain('gcc -c k.c', { cwd: '0' })).causes.map(({ kind }) => kind)).toEqual(['displaced']);
});

test('two runs in quick succession are two builds', async () => {
  const p = new Explained();
  const call = (run, at) => recordOf(`${run}.c`, [{ name: 'compile', at, ms: 1 }], { origin: { id: 'session', run } });
  p.seed([call('first', 0), call('second', 10)]);
  expect((await p.json('why')).calls).toHaveLength(1);
});
