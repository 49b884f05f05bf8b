// `kiln run` and `kiln env` with real builds. run-catcher.test.ts has the ways of starting a program.
import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { nvccOf } from '../support/compilers.mjs';
import { Launcher } from '../support/launcher.ts';
import { KILN, REPOSITORY } from '../support/paths.ts';

const TOOLKIT = path.resolve(nvccOf('13.2'), '../..');
const SOURCES = { 'k.cu': '__global__ void k(int *o) { *o = 1; }\n', 'a.c': 'int main() {}\n' };
const lastLine = ({ stderr }) => stderr.trimEnd().split('\n').at(-1);

test('make is cached however it finds its compilers', async () => {
  const p = new Launcher({
    ...SOURCES,
    Makefile: `all:
\tnvcc -ptx k.cu
\t${TOOLKIT}/bin/nvcc -ptx k.cu
\t$$(realpath $$(command -v nvcc)) -ptx k.cu
\t$(dir $(shell command -v nvcc))ptxas --version
\t$(CC) -g -MD -c a.c
\tcc a.o -o a
`,
  });
  const env = { PATH: `${fs.realpathSync(TOOLKIT)}/bin:${p.env.PATH}`, CC: '/usr/bin/gcc' };
  p.edit('Makefile', TOOLKIT, fs.realpathSync(TOOLKIT));
  expect(lastLine(await p.kiln('run -- make', { env }))).toMatch(
    /^kiln: 2 hits, 2 misses; .* of CPU time (saved|lost)$/,
  );
  expect(lastLine(await p.kiln('run make -s', { env }))).toMatch(/^kiln: 4 hits; /);
  // The results are those of the launcher alone.
  expect((await p.served('nvcc -ptx k.cu', { env })).how).toBe('hit');
});

test('a build sees its own variables, and what the plain compiler prints', async () => {
  const p = new Launcher({ 'bad.c': 'int a = ;\n' });
  const env = { CUDA_HOME: TOOLKIT, CC: '/usr/bin/gcc', CMAKE_C_COMPILER_LAUNCHER: 'ccache;debug=true' };
  const script = 'env | grep -Ev "^(LD_PRELOAD|KILN_RUN_ID|_|SHLVL)=" | sort; gcc -v 2>&1; cc -c bad.c 2>&1; echo $?';
  const [plain, caught] = [
    await p.run(['sh', '-c', script], { env }),
    await p.kiln(['run', 'sh', '-c', script], { env }),
  ];
  expect(caught.stdout).toBe(plain.stdout);
  expect(plain.stdout).toMatch(/COLLECT_GCC=gcc\n.*error.*\n1\n$/s);
  expect(lastLine(caught)).toContain('1 failure');
});

test('a GPU compile that went past Kiln is named, and the status is the command’s', async () => {
  const p = new Launcher(SOURCES);
  const script = 'KILN_DISABLE=1 "$0" -c k.cu; cat; exit 3';
  const result = await p.kiln(['run', '--', 'sh', '-c', script, nvccOf('13.2')], { input: 'text' });
  expect([result.status, result.stdout]).toEqual([3, 'text']);
  expect(lastLine(result)).toMatch(/^kiln: no compile reached Kiln; 1 GPU compile went past Kiln \(k\.cu\)/);
  expect(await p.kiln('run -- absent')).toMatchObject({ status: 127, stderr: expect.stringContaining('absent') });
});

