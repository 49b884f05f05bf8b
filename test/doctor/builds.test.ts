// The mistakes in a build's set-up, and the lines that cure them, with the real build tools.
import fs from 'node:fs';
import path from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { shellWord } from '../../src/base/text.ts';
import { databaseCalls, findBuilds } from '../../src/doctor/builds.ts';
import { findCompilers } from '../../src/doctor/compilers.ts';
import { checkWrapping } from '../../src/doctor/wrapping.ts';
import { Launcher } from '../support/launcher.ts';
import { KILN } from '../support/paths.ts';
import { Project } from '../support/project.ts';
import { doctor, linked, onlyOnPath, PASS_THROUGH, PATH_WITH_KILN } from './support.ts';

const SOURCES = { 'k.cu': '__global__ void k() {}\n', 'h.cpp': 'int h() { return 1; }\n' };
/** Saves CMake's own trial compiles. */
const NO_TRIALS = ['CXX', 'CUDA'].map((name) => `-DCMAKE_${name}_COMPILER_FORCED=1`).join(' ');
const cmakeLists = (languages, rest) => `cmake_minimum_required(VERSION 3.21)\nproject(p ${languages})\n${rest}\n`;

async function succeeds(p, command, options = {}) {
  const { status, stdout, stderr } = await p.run(command, options);
  expect(status, stdout + stderr).toBe(0);
}

/** How many of a build's compiles went through the cache. */
async function cached(p, command, options = {}) {
  await p.kiln('stats --zero');
  await succeeds(p, command, options);
  const { hits, partialHits, misses } = await p.json('stats');
  return hits + partialHits + misses;
}

/** The check of builds alone, which compiles nothing. */
function mistakes(p, variables = {}) {
  const env = { PATH: process.env.PATH, ...variables };
  const builds = findBuilds(undefined, env, p.root);
  const compilers = findCompilers(undefined, builds, env, p.root);
  const findings = checkWrapping({ builds, compilers, env, cwd: p.root, settings: { dir: p.store } });
  return findings.map(({ status, message }) => `${status}: ${message.replaceAll(`${p.root}/`, '')}`);
}

test('CMake: only the host compiler is wrapped, until the printed line is run', async () => {
  const p = new Launcher({ ...SOURCES, 'CMakeLists.txt': cmakeLists('CXX CUDA', 'add_library(p k.cu h.cpp)') });
  const options = { env: { PATH: PATH_WITH_KILN } };
  await succeeds(
    p,
    `cmake -B build -DCMAKE_CXX_COMPILER_LAUNCHER=kiln -DCMAKE_CUDA_ARCHITECTURES=80-virtual ${NO_TRIALS}`,
    options,
  );
  const { of, setup } = await doctor(p, ['build', '--compiler', 'g++'], options);
  expect(of('build')).toEqual([
    `warning: ${p.root}/build: only the host compiler is wrapped, so CUDA is not cached | run cmake again with -DCMAKE_CUDA_COMPILER_LAUNCHER=kiln -DCMAKE_CXX_COMPILER_LAUNCHER=kiln -DCMAKE_C_COMPILER_LAUNCHER=kiln`,
  ]);
  await succeeds(p, ['sh', '-c', setup.cmake.join('\n')], options);
  expect(mistakes(p)).toEqual(['ok: build: CUDA and C++ through Kiln']);
  expect(await cached(p, 'cmake --build build', options)).toBe(2);

  // A configure that stopped early leaves only the cache.
  fs.rmSync(p.path('build/CMakeFiles'), { recursive: true });
  expect(mistakes(p)).toEqual(['ok: build: C++ and CUDA through Kiln']);
});

test.each(['Ninja', 'Unix Makefiles'])('CMake with %s: another cache that the project adds by itself', async (tool) => {
  const lists = 'set_property(GLOBAL PROPERTY RULE_LAUNCH_COMPILE ccache)\nadd_subdirectory("sub dir")';
  const p = new Launcher({
    'CMakeLists.txt': cmakeLists('C', lists),
    'sub dir/CMakeLists.txt': 'add_library(p a.c)\n',
    'sub dir/a.c': 'int a;\n',
  });
  await succeeds(p, ['cmake', `-G${tool}`, '-Bmy build', '-DCMAKE_C_COMPILER_FORCED=1']);
  expect(mistakes(p)).toEqual(['warning: my build does not use Kiln; it uses ccache']);
  await succeeds(p, ['cmake', '-Bmy build', `-DCMAKE_C_COMPILER_LAUNCHER=${KILN}`]);
  expect(mistakes(p)[1]).toMatch(
    /^warning: my build: ccache is in the chain with Kiln for C\+\+ \(ccache .*kiln .*cc\)/,
  );
});

test("Make, Meson and PyTorch's lines work, with a kiln that is not on PATH and an nvcc in an awkward folder", async () => {
  const folder = 'my #1 tools';
  const p = new Launcher({
    ...SOURCES,
    // It refuses the doctor's sample, which saves two compiles.
    [`${folder}/nvcc`]: '#!/bin/sh\ncase "$*" in *sample.cu*) exit 1 ;; esac\nexec nvcc "$@"\n',
    'meson.build': "project('p', 'cpp')\nstatic_library('p', 'h.cpp')\n",
  });
  const { setup } = await doctor(p, ['--compiler', `${folder}/nvcc`]);
  p.write({ Makefile: `${setup.make.join('\n')}\nall: h.o\n\t$(NVCC) -c k.cu\n`, 'kiln.ini': setup.meson.join('\n') });
  expect(await cached(p, 'make')).toBe(2);

  await succeeds(p, 'meson setup build --native-file kiln.ini');
  expect(await cached(p, 'ninja -C build')).toBe(1);
  expect(mistakes(p)).toEqual(['ok: build: C++ through Kiln']);

  // PyTorch runs $CXX as one word, and pastes both variables into commands for the shell.
  const torch = ['"$CXX" -dumpfullversion', 'sh -c "$CXX -c h.cpp"', 'sh -c "$PYTORCH_NVCC -c k.cu"'];
  const script = [...setup.pytorch, ...torch].join('\n');
  expect(await cached(p, ['sh', '-ec', script], { env: { HOME: p.base } })).toBe(2);
});

