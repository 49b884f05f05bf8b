import fs from 'node:fs';
import path from 'node:path';
import { expect, test, vi } from 'vitest';
import { KILN, REPOSITORY } from '../support/paths.ts';
import { Counted } from './counted.ts';

const GENERATOR = `#!/bin/sh
mkdir -p out/gfx906 out/empty
cat src/*.txt > 'out/gfx906/ядро 1.hsaco'
echo '#!/bin/sh' > out/run; chmod 751 out/run; chmod 700 out/empty
ln -sf gfx906 out/latest
echo listed > index
echo "made in $PWD"; echo careful >&2
`;

test('another checkout gets the layout, modes and messages, and a hit rewrites what the command wrote', async () => {
  const files = { 'src/a.txt': 'a', 'src/b.txt': 'b', gen: GENERATOR };
  const project = new Counted(files);
  project.write(Object.fromEntries(Object.entries(files).map(([name, text]) => [`../other one/${name}`, text])));
  const flags = '--in src/*.txt gen --out out/ ./index';
  expect(await project.start(flags, './gen')).toEqual({
    status: 0,
    stdout: `made in ${project.root}\n`,
    stderr: 'careful\n',
  });
  const cwd = project.path('../other one');
  expect(await project.start(flags, './gen', { cwd })).toEqual({
    status: 0,
    stdout: `made in ${cwd}\n`,
    stderr: 'careful\n',
  });
  const made = await project.listing();
  expect(made).toContain('./out/run f 751');
  expect(await project.listing(cwd)).toBe(made);

  project.write({ index: 'edited' });
  project.remove('out/run', 'out/empty');
  await project.start(flags, './gen');
  expect(await project.listing()).toBe(made);
  fs.utimesSync(project.path('out/run'), 0, 0);
  await project.start(flags, './gen');
  expect(fs.statSync(project.path('out/run')).mtimeMs).toBeGreaterThan(fs.statSync(project.path('gen')).mtimeMs);
  expect(project.runs).toBe(1);
  expect(await project.json('stats')).toMatchObject({ hits: 3, misses: 1 });
});

test('each part of the key counts, and nothing else does', async () => {
  const project = new Counted({ 'src/a': '1', 'src/skip.log': '', 'bin/tool': '#!/bin/sh\n', '../linked/h': '1' });
  fs.symlinkSync('../../linked', project.path('src/linked'));
  fs.symlinkSync('.', project.path('src/loop'));
  const ran = (more = '', env = {}) =>
    project.ran(`--in src/** !**/*.log --out o --env NAMED --tool bin/tool${more}`, 'echo > o', { env });
  expect(await ran()).toBe(true);
  project.write({ 'src/skip.log': 'more', 'src/a': '1' });
  expect(await ran('', { OTHER: '1' })).toBe(false);
  expect(await ran('', { NAMED: '' })).toBe(true);
  expect(await ran(' --key v2')).toBe(true);
  for (const edit of [{ 'src/a': '2' }, { 'src/.new': '' }, { '../linked/h': '2' }, { 'bin/tool': '#!/bin/sh\n#' }]) {
    project.write(edit);
    expect(await ran(), Object.keys(edit)[0]).toBe(true);
  }
  fs.renameSync(project.path('src/a'), project.path('src/b'));
  expect(await ran()).toBe(true);
});

test('the working folder counts only when it reaches an output', async () => {
  const project = new Counted({ 'a/in': '', 'b/in': '' });
  const ran = (cwd, script) => project.ran(`--in ${project.path(cwd)}/in --out o`, script, { cwd });
  expect([await ran('a', `cp ${project.root}/a/in o`), await ran('b', `cp ${project.root}/b/in o`)]).toEqual([
    true,
    false,
  ]);
  expect([await ran('a', 'pwd > o'), await ran('b', 'pwd > o'), await ran('a', 'pwd > o')]).toEqual([
    true,
    true,
    false,
  ]);
  expect(project.read('b/o')).toBe(`${project.root}/b\n`);
});

test('a folder that inputs lead to, by .. or by a link, counts when it reaches an output', async () => {
  const project = new Counted({ 'a/src/in': '', 'b/src/in': '', 'a/build/o': '', 'b/build/o': '' });
  for (const top of ['a', 'b']) fs.symlinkSync('../src/in', project.path(`${top}/build/link`));
  for (const [input, script] of [
    ['../src/in', 'realpath .. > o'],
    ['link', 'realpath link > o'],
    ['../src', 'realpath ../src; echo > o'],
  ]) {
    await project.start(`--in ${input} --out o`, script, { cwd: 'a/build' });
    const { stdout } = await project.start(`--in ${input} --out o`, script, { cwd: 'b/build' });
    expect(stdout + project.read('b/build/o'), script).toContain(project.path('b'));
  }
  const ran = (cwd) => project.ran('--in ../src --out o', 'cp ../src/in o', { cwd });
  expect([await ran('a/build'), await ran('b/build')]).toEqual([true, false]);
});