test.each([
  [
    'cmake -G Ninja -B build',
    { 'CMakeLists.txt': 'cmake_minimum_required(VERSION 3.18)\nproject(a C)\nadd_executable(a a.c)\n' },
  ],
  ['meson setup build', { 'meson.build': "project('a', 'c')\nexecutable('a', 'a.c')\n" }],
])('%s writes what it would without Kiln, and the doctor knows how the folder is built', async (configure, files) => {
  const p = new Launcher({ ...SOURCES, ...files });
  const written = () =>
    ['build.ninja', ...(files['CMakeLists.txt'] ? ['CMakeCache.txt'] : [])].map((name) => p.read(`build/${name}`));
  const verdict = async () =>
    (await p.json('doctor --compiler cc build')).checks.findLast(({ check }) => check === 'build').status;
  await p.run(configure);
  const plain = written();
  fs.rmSync(p.path('build'), { recursive: true });
  expect((await p.kiln(`run -- ${configure}`)).status).toBe(0);
  expect(written()).toEqual(plain);
  if (files['CMakeLists.txt']) expect(await verdict()).toBe('ok');
  expect(lastLine(await p.kiln('run -- ninja -C build'))).toMatch(/^kiln: 1 miss; /);
  await p.run('ninja -C build clean');
  expect(lastLine(await p.kiln('run -- ninja -C build'))).toMatch(/^kiln: 1 hit; /);
  if (!files['CMakeLists.txt']) return;
  await p.run('cmake --build build --clean-first');
  expect(await verdict()).toBe('warning');
});

test('other caches step aside for compilers, and keep the rest', async () => {
  const p = new Launcher({
    ...SOURCES,
    'other/sccache': '#!/bin/sh\necho "sccache $* [$SCCACHE_NO_CACHE]"\n',
    'other/rustc': '#!/bin/sh\n',
  });
  const ccache = `${REPOSITORY}/.tools/ccache/bin`;
  fs.mkdirSync(p.path('masquerade'));
  fs.symlinkSync(`${ccache}/ccache`, p.path('masquerade/gcc'));
  const log = `${p.base}/ccache.log`;
  const env = { KILN, PATH: `${p.path('other')}:${p.env.PATH}:${ccache}`, CCACHE_DIR: p.tmp, CCACHE_LOGFILE: log };
  const compiles = [
    'ccache gcc',
    'ccache debug=true gcc',
    'CCACHE_DISABLE=1 ccache gcc',
    'ccache "$KILN" gcc',
    'sccache gcc',
    'masquerade/gcc',
    'PATH=$PWD/masquerade:$PATH gcc',
  ];
  const script = [...compiles.map((start) => `${start} -c a.c`), 'sccache rustc a.rs', 'sccache --show-stats'];
  const result = await p.kiln(['run', 'sh', '-ec', script.join('\n')], { env });
  expect(result.stdout).toBe('sccache rustc a.rs []\nsccache --show-stats []\n');
  expect(lastLine(result)).toMatch(/^kiln: 6 hits, 1 miss; /);
  expect(fs.existsSync(log)).toBe(false);
});

test("Kiln's steps and its fall-back are not caught, but the command of kiln exec is", async () => {
  const p = new Launcher({
    ...SOURCES,
    'kiln.toml': '[targets.a]\nkind = "object"\nsources = ["a.c"]\noutput = "built.o"\n',
    'wrapper/gcc':
      '#!/bin/sh\ncase $LD_PRELOAD in *kiln-catch*) echo caught ;; *) echo free ;; esac\nexec /usr/bin/gcc "$@"\n',
  });
  const run = (script) => p.kiln(['run', 'sh', '-ec', script], { env: { KILN } });
  // The first is cached, and the others go to the plain compiler.
  const direct = await run(
    'wrapper/gcc -c a.c; wrapper/gcc -save-temps -c a.c; "$KILN" wrapper/gcc -save-temps -c a.c',
  );
  expect(direct.stdout).toBe('free\nfree\nfree\n');
  expect(lastLine(direct)).toMatch(/^kiln: 1 miss, 2 bypasses; /);
  expect(lastLine(await run('"$KILN" build --no-cache'))).toBe('kiln: no compile reached Kiln');
  expect(fs.existsSync(p.path('built.o'))).toBe(true);
  await run('"$KILN" exec --in a.c --out b.o -- gcc -c a.c -o b.o');
  expect((await p.served('gcc -c a.c -o b.o')).how).toBe('hit');
});

