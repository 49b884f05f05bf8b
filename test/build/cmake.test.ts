// Targets of the kind "cmake".
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { Launcher } from '../support/launcher.ts';

const FILES = {
  'a.c': 'int main(void) { return 0; }\n',
  'CMakeLists.txt': `cmake_minimum_required(VERSION 3.18)
project(tools C)
file(APPEND "\${CMAKE_SOURCE_DIR}/../configured" "$ENV{SDK} ")
set(CMAKE_INSTALL_RPATH "/the/projects/own")
foreach(name one two)
  add_executable(\${name} a.c)
  add_library(lib\${name} SHARED a.c)
  set_target_properties(lib\${name} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY lib/\${name})
endforeach()
`,
};
const target = (lines) => ({ 'kiln.toml': `[targets.tools]\nkind = "cmake"\nproject = "."\n${lines.join('\n')}\n` });
const pathsOf = async (p, file) =>
  (await p.run(`readelf -d ${file}`)).stdout.match(/R(UN)?PATH.*/g)?.map((line) => line.replace(/\).*\[/, ' ['));

test('variants with the same settings configure once, and a glob takes what the build made', async () => {
  const lines = ['matrix = { name = ["one", "two"] }', 'cmake_targets = ["{name}", "lib{name}"]'];
  const outputs = 'outputs = { "{name}" = "out/{name}", "lib/*/lib{name}.s?" = "out/lib" }';
  const p = new Launcher({ ...FILES, ...target([...lines, outputs, 'env = { SDK = "6" }']), 'out/lib/mine': '' });
  expect((await p.kiln('build')).stdout).toBe('out/one\nout/lib/one/libone.so\nout/two\nout/lib/two/libtwo.so\n');
  expect((await p.run('readelf -d out/lib/two/libtwo.so')).stdout).toContain('[libtwo.so]');
  expect(p.read('../configured')).toBe('6 ');
  expect((await p.kiln('build --export make')).stderr).toContain('has a glob in its outputs');
  await p.kiln('build --clean');
  expect(p.files().filter((file) => file.startsWith('out/'))).toEqual(['out/lib/mine']);
  p.write(target(['outputs = { "*.dll" = "out" }', 'cmake_targets = ["one"]']));
  expect(await p.kiln('build')).toMatchObject({ status: 1, stderr: expect.stringMatching(/did not make .*\*\.dll/) });
});

test('runpath is exact, whatever the project and LDFLAGS ask for', async () => {
  const lines = ['cmake_targets = ["one"]', 'outputs = { one = "out/one" }'];
  const p = new Launcher({ ...FILES, ...target([...lines, 'runpath = "$ORIGIN/../a/longer/path/than/that:$ORIGIN"']) });
  const env = { LDFLAGS: '-Wl,--disable-new-dtags,-rpath,/mine' };
  expect((await p.json('build', { env })).ok).toBe(true);
  expect(await pathsOf(p, 'out/one')).toEqual(['RUNPATH [$ORIGIN/../a/longer/path/than/that:$ORIGIN]']);
  expect((await p.json('build', { env })).outputs[0].state).toBe('unchanged');
  p.write(target([...lines, 'runpath = ""']));
  await p.kiln('build', { env });
  expect([await pathsOf(p, 'out/one'), (await p.run('out/one')).status]).toEqual([undefined, 0]);
  expect(fs.readdirSync(p.path('out'))).toEqual(['one']);
});