test("a hit removes nothing from a folder that also holds the user's files", async () => {
  const project = new Counted({ 'src/k.in': '1' });
  const ran = () => project.ran('--in src/*.in --out src', 'cp src/k.in src/k.cu');
  expect([await ran(), await ran()]).toEqual([true, false]);
  project.write({ 'src/notes.txt': 'mine' });
  expect([await ran(), project.read('src/notes.txt')]).toEqual([false, 'mine']);
});

test.each([
  ['echo > o; exit 3', 3, /^$/],
  ['echo > o; kill -9 $$', 137, /^$/],
  ['true', 0, /an output is missing: o\n/],
  ['echo > o; echo 2 > in/a; printf 1 > in/a', 0, /an input changed during the run: in\/a\n/],
  ['echo > o; echo > in/b', 0, /an input changed during the run: in\/b\n/],
])('nothing is stored after: %s', async (script, status, message) => {
  const project = new Counted({ 'in/a': '1' });
  for (const run of [1, 2]) {
    project.remove('o', 'in/b');
    expect(await project.start('--in in --out o', script)).toMatchObject({
      status,
      stderr: expect.stringMatching(message),
    });
    expect(project.runs).toBe(run);
  }
});

test('files left from an earlier run never reach a clean folder', async () => {
  const project = new Counted({ in: '', o: 'old', 'out/old': 'old' });
  expect((await project.start('--in in --out o', 'true')).stderr).toContain('did not write an output: o');
  const ran = () => project.ran('--in in --out out', 'mkdir -p out; echo > out/new');
  expect([await ran(), await ran()]).toEqual([true, false]);
  project.remove('out');
  expect(await ran()).toBe(false);
  expect(fs.readdirSync(project.path('out'))).toEqual(['new']);
});

test('a restore that fails midway leaves no trace, and the command runs', async () => {
  const project = new Counted({ in: '' });
  const flags = '--in in --out a/deep/tree z';
  const script = 'ls -A .; mkdir -p a/deep/tree; echo one > a/deep/tree/f; echo two > z';
  project.write({ z: '' });
  await project.start(flags, script);
  const made = await project.listing();
  const digest = (await project.run('sha256sum z')).stdout.slice(0, 64);
  fs.truncateSync(`${project.store}/v1/blobs/${digest.slice(0, 2)}/${digest}`, 3);
  project.remove('a');
  expect((await project.start(flags, script)).stdout).toBe('in\nz\n');
  expect(await project.listing()).toBe(made);
  project.remove('a');
  expect(await project.ran(flags, script)).toBe(false);

  project.remove('a/deep/tree');
  project.write({ '../elsewhere/mine': 'kept' });
  fs.symlinkSync(project.path('../elsewhere'), project.path('a/deep/tree'));
  expect((await project.start(flags, script)).stderr).toContain('which is a link');
  expect(project.read('../elsewhere/mine')).toBe('kept');
});

test('identical calls run the command once, and one takes over from a call that is stopped', async () => {
  const project = new Counted({ in: '' });
  // A file in the store is no input.
  const start = () =>
    project.start('--in in --out o', 'until [ -e $KILN_DIR/go ]; do sleep 0.05; done; echo made | tee o');
  const first = start();
  await vi.waitFor(() => expect(project.runs).toBe(1), 60_000);
  const others = [start(), start(), start()];
  first.child.kill('SIGTERM');
  expect((await first).status).toBe(143);
  await vi.waitFor(() => expect(project.runs).toBe(2), 60_000);
  project.write({ '../store/go': '' });
  expect((await Promise.all(others)).map(({ stdout }) => stdout)).toEqual(['made\n', 'made\n', 'made\n']);
  expect(project.runs).toBe(2);
});

