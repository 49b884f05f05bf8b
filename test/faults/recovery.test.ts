// Faults whose moment is too short for the seeded suite to find in every run.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { buildSync } from 'esbuild';
import { expect, test } from 'vitest';
import { Counters } from '../../src/store/counters.ts';
import { Store } from '../../src/store/store.ts';
import { clean } from '../../src/store/upkeep.ts';
import { Launcher, until } from '../support/launcher.ts';
import { KILN, REPOSITORY } from '../support/paths.ts';
import { Project } from '../support/project.ts';

const SOURCE = { 'a.c': 'int x = 1;\n' };
const AS = 'exec /usr/bin/as "$@"';
const assembler = (...lines) => ({ ...SOURCE, 'bin/as': ['#!/bin/sh', ...lines, ''].join('\n') });

test('a tool that takes no notice of a full disk, like ptxas, has nothing stored, and is not taken to lack memory', async () => {
  const p = new Launcher(assembler('/usr/bin/as "$@"', '{ echo more >/dev/full; } 2>/dev/null', 'exit 0'));
  for (const _ of [1, 2]) {
    const { how, stats } = await p.same('gcc -Bbin -c a.c');
    expect([how, stats.events]).toEqual(['failed', {}]);
  }
});

test('a compiler that dies of any signal gives way to the plain one', async () => {
  // Only under Kiln is KILN_DISABLE set.
  const p = new Launcher(assembler('[ -z "$KILN_DISABLE" ] || kill -s "$SIGNAL" $$', AS));
  for (const SIGNAL of ['TERM', 'KILL']) expect((await p.same('gcc -Bbin -c a.c', { env: { SIGNAL } })).status).toBe(0);
});

test('so does a linker', async () => {
  const p = new Launcher({
    'a.c': 'int main(void) { return 7; }\n',
    'bin/ld': '#!/bin/sh\ncase $TMPDIR in *kiln-steps*) kill $$ ;; esac\nexec /usr/bin/ld "$@"\n',
    'kiln.toml': '[targets.a]\nkind = "executable"\nsources = ["a.c"]\nlink_flags = ["-Bbin"]\noutput = "a"\n',
  });
  expect((await p.served('build')).stats.bypasses).toEqual({ 'a tool was killed': 1 });
  expect((await p.run('./a')).status).toBe(7);
});

test('an error in the source is compiled only once', async () => {
  const p = new Launcher({ 'a.c': 'int f(void) { return y; }\n' });
  expect((await p.same('gcc -c a.c', { fails: true })).how).toBe('failed');
  expect(fs.existsSync(`${p.store}/bypass.log`)).toBe(false);
});

test('Ctrl-C leaves no half-written output', async () => {
  const p = new Launcher(assembler('echo half >a.o', 'exec sleep 600'));
  const compile = p.kiln('gcc -Bbin -c a.c');
  await until(() => fs.existsSync(p.path('a.o')));
  compile.child.kill('SIGINT');
  await compile;
  await p.kiln('server stop');
  expect(p.files().sort()).toEqual(['a.c', 'bin/as']);
});

test('plain compiles keep to the budget, and one that calls Kiln does not wait for itself', async () => {
  const busy = 'i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done';
  const p = new Launcher(assembler('[ ! -e busy ] || : >overlap', ': >busy', busy, 'rm -f busy', AS));
  const env = { KILN_JOBS: '1' };
  await Promise.all([1, 2, 3].map((n) => p.kiln(`gcc -Bbin -save-temps -c a.c -o ${n}.o`, { env })));
  expect(p.files()).toEqual(expect.arrayContaining(['1.o', '2.o', '3.o']));
  expect(p.files()).not.toContain('overlap');
  p.write({ 'bin/as': `#!/bin/sh\n"$KILN" gcc -S a.c -o inner.s\n${AS}\n` });
  expect((await p.kiln('gcc -Bbin -save-temps -c a.c', { env: { ...env, KILN } })).status).toBe(0);
  expect(p.files()).toContain('inner.s');
});

test("a killed process's temporary files go, however many came after them; a living one's stay", async () => {
  const p = new Launcher();
  const contents = `import fs from 'node:fs';
    import { temporaryIn } from './src/base/temporary.ts';
    for (let n = 0; n < 5000; n++) {
      const file = temporaryIn('.');
      if (n % 2000 === 0) fs.writeFileSync(file, '');
    }
    console.log('ready');
    process.stdin.resume();`;
  const outfile = `${p.base}/litter.mjs`;
  buildSync({ stdin: { contents, resolveDir: REPOSITORY }, outfile, bundle: true, format: 'esm', platform: 'node' });
  const [killed, living] = [1, 2].map(() => spawn(process.execPath, [outfile], { cwd: p.root }));
  await Promise.all([killed, living].map((child) => once(child.stdout, 'data')));
  killed.kill('SIGKILL');
  await p.kiln('server start');
  await until(() => fs.readdirSync(p.root).length <= 3);
  await p.kiln('server stop');
  expect(fs.readdirSync(p.root)).toHaveLength(3);
  living.stdin.end();
  await once(living, 'exit');
  expect(fs.readdirSync(p.root)).toEqual([]);
});

test('a file dated in the future is still evicted', async () => {
  const store = new Store(new Project().store);
  const [future] = await Promise.all(['a', 'b'].map((text) => store.putBytes(Buffer.from(text))));
  fs.utimesSync(store.fileOf('blobs', future), 4e9, 4e9);
  expect(await clean(store, { max_size: 6000, max_age: 0 })).toMatchObject({ kept: { files: 1 } });
  expect(store.holds(future)).toBe(false);
});

test('counts that cannot be written are kept until they can', () => {
  const p = new Project({ '../store/v1/stats': '' });
  const counters = new Counters(new Store(p.store));
  counters.add('hits', 2);
  expect(() => counters.flush()).toThrow();
  fs.rmSync(`${p.store}/v1/stats`);
  counters.flush();
  expect(new Counters(new Store(p.store)).read().get('hits')).toBe(2);
});

test('a home in which no folder can be made does not hang a compile', async () => {
  const p = new Project(SOURCE);
  p.env.KILN_DIR = `/proc/missing${p.store}`;
  expect(await p.kiln('gcc -c a.c')).toMatchObject({ status: 0, stderr: '' });
  expect(p.read('a.o')).toContain('ELF');
});

test("the loader's complaint about a removed library does not reach the user from a step's second run", async () => {
  const p = new Project(
    assembler(
      '[ -e killed ] || { : >killed; kill -9 $$; }',
      '[ -z "$LD_PRELOAD" ] || rm ../installed/dist/native/realpath',
      AS,
    ),
  );
  expect(await p.run(`${p.installCopy()} gcc -Bbin -c a.c`)).toEqual({ status: 0, stdout: '', stderr: '' });
  expect(fs.existsSync(p.path('../installed/dist/native/realpath'))).toBe(false);
  expect((await p.json('stats')).events).toEqual({ 'steps run again alone': 1 });
});
