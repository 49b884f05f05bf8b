// A step runs as its own caller would have run it, whoever started the server.
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { History } from '../../src/engine/history.ts';
import { Store } from '../../src/store/store.ts';
import { Launcher, until } from '../support/launcher.ts';
import { KILN } from '../support/paths.ts';
import { gated, serversOf } from './rig.ts';

const isRoot = process.getuid() === 0;
const SHOW_INHERITED = `#!/bin/sh
{ id -G; nice; ionice; chrt -p $$ | cut -d: -f2; grep Cpus_allowed: /proc/$$/status; cat /proc/$$/limits /proc/$$/cgroup; } >&2
exec /usr/bin/as "$@"
`;
const FIRST_CORE = /Cpus_allowed_list:\s*(\d+)/.exec(fs.readFileSync('/proc/self/status', 'utf8'))[1];

/** Compiles a new file behind each prefix in turn. The assembler must print what it does under the plain compiler. */
async function expectInherited(p, prefixes) {
  p.write({ 'bin/as': SHOW_INHERITED });
  for (const [at, prefix] of prefixes.entries()) {
    p.write({ 'a.c': `int x = ${at};\n` });
    const compile = (...launcher) => p.run([...prefix, ...launcher, 'gcc', '-Bbin', '-c', 'a.c']);
    const plain = await compile();
    expect(plain).toMatchObject({ status: 0, stderr: expect.stringContaining('Max open files') });
    expect(await compile(KILN)).toEqual(plain);
  }
  const { hits, bypasses, misses, partialHits } = await p.json('stats');
  expect({ hits, bypasses, run: misses + partialHits }).toEqual({ hits: 0, bypasses: {}, run: prefixes.length });
}

test('one server gives each step its priority, affinity and soft limits', async () => {
  const p = new Launcher();
  await expectInherited(p, [
    ['taskset', '-c', FIRST_CORE, 'ionice', '-c3', 'prlimit', '--nofile=64:', '--stack=4194304:'],
    [],
    ['taskset', '-c', FIRST_CORE],
    ['ionice', '-c2', '-n6', 'prlimit', '--nofile=32:'],
  ]);
  expect(serversOf(p)).toHaveLength(1);
});

test('a low priority and hard limits stay with their caller', async () => {
  const p = new Launcher();
  const limited = ['prlimit', `--as=${8 * 2 ** 30}`];
  await expectInherited(p, [['nice', '-n5'], limited, [], ['nice', '-n2'], ['chrt', '--batch', '0']]);
  await p.kiln('server stop');
  await until(() => serversOf(p).length === 0);
});

test.runIf(isRoot)('each set of groups has its own server', async () => {
  await expectInherited(new Launcher(), [['setpriv', '--clear-groups'], ['setpriv', '--groups', '61005'], []]);
});

const CGROUPS = ['/sys/fs/cgroup/pids', '/sys/fs/cgroup'].find((folder) => fs.existsSync(`${folder}/cgroup.procs`));

test("a step runs in its caller's cgroup, whose server ends with the last process there", async ({ skip }) => {
  const cgroup = `${CGROUPS}/kiln-test-${process.pid}`;
  await fs.promises.mkdir(cgroup).catch(() => skip());
  onTestFinished(() => fs.rmdirSync(cgroup));
  const p = new Launcher();
  const inside = ['sh', '-c', 'echo $$ >"$0/cgroup.procs" && exec "$@"', cgroup];
  await expectInherited(p, [inside, [], inside]);
  await until(() => fs.readFileSync(`${cgroup}/cgroup.procs`, 'utf8') === '');
  expect(serversOf(p)).toHaveLength(1);
});

test("one build's KILN_JOBS and KILN_MEMORY bound it, and no other", async () => {
  const p = new Launcher(Object.fromEntries([...'abcd'].map((name) => [`${name}.c`, `int ${name};\n`])));
  const gate = gated(p, { busy: true });
  const env = { KILN_JOBS: '1', KILN_MEMORY: '1MB' };
  const bounded = ['a.c', 'b.c'].map((source) => p.kiln(`gcc -Bbin -c ${source}`, { env }));
  await until(async () => gate.waiting().length > 0 && (await p.json('server status')).requests === 2);
  expect((await p.kiln('gcc -c c.c')).status).toBe(0);
  expect((await p.run(['setsid', '-w', KILN, 'gcc', '-c', 'd.c'], { env })).status).toBe(0);
  expect(gate.waiting()).toHaveLength(1);
  gate.open();
  expect(await Promise.all(bounded)).toMatchObject([{ status: 0 }, { status: 0 }]);
});

test('servers of two stores keep to one bound on memory together', async () => {
  const [first, second] = [1, 2].map(() => new Launcher({ 'a.c': 'int a;\n' }));
  const gate = gated(first, { busy: true });
  const env = { KILN_MEMORY: '2MB' };
  await second.kiln('server start');
  const holding = first.kiln('gcc -Bbin -c a.c', { env });
  await until(() => gate.waiting().length > 0);
  const held = second.kiln('gcc -c a.c', { env });
  expect((await second.kiln('gcc -c a.c -O1 -o unbounded.o')).status).toBe(0);
  expect(await Promise.race([held, sleep(1000)])).toBeUndefined();
  gate.open();
  expect(await Promise.all([holding, held])).toMatchObject([{ status: 0 }, { status: 0 }]);
});

test("a bypassed compile's memory is measured and remembered, whichever thread starts its programs", async () => {
  const holdMemory = `globalThis.held = Buffer.alloc(300 << 20, 1); for (const end = Date.now() + 1500; Date.now() < end; );`;
  const inThread = `require('child_process').execFileSync('node', ['hold.cjs']);`;
  const p = new Launcher({
    'a.c': 'int x;\n',
    'hold.cjs': holdMemory,
    'thread.cjs': inThread,
    'bin/as': `#!/bin/sh\nnode -e 'new worker_threads.Worker("./thread.cjs")'\nexec /usr/bin/as "$@"\n`,
  });
  const { stats } = await p.served('gcc -Bbin -save-temps -c a.c');
  expect(Object.values(stats.bypasses)).toEqual([1]);
  const remembered = () => new History(new Store(p.store)).estimate(p.path('a.c'), 'plain').bytes;
  await until(() => remembered() !== new History(new Store(p.store)).estimate('unseen.c', 'plain').bytes);
  expect(remembered()).toBeGreaterThan(300 << 20);
});
