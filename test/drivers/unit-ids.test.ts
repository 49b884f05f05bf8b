// Two builds of a source must link with each other, as the plain compiler's do.
import { expect, test } from 'vitest';
import { clangHip, TINY_HIP } from '../support/compilers.mjs';
import { Launcher } from '../support/launcher.ts';

const SOURCE = `#include "config.h"
template <class T> __global__ void k(T *p) { *p += 1; }
template <class T> void run(T *p) { k<<<1, 1>>>(p); }
template void run(real *);
`;
const SUCCEEDS = { status: 0, stderr: '' };

test('nvcc: one command, run again after config.h has changed', async () => {
  const p = new Launcher({ 'k.cu': SOURCE });
  for (const type of ['float', 'double']) {
    p.write({ 'config.h': `typedef ${type} real;\n` });
    expect(await p.kiln('nvcc -dc k.cu')).toMatchObject(SUCCEEDS);
    await p.run(`mv k.o ${type}.o`);
  }
  expect(await p.run('nvcc -dlink float.o double.o -o both.o')).toMatchObject(SUCCEEDS);
  p.edit('k.cu', '#include', '// A comment.\n#include');
  const served = await p.served('nvcc -dc k.cu', { env: { KILN_VERIFY: '1' } });
  expect(served).toMatchObject({ ...SUCCEEDS, how: 'partial', ran: 0, stats: { events: {} } });
});

test("HIP with -fgpu-rdc: the id follows what a source declares, and not its functions' bodies", async () => {
  const p = new Launcher({ 'tiny.h': TINY_HIP });
  const idOf = async (space, value) => {
    p.write({ 'k.hip': `namespace ${space} { __global__ void k(int *p) { *p = ${value}; } }\n` });
    await p.kiln([
      ...clangHip(19),
      '-nogpuinc',
      '-include',
      'tiny.h',
      '--offload-arch=gfx906',
      '-fgpu-rdc',
      '-c',
      'k.hip',
    ]);
    return /__hip_cuid_\w+/.exec((await p.run('nm k.o')).stdout)[0];
  };
  const first = await idOf('v1', 1);
  expect([(await idOf('v1', 2)) === first, (await idOf('v2', 1)) === first]).toEqual([true, false]);
});

const OVERLOAD = '#include "config.h"\n__global__ void k(real *p) { *p += 1; }\n';

test.each([
  [[], SOURCE],
  [['-fgpu-rdc'], SOURCE],
  [[], OVERLOAD],
  [['-fgpu-rdc'], OVERLOAD],
  [['-cuid=HERE'], SOURCE],
])('HIP %j: two clones, and two build folders of one (%#)', async (options, source) => {
  const p = new Launcher();
  const builds = { 'a/build': 'float', 'b/build': 'double', 'a/other': source === SOURCE ? 'float' : 'int' };
  const compile = (cwd, env) =>
    p.served(
      [
        ...clangHip(19),
        '-nogpuinc',
        '-include',
        '../tiny.h',
        '--offload-arch=gfx906',
        ...options.map((option) => option.replace('HERE', p.path(cwd))),
        `-I${p.path(cwd)}`,
        '-c',
        '../k.hip',
      ],
      { cwd, env },
    );
  for (const [cwd, type] of Object.entries(builds)) {
    p.write({
      [`${cwd}/../.git/config`]: '[remote "origin"]\n url = https://example.invalid/solver.git\n',
      [`${cwd}/../k.hip`]: source,
      [`${cwd}/../tiny.h`]: TINY_HIP,
      [`${cwd}/build.ninja`]: '',
      [`${cwd}/config.h`]: `typedef ${type} real;\n`,
    });
    expect(await compile(cwd)).toMatchObject(SUCCEEDS);
  }
  expect(await p.run(['ld', '-r', ...Object.keys(builds).map((cwd) => `${cwd}/k.o`), '-o', 'all.o'])).toMatchObject(
    SUCCEEDS,
  );
  const verified = await compile('b/build', { KILN_VERIFY: '1' });
  expect(verified).toMatchObject({ ...SUCCEEDS, how: 'hit' });
  expect(verified.stats.events).not.toHaveProperty('hits that could not be verified');
});

test.each([
  ['a configuration file', '-cuid=mine', {}],
  ['a file that one includes by its bare name', '--config=pin.cfg', {}],
  ['CCC_OVERRIDE_OPTIONS', '', { CCC_OVERRIDE_OPTIONS: '#+-cuid=mine' }],
])('HIP: an id that is pinned in %s is kept', async (_, configured, env) => {
  const p = new Launcher({
    'k.hip': `${TINY_HIP}\n__global__ void k(int *p) { *p = 1; }\n`,
    'a.cfg': configured,
    'etc/pin.cfg': '-cuid=mine',
  });
  const options = '-nogpuinc --offload-arch=gfx906 --config-user-dir=etc --config=./a.cfg -c k.hip';
  await p.twice([...clangHip(19), ...options.split(' ')], { env });
});
