// Paths, times, sizes and checksums that only debug information or line tables hold are written anew.
import fs from 'node:fs';
import path from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { ulebOf } from '../../src/binary/rewrite/dwarf.ts';
import { clangHip, nvccOf, TINY_HIP } from '../support/compilers.mjs';
import { decoded } from '../support/decoded.mjs';
import { Launcher } from '../support/launcher.ts';
import { compilerStepsRun } from '../support/steps.mjs';

const [FIRST, SECOND] = ['one', 'the second checkout has a much longer name'];
const KERNEL = `#include "twice.h"
__device__ int limit[4];
__global__ void k(float *p) { __shared__ float s[8]; s[limit[1]] = *p; *p = twice(s[limit[0]]); }
void launch(float *p) { k<<<1, 1>>>(p); }
`;
/** The headers hold the checkout's path, so their sizes and checksums differ. */
const filesOf = (root) => ({
  '.git/HEAD': '',
  'build/build.ninja': '',
  'inc/pair.h': `#define TOP "${root}"\ntemplate <class T> struct Pair { T a, b; };\ninline int sum(Pair<int> p) { return p.a + p.b; }\n`,
  'inc/twice.h':
    '#include "pair.h"\n__device__ inline float twice(float x) { Pair<float> p{x, x}; return p.a + p.b; }\n',
  'inc/tiny.h': TINY_HIP,
  'src/h.cpp':
    '#include <stddef.h>\n#include "pair.h"\nsize_t size;\nint main(int n, char **) { return sum({n, -n}); }\n',
  'src/k.cu': KERNEL,
  'src/k.hip': `#include "tiny.h"\n${KERNEL}`,
});

class Checkouts extends Launcher {
  constructor(more = () => ({}), names = [FIRST, SECOND]) {
    super();
    this.names = names;
    for (const [at, name] of names.entries()) {
      for (const [file, text] of Object.entries({ ...filesOf(this.path(name)), ...more(this.path(name)) })) {
        this.write({ [`${name}/${file}`]: text });
        // The first time takes fewer bytes in a line table.
        fs.utimesSync(this.path(`${name}/${file}`), 1000 + at * 1.7e9, 1000 + at * 1.7e9);
      }
    }
  }

  /** `ROOT` in the command stands for the checkout. */
  commandIn(name, command) {
    return command.split(' ').map((word) => word.replace('ROOT', this.path(name)));
  }

  /** Compiles through Kiln, and requires that the output, the command's last word, decodes to the plain one. */
  async decodesAlike(command, cwd, env = {}) {
    const output = this.path(`${cwd}/${command.at(-1)}`);
    expect(await this.run(command, { cwd })).toMatchObject({ status: 0 });
    const plain = decoded(output);
    fs.rmSync(output);
    const served = await this.served(command, { cwd, env });
    expect(served).toMatchObject({ status: 0, stderr: '' });
    expect(decoded(output)).toEqual(plain);
    return served.how;
  }

  async second(command, folder = 'build', env = {}) {
    const [first, second] = this.names;
    await this.kiln(this.commandIn(first, command), { cwd: `${first}/${folder}`, env });
    return this.decodesAlike(this.commandIn(second, command), `${second}/${folder}`, env);
  }

  async ran() {
    return compilerStepsRun((await this.json('why --last')).steps).map((name) => name.split(' ')[0]);
  }
}

const HOST = '-IROOT/inc -c ROOT/src/h.cpp -o h.o';
const CUDA = '-IROOT/inc ROOT/src/k.cu';
const hip = (version) =>
  `${clangHip(version).join(' ')} -nogpuinc -nogpulib --offload-arch=gfx906 -IROOT/inc -c ROOT/src/k.hip`;

test.each([
  ['g++ -g -gz', 'build'],
  ['g++ -gdwarf-4 -O2', '.'],
  ['clang++-22 -gdwarf-4', 'build'],
  ['clang++-19 -g -gz=zstd', '.'],
])('%s in %s: another checkout hits, and gdb finds its source', async (compiler, folder) => {
  const p = new Checkouts();
  expect(await p.second(`${compiler} ${HOST}`, folder)).toBe('hit');
  fs.rmSync(p.path(FIRST), { recursive: true });
  const cwd = `${SECOND}/${folder}`;
  expect(await p.run('g++ h.o -o program', { cwd })).toMatchObject({ status: 0, stderr: '' });
  const { stdout } = await p.run(['gdb', '-batch', '-nx', '-ex', 'list main', '-ex', 'info source', `${cwd}/program`]);
  expect(stdout).toContain('return sum({n, -n});');
  expect(stdout).toContain(`Located in ${p.path(SECOND)}/src/h.cpp`);
});

