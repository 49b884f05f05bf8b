// Parked front ends as a cache in memory: when they are used, when they give way, and what their loss costs.
// test/differential/resumed.mjs has the edits whose results are compared.
import fs from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { childrenOf, runningProcess, tracerOf } from '../../src/base/processes.ts';
import { clangHip, TINY_HIP } from '../support/compilers.mjs';
import { Launcher, until } from '../support/launcher.ts';
import { KILN } from '../support/paths.ts';

const SOURCE = '#include <cstdio>\n__global__ void k(int *x) { *x = 100; }\nvoid launch(int *x) { k<<<1, 1>>>(x); }\n';
const COMMAND = 'nvcc -c k.cu';

const isRunning = (pid) =>
  /\) [^ZX]/.test(fs.existsSync(`/proc/${pid}`) ? fs.readFileSync(`/proc/${pid}/stat`, 'latin1') : '');

class Editor extends Launcher {
  value = 100;

  constructor(env = {}) {
    super({ 'k.cu': SOURCE });
    Object.assign(this.env, env);
  }

  async parked() {
    return (await this.json('server status')).parked;
  }

  /** Edits the kernel, compiles it, and gives the number of front ends that resumed. */
  async resumed(options = {}, prefix = []) {
    this.edit('k.cu', `= ${this.value}`, `= ${++this.value}`);
    await this.kiln('stats --zero');
    const cached = await this.outcome(() => this.run([...prefix, KILN, ...COMMAND.split(' ')], options));
    expect(cached).toEqual(await this.outcome(() => this.run(COMMAND, options)));
    const { events, bypasses } = await this.json('stats');
    expect(bypasses).toEqual({});
    return events['front ends resumed'] ?? 0;
  }
}

test('they are listed, resumed, explained, replaced when killed, and end with the server', async () => {
  const p = new Editor();
  expect(await p.resumed()).toBe(0);
  const first = await p.parked();
  expect(first.map(({ step, source }) => [step.split(' ')[0], source]).sort()).toEqual([
    ['cicc', p.path('k.cu')],
    ['cudafe', p.path('k.cu')],
  ]);
  expect((await p.kiln('server status')).stdout).toMatch(/^Parked +cudafe of .*k\.cu: process \d+, [\d.]+ MiB/m);
  expect(await p.resumed()).toBe(2);
  expect((await p.kiln('why k.o')).stdout).toMatch(/cudafe .*resumed after the headers/);

  for (const { pid } of first) process.kill(pid, 'SIGKILL');
  expect(await p.resumed()).toBe(0);
  const second = await p.parked();
  expect(second.map(({ pid }) => isRunning(pid))).toEqual([true, true]);
  await p.kiln('server stop');
  expect(second.filter(({ pid }) => isRunning(pid))).toEqual([]);
});

test('they do not outlive a server that is killed', async () => {
  const p = new Editor();
  await p.resumed();
  const { pid, parked } = await p.json('server status');
  expect(parked).toHaveLength(2);
  process.kill(pid, 'SIGKILL');
  await until(() => !parked.some((one) => isRunning(one.pid)));
});

/** Keeps the host's front end at work for far longer than a test lasts. */
const ENDLESS = `#ifndef __CUDA_ARCH__
constexpr int spin(int n) { for (int i = 0; i < 20000; i++) n ^= i; return n; }
#define TEN(x) x x x x x x x x x x
#define CHECK(n) static_assert(spin(n) >= 0, "");
#define MANY(n) TEN(TEN(TEN(CHECK(n + __LINE__))))
${'MANY(1)\n'.repeat(10)}#endif\n`;

const HOST_ONLY = '-nogpuinc -nogpulib --offload-host-only -cuid=k';

