import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { setImmediate as settle } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { allowedCores, memoryLimits } from '../../src/base/machine.ts';
import { History } from '../../src/engine/history.ts';
import { jobserverPipe, Slots } from '../../src/engine/jobserver.ts';
import { PeerFiles } from '../../src/engine/peers.ts';
import { Scheduler } from '../../src/engine/scheduler.ts';
import { versionOf } from '../../src/inputs/file-version.ts';
import { Store } from '../../src/store/store.ts';
import { Launcher, until } from '../support/launcher.ts';
import { KILN } from '../support/paths.ts';

/** Jobs that run until the test ends them. */
function rig({ jobs, memory, cgroup }, folder) {
  const resident = new Map();
  const asleep = new Set();
  const limits = [{ id: 'machine', size: memory }, ...(cgroup ? [cgroup] : [])];
  const scheduler = new Scheduler({ jobs, memory: limits }, folder && new PeerFiles(folder), {
    measure: (group) => resident.get(group) ?? 0,
    watchSleep: (group) => ({
      look() {
        this.isAsleep = asleep.has(group);
      },
    }),
  });
  const running = new Map();
  const add = (id, { bytes = 1, path = 0, alone = false, slots = new Slots(undefined), ...rest } = {}) => {
    let expected = bytes;
    const observedBytes = (seen) => {
      expected = Math.max(expected, seen);
    };
    const job = {
      path,
      alone,
      slots,
      signal: new AbortController().signal,
      expectedBytes: () => expected,
      observedBytes,
      ...rest,
    };
    scheduler.run(job, (signal, watch) =>
      new Promise((resolve, reject) => {
        watch(id);
        running.set(id, resolve);
        signal.onabort = () => reject(signal.reason);
      }).finally(() => running.delete(id)),
    );
  };
  const after = async (id) => {
    running.get(id)?.();
    await settle();
    return [...running.keys()];
  };
  return { add, after, resident, asleep, scheduler };
}

/** Gives the function that moves the schedulers' clock. */
function fakeClock() {
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval', 'Date'] });
  onTestFinished(() => vi.useRealTimers());
  return async (ms) => {
    for (let passed = 0; passed < ms; passed += 100) await vi.advanceTimersByTimeAsync(100);
  };
}

test('cores limit jobs, and the longest path goes first', async () => {
  const { add, after } = rig({ jobs: 1, memory: 100 });
  for (const [id, path] of [
    [1, 0],
    [2, 5],
    [3, 50],
  ])
    add(id, { path });
  expect([await after(), await after(1), await after(3), await after(2)]).toEqual([[1], [3], [2], []]);
});

test('memory limits jobs; small ones pass; one too large for the budget still runs', async () => {
  const { add, after } = rig({ jobs: 8, memory: 100 });
  for (const [id, bytes] of [
    [1, 60],
    [2, 500],
    [3, 30],
  ])
    add(id, { bytes });
  expect([await after(), await after(1), await after(3), await after(2)]).toEqual([[1, 3], [3], [2], []]);
});

test('a job that must be alone waits for the others, and they for it', async () => {
  const { add, after } = rig({ jobs: 8, memory: 100 });
  for (const id of [1, 2, 3]) add(id, { alone: id === 2 });
  expect([await after(), await after(1), await after(2), await after(3)]).toEqual([[1], [2], [3], []]);
});

test('when jobs outgrow the budget, the youngest is stopped and runs later', async () => {
  const { add, after, resident } = rig({ jobs: 8, memory: 100 });
  for (const id of [1, 2]) add(id);
  expect(await after()).toEqual([1, 2]);
  resident.set(1, 70).set(2, 70);
  await until(async () => (await after()).length === 1);
  expect([await after(), await after(1), await after(2)]).toEqual([[1], [2], []]);
});