test.each([
  ['an arm64 object', `clang++-19 --target=aarch64-linux-gnu -g ${HOST}`],
  ['line tables, and the length of the fat binary', `nvcc -g -lineinfo -dc ${CUDA} -o k.o`],
  ["CUDA 12's device debug information", `${nvccOf('12.9')} -arch=sm_80 -G -fatbin ${CUDA} -o k.fatbin`],
  ["Blackwell's two sets of debug sections", `nvcc -arch=sm_100 -G -fatbin ${CUDA} -o k.fatbin`],
  ['HIP', `${hip(19)} -g -o k.o`],
  ['a compressed bundle of DWARF 4', `${hip(22)} -gdwarf-4 --offload-compress -o k.o`],
])('another checkout hits with %s', async (_, command) => {
  const p = new Checkouts();
  expect(await p.second(command)).toBe('hit');
});

test('a cubin is the plain one byte for byte, also from a longer path to a shorter', async () => {
  const p = new Checkouts(undefined, [SECOND, FIRST]);
  const command = `nvcc -arch=sm_100 -lineinfo -cubin ${CUDA}`;
  await p.kiln(p.commandIn(SECOND, command), { cwd: `${SECOND}/build` });
  fs.rmSync(p.path(`${SECOND}/build/k.cubin`));
  const same = () => p.same(p.commandIn(FIRST, command), { cwd: `${FIRST}/build` });
  expect((await same()).how).toBe('hit');
  // The first checkout's cubin serves the same PTX, with another size for the source.
  p.write({ [`${FIRST}/src/k.cu`]: `${KERNEL}// ${'A long comment. '.repeat(2000)}\n` });
  await same();
  expect(await p.ran()).not.toContain('ptxas');
});

test("pip's new build folder costs nothing, and after a host edit no device code is made again", async () => {
  const p = new Checkouts();
  const compile = (command, name) => {
    p.write({ [`${name}.build-temp/build.ninja`]: '' });
    return p.decodesAlike(p.commandIn(FIRST, command), `${name}.build-temp`);
  };
  const nvcc = `nvcc -lineinfo -c ${CUDA} -o k.o`;
  for (const command of [`g++ -g ${HOST}`, `clang++-19 -g ${HOST}`, nvcc]) {
    await p.kiln(p.commandIn(FIRST, command), { cwd: `${FIRST}/build` });
    expect(await compile(command, 'tmp1')).toBe('hit');
  }
  p.edit(`${FIRST}/src/k.cu`, '<<<1, 1>>>', '<<<2, 1>>>');
  expect(await compile(nvcc, 'tmp-two')).toBe('partial');
  expect(await p.ran()).toEqual(['cicc', 'cudafe', 'host']);
});

const LAMBDA = 'template <class F> int call(F f) { return f(); }\nint n = call([] { return 1; });\n';

test.each([
  ['data', 'g++ -g', () => 'const char *file = __FILE__;\n'],
  ["a macro's definition", 'g++ -g3 -gz', () => '#include "pair.h"\nint n;\n'],
  ["a lambda's name", 'clang++-19 -g -gz', () => LAMBDA],
  ['the column of a later token', 'g++ -g', (root) => `/* ${root} */ int n;\n`],
  ['a split unit', 'g++ -g -gsplit-dwarf', () => 'int n;\n'],
  ['a form that is not known', 'g++ -g -gdwarf64', () => 'int n;\n'],
])('a path is a miss in %s', async (_, compiler, source) => {
  const p = new Checkouts((root) => ({ 'src/h.cpp': source(root) }));
  const command = `${compiler} ${HOST}`;
  expect(await p.second(command)).toBe('miss');
  expect((await p.json('why --last')).calls[0].causes.map(({ kind }) => kind)).toContain('path');
  // Each checkout keeps its own result.
  expect(await p.decodesAlike(p.commandIn(FIRST, command), `${FIRST}/build`)).toBe('hit');
});

test('a path that a binary input gives stays as it is', async () => {
  const p = new Checkouts(() => ({ 'src/h.cpp': '#include "made.h"\n' }));
  const made = `// \0\n#line 1 "${p.path(FIRST)}/made.in"\nint n;\nint f() { return n; }\n`;
  for (const name of p.names) p.write({ [`${name}/inc/made.h`]: made });
  expect(await p.second(`g++ -w -g ${HOST}`)).toBe('miss');
});

test('a checksum follows a root whose spaces are escaped', async () => {
  const source = (root) => ({ 'src/h.cpp': `// ${root.replaceAll(' ', '\\ ')}\nint n;\n` });
  expect(await new Checkouts(source, ['the first', SECOND]).second(`clang++-19 -g ${HOST}`)).toBe('hit');
});

test('clang numbers its source otherwise in a folder that shares nothing with it', async () => {
  const p = new Checkouts(() => ({ 'src/h.cpp': 'int n;\n' }));
  const far = fs.mkdtempSync(p.root.startsWith('/var/') ? '/tmp/kiln-' : '/var/tmp/kiln-');
  onTestFinished(() => fs.rmSync(far, { recursive: true }));
  const command = p.commandIn(FIRST, `clang++-19 -g ${HOST}`);
  expect(await p.kiln(command, { cwd: path.relative(p.root, far) })).toMatchObject({ status: 0 });
  expect(await p.decodesAlike(command, `${FIRST}/build`)).toBe('miss');
});

