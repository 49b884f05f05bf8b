// A CUDA toolkit that is not on Kiln's list earns the cut-off and parking by a comparison on built-in samples.
import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { readStatistics } from '../../src/server/statistics.ts';
import { Store } from '../../src/store/store.ts';
import { Launcher, until } from '../support/launcher.ts';

const KERNEL = '__global__ void k(float *p) { *p = 1; }\nint f() { return 1; }\n';

/** The installed toolkit, with a plan that names another version. `cicc` is a script to put before the real one. */
async function renumbered(p, cicc) {
  const plan = (await p.run('nvcc --dryrun -c k.cu')).stderr;
  const [here, realCicc] = ['_HERE_', 'CICC_PATH'].map((name) => new RegExp(`^#\\$ ${name}=(.*)`, 'm').exec(plan)[1]);
  const copy = `${p.base}/cuda`;
  fs.mkdirSync(`${copy}/bin`, { recursive: true });
  for (const [from, to] of [
    [path.dirname(here), copy],
    [here, `${copy}/bin`],
  ]) {
    for (const name of fs.readdirSync(from).filter((one) => !/^(bin|nvcc|nvcc\.profile)$/.test(one)))
      fs.symlinkSync(`${from}/${name}`, `${to}/${name}`);
  }
  fs.copyFileSync(`${here}/nvcc`, `${copy}/bin/nvcc`);
  const profile = [
    fs.readFileSync(`${here}/nvcc.profile`, 'utf8'),
    'INCLUDES += -D__CUDACC_VER_MINOR__=99 -U__CUDACC_VER_MINOR__ $(_SPACE_)',
    cicc ? `CICC_PATH = ${copy}/script` : '',
  ];
  p.write({ [`${copy}/bin/nvcc.profile`]: `${profile.join('\n')}\n` });
  if (cicc) p.write({ [`${copy}/script/cicc`]: `#!/bin/sh\n${realCicc}/cicc "$@" || exit\n${cicc}\n` });
  return `${copy}/bin/nvcc`;
}

/** Compiles, and gives the steps that ran and the reasons why optimisations were off. */
async function compile(p, command, options) {
  expect((await p.kiln(command, options)).stderr).toBe('');
  const { steps, calls } = await p.json('why --last');
  const off = Object.fromEntries(calls[0].optimisationsOff.map(({ optimisation, reason }) => [optimisation, reason]));
  return { off, ran: steps.filter(({ where }) => where === 'local').map(({ name }) => name.split(' ')[0]) };
}

const eventsOf = async (p) => (await readStatistics(new Store(p.store), false, { env: p.env, cwd: p.root })).events;
const compared = (p, count) =>
  until(async () => {
    expect(fs.existsSync(`${p.store}/bypass.log`)).toBe(false);
    return (await eventsOf(p))['front ends compared'] === count;
  });

const PENDING = expect.stringMatching(/^CUDA \d+\.99 is new to Kiln, and has yet to be compared/);

test('a toolkit that is left off the list is split and parked once it has passed, with those options alone', async () => {
  const p = new Launcher({ 'k.cu': KERNEL });
  const nvcc = await renumbered(p);
  const command = `${nvcc} -c k.cu`;
  const first = await compile(p, command);
  expect(first.off).toMatchObject({ 'cut-off': PENDING, 'parked front ends': PENDING });
  expect(first.ran).not.toContain('nvvm');
  await compared(p, 2);

  // The verdict is the store's, and serves another source after the server has stopped.
  await p.kiln('server stop');
  p.write({ 'other.cu': KERNEL });
  const second = await compile(p, `${nvcc} -c other.cu`);
  expect([second.off['cut-off'], second.off['parked front ends']]).toEqual([undefined, undefined]);
  expect(second.ran).toContain('nvvm');
  p.edit('other.cu', 'return 1', 'return 2');
  expect((await compile(p, `${nvcc} -c other.cu`, { env: { KILN_VERIFY: '1' } })).ran).not.toContain('nvvm');
  expect(await eventsOf(p)).toMatchObject({ 'front ends compared': 2 });

  // Another store gets no verdict from an export, and another option gets none from this store.
  await p.kiln(['cache', 'export', `${p.base}/export`], { env: { KILN_SHARE_SOURCE: '1' } });
  expect((await compile(p, `${nvcc} -ftz=true -c other.cu`)).off).toMatchObject({ 'cut-off': PENDING });
  await p.kiln('server stop');
  fs.rmSync(p.store, { recursive: true });
  p.startQuickly();
  expect((await p.kiln(['cache', 'import', `${p.base}/export`])).status).toBe(0);
  p.edit('other.cu', 'return 2', 'return 3');
  expect((await compile(p, `${nvcc} -c other.cu`)).off).toMatchObject({ 'cut-off': PENDING });
});