test("one build's quotas hold back its own jobs only", async () => {
  const { add, after } = rig({ jobs: 2, memory: 100 });
  const oneCore = { cores: { id: 'a', size: 1 } };
  const littleMemory = { cores: { id: 'b', size: 8 }, memory: { id: 'b', size: 10 } };
  for (const id of [1, 2]) add(id, { quotas: oneCore });
  for (const id of [3, 4]) add(id, { quotas: littleMemory, bytes: 8 });
  for (const id of [5, 6, 7]) add(id, { bytes: 30 });
  expect(await after()).toEqual([1, 3, 5, 6]);
  expect([await after(1), await after(3), await after(5)]).toEqual([
    [3, 5, 6, 2],
    [5, 6, 2, 4],
    [6, 2, 4, 7],
  ]);
  for (const id of [6, 2, 4, 7]) await after(id);
});

test('a step is stopped to make room for a younger plain compiler', async () => {
  const { add, after, resident } = rig({ jobs: 8, memory: 100 });
  add(1);
  add(2, { unstoppable: true });
  expect(await after()).toEqual([1, 2]);
  resident.set(1, 70).set(2, 70);
  await until(async () => (await after()).length === 1);
  expect([await after(), await after(2), await after(1)]).toEqual([[2], [1], []]);
});

test('a sleeping job holds back no other by its core, its memory or its need to be alone', async () => {
  const pass = fakeClock();
  for (const [sleeper, next] of [
    [{}, {}],
    [{ bytes: 90 }, { bytes: 90 }],
    [{ alone: true }, {}],
    [{}, { alone: true }],
  ]) {
    const { add, after, asleep, resident } = rig({ jobs: 1, memory: 100 });
    add(1, sleeper);
    add(2, next);
    add(3);
    resident.set(1, sleeper.bytes).set(2, next.bytes);
    await pass(1000);
    expect(await after()).toEqual([1]);
    asleep.add(1);
    await pass(1000);
    expect(await after()).toEqual([1, 2]);
    asleep.clear();
    resident.clear();
    await pass(1000);
    expect([await after(2), await after(1), await after(3)]).toEqual([[1], [3], []]);
  }
});

test('servers share the memory of the machine and of their cgroup', async () => {
  const [pass, { tmp }] = [fakeClock(), new Launcher()];
  const cgroup = { id: 'cgroup', size: 50 };
  const [a, b, outside] = [{ cgroup }, { cgroup }, {}].map((own) => rig({ jobs: 8, memory: 100, ...own }, tmp));
  a.add(1, { bytes: 40 });
  b.add(2, { bytes: 40 });
  outside.add(3, { bytes: 50 });
  outside.add(4, { bytes: 20 });
  await pass(1000);
  expect([await a.after(), await b.after(), await outside.after()]).toEqual([[1], [], [3]]);
  await outside.after(3);
  await a.after(1);
  await pass(1000);
  expect([await b.after(), await outside.after()]).toEqual([[2], [4]]);
});

test('the youngest job of all servers is stopped, and a busy server does not starve it', async () => {
  const [pass, { tmp }] = [fakeClock(), new Launcher()];
  const [a, b] = [1, 2].map(() => rig({ jobs: 8, memory: 100 }, tmp));
  a.add(1);
  b.add(2);
  a.resident.set(1, 70);
  b.resident.set(2, 70);
  await pass(7000);
  expect([await a.after(), await b.after()]).toEqual([[1], []]);
  a.add(3, { bytes: 70 });
  expect(await a.after(1)).toEqual([]);
  await pass(1000);
  expect([await a.after(), await b.after()]).toEqual([[], [2]]);
});

test("a server's parked front ends give way to another's jobs, and a silent server holds nothing", async () => {
  const [pass, { tmp }] = [fakeClock(), new Launcher()];
  const [idle, busy] = [1, 2].map(() => rig({ jobs: 8, memory: 100 }, tmp));
  idle.scheduler.evictable = { bytes: 60, shrinkTo: vi.fn() };
  busy.add(1, { bytes: 70 });
  idle.scheduler.reconsider();
  expect(idle.scheduler.evictable.shrinkTo).toHaveBeenLastCalledWith(30, false);
  vi.clearAllTimers();
  idle.add(2, { bytes: 70 });
  expect(await idle.after()).toEqual([]);
  await pass(6000);
  expect(await idle.after()).toEqual([2]);
});