test('a build folder that names the links of version 0.1 still builds, and hits', async () => {
  const p = new Launcher(SOURCES);
  const root = `${p.env.XDG_DATA_HOME}/kiln/compiler-links/0123456789ab`;
  p.write({
    [`${root}/.kiln/kiln`]: `#!/bin/sh\n# The \`kiln\` command.\nexec ${KILN} /usr/bin/"\${0##*/}" "$@"\n`,
    'a.c': '#include <stdio.h>\n',
  });
  fs.mkdirSync(`${root}/bin`);
  fs.symlinkSync('../.kiln/kiln', `${root}/bin/gcc`);
  fs.symlinkSync('/usr/bin', `${root}/.kiln/folder`);
  fs.symlinkSync('/usr/include', `${root}/include`);
  const command = `${root}/bin/gcc -g -MD -I${root}/include -c a.c`;
  expect((await p.run(command)).status).toBe(0);
  expect(lastLine(await p.kiln(['run', 'sh', '-c', command]))).toMatch(/^kiln: 1 hit; /);
  for (const output of ['a.o', 'a.d']) expect(p.read(output, 'latin1')).not.toContain('compiler-links');
});

test('kiln env sets up a shell or an image, twice as well as once, and still runs a command', async () => {
  const p = new Launcher(SOURCES);
  const env = { KILN, XDG_DATA_HOME: `${p.base}/it's-data`, LD_PRELOAD: 'libm.so.6' };
  const { LD_PRELOAD } = (await p.json('env', { env })).variables;
  expect(LD_PRELOAD).toMatch(/^libm\.so\.6:[^:]+$/);
  const printed = async (...command) => (await p.run(command, { env })).stdout;
  const twice = 'eval "$("$KILN" env)"; eval "$("$KILN" env)"; gcc -c a.c && gcc -c a.c && printenv LD_PRELOAD';
  expect(await printed('sh', '-c', twice)).toBe(`${LD_PRELOAD}\n`);
  expect(await printed('fish', '-c', '$KILN env --format fish | source; gcc -c a.c; echo $LD_PRELOAD')).toBe(
    `${LD_PRELOAD}\n`,
  );

  const lines = await printed(KILN, 'env', '--format', 'dockerfile');
  fs.rmSync(env.XDG_DATA_HOME, { recursive: true });
  await p.run(JSON.parse(/^RUN (.*)/m.exec(lines)[1]));
  // Docker and the shell read double quotes alike.
  expect(await p.run(['sh', '-c', `export ${/^ENV (.*)/m.exec(lines)[1]}; gcc -c a.c`])).toMatchObject({ stderr: '' });
  expect(await p.json('stats')).toMatchObject({ misses: 1, hits: 3 });
  expect((await p.kiln(['env', 'NAME=value', 'printenv', 'NAME'])).stdout).toBe('value\n');
});

test('a shell outlives an upgrade and the removal of Kiln, in folders with spaces', async () => {
  const p = new Launcher(SOURCES);
  const installed = `${p.base}/an install`;
  p.installCopy(installed);
  const script = `eval "$("$1/dist/kiln" env)"
dirname "$(dirname "$LD_PRELOAD")"
gcc -c a.c
"$1/dist/kiln" server stop
mv "$1" removed
gcc -c a.c && sh -c 'gcc -c a.c'
mkdir "$1" && cp -a removed/. "$1"
sh -c 'gcc -c a.c'`;
  const env = { XDG_DATA_HOME: `${p.base}/my data` };
  const { status, stdout, stderr } = await p.run(['sh', '-ec', script, 'sh', installed], { env });
  expect(stdout).toMatch(/^\/\S+\/catch-\w+\n$/);
  fs.rmSync(stdout.trim(), { recursive: true });
  expect([status, stderr]).toEqual([0, '']);
  expect(await p.json('stats')).toMatchObject({ misses: 1, hits: 1 });
});