/** How a compile is served after the comparison, once its source has another time. */
async function afterTouch(p, command, comparisons) {
  expect((await compile(p, command)).off.relocation).toEqual(PENDING);
  await compared(p, comparisons);
  p.edit('k.cu', '= 1', '= 2');
  const { off } = await compile(p, command);
  fs.utimesSync(p.path('k.cu'), 1e9, 1e9);
  return [(await p.served(command)).how, off.relocation, off['parked front ends']];
}

test("a new toolkit's line tables get new times once they have passed", async () => {
  const p = new Launcher({ 'k.cu': KERNEL });
  expect(await afterTouch(p, `${await renumbered(p)} -lineinfo -cubin k.cu`, 1)).toEqual(['hit', undefined, undefined]);
  expect((await p.run('readelf --debug-dump=rawline k.cubin')).stdout).toContain('\t1000000000\t');
});

test('a toolkit that writes a time into its PTX keeps the times in its keys', async () => {
  const p = new Launcher({ 'k.cu': KERNEL });
  const stamps = `for ptx; do :; done\nsource=$(grep -am1 '\\.file.*\\.cu"' "$ptx" | cut -d'"' -f2)
[ "$1" = -lgenfe ] || [ ! -f "$source" ] || stat -c '// %Y' "$source" >>"$ptx"`;
  const [how, reason] = await afterTouch(p, `${await renumbered(p, stamps)} -lineinfo -ptx k.cu`, 1);
  expect([how === 'hit', reason]).toEqual([false, expect.stringContaining('writes line tables of another form')]);
  expect(p.read('k.ptx')).toContain('// 1000000000');
});

/** Changes what the back end writes, if the condition holds. */
const spoils = (condition) =>
  `for ptx; do :; done\nif [ "$1" = -libnvvm ] && ${condition}; then echo '// spoilt' >>"$ptx"; fi`;

test('a toolkit whose halves differ on the sample is never split', async () => {
  const p = new Launcher({ 'k.cu': KERNEL });
  const command = `${await renumbered(p, spoils('true'))} -ptx k.cu`;
  await compile(p, command);
  await compared(p, 1);
  p.edit('k.cu', '= 1', '= 2');
  const { off, ran } = await compile(p, command);
  expect(off).toMatchObject({
    'cut-off': expect.stringContaining('gave another result in halves'),
    'parked front ends': expect.stringContaining('cannot be forked'),
  });
  expect([ran.includes('nvvm'), p.read('k.ptx').includes('spoilt')]).toEqual([false, false]);
});

test('a difference under KILN_VERIFY revokes the verdict, and with it the results that rest on it', async () => {
  const p = new Launcher({
    'k.cu': KERNEL,
    'a.cu': '__global__ void odd() {}\n',
    'b.cu': '__global__ void odder() {}\n',
  });
  const nvcc = `${await renumbered(p, spoils('grep -q odd "$ptx"'))} -ptx`;
  await compile(p, `${nvcc} k.cu`);
  await compared(p, 1);
  for (const name of ['a', 'b']) await compile(p, `${nvcc} ${name}.cu`);
  expect(p.read('b.ptx')).toContain('spoilt');
  expect(await p.kiln(`${nvcc} a.cu`, { env: { KILN_VERIFY: '1' } })).toMatchObject({ status: 1 });
  const { off } = await compile(p, `${nvcc} b.cu`);
  expect(off['cut-off']).toMatch(/^KILN_VERIFY has found a difference/);
  expect(p.read('b.ptx')).not.toContain('spoilt');
  expect((await p.served(`${nvcc} b.cu`)).how).toBe('hit');
});
