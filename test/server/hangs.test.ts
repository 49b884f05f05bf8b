// Nothing waits without end for a process that is stuck, and work that is only slow is left alone.
import fs from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { childrenOf, runningProcess, signalIfRunning } from '../../src/base/processes.ts';
import { Launcher, until } from '../support/launcher.ts';
import { KILN } from '../support/paths.ts';
import { gated, serversOf, workersOf } from './rig.ts';

const SOURCE = { 'a.c': 'int a;\n', 'b.c': 'int b;\n' };
const QUIET = { status: 0, stdout: '', stderr: '' };
const ASLEEP = 'Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)';

/** A compile that waits in its assembler. The server and its workers run `hang` when they get SIGUSR2. */
async function compiling(hang = '') {
  const p = new Launcher({
    ...SOURCE,
    'tools/hook.cjs': `process.on('SIGUSR2', () => { ${hang} });`,
    'tools/node': `#!/bin/sh\nexec ${process.execPath} --require "\${0%/*}/hook.cjs" "$@"\n`,
  });
  p.env.PATH = `${p.path('tools')}:${p.env.PATH}`;
  const gate = gated(p);
  const compile = p.kiln('gcc -Bbin -c a.c');
  await until(() => gate.waiting().length > 0);
  return { p, gate, compile, assembler: Number(gate.waiting()[0]) };
}

function suspend(pid) {
  process.kill(pid, 'SIGSTOP');
  onTestFinished(() => signalIfRunning(pid, 'SIGCONT'));
}

test('a server or a worker that hangs is killed with its compilers, and the compile passes', async () => {
  const hang = async (find, ask = (_) => {}) => {
    const { p, gate, compile, assembler } = await compiling(ASLEEP);
    const [pid] = find(p);
    process.kill(pid, 'SIGUSR2');
    await ask(p);
    await until(() => !runningProcess(pid) && !runningProcess(assembler));
    gate.open();
    expect(await compile).toEqual(QUIET);
    await p.twice('gcc -c b.c');
  };
  const stopAfterClientHasGone = async () => {
    const { p, compile } = await compiling(ASLEEP);
    process.kill(serversOf(p)[0], 'SIGUSR2');
    compile.child.kill('SIGKILL');
    expect(await p.kiln('server stop')).toEqual(QUIET);
    await until(() => [...serversOf(p), ...workersOf(p)].length === 0);
  };
  await Promise.all([hang(serversOf), hang(workersOf), stopAfterClientHasGone()]);
});

test('a worker that computes for a client that has gone is stopped', async () => {
  const { p, compile, assembler } = await compiling('for (;;);');
  const [worker] = workersOf(p);
  process.kill(worker, 'SIGUSR2');
  compile.child.kill('SIGINT');
  await until(() => !runningProcess(worker) && !runningProcess(assembler));
  expect((await p.same('gcc -c b.c')).how).toBe('miss');
});

test('a suspended worker, spawner and tracer are resumed', async () => {
  const { p, gate, compile } = await compiling();
  const [worker] = workersOf(p);
  const [spawner] = childrenOf(worker);
  for (const pid of [...childrenOf(spawner), spawner, worker]) suspend(Number(pid));
  gate.open();
  expect(await compile).toEqual(QUIET);
  expect([workersOf(p), (await p.json('stats')).events]).toEqual([[worker], {}]);
});

test('a step that waits for a licence is not cut short, and holds up neither another compile nor the same one', async () => {
  const p = new Launcher(SOURCE);
  const licence = fs.mkdtempSync('/dev/shm/kiln-licence-');
  onTestFinished(() => fs.rmSync(licence, { recursive: true }));
  const wait = `if mkdir ${licence}/taken; then until [ -e ${licence}/free ]; do sleep 0.3; done; fi 2>/dev/null`;
  p.write({ 'bin/as': `#!/bin/sh\n${wait}\nexec /usr/bin/as "$@"\n` });
  Object.assign(p.env, { KILN_JOBS: '1', KILN_MEMORY: '3MB' });
  const first = p.kiln('gcc -Bbin -c a.c');
  await until(() => fs.existsSync(`${licence}/taken`));
  const others = ['b.c', 'a.c'].map((source) => p.kiln(`gcc -Bbin -c ${source}`));
  expect(await Promise.all(others)).toEqual([QUIET, QUIET]);
  expect(first.child.exitCode).toBeNull();
  fs.writeFileSync(`${licence}/free`, '');
  expect(await first).toEqual(QUIET);
  expect(await p.json('stats')).toMatchObject({ hits: 0, failures: 0 });
  expect((await p.json('server status')).requests).toBe(3);
});

test('an identical command, or a build in the same folder, goes on when the holder of the lock is stuck', async () => {
  const generator = '#!/bin/sh\nif mkdir ../first 2>/dev/null; then exec sleep 600; fi\n';
  const behind = async (command, files, strike) => {
    const p = new Launcher({ ...SOURCE, generator, ...files });
    const holder = p.run([KILN, ...command]);
    await until(() => fs.existsSync(`${p.base}/first`));
    strike(holder.child.pid);
    const { status } = await p.kiln(command).finally(() => {
      for (const signal of ['SIGTERM', 'SIGCONT']) holder.child.kill(signal);
    });
    await holder;
    expect(status).toBe(0);
  };
  const exec = ['exec', '--in', 'a.c', '--out', 'made', '--', 'sh', '-c', './generator && cp a.c made'];
  const project = {
    'kiln.toml': '[targets.a]\nkind = "executable"\nsources = ["a.c"]\nlink_flags = ["-Bbin"]\noutput = "a"\n',
    'a.c': 'int main(void) { return 0; }\n',
    'bin/ld': `${generator}exec /usr/bin/ld "$@"\n`,
  };
  await Promise.all([behind(exec, {}, suspend), behind(exec, {}, () => {}), behind(['build'], project, suspend)]);
});
