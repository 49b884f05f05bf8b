// The names of a database for a GPU whose sramecc state is given.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { MiopenProject } from './support.ts';

const LIST = { list: 'nop.s,-Wa,-defsym,COUNT=1\n' };

test.each([
  ['gfx942:sramecc+', '3.3', ['gfx942_60.ukdb']],
  ['gfx942:sramecc+:xnack+', '3.6', ['gfx942_xnack_60.ukdb', 'gfx942_sramecc_xnack_60.ukdb']],
  ['gfx906:sramecc+', '3.6', ['gfx906_60.ukdb']],
  ['gfx906:sramecc-', '3.5', ['gfx906_60.ukdb', 'gfx906_nosramecc_60.ukdb']],
  ['gfx908:sramecc-', '3.6', ['gfx908_nosramecc_60.ukdb', 'gfx908_60.ukdb']],
])('%s under MIOpen %s is found as %j', async (arch, version, names) => {
  const p = new MiopenProject(LIST);
  for (const counts of [{ stored: 1 }, { kept: 1 }]) {
    const { stdout } = await p.build(`--arch ${arch} --cus 60 --miopen-version ${version} --db db/ --json`);
    expect(JSON.parse(stdout).databases).toMatchObject([{ file: p.path(`db/${names[0]}`), ...counts }]);
  }
  expect(fs.readdirSync(p.path('db')).filter((name) => name.endsWith('kdb'))).toEqual(names.toSorted());
  for (const name of names) expect(await p.rows(`db/${name}`)).toHaveLength(1);
});

test('a database that MIOpen has named with sramecc is the one filled', async () => {
  const p = new MiopenProject({ ...LIST, 'db/gfx942_sramecc130.ukdb': '' });
  await p.build('--arch gfx942:sramecc+ --cus 304 --miopen-version 3.5 --db db/');
  expect(await p.rows('db/gfx942_sramecc130.ukdb')).toHaveLength(1);
  expect(fs.readlinkSync(p.path('db/gfx942130.ukdb'))).toBe('gfx942_sramecc130.ukdb');
});
