import fs from 'node:fs';
import { expect, test } from 'vitest';
import { KILN, REPOSITORY } from '../support/paths.ts';
import { Workshop } from './support.ts';

function example(name) {
  const shop = new Workshop({});
  const filter = (file) => !/\/(out|generated|\.kiln-build)$/.test(file);
  fs.cpSync(`${REPOSITORY}/examples/${name}`, shop.root, { recursive: true, filter });
  return shop;
}

test('model', async () => {
  const shop = example('model');
  await shop.output('python3 generate.py');
  expect((await shop.build()).states).toEqual(['built', 'built']);
  const { stdout, stderr } = await shop.run('out/runner');
  // Without a GPU it gets as far as asking the library, which asks CUDA.
  expect(stdout + stderr).toMatch(/^8 of 8 answers are right|^cannot run the model: .*(driver|CUDA-capable)/);
});

test('profilers', async () => {
  const shop = example('profilers');
  const { status, stdout, stderr } = await shop.run(['python3', 'profile.py', KILN]);
  expect(status, stderr).toBe(0);
  expect(stdout).toContain(`block 256: built ${shop.path('out/profile-256')}`);
  expect(stderr.match(/\] compile /g)).toHaveLength(3);
});

test('helper-kernels', async () => {
  const shop = example('helper-kernels');
  const { steps } = await shop.build();
  const files = fs.readdirSync(shop.path('out'), { recursive: true }).filter((file) => file.includes('Kernels'));
  expect(files.sort()).toEqual([
    'gfx1030/Kernels.so-000-gfx1030.hsaco',
    'gfx90a/Kernels.so-000-gfx90a-xnack+.hsaco',
    'gfx90a/Kernels.so-000-gfx90a-xnack-.hsaco',
  ]);
  const { command } = steps.find(({ label }) => label === 'Kernels.cpp for gfx1030');
  await shop.output([...command.slice(0, -1), 'plain.hsaco']);
  expect(shop.read('out/gfx1030/Kernels.so-000-gfx1030.hsaco', 'hex')).toBe(shop.read('plain.hsaco', 'hex'));
});

/** A ROCm in the newer layout, made of clang 19, the system's HIP, and the newer bitcode that its set lacks. */
function assembleRocm(root) {
  const system = fs
    .readdirSync('/usr/lib')
    .map((name) => `/usr/lib/${name}/amdgcn/bitcode`)
    .find(fs.existsSync);
  const bitcode = `${root}/lib/llvm/lib/clang/19/lib/amdgcn/bitcode`;
  fs.cpSync(system, bitcode, { recursive: true });
  const filter = (file) => /(bitcode|oclc_(isa|abi)_version.*)$/.test(file);
  fs.cpSync(`${REPOSITORY}/.tools/rocm-device-libs/lib/amdgcn/bitcode`, bitcode, {
    recursive: true,
    force: false,
    filter,
  });
  for (const folder of ['bin', 'include']) fs.mkdirSync(`${root}/${folder}`);
  fs.symlinkSync('/usr/bin/clang++-19', `${root}/bin/amdclang++`);
  for (const name of ['include/hip', 'share']) fs.symlinkSync(`/usr/${name}`, `${root}/${name}`);
  return root;
}

test('hip-variants', async () => {
  const shop = example('hip-variants');
  const { states } = await shop.build([], { env: { ROCM_PATH: assembleRocm(`${shop.base}/rocm`) } });
  expect(states).toEqual(['built', 'built']);
  const rules = '--arch gfx1201,gfx1200,gfx11-generic --runpath $ORIGIN';
  expect((await shop.kiln(`check out/split-2 out/split-3 ${rules}`)).status).toBe(0);
  expect(shop.read('out/split-2', 'hex')).not.toBe(shop.read('out/split-3', 'hex'));
});