test('the command may call kiln nvcc with one job, and kiln exec with its own key', async () => {
  const again = `#!/bin/sh\n[ "$INNER" ] && echo > o || INNER=1 ${KILN} exec --in k.cu --out o -- ./again\n`;
  const project = new Counted({ 'k.cu': '__global__ void k() {}\n', again });
  const env = { KILN_JOBS: '1' };
  const ran = () => project.ran('--in k.cu --out k.ptx', `${KILN} nvcc -ptx k.cu -o k.ptx`, { env });
  expect([await ran(), await ran()]).toEqual([true, false]);
  expect(project.read('k.ptx')).toContain('.entry');
  expect(await project.json('stats')).toMatchObject({ hits: 1, misses: 2, bypasses: {} });
  expect((await project.kiln('exec --in k.cu --out o -- ./again')).status).toBe(0);
});

test('a compiler counts by what runs behind its wrapper', async () => {
  const project = new Counted({ in: '', 'bin/g++': '#!/bin/sh\nexec ../project/bin/inner "$@"\n' });
  project.write({ 'bin/inner': '#!/bin/sh\nexec g++ "$@"\n' });
  const ran = () => project.ran('--in in --out o --tool bin/g++', 'echo > o');
  expect([await ran(), await ran()]).toEqual([true, false]);
  project.write({ 'bin/inner': '#!/bin/sh\nexec g++ -O2 "$@"\n' });
  expect(await ran()).toBe(true);
});

test('the common settings apply', async () => {
  const project = new Counted({ in: '', extra: '' });
  // Nothing names the variable that it prints.
  const call = ['--in in --out o', 'printenv UN""NAMED > o'] as const;
  project.env.UNNAMED = '1';
  const ran = (env = {}) => project.ran(...call, { env });
  expect([await ran({ KILN_DISABLE: '1' }), await ran({ KILN_READONLY: '1' }), await ran()]).toEqual([
    true,
    true,
    true,
  ]);
  expect([await ran({ KILN_READONLY: '1' }), await ran({ KILN_DISABLE: '1' })]).toEqual([false, true]);
  expect(await ran({ KILN_EXTRA_FILES: 'extra' })).toBe(true);
  project.env.UNNAMED = '2';
  expect(await project.start(...call, { env: { KILN_VERIFY: '1' } })).toMatchObject({ status: 1 });
  expect([await ran({ KILN_RECACHE: '1' }), await ran(), project.read('o')]).toEqual([true, false, '2\n']);
  await project.kiln('cache clear');
  expect(await ran()).toBe(true);
});

test("a reader that goes away does not stop the command, and make's jobserver is passed on", async () => {
  const project = new Counted({
    in: '',
    Makefile: `all:\n\t+${KILN} exec --in in --out p -- make -f inner\n`,
    inner: 'p:\n\ttouch p\n',
  });
  await project.run(['sh', '-c', `${KILN} exec --in in --out o -- sh -c 'seq 200000; echo done > o' | head -1`]);
  expect(project.read('o')).toBe('done\n');
  expect(await project.run('make -j2')).toMatchObject({ status: 0, stderr: '' });
});

test('bad usage is refused before anything runs', async () => {
  const project = new Counted({ in: '' });
  for (const [flags, message] of [
    ['--in in *.cu --out o', '--in *.cu matches no file'],
    ['--in in --out .', 'holds the working folder'],
    ['--in in --out ../project', 'holds the working folder'],
    ['--in in --out o --tool no-such-cc', 'not a program'],
    ['--in in --out o --env A=1', 'give only its name'],
    ['--in in', '--out'],
  ]) {
    expect(await project.start(flags, 'true')).toMatchObject({ status: 2, stderr: expect.stringContaining(message) });
  }
  expect(project.runs).toBe(0);
  expect((await project.kiln('exec --in in --out o -- no-such-program')).status).toBe(127);
});

test('the Python example is restored in a second checkout', async () => {
  const project = new Counted();
  const env = { PATH: `${path.dirname(KILN)}:${process.env.PATH}` };
  const listings: string[] = [];
  for (const cwd of ['first', 'second']) {
    fs.cpSync(`${REPOSITORY}/examples/exec`, project.path(cwd), { recursive: true });
    project.remove(`${cwd}/library`);
    expect(await project.run('python3 build.py gfx906 gfx90a', { cwd, env })).toMatchObject({
      status: 0,
      stdout: 'built library/gfx906/scale_64.hsaco\nbuilt library/gfx90a/scale_64.hsaco\n',
    });
    listings.push(await project.listing(`${cwd}/library`));
  }
  expect(listings[1]).toBe(listings[0]);
  expect(project.read('second/library/gfx90a/scale_64.hsaco', 'latin1')).toContain('amdhsa--gfx90a');
  expect(await project.json('stats')).toMatchObject({ hits: 1, misses: 1 });
});
