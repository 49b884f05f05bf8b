import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { Roots } from '../../src/base/roots.ts';
import { contentId } from '../../src/inputs/content-id.ts';
import { Launcher } from '../support/launcher.ts';

const names = ({ toolchains }) => toolchains[0].parts.map((part) => path.basename(part.path));

test('the parts are the programs really run, and the bitcode', async () => {
  const p = new Launcher();
  expect(names(await p.json('toolchain nvcc'))).toEqual(
    expect.arrayContaining(['nvcc', 'cicc', 'ptxas', 'cudafe++', 'cc1plus', 'libdevice.10.bc']),
  );
  expect(names(await p.json('toolchain hipcc'))).toEqual(
    expect.arrayContaining(['hipcc', 'clang', 'lld', 'clang-offload-bundler', 'ocml.bc']),
  );
  expect(await p.kiln('toolchain ls')).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('cannot identify ls'),
  });
});

test('one toolchain under two paths has one fingerprint and shares results', async () => {
  const p = new Launcher({ 'a.c': '#include <kit.h>\nint x = V;\n' });
  const kits = [`${p.base}/kit`, `${p.base}/another/kit`];
  for (const kit of kits) {
    p.write({
      [`${kit}/bin/gcc`]: `#!/bin/sh\nexec /usr/bin/gcc -I${kit}/include "$@"\n`,
      [`${kit}/include/kit.h`]: '#define V 1\n',
    });
  }
  const fingerprint = async (kit) => (await p.json(`toolchain ${kit}/bin/gcc`)).toolchains[0].fingerprint;
  expect(await fingerprint(kits[0])).toBe(await fingerprint(kits[1]));
  const how = async (kit) => (await p.same(`${kit}/bin/gcc -MD -c a.c`)).how;
  expect([await how(kits[0]), await how(kits[1])]).toEqual(['miss', 'hit']);
  p.edit(`${kits[1]}/bin/gcc`, 'gcc -I', 'gcc -O2 -I');
  expect(await fingerprint(kits[0])).not.toBe(await fingerprint(kits[1]));
});

test('a binary that embeds its folder is identified without it', () => {
  const p = new Launcher();
  const id = (folder, content) => {
    const file = p.path(`${folder}/bin/clang`);
    p.write({ [file]: content(p.path(folder)) });
    return contentId(file, fs.statSync(file).size, new Roots({ T: p.path(folder) }));
  };
  const padded = (code) => (root) => `\x7fELF\0${`${root}/lib:${root}/lib64`.padEnd(400, '\0')}${code}`;
  expect(id('a', padded('x'))).toBe(id('longer', padded('x')));
  expect(id('a', padded('x'))).not.toBe(id('longer', padded('y')));
  const rocm = (code) => padded(`(llvm-project roc-6.4.3 25224 ${'1'.repeat(40)})\0${code}`);
  expect(id('a', rocm('x'))).toBe(id('longer', rocm('x')));
  expect(id('a', rocm('x')), 'a patched build with the same version line').not.toBe(id('a', rocm('y')));
});
