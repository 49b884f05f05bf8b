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

test('a glob takes only what its own variant made', async () => {
  const lines = ['matrix = { name = ["one", "two"] }', 'cmake_targets = ["{name}", "lib{name}"]'];
  const outputs = 'outputs = { "{name}" = "out/{name}", "lib/*/lib*.s?" = "out/lib" }';
  const p = new Launcher({ ...FILES, ...target([...lines, outputs, 'env = { SDK = "6" }']), 'out/lib/mine': '' });
  expect((await p.kiln('build')).stdout).toBe('out/one\nout/lib/one/libone.so\nout/two\nout/lib/two/libtwo.so\n');
  expect((await p.run('readelf -d out/lib/two/libtwo.so')).stdout).toContain('[libtwo.so]');
  expect(p.read('../configured')).toBe('6 6 ');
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

test.each(['Ninja', 'Unix Makefiles'])('nothing of an earlier configuration is published: %s', async (generator) => {
  const lists = (more) => `cmake_minimum_required(VERSION 3.18)
project(p NONE)
file(APPEND "\${CMAKE_SOURCE_DIR}/../configured" ".")
file(GLOB inputs RELATIVE \${CMAKE_SOURCE_DIR} *.in)
foreach(input \${inputs})
  add_custom_command(OUTPUT \${input}.out COMMAND cp \${CMAKE_SOURCE_DIR}/\${input} \${input}.out DEPENDS \${input})
  add_custom_target(of-\${input} ALL DEPENDS \${input}.out)
endforeach()
${more}
`;
  const p = new Launcher({
    ...target([`flags = ["-G", "${generator}"]`, 'outputs = { "*.out" = "out" }']),
    ...{ 'CMakeLists.txt': lists(''), 'a.in': '1', 'b.in': '1', names: 'x y' },
    'generate.sh': 'for name in $(cat "$1"); do touch $name.out; done; touch stamp',
  });
  /** The published files, then how often CMake configured. Twice means that the folder was emptied after the first. */
  const build = async (env) => {
    for (const file of ['out', '../configured']) fs.rmSync(p.path(file), { recursive: true, force: true });
    const { status, stderr } = await p.kiln('build', { env });
    expect(status, stderr).toBe(0);
    return `${fs.readdirSync(p.path('out')).join(' ').replaceAll('.out', '')} ${p.read('../configured').length}`;
  };
  expect(await build()).toBe('a.in b.in 1');
  p.write({ 'a.in': '2' });
  expect([await build(), p.read('out/a.in.out')]).toEqual(['a.in b.in 1', '2']);
  fs.rmSync(p.path('b.in'));
  expect(await build()).toBe('a.in 2');

  const cached = (value) =>
    lists(`set(NAME ${value} CACHE STRING "")\nfile(WRITE \${CMAKE_BINARY_DIR}/\${NAME}.out "")`);
  p.write({ 'CMakeLists.txt': cached('first') });
  expect(await build()).toBe('a.in first 1');
  p.write({ 'CMakeLists.txt': cached('$ENV{CHOSEN}') });
  for (const CHOSEN of ['second', 'third']) expect(await build({ CHOSEN })).toBe(`a.in ${CHOSEN} 1`);

  const command = `COMMAND sh \${CMAKE_SOURCE_DIR}/generate.sh \${CMAKE_SOURCE_DIR}/names DEPENDS names`;
  p.write({
    'CMakeLists.txt': lists(`add_custom_command(OUTPUT stamp ${command})\nadd_custom_target(g ALL DEPENDS stamp)`),
  });
  expect([await build(), await build()]).toEqual(['a.in x y 1', 'a.in x y 1']);
  p.write({ names: 'x' });
  expect(await build()).toBe('a.in x 2');
});

test('a build after an edit to a source keeps its folder', async () => {
  const p = new Launcher({ ...FILES, ...target(['flags = ["-GNinja"]', 'outputs = { "lib/*/*.so" = "out" }']) });
  await p.kiln('build');
  p.edit('a.c', '0', '1');
  expect((await p.json('build')).ok).toBe(true);
  expect(p.read('../configured')).toBe('  ');
});
