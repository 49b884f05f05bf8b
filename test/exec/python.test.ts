// The Python module, which calls the `kiln` beside it.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { Launcher } from '../support/launcher.ts';
import { REPOSITORY } from '../support/paths.ts';

async function python(p, lines, env = {}) {
  const program = `import os, kernelkiln\nfrom pathlib import Path\n${lines}`;
  const module = { PYTHONPATH: `${REPOSITORY}/python`, PYTHONDONTWRITEBYTECODE: '1' };
  return p.run(['python3', '-c', program], { env: { ...module, ...env } });
}

const STEP = (during = '') => `
step = kernelkiln.Step(inputs=[Path("in.txt")], outputs="out/*.txt", variables=["MODE"])
files = step.restore()
if files is None:
    os.makedirs("out", exist_ok=True)
    Path("out/é.txt").write_text(Path("in.txt").read_text() + os.environ.get("hidden".upper(), ""))
    ${during}
print(files and [os.path.relpath(file) for file in files], step.store())
`;

test('a Step is restored, and is stored only if its inputs held still', async () => {
  const p = new Launcher({ 'in.txt': 'a' });
  const rewritten = await python(p, STEP('Path("in.txt").write_text("a")'));
  expect([rewritten.stdout, rewritten.stderr]).toEqual(['None False\n', expect.stringContaining('an input changed')]);
  expect((await python(p, STEP())).stdout).toBe('None True\n');
  fs.rmSync(p.path('out'), { recursive: true });
  expect([(await python(p, STEP())).stdout, p.read('out/é.txt')]).toEqual(["['out/é.txt'] False\n", 'a']);
  expect((await python(p, STEP(), { MODE: 'other' })).stdout).toBe('None True\n');
  const verified = await python(p, STEP(), { KILN_VERIFY: '1', HIDDEN: 'x' });
  expect([verified.status, verified.stderr]).toEqual([1, expect.stringContaining('is not what the command makes')]);
});

test("a Step counts its program's code, and what its work reads, runs and names", async () => {
  const make = `import os, subprocess, kernelkiln, early
step = kernelkiln.Step(outputs="o")
if step.restore() is None:
    import late
    text = subprocess.check_output(["cat", "data"], text=True)
    with open("o", "w") as out:
        print(1, early.N, late.N, text, os.environ.get("TILE"), file=out)
    print(step.store())
`;
  const files = { 'make.py': make, 'early.py': 'N = 1', 'late.py': 'N = 1', data: '1' };
  const p = new Launcher(files);
  p.write(Object.fromEntries(Object.entries(files).map(([name, text]) => [`../two/${name}`, text])));
  const made = async (edit = {}, env = {}, cwd = '.') => {
    p.write(edit);
    const { stdout, stderr } = await p.run('python3 make.py', { cwd, env: { PYTHONPATH: `${p.base}/python`, ...env } });
    return stdout + stderr + p.read(`${cwd}/o`);
  };
  fs.symlinkSync(`${REPOSITORY}/python`, `${p.base}/python`);
  p.env.PYTHONDONTWRITEBYTECODE = '1';
  expect(await made()).toBe('True\n1 1 1 1 None\n');
  expect(await made({}, {}, '../two')).toBe('1 1 1 1 None\n');
  expect(await made({ 'early.py': 'N = 2' })).toBe('True\n1 2 1 1 None\n');
  expect(await made({ 'late.py': 'N = 2' })).toBe('True\n1 2 2 1 None\n');
  expect(await made({ data: '2' })).toBe('True\n1 2 2 2 None\n');
  expect(await made({}, { TILE: '2' })).toBe('True\n1 2 2 2 2\n');
  expect(await made({ 'make.py': make.replace('(1,', '(2,') })).toBe('True\n2 2 2 2 None\n');
});

test('without a working Kiln the work just runs, and bad options are an InputError', async () => {
  const p = new Launcher({ 'in.txt': 'a', 'bin/node': '#!/bin/sh\nexit 1\n' });
  const broken = await python(p, STEP(), { PATH: `${p.path('bin')}:${p.env.PATH}` });
  expect([broken.status, broken.stdout, p.read('out/é.txt')]).toEqual([0, 'None False\n', 'a']);
  const misspelt = await python(p, 'kernelkiln.Step(inputs="absent", outputs="out").restore()');
  expect(misspelt.stderr).toMatch(/InputError: --in absent matches no file/);
});

test('build, inspect and check give the JSON of their commands', async () => {
  const p = new Launcher({ 'a.c': 'int a;\n' });
  const { stdout, stderr } = await python(
    p,
    `target = {"kind": "shared", "sources": [Path("a.c")], "output": "-{NAME}.so", "runpath": ""}
built = kernelkiln.build({"vars": {"NAME": "a"}, "targets": {"a": target}}, vars={"NAME": "b"}, jobs=1)
print(built["ok"], kernelkiln.inspect("-b.so")["files"][0]["type"])
print([kernelkiln.check(["-b.so"], runpath=path, max_size="1MB")["ok"] for path in ("", "$ORIGIN")])`,
  );
  expect(stdout, stderr).toBe('True shared-library\n[True, False]\n');
});