test('the environment: variables, links on PATH and wrapper scripts', () => {
  const p = new Launcher({
    'other/sccache': PASS_THROUGH,
    'other/nvcc-cached': '#!/bin/sh\n# kiln is not used here\nexec /usr/bin/ccache nvcc "$@"\n',
  });
  const hostOnly = (command) => [expect.stringContaining(`only the host compiler is wrapped (${command})`)];
  expect(mistakes(p)).toEqual([]);
  expect(mistakes(p, { CXX: 'ccache g++' })).toEqual([
    'warning: the environment: ccache is in the chain for C++ (ccache g++)',
  ]);
  expect(mistakes(p, { CXX: 'kiln g++ -m64' })).toEqual(hostOnly('kiln g++'));
  expect(mistakes(p, { CMAKE_CXX_COMPILER_LAUNCHER: 'kiln' })).toEqual(hostOnly('kiln c++'));
  expect(mistakes(p, { CXX: 'kiln hipcc' })).toEqual(['ok: the environment: HIP through Kiln']);
  expect(mistakes(p, { CMAKE_CUDA_COMPILER_LAUNCHER: 'sccache;kiln' })[1]).toContain('sccache is in the chain');
  expect(mistakes(p, { PYTORCH_NVCC: 'kiln other/nvcc-cached' })[1]).toContain('ccache is in the chain');

  const PATH = linked(p, { 'g++': KILN });
  expect(mistakes(p, { PATH })).toEqual(hostOnly('g++, which leads to kiln'));
  linked(p, { nvcc: p.path('other/sccache') });
  expect(mistakes(p, { PATH, NVCC: 'kiln nvcc' })[1]).toContain('(kiln nvcc, which leads to sccache)');
});

test("compile_commands.json: a project's own compiler is not run, and a damaged file is named", async () => {
  const commands = [
    { arguments: ['kiln', 'g++', '-c', 'h.cpp'] },
    { command: 'kiln nvcc -c a.cu' },
    { command: '../tools/clang++ -x hip -c b.cpp' },
  ];
  const p = new Project({
    'a/compile_commands.json': `\ufeff${JSON.stringify(commands)}`,
    'b\x1b[31m/compile_commands.json': '[{"command": ',
    'tools/clang++': '#!/bin/sh\ntouch "$0.ran"\n',
  });
  const { stdout } = await p.kiln('doctor', { env: { PATH: onlyOnPath(p, 'node', 'readlink'), CUDA_HOME: '/absent' } });
  expect(stdout).toContain(`${p.root}/a: some kernels bypass Kiln, so HIP is not cached`);
  expect(stdout).toContain(`${p.root}/b\\x1b[31m cannot be read (compile_commands.json: `);
  expect(stdout).toContain(`${p.root}/tools/clang++ (HIP) was not run`);
  expect(fs.existsSync(p.path('tools/clang++.ran'))).toBe(false);
});

test('a command gives its launchers and compiler, whatever surrounds them', () => {
  const folder = fc.stringMatching(/^(\/[a-z é$"#(]{1,6}){0,3}$/).map((text) => (text ? `${text}/` : ''));
  const program = (...names) => fc.tuple(folder, fc.constantFrom(...names)).map((parts) => parts.join(''));
  const launchers = fc.array(program('kiln', 'ccache', 'time'), { maxLength: 3 });
  const before = fc.constantFrom([], ['cd', '/src/gcc', '&&'], ['CC=gcc'], [':', '&&']);
  const source = fc.constantFrom(['-c', 'k.cc'], ['clang.cc', '-c'], ['-ccbin', 'g++', '-c', 'k.cc']);
  fc.assert(
    fc.property(before, launchers, program('nvcc', 'hipcc', 'g++-12'), source, (start, wrappers, compiler, args) => {
      const words = [...start, ...wrappers, compiler, ...args];
      const language = { nvcc: 'CUDA', hipcc: 'HIP' }[path.basename(compiler)] ?? 'C++';
      const call = { language, programs: [...wrappers, compiler] };
      const entries = [{ arguments: words }, { command: words.map(shellWord).join(' ') }];
      expect(databaseCalls(JSON.stringify(entries))).toEqual([call, call]);
    }),
  );
});

test('entries of any shape in a database do not hide the compile after them', () => {
  const entry = fc.oneof(fc.jsonValue(), fc.record({ command: fc.jsonValue(), arguments: fc.jsonValue() }));
  const compile = { command: 'kiln nvcc -c k.cu' };
  fc.assert(
    fc.property(fc.array(entry), (entries) => {
      const calls = databaseCalls(JSON.stringify([...entries, compile]));
      expect(calls.at(-1)).toEqual({ language: 'CUDA', programs: ['kiln', 'nvcc'] });
    }),
  );
});
