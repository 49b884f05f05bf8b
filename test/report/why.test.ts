import fs from 'node:fs';
import { expect, test } from 'vitest';
import { clangHip, TINY_HIP } from '../support/compilers.mjs';
import { Explained, SOURCE } from './support.ts';

const FILES = { 'k.c': SOURCE, 'include/k.h': '#define K 1\n' };
const GCC = 'gcc -c k.c -Ifirst -Iinclude -o k.o';
const causesOf = ({ steps }, name) => steps.find((step) => step.name === name).causes.map(({ text }) => text);

test('names the source, the header and the header that hides another', async () => {
  const p = new Explained(FILES);
  expect(await p.why(GCC)).toEqual(['miss', 'seen for the first time']);
  expect(await p.why(GCC)).toEqual(['hit']);
  p.write({ 'include/k.h': '#define K 2\n' });
  expect(await p.why(GCC)).toEqual(['miss', 'header include/k.h changed']);
  p.write({ 'k.c': `${SOURCE}int more;\n`, 'include/k.h': '#define K 3\n' });
  await p.kiln('server stop');
  expect(await p.why(GCC)).toEqual(['miss', 'source k.c changed', 'header include/k.h changed']);
  p.write({ 'first/k.h': '#define K 4\n' });
  expect(await p.why(GCC)).toEqual(['miss', 'first/k.h appeared and hides include/k.h']);
  expect((await p.kiln('why k.o')).stdout).toMatch(
    /^k\.c -> k\.o: miss; .*\n\nWhy\n {2}first\/k\.h appeared.*\n\nDeclarations\n {2}k changed in k\.c\n\nSteps\n {2}plan +ran on this machine/,
  );
  // With no name, a compile of the same output starts a new build.
  expect((await p.kiln('why')).stdout).toBe((await p.kiln('why k.c')).stdout);
});

test('names the flag, the variable and the setting, against the last compile even if that was a hit', async () => {
  const p = new Explained({ ...FILES, extra: '1' });
  await p.kiln(`${GCC} -O1 -DA -Wall`);
  expect((await p.why(`${GCC} -O2 -D B=1 -Wall`)).slice(1)).toEqual([
    'flag -O1 became -O2',
    'flag -D B=1 was added',
    'flag -DA was removed',
  ]);
  await p.kiln(`${GCC} -O1 -DA -Wall`);
  const last = `${GCC} -O1 -Wall -DA`;
  expect((await p.why(last)).slice(1)).toEqual(['the order of the flags changed, at -Wall']);
  const after = async (env) => (await p.why(last, { env })).slice(1);
  expect(await after({ CPATH: 'more' })).toEqual(['variable CPATH was set']);
  expect(await after({ KILN_CUT_OFF: '0' })).toEqual(['setting KILN_CUT_OFF changed', 'variable CPATH was unset']);
  expect(await after({ KILN_RECACHE: '1' })).toEqual(['setting KILN_RECACHE is on']);
  expect(await after({ KILN_EXTRA_FILES: 'extra' })).toEqual(['input extra was added']);
  p.write({ extra: '2' });
  expect(await after({ KILN_EXTRA_FILES: 'extra' })).toEqual(['input extra changed']);
});

test('names the tool, a variable of its script, and an eviction', async () => {
  const p = new Explained({ ...FILES, 'my-gcc': '#!/bin/sh\nexec gcc $MORE "$@"\n' });
  const command = GCC.replace('gcc', './my-gcc');
  await p.kiln(command);
  p.edit('my-gcc', 'exec', '# new\nexec');
  expect(await p.why(command)).toEqual(['miss', 'tool my-gcc changed']);
  const env = { MORE: '-O1' };
  expect(await p.why(command, { env })).toEqual(['miss', 'variable MORE was set']);
  await p.kiln('cache clean', { env: { KILN_MAX_SIZE: '1' } });
  const evicted = await p.explain(command, { env });
  expect(evicted.causes).toMatchObject([{ kind: 'evicted', cure: expect.stringContaining('KILN_MAX_SIZE') }]);
  expect(causesOf(evicted, 'compile')).toEqual([evicted.causes[0].text]);
});

test("tells of another checkout's path, and of a result that was not stored", async () => {
  const source = 'const char *file = __FILE__;\n';
  const p = new Explained({ 'a/k.c': source, 'b/k.c': source, 'date.c': 'const char *date = __TIME__;\n' });
  await p.kiln(`gcc -c ${p.path('a/k.c')}`, { cwd: 'a' });
  const [, path] = await p.why(`gcc -c ${p.path('b/k.c')}`, { cwd: 'b' });
  expect(path).toBe(`the project's path reaches the output, and the stored result was made in ${p.path('a')}`);
  const env = { SOURCE_DATE_EPOCH: undefined };
  expect((await p.explain('gcc -c date.c', { env })).notStored.reason).toBe('uses the date or time');
  expect(await p.why('gcc -c date.c', { env })).toEqual([
    'miss',
    'the last result was not stored: uses the date or time',
  ]);
});