// Equal calls would wait for each other, so each differs in an option that its front end does not get.
test.each([
  ['nvcc', (n) => `nvcc -DCALL=${n}`, 'k.cu', '<cstdio>', /^cudafe/],
  ['clang', (n) => `${clangHip(19).join(' ')} ${HOST_ONLY} -o ${n}.o`, 'k.hip', '"h.h"', /^front/],
])('compiles in different workers are children of one parked %s at once', async (_, compiler, file, header, step) => {
  const p = new Launcher({ 'h.h': TINY_HIP, 'slow/gcc': '#!/bin/sh\nexec sleep 600\n', 'a.c': '' });
  // So many cores allow two workers.
  p.env.KILN_JOBS = '4';
  const started = [];
  const endAll = () => started.map(({ child }) => child.kill('SIGKILL'));
  onTestFinished(endAll);
  const command = (n, end = '') => {
    p.write({ [file]: SOURCE.replace('<cstdio>', header).replace('100', n) + end });
    return `${compiler(n)} -c ${file}`;
  };
  const parents = async () => ((await p.json('server status')).parked ?? []).filter((one) => step.test(one.step));
  const children = (pid) => childrenOf(pid).map(Number).filter(tracerOf);
  const workerOf = (child) => runningProcess(runningProcess(tracerOf(child).pid).parent).parent;

  started.push(p.kiln(command(1, ENDLESS)));
  await until(async () => (await parents()).length > 0);
  const [{ pid }] = await parents();
  await until(() => children(pid).length === 1);

  // These fill the first worker, so that later compiles go to a second.
  for (let n = 0; n < 24; n++) started.push(p.kiln(`slow/gcc -c a.c -o a${n}.o`, { env: { KILN_JOBS: '3' } }));
  const server = (await p.json('server status')).pid;
  await until(async () => (await p.json('server status')).active === 25 && childrenOf(server).length === 2);

  const short = command(2, 'int warns() { int idle; 1 == 1; return 0; }\n');
  const cached = await p.outcome(() => p.kiln(short));
  expect(cached).toEqual(await p.outcome(() => p.run(short)));
  expect(cached).toMatchObject({ status: 0, stderr: expect.stringContaining('warning') });

  started.push(p.kiln(command(3, ENDLESS)));
  await until(() => children(pid).length === 2);
  const both = children(pid);
  expect(new Set(both.map(workerOf))).toEqual(new Set(childrenOf(server).map(Number)));
  expect(await parents()).toMatchObject([{ pid, runs: 3 }]);

  // The children need nothing more of their parent, and they end with the server.
  process.kill(pid, 'SIGKILL');
  await until(async () => (await parents()).length === 0);
  expect(both.map(isRunning)).toEqual([true, true]);
  for (const { child } of started) child.kill('SIGSTOP');
  process.kill(server, 'SIGKILL');
  await until(() => !both.some(isRunning));
});

/** Sends a request of native/parking.h, and prints whether a child answered. */
const ASK_FOR_CHILD = `
import array, os, socket, struct, sys
token, sent, user = sys.argv[1:]
os.seteuid(int(user))
peer = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
peer.connect(('\\0kiln-parked-' + token[:32]).ljust(108, '\\0'))
try:
    files = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array('i', [0, 0, 0]))]
    peer.sendmsg([struct.pack('65s65si', sent.encode(), b'', os.getppid())], files)
    print(bool(peer.recv(4)))
except ConnectionError:
    print(False)
`;

test('a parked process forks only for its own user, and only with its secret', async () => {
  const p = new Editor();
  await p.resumed();
  const { pid } = (await p.parked()).find(({ step }) => step === 'cudafe');
  const [, token] = /KILN_PARK_AT=\d+ (\w+)/.exec(fs.readFileSync(`/proc/${pid}/environ`, 'latin1'));
  const forks = async (sent, user = process.geteuid()) =>
    (await p.run(['python3', '-c', ASK_FOR_CHILD, token, sent, String(user)])).stdout;
  expect(await forks(token)).toBe('True\n');
  expect(await forks(token.slice(0, 32).repeat(2))).toBe('False\n');
  // Only root can act as another user.
  if (process.geteuid() === 0) expect(await forks(token, 65534)).toBe('False\n');
  expect(await p.resumed()).toBe(2);
});

test("another caller's rights, variables or umask start afresh", async () => {
  const p = new Editor();
  await p.resumed();
  expect(await p.resumed({}, ['nice', '-n', '3'])).toBe(0);
  expect(await p.resumed({}, ['nice', '-n', '3'])).toBe(2);
  expect(await p.resumed({}, ['nice', '-n', '3', 'prlimit', '--nofile=999'])).toBe(0);
  expect(await p.resumed({ env: { ANY: '1' } }, ['nice', '-n', '3', 'prlimit', '--nofile=999'])).toBe(0);
});

test('cicc is parked after a header that needs the module id, which it first has to wait for', async () => {
  const p = new Editor({ KILN_JOBS: '4' });
  const header = `namespace { struct S {}; }
template <class T> __device__ int one(T) { return 1; }
static __device__ int next() { static __shared__ int s; return one(S{}) + [&] { return s; }(); }
void (*hook)() = [] {};\n`;
  p.write({
    'k.h': header,
    'k.cu': `#include "k.h"\n${SOURCE.replace('cstdio', 'cfloat').replace('100', '100 + next()')}`,
  });
  expect([await p.resumed(), await p.resumed()]).toEqual([0, 2]);
  expect(await p.parked()).toHaveLength(2);
});

