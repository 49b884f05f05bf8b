// Kiln's C programs are built when it is installed, and run in place.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { KILN } from '../support/paths.ts';
import { Project } from '../support/project.ts';

const SOURCE = { 'a.c': 'int x = 1;\n' };
const QUIET = { status: 0, stdout: '', stderr: '' };

async function findings(p, kiln) {
  const { checks } = JSON.parse((await p.run([kiln, 'doctor', '--compiler', 'gcc', '--json'])).stdout);
  return Object.fromEntries(checks.map(({ check, ...finding }) => [check, Object.values(finding).join(' | ')]));
}

test('without the programs all work runs plainly and the doctor says why, until the install script builds them', async () => {
  const p = new Project({
    ...SOURCE,
    'kiln.toml': '[targets.t]\nkind = "static"\nsources = ["a.c"]\noutput = "t.a"\n',
  });
  const folder = `${p.base}/an install`;
  const kiln = p.installCopy(folder);
  const install = (env) => p.run([process.execPath, 'native/build.mjs'], { cwd: folder, env });
  fs.rmSync(`${folder}/dist/native`, { recursive: true });
  expect(await p.run([kiln, 'gcc', '-c', 'a.c'])).toEqual(QUIET);
  for (const command of ['run -- gcc -c a.c -o b.o', 'exec --in a.o --out c.o -- cp a.o c.o', 'build'])
    expect((await p.run([kiln, ...command.split(' ')])).status).toBe(0);
  for (const file of ['b.o', 'c.o']) expect(p.read(file, 'hex')).toBe(p.read('a.o', 'hex'));
  expect(await p.json('server status')).toEqual({ running: false });
  expect((await findings(p, kiln)).client).toMatch(/^failed .*--ignore-scripts.*npm rebuild/);

  expect(await install({ PATH: p.tmp })).toMatchObject({ status: 0, stderr: expect.stringContaining('no C compiler') });
  expect((await findings(p, kiln)).tracer).toMatch(/^failed .*no C compiler on PATH/);

  // A later compiler may warn of more.
  fs.appendFileSync(`${folder}/native/report.c`, '#warning something new\n');
  expect(await install()).toEqual(QUIET);
  for (const _ of [1, 2]) expect(await p.run([kiln, 'gcc', '-c', 'a.c'])).toEqual(QUIET);
  expect(await p.json('stats')).toMatchObject({ misses: 1, hits: 1 });
  expect(fs.readdirSync(p.store)).not.toContain('native');
});

test('the doctor reports a tracer that the system refuses, and a client that does not run', async () => {
  const p = new Project(SOURCE);
  const kiln = p.installCopy();
  p.write({
    '../installed/dist/native/trace': '#!/bin/sh\necho "ptrace: Operation not permitted" >&2\nexit 125\n',
    '../installed/dist/native/client': '',
  });
  expect(await p.run([kiln, 'gcc', '-c', 'a.c'])).toEqual(QUIET);
  expect(p.read('a.o')).toContain('ELF');
  expect(await findings(p, kiln)).toMatchObject({
    tracer: expect.stringMatching(/^failed .*Operation not permitted.*allow ptrace/),
    client: expect.stringMatching(/^failed .*client does not run/),
  });
});

test('the command finds its programs through any link, and by its bare name', async () => {
  const p = new Project({ ...SOURCE, 'links/.keep': '' });
  for (const name of ['kiln', 'gcc']) fs.symlinkSync(KILN, p.path(`links/${name}`));
  for (const command of ['links/gcc', 'links/kiln gcc', 'ln -s links/kiln && sh kiln gcc'])
    expect(await p.run(['sh', '-c', `${command} -c a.c`])).toEqual(QUIET);
  expect(await p.json('stats')).toMatchObject({ misses: 1, hits: 2 });
});

test('the catcher exports only what it interposes', async () => {
  const p = new Project();
  const { stdout } = await p.run(['nm', '-D', '--defined-only', '-j', KILN.replace(/kiln$/, 'native/catch')]);
  const interposed = /^(exec(l[ep]?|v(e|pe?)?)|posix_spawnp?|dl_iterate_phdr)$/;
  expect(stdout).toContain('execve');
  expect(stdout.split('\n').filter((name) => name && !interposed.test(name))).toEqual([]);
});
