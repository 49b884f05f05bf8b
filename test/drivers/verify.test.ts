// KILN_VERIFY on partial hits and on a sample, and settings that turn an optimisation off.
import { expect, test } from 'vitest';
import { SETTINGS } from '../../src/base/settings.ts';
import { isSampled } from '../../src/engine/verification.ts';
import { clangHip, TINY_HIP } from '../support/compilers.mjs';
import { Launcher } from '../support/launcher.ts';
import { KILN } from '../support/paths.ts';

test('a partial hit that is not what the plain compiler makes fails, and is not stored', async () => {
  // No trace shows that this assembler reads its umask.
  const p = new Launcher({ 'tools/as': '#!/bin/sh\nexec /usr/bin/as --defsym N=$(umask) "$@"\n', 'a.c': 'int n;\n' });
  const compile = (umask, KILN_VERIFY) =>
    p.run(['sh', '-c', `umask ${umask}; exec "$0" gcc -Btools -c a.c`, KILN], { env: { KILN_VERIFY } });
  await compile(22, '1');
  p.write({ 'a.c': `// One.\n${p.read('a.c')}` });
  expect(await compile(22, '1')).toMatchObject({ status: 0, stderr: '' });
  p.edit('a.c', 'One', 'Two');
  for (const _ of [1, 2])
    expect(await compile(11, '1')).toMatchObject({ status: 1, stderr: expect.stringContaining('a.o (symbols)') });
  expect(await p.json('stats')).toMatchObject({
    hits: 0,
    partialHits: 1,
    events: { 'hits that failed verification': 2 },
  });
});

test('a fraction checks about that share of the calls', () => {
  const parse = (text) => SETTINGS.verify.kind.parse(text, String);
  expect(['1', 'off', '0.25', '.5', '1.0', '2', '1.5', '-0.1'].map(parse)).toEqual([
    1,
    0,
    0.25,
    0.5,
    1,
    undefined,
    undefined,
    undefined,
  ]);
  const sampled = (verify) =>
    Array.from({ length: 4000 }, (_, pid) => pid).filter((pid) =>
      isSampled({ settings: { verify }, request: { pid } }, 'key'),
    ).length;
  expect([sampled(0), sampled(1)]).toEqual([0, 4000]);
  expect(Math.abs(sampled(0.25) - 1000)).toBeLessThan(200);
});

test('steps that were stored with an optimisation are not used without it', async () => {
  const p = new Launcher({ 'k.hip': `${TINY_HIP.replace('#pragma once', '')}__global__ void k(int *p) { *p = 1; }\n` });
  const command = [...clangHip(19), '-nogpuinc', '--offload-arch=gfx906', '-c', 'k.hip'];
  await p.served(command);
  for (const env of [{ KILN_PARK: '0' }, { KILN_OMIT_UNUSED: '0' }, { KILN_CUT_OFF: '0' }])
    expect(await p.served(command, { env })).toMatchObject({ status: 0, stats: { steps: { reused: 0 } } });
});

test("the random names of gcc's LTO sections are no difference", async () => {
  const p = new Launcher({ 'a.c': 'int n;\n' });
  await p.served('gcc -flto -c a.c');
  expect(await p.served('gcc -flto -c a.c', { env: { KILN_VERIFY: '1' } })).toMatchObject({ how: 'hit', status: 0 });
});