test("a jobserver's tokens are taken for extra jobs and given back unchanged", async () => {
  const fifo = new Launcher().path('fifo');
  execFileSync('mkfifo', [fifo]);
  const pipe = fs.openSync(fifo, fs.constants.O_RDWR | fs.constants.O_NONBLOCK);
  fs.writeSync(pipe, 'q');
  const slots = new Slots(jobserverPipe(`-j2 --jobserver-auth=3,4 --jobserver-auth=fifo:${fifo}`, process.pid));
  const { add, after } = rig({ jobs: 8, memory: 100 });
  for (const id of [1, 2, 3]) add(id, { slots });
  expect([await after(), await after(1), await after(2), await after(3)]).toEqual([[1, 2], [2, 3], [3], []]);
  const left = Buffer.alloc(4);
  expect(left.toString('latin1', 0, fs.readSync(pipe, left))).toBe('q');
  slots.close();
  fs.closeSync(pipe);
  expect(jobserverPipe('--jobserver-auth=3,4', process.pid)).toBeUndefined();
});

test('make gets all of its tokens back', async () => {
  const recipe = `all:\n\t+${KILN} nvcc -fatbin k.cu -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90\n`;
  const p = new Launcher({ 'k.cu': '__global__ void k() {}\n', Makefile: recipe });
  expect(await p.run('make -s -j3')).toEqual({ status: 0, stdout: '', stderr: '' });
  expect((await p.json('stats')).misses).toBe(1);
});

test("the quick stat gives what Node's does", () => {
  for (const file of [KILN, '/usr']) {
    const { dev, ino, mode, size, ctimeMs, mtimeMs } = fs.statSync(file);
    expect(versionOf(file)).toMatchObject({ dev, ino, mode, size, ctimeMs, mtimeMs });
  }
  expect([versionOf('/absent'), versionOf(`${KILN}/below`)]).toEqual([undefined, undefined]);
});

test('cgroup limits, v1 and v2, at any level', () => {
  const v2 = {
    '/proc/self/cgroup': '0::/a/b\n',
    '/sys/fs/cgroup/a/b/cpu.max': 'max 100000',
    '/sys/fs/cgroup/a/cpu.max': '250000 100000',
    '/sys/fs/cgroup/a/b/memory.max': 'max',
    '/sys/fs/cgroup/memory.max': '4096\n',
  };
  const v1 = {
    '/proc/self/cgroup': '4:memory:/a\n1:cpu,cpuacct:/\n',
    '/sys/fs/cgroup/cpu/cpu.cfs_quota_us': '200000\n',
    '/sys/fs/cgroup/cpu/cpu.cfs_period_us': '100000\n',
    '/sys/fs/cgroup/memory/a/memory.limit_in_bytes': '8192',
  };
  const limits = (files) => [
    allowedCores((file) => files[file], 16),
    memoryLimits((file) => files[file], 1e9).map(({ size }) => size),
  ];
  expect([v2, v1, {}].map(limits)).toEqual([
    [3, [1e9, 4096]],
    [2, [1e9, 8192]],
    [16, [1e9]],
  ]);
});

test('an unseen step is estimated from its siblings, and records outlive the server', () => {
  const store = new Store(new Launcher().store);
  const history = new History(store);
  history.record('a.cu', 'cicc compute_80', { ms: 10, bytes: 3e9 });
  history.save('a.cu');
  expect(history.estimate('b.cu', 'cicc compute_90').bytes).toBe(3e9);
  expect(new History(store).estimate('a.cu', 'cicc compute_90')).toEqual({ ms: 10, bytes: 3e9 });
});