test("a name that lld stores as the end of the checkout's path stays", async () => {
  const source = () => ({ 'src/k.hip': '#include "tiny.h"\n__global__ void k(float *one) { *one = 1; }\n' });
  const p = new Checkouts(source, ['one', 'two']);
  expect(await p.second(`${hip(19)} -gdwarf-4 -Xoffload-linker -O2 -o k.o`, '.')).not.toBe('hit');
});

test('a device link keeps the paths that its objects hold', async () => {
  const p = new Checkouts();
  await p.run(p.commandIn(FIRST, `nvcc -lineinfo -dc ${CUDA}`), { cwd: `${FIRST}/build` });
  fs.copyFileSync(p.path(`${FIRST}/build/k.o`), p.path(`${SECOND}/build/k.o`));
  expect(await p.second('nvcc -dlink -cubin k.o -o linked.cubin')).toBe('miss');
});

test("a source's new time reaches a fat binary that the host's LTO hides", async () => {
  const p = new Checkouts();
  const [command, cwd] = [p.commandIn(FIRST, `nvcc -lineinfo -Xcompiler -flto -c ${CUDA}`), `${FIRST}/build`];
  await p.kiln(command, { cwd });
  fs.utimesSync(p.path(`${FIRST}/src/k.cu`), 1.5e9, 1.5e9);
  await p.kiln(command, { cwd });
  await p.run('g++ -r -flinker-output=nolto-rel k.o -o linked.o', { cwd });
  expect(p.read(`${cwd}/linked.o`, null).includes(ulebOf(1.5e9))).toBe(true);
});

test('IR for link-time optimisation names the real working folder', async () => {
  const p = new Checkouts();
  const options = '-lineinfo -rdc=true -frandom-seed=1 -gencode arch=compute_80,code=[sm_80,lto_80] -fatbin';
  const [command, cwd] = [p.commandIn(FIRST, `nvcc ${options} ${CUDA}`), `${FIRST}/build`];
  const sizeOfIr = () => {
    const fatbin = p.read(`${cwd}/k.fatbin`, null);
    const second = 16 + fatbin.readUInt32LE(20) + fatbin.readUInt32LE(24);
    return fatbin.readUInt32LE((fatbin[16] === 8 ? 16 : second) + 56);
  };
  await p.run(command, { cwd });
  const plain = sizeOfIr();
  await p.kiln(command, { cwd });
  expect(sizeOfIr()).toBe(plain);
});

test("a header whose name leads into a root is not taken for another root's", async () => {
  const header = (n) => `int f() { return ${n}; }\n`;
  const p = new Checkouts(() => ({
    'src/h.cpp': '#include "build/made.h"\n',
    'src/up.cpp': `#include "${FIRST}/inc/pair.h"\nint n = sum({});\n`,
    'build/made.h': header(1),
    'other/made.h': header(1),
    'other/build.ninja': '',
  }));
  const command = 'g++ -g -IROOT -c ROOT/src/h.cpp -o h.o';
  expect(await p.second(command)).toBe('hit');
  p.write({ [`${FIRST}/build/made.h`]: header(2) });
  expect(await p.decodesAlike(p.commandIn(FIRST, command), `${FIRST}/other`)).toBe('miss');
  expect(await p.second(`g++ -g -I${p.root} -c ROOT/src/up.cpp -o up.o`)).toBe('miss');
});

test('KILN_VERIFY accepts a rewritten object, and KILN_RELOCATE=0 makes it a miss', async () => {
  const p = new Checkouts();
  for (const command of [`${hip(19)} -g -o k.o`, `g++ -gdwarf-4 ${HOST}`]) {
    expect(await p.second(command, 'build', { KILN_VERIFY: '1' })).toBe('hit');
  }
  expect(await p.second(`g++ -g ${HOST}`, 'build', { KILN_RELOCATE: '0' })).toBe('miss');
});

test('a map for debug information counts only where it shows', async () => {
  const p = new Launcher({ 'app.c': 'int n;\n', 'lines.c': '__asm__(".file 1 \\"/top/x.c\\"\\n.loc 1 1\\nnop");\n' });
  const ranForSecond = async (command) => {
    await p.same(command.replace('NEW', 'one'));
    return (await p.same(command.replace('NEW', 'two'))).ran;
  };
  expect(await ranForSecond(`gcc -fdebug-prefix-map=${p.root}=/NEW -c ${p.path('app.c')}`)).toBe(0);
  expect(await ranForSecond(`gcc -g -fdebug-prefix-map=${p.root}=/NEW -c ${p.path('app.c')}`)).toBe(1);
  expect(await ranForSecond('gcc -fdebug-prefix-map=ap=NEW -c app.c')).toBe(1);
  p.write({ 'a=b/app.c': 'int n;\n' });
  expect(await ranForSecond('gcc -fdebug-prefix-map=a=b/ap=NEW -c a=b/app.c')).toBe(1);
  expect(await ranForSecond('clang-19 -fdebug-prefix-map=/top=/NEW -c lines.c')).toBe(1);
});
