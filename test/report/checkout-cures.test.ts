// The cures for a result that belongs to another checkout: printed for the compiler in use, and only where they work.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { shellWord } from '../../src/base/text.ts';
import { clangHip, TINY_HIP } from '../support/compilers.mjs';
import { KILN } from '../support/paths.ts';
import { Explained } from './support.ts';

const HOST = 'const char *file() { return __FILE__; }\n';
const KERNEL = '__global__ void k(int *x) { *x = __FILE__[*x]; }\n';
const SOURCES = {
  'k.cpp': HOST,
  'k.cu': HOST + KERNEL,
  'k.hip': `#include "hip.h"\n${HOST}${KERNEL}`,
  'hip.h': TINY_HIP,
};
const NO_RUNTIME = '-nogpuinc -nogpulib --offload-arch=gfx906 -c "$ROOT/k.hip"';
const GCC = 'g++ -c "$ROOT/k.cpp"';
const NVCC = 'nvcc -ptx "$ROOT/k.cu"';
const hip = (version) => `${clangHip(version).join(' ')} ${NO_RUNTIME}`;

class Checkouts extends Explained {
  constructor(names = ['a', 'b'], buildFolder = (name) => `${name}/build`) {
    super();
    Object.assign(this, { names, buildFolder });
    for (const name of names) {
      this.writeIn(name, { ...SOURCES, '.git/HEAD': '' });
      this.write({ [`${buildFolder(name)}/build.ninja`]: '' });
    }
  }

  writeIn(name, files) {
    for (const [file, content] of Object.entries(files)) this.write({ [`${name}/${file}`]: content });
  }

  /** Compiles in each checkout, with that one's `options`. Gives what `kiln why` says of the last. */
  async compile(command, options = ['', '']) {
    for (const [at, name] of this.names.entries()) {
      const place = { cwd: this.buildFolder(name), env: { ROOT: this.path(name) } };
      const { status, stderr } = await this.run(['sh', '-c', `${shellWord(KILN)} ${command} ${options[at]}`], place);
      expect(status, stderr).toBe(0);
    }
    return (await this.kiln('why --last')).stdout;
  }
}

const HIT = /^.*: hit from the store/;

test.each([
  ['gcc', GCC],
  ['gcc, with a space in the path', `${GCC} -g`, ['a 1', 'b 1']],
  ['gcc, with build folders elsewhere', `${GCC} -g`, undefined, (name) => `out-${name}`],
  ['gcc, with build folders of different names', `${GCC} -g`, undefined, (name) => `${name}/build-${name}`],
  ['nvcc', 'nvcc -g -c "$ROOT/k.cu"'],
  ['nvcc with line tables', `${NVCC} -lineinfo`],
  ['hipcc', `hipcc ${NO_RUNTIME}`],
  ['clang for HIP', `${hip(19)} -g`],
  ['the new offload driver', `${hip(22)} --offload-new-driver -foffload-lto`],
])('the printed prefix map gives a hit: %s', async (_, command, names, buildFolder) => {
  const p = new Checkouts(names, buildFolder);
  const cures = [...(await p.compile(command)).matchAll(/Cure: add `(.*)` here and `(.*)` there/g)];
  expect(cures).toHaveLength(1);
  const [[, here, there]] = cures;
  expect(await p.compile(command, [there, here])).toMatch(HIT);
});

test.each([
  ['-flto', `${GCC} -flto`],
  ['-fsanitize', `${GCC} -fsanitize=undefined`],
  ['-fverbose-asm', `${GCC} -fverbose-asm`],
  ['-fverbose-asm', 'nvcc -c "$ROOT/k.cu" -Xptxas -v -Xcompiler=-O1,-fverbose-asm'],
  ['a macro', `${GCC} -D__TOP__="\\"$ROOT\\"" -g3`],
  ['lto_80', 'nvcc -fatbin -rdc=true -gencode=arch=compute_80,code=lto_80 "$ROOT/k.cu"'],
  ['-fgpu-rdc', `${hip(19)} -fgpu-rdc`],
])('no prefix map is printed, and none would give a hit: %s', async (obstacle, command) => {
  const p = new Checkouts();
  const map = `${command.startsWith('nvcc') ? '-Xcompiler=' : ''}-ffile-prefix-map="$ROOT"=.`;
  const said = await p.compile(`${command} ${map}`);
  expect(said).toMatch(new RegExp(`'s path.* made in .*\\(${obstacle}.*\\n +Advice: `));
  expect(said).not.toMatch(/Cure:|prefix-map/);
});

test('the map is only advice when options may be hidden, and is not printed again once it is given', async () => {
  const p = new Checkouts();
  for (const name of p.names) p.writeIn(name, { 'build/options': '-flto' });
  expect(await p.compile(`${GCC} @options`)).toMatch(/not every option is recorded\)\n +Advice: unless .*prefix-map/);
  // A second output has no earlier compile of its own, which would make the new option the cause.
  const mapped = await p.compile(`${GCC} @options -ffile-prefix-map="$ROOT"=. -o other.o`);
  expect(mapped).toContain('(although it is mapped)');
  expect(mapped).not.toMatch(/Cure:|prefix-map/);
});

test('a build with two compilers prints the spelling of each', async () => {
  const p = new Checkouts();
  await p.compile(GCC);
  await p.compile(NVCC);
  const { causes } = await p.json('why --since 1h');
  const options = causes.flatMap(({ cure }) => cure?.split('`')[1] ?? []);
  expect(options.sort()).toEqual([
    `-Xcompiler=-ffile-prefix-map=${p.path('b')}=.`,
    `-ffile-prefix-map=${p.path('b')}=.`,
  ]);
});

test.each([
  ['nvcc -dc ../k.cu', 'k.cu', ''],
  [`${clangHip(19).join(' ')} -nogpuinc -nogpulib --offload-arch=gfx906 -c ../k.hip`, 'k.hip', '#include "hip.h"\n'],
])('an external function frees a result from its unit id: %s', async (command, file, start) => {
  const p = new Checkouts();
  const source = `${start}static __global__ void k() {}\n`;
  for (const name of p.names) {
    // Checkouts of a marked project would share the result as it is.
    fs.rmSync(p.path(`${name}/.git`), { recursive: true });
    p.writeIn(name, { [file]: source });
  }
  expect(await p.compile(command)).toMatch(/unit id.*\n +Cure: define a function with external linkage/);
  for (const name of p.names) p.writeIn(name, { [file]: `${source}void external() {}\n` });
  expect(await p.compile(command)).toMatch(HIT);
});