test('a front end that has changed on disk is not resumed', async () => {
  const p = new Editor();
  const [, real] = /^#\$ _HERE_=(.*)$/m.exec((await p.run('nvcc --dryrun -c k.cu')).stderr);
  // nvcc finds cudafe++ beside itself.
  fs.mkdirSync(p.path('../cuda/bin'), { recursive: true });
  for (const name of fs.readdirSync(`${real}/..`).filter((one) => one !== 'bin'))
    fs.symlinkSync(`${real}/../${name}`, p.path(`../cuda/${name}`));
  for (const name of fs.readdirSync(real)) {
    const place = /^(nvcc|cudafe\+\+)$/.test(name) ? fs.copyFileSync : fs.symlinkSync;
    place(`${real}/${name}`, p.path(`../cuda/bin/${name}`));
  }
  p.env.PATH = `${p.path('../cuda/bin')}:${p.env.PATH}`;
  await p.resumed();
  fs.rmSync(p.path('../cuda/bin/cudafe++'));
  fs.copyFileSync(`${real}/cudafe++`, p.path('../cuda/bin/cudafe++'));
  expect(await p.resumed()).toBe(1);
});

test('they give way to a step that needs their memory', async () => {
  const p = new Editor();
  p.write({ 'a.c': 'int a;\n' });
  await p.resumed();
  const parked = await p.parked();
  expect(parked).toHaveLength(2);
  expect((await p.kiln('gcc -c a.c', { env: { KILN_MEMORY: '20MiB' } })).status).toBe(0);
  expect(await p.parked()).toEqual([]);
  await until(() => !parked.some(({ pid }) => isRunning(pid)));
});

test.each([{ KILN_PARK: '0' }, { KILN_MEMORY: '100MiB' }])('nothing is parked under %o', async (env) => {
  const p = new Editor(env);
  expect([await p.resumed(), await p.resumed(), await p.parked()]).toEqual([0, 0, []]);
});

test('they expire when idle', async () => {
  const p = new Editor({ KILN_PARK_TIMEOUT: '1s' });
  await p.resumed();
  await until(async () => (await p.parked()).length === 0);
  expect(await p.resumed()).toBe(0);
});

test('a build of many files parks few', async () => {
  const p = new Editor({ KILN_JOBS: '1' });
  for (let n = 0; n < 5; n++) {
    p.write({ [`${n}.cu`]: SOURCE.replace('100', n) });
    expect((await p.kiln(`nvcc -c ${n}.cu`)).status).toBe(0);
  }
  expect(await p.parked()).toHaveLength(6);
});

test('a first compile parks one cicc, and the first edit parks the others', async () => {
  const p = new Editor({ KILN_JOBS: '4' });
  p.env.NVCC_APPEND_FLAGS = '-gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=sm_90';
  expect([await p.resumed(), await p.resumed(), await p.resumed()]).toEqual([0, 2, 3]);
});

test("on a terminal, the headers' warnings are given again in colour", async () => {
  const p = new Launcher({ 'k.cu': `#include "w.h"\n${SOURCE}`, 'w.h': 'inline int loud() { int idle; return 0; }\n' });
  const onTerminal = (command) =>
    p.outcome(() => p.run(['script', '-qec', command, '/dev/null'], { env: { TERM: 'xterm' } }));
  await onTerminal(`'${KILN}' ${COMMAND}`);
  p.edit('k.cu', '100', '101');
  const cached = await onTerminal(`'${KILN}' ${COMMAND}`);
  expect(cached).toEqual(await onTerminal(COMMAND));
  expect(cached.stdout).toContain('\x1b[');
  expect((await p.json('stats')).events['front ends resumed']).toBe(2);
});

test('with two cores cicc starts before cudafe++ ends, and the host compile is not repeated', async () => {
  const p = new Editor({ KILN_JOBS: '2' });
  // Its instantiation keeps cudafe++ at work until cicc's text is ready.
  p.edit('k.cu', '<cstdio>\n', '<regex>\nbool matches(const char *s) { return std::regex_match(s, std::regex(s)); }\n');
  await p.kiln(COMMAND);
  p.edit('k.cu', '100', '101');
  await p.kiln(COMMAND);
  const { steps } = await p.json('why k.o');
  const [cudafe, cicc, host] = ['cudafe', 'cicc', 'host'].map((name) => steps.find(({ phase }) => phase === name));
  expect(cicc.startMs).toBeLessThan(cudafe.startMs + cudafe.ms);
  expect(host.where).toBe('store');
});