test("a new store's first bypass is logged", async () => {
  const p = new Explained(FILES);
  await p.kiln('gcc -E k.c');
  await p.kiln('server stop');
  expect(fs.readFileSync(`${p.store}/bypass.log`, 'utf8')).toContain('gcc -E k.c');
});

test('gives the reason for a bypass, its cure and its time, and the messages of a failure', async () => {
  const p = new Explained({ ...FILES, 'slow-gcc': '#!/bin/sh\nsleep 0.3\nexec gcc "$@"\n', 'bad.c': 'int x = ;\n' });
  const bypass = await p.explain(`${GCC.replace('gcc', './slow-gcc')} -save-temps`);
  expect(bypass).toMatchObject({ outcome: 'bypass', outputs: ['k.o'], steps: [{ name: 'plain', where: 'local' }] });
  expect(bypass.costMs).toBeGreaterThan(200);
  expect((await p.kiln('why k.o')).stdout).toMatch(
    /not cached: keeps intermediate files \(-save-temps\)\n +Cure: drop/,
  );
  expect(fs.readFileSync(`${p.store}/bypass.log`, 'utf8')).toContain('keeps intermediate files');
  expect((await p.why(GCC, { env: { KILN_JOBS: 'many' } }))[1]).toMatch(
    /^not cached: bad settings \(KILN_JOBS is "many"/,
  );
  expect(await p.explain('gcc -c bad.c', { fails: true })).toMatchObject({
    outcome: 'failed',
    messages: expect.stringContaining('bad.c:1:9'),
  });
});

test('says which steps of nvcc hit, and whose output changed for the rest', async () => {
  const p = new Explained({
    'k.cu': '#include "k.h"\n__global__ void k(int *x) { *x = K; }\n',
    'k.h': '#define K 1\n',
  });
  const command = 'nvcc -c k.cu -arch=sm_80';
  await p.kiln(command);
  p.write({ 'k.h': '#define K 2\n' });
  const call = await p.explain(command);
  expect(call).toMatchObject({ outcome: 'partial', causes: [{ text: 'header k.h changed' }] });
  expect(causesOf(call, 'ptxas sm_80')).toEqual(['the output of nvvm compute_80 changed']);
  expect(call.steps.filter(({ where }) => where === 'store').map(({ name }) => name)).toEqual(['host']);
  const report = await p.json('report');
  expect(report.architectures.map(({ name }) => name).sort()).toEqual(['host', 'other', 'sm_80']);
  expect(report.steps[report.criticalPath.steps[0]].name).toBe('plan');
  expect(report.calls[0].peakBytes).toBeGreaterThan(1 << 20);
});

test('follows HIP through a new architecture and an edit', async () => {
  const p = new Explained({ 'k.hip': '#include "hip.h"\n__global__ void k(int *x) { *x = 1; }\n', 'hip.h': TINY_HIP });
  const command = [...clangHip(19), '-nogpuinc', '-nogpulib', '-c', 'k.hip', '--offload-arch=gfx906'];
  await p.kiln(command);
  command.push('--offload-arch=gfx908');
  const wider = await p.explain(command);
  expect(wider.causes.map(({ text }) => text)).toEqual(['flag --offload-arch=gfx908 was added']);
  expect(wider.steps.find(({ name }) => name === 'back gfx906').where).toBe('store');
  p.edit('k.hip', '= 1', '= 2');
  const edited = await p.explain(command);
  expect(causesOf(edited, 'preprocess gfx906')).toEqual(['source k.hip changed']);
  expect(causesOf(edited, 'front gfx906')).toEqual(['the output of preprocess gfx906 changed']);
  expect(causesOf(edited, 'back gfx906')).toEqual(['the output of front gfx906 changed']);
});

test('shows what came from a shared cache, and how many bytes', async () => {
  const [first, second] = [new Explained(FILES), new Explained(FILES)];
  const env = { KILN_REMOTE: `${first.base}/shared` };
  fs.mkdirSync(env.KILN_REMOTE);
  await first.kiln(GCC, { env });
  await first.kiln('server stop');
  const { steps } = await second.explain(GCC, { env });
  expect(steps).toMatchObject([{ name: 'whole', where: 'shared' }]);
  expect(steps[0].receivedBytes).toBeGreaterThan(100);
  expect((await second.explain(GCC, { env })).steps).toMatchObject([{ where: 'store', receivedBytes: 0 }]);
});

test('says what to do when there is nothing to explain', async () => {
  const p = new Explained(FILES);
  const refusal = async (command) => {
    const { status, stdout, stderr } = await p.kiln(command);
    expect([status, stdout]).toEqual([2, '']);
    return stderr;
  };
  expect(await refusal('why')).toContain('compile or build through kiln first');
  await p.kiln(GCC);
  expect(await refusal('why other.o')).toContain('no recorded call made or compiled other.o');
  expect(await refusal('why --build 2')).toContain('the records hold 1 build');
  expect(await refusal('report --since soon')).toContain('--since is "soon"');
  expect(await refusal('report -o k.c/page.html')).toContain('k.c/page.html cannot be written');
});
