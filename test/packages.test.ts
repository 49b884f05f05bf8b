// The wheel and the tarball work away from the checkout, with no Node and no C compiler for Kiln's own programs.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { PACKAGING } from '../scripts/tools.mjs';
import { nvccOf } from './support/compilers.mjs';
import { buildId, REPOSITORY } from './support/paths.ts';
import { Project } from './support/project.ts';

const packages = fs.mkdtempSync(`${os.tmpdir()}/kiln-packages-`);
const packed = (ending) => `${packages}/${fs.readdirSync(packages).find((name) => name.endsWith(ending))}`;
beforeAll(
  () => execFileSync(process.execPath, ['scripts/package.mjs', packages], { cwd: REPOSITORY }).length && undefined,
);
afterAll(() => fs.rmSync(packages, { recursive: true }));

/** A project whose PATH has what nvcc needs, and no Node. */
function withoutNode(files) {
  const p = new Project(files);
  fs.mkdirSync(`${p.base}/bin`);
  for (const name of ['gcc', 'g++', 'as', 'ld', 'tar', 'gzip', 'sh', 'rm'])
    fs.symlinkSync(`/usr/bin/${name}`, `${p.base}/bin/${name}`);
  const must = async (command, options = {}) => {
    const result = await p.run(command, {
      ...options,
      env: { PATH: `${p.base}/bin:${path.dirname(nvccOf('13.2'))}`, ...options.env },
    });
    expect(result.status, result.stdout + result.stderr).toBe(0);
    return result;
  };
  return [p, must];
}

const EXTENSION = {
  'k.cu': '__global__ void k(int *o) { *o = 1; }\nextern "C" int answer() { return 42; }\n',
  'setup.py': `import os, shutil, subprocess
from setuptools import setup
from setuptools.command.build_py import build_py

class WithKernels(build_py):
    def run(self):
        home = os.environ.get("CUDA_HOME") or os.path.dirname(os.path.dirname(shutil.which("nvcc")))
        os.makedirs(self.build_lib, exist_ok=True)
        output = os.path.abspath(f"{self.build_lib}/kernels.o")
        subprocess.run([f"{home}/bin/nvcc", f"-I{home}/include", "-c", os.path.abspath("k.cu"), "-o", output], check=True)

setup(name="kernels", version="1", py_modules=["setup"], cmdclass={"build_py": WithKernels})
`,
};

test('from the wheel, pip install hits in another folder, and a Step is restored', async () => {
  const inFolder = (folder) => Object.entries(EXTENSION).map(([name, text]) => [`${folder}/${name}`, text]);
  const [p, must] = withoutNode(Object.fromEntries([...inFolder('one'), ...inFolder('two')]));
  const venv = `${p.base}/an environment`;
  const pip = [`${venv}/bin/python`, '-m', 'pip', 'install', '-q', '--no-index', '--no-build-isolation'];
  expect(packed('.whl')).toMatch(/-py3-none-manylinux_2_(1\d|2[0-8])_/);
  await must(['/usr/bin/python3', '-m', 'venv', '--system-site-packages', '--without-pip', venv]);
  await must([...pip, packed('.whl')]);
  const install = async (cwd) => (await must([`${venv}/bin/kiln`, 'run', '--', ...pip, '.'], { cwd })).stderr;
  expect(await install('one')).toMatch(/kiln: 1 miss; /);
  expect(await install('two')).toMatch(/kiln: 1 hit; /);

  const step = `import kernelkiln
step = kernelkiln.Step(inputs="k.cu", outputs="made")
print(step.restore() is not None or open("made", "w").close() or step.store() and "stored")`;
  expect((await must([`${venv}/bin/python`, '-c', step], { cwd: 'one' })).stdout).toBe('stored\n');
  expect((await must([`${venv}/bin/python`, '-c', step], { cwd: 'two' })).stdout).toBe('True\n');
});

test('the tarball can be moved, has every library, and is upgraded while its server runs', async () => {
  const [p, must] = withoutNode({ 'a.c': 'int a;\n' });
  const folder = `${p.base}/a folder`;
  const kiln = `${folder}/bin/kiln`;
  const unpack = async () => {
    fs.rmSync(folder, { recursive: true, force: true });
    await must(['tar', '-xf', packed('.tar.gz'), '--strip-components=1', `--one-top-level=${folder}`]);
  };
  const json = async (...args) => JSON.parse((await must([kiln, ...args, '--json'])).stdout);
  await unpack();
  // Another build id stands for another release.
  const id = buildId();
  const ofRelease = [
    'dist/kiln',
    ...fs.readdirSync(`${folder}/dist`).flatMap((name) => (name.endsWith('.js') ? `dist/${name}` : [])),
  ];
  for (const file of ofRelease.map((name) => `${folder}/${name}`))
    fs.writeFileSync(file, fs.readFileSync(file, 'latin1').replaceAll(id, 'a'.repeat(id.length)), 'latin1');
  fs.rmSync(`${folder}/native`, { recursive: true });
  await must([kiln, 'gcc', '-c', 'a.c']);
  const old = await json('server', 'status');
  await unpack();
  await must([kiln, 'gcc', '-c', 'a.c']);
  expect((await json('server', 'status')).pid).not.toBe(old.pid);
  expect(await json('stats')).toMatchObject({ misses: 1, hits: 1 });

  const { dependencies } = JSON.parse(fs.readFileSync(`${folder}/package.json`, 'utf8'));
  const loadAll = `for (const name of ${JSON.stringify([...Object.keys(dependencies), './dist/libsql.cjs'])}) await import(name);`;
  await must([`${folder}/runtime/node`, '--input-type=module', '-e', loadAll], { cwd: folder });
});

test('their Node is the pinned one, and takes only glibc from the machine', async () => {
  const [p, must] = withoutNode();
  await must(['tar', '-xf', packed('.tar.gz'), '--strip-components=1']);
  const runtime = p.path('runtime');
  const script = 'JSON.stringify([process.versions.node, process.report.getReport().sharedObjects])';
  const [version, loaded] = JSON.parse((await must([`${runtime}/node`, '-p', script])).stdout);
  expect([`nodejs=${version}`]).toEqual(PACKAGING.conda.node);
  const isOwnOrGlibc = (file) =>
    file.startsWith(runtime) || /(^|\/)(lib(c|m|dl|rt|pthread)\.|ld-|linux-vdso)/.test(file);
  expect(loaded.filter((file) => !isOwnOrGlibc(file))).toEqual([]);

  const openssl = p.read('runtime/lib/libcrypto.so.3', 'latin1');
  expect(/OPENSSLDIR: "(.*?)"/.exec(openssl)[1]).toBe('/etc/ssl');
  for (const name of ['Node.js', 'openssl', 'libstdcxx']) expect(p.read('runtime/LICENSE-node')).toContain(name);
});
