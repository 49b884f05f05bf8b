import fs from 'node:fs';
import { expect, test } from 'vitest';
import { Explained, SOURCE } from './support.ts';

const texts = ({ causes }) => causes.map(({ text, calls }) => (calls ? `${calls} ${text}` : text));

test('one run of make, with the makes under it, is a build, and its causes are grouped by cost', async () => {
  const p = new Explained({
    'k.h': '#define K 1\n',
    ...{ 'a.c': SOURCE, 'b.c': `${SOURCE}int b;\n`, 'c.c': 'int c;\n', 'd.c': 'int d;\n' },
    Makefile: 'all: a.o b.o\n\t$(MAKE) c.o d.o\n%.o: %.c\n\ttrue && $(KILN) gcc -c $< -o $@\n',
  });
  await p.make('-j2');
  p.write({ 'k.h': '#define K 2\n', 'c.c': 'int c = 1;\n' });
  await p.make('-B');
  const last = await p.json('why');
  expect(last).toMatchObject({
    tool: 'make',
    totals: { calls: 4, hit: 1, miss: 3 },
    headers: [{ name: 'k.h', calls: 2 }],
  });
  expect(texts(last).sort()).toEqual(['1 source c.c changed', '2 header k.h changed']);
  expect(last.causes[0].costMs).toBeGreaterThanOrEqual(last.causes[1].costMs);
  expect(last.causes[0].costMs + last.causes[1].costMs).toBe(last.totals.costMs);
  expect((await p.kiln('why')).stdout).toMatch(
    /^4 calls by make in .*: 1 hit, 3 misses;[\s\S]* 2 calls {2}header k\.h changed\n/,
  );
  expect(texts(await p.json('why --build 2'))).toEqual(['4 seen for the first time']);
  expect((await p.json('report --since 1h')).totals.calls).toBe(8);
  expect(await p.kiln('report')).toEqual({ status: 0, stdout: 'kiln-report.html\n', stderr: '' });
  expect(p.read('kiln-report.html')).toContain('header k.h changed');
});

test('kiln build: its compiles, links and settled outputs, and where each step was', async () => {
  const manifest = (define) =>
    `[targets.app]\nkind = "executable"\nsources = ["main.c", "k.c"]\noutput = "out/app"\ndefines = { A = ${define} }\n`;
  const p = new Explained({
    'k.c': SOURCE,
    'k.h': '#define K 1\n',
    'main.c': 'int main(void) { return 0; }\n',
    'kiln.toml': manifest(1),
  });
  expect(await p.kiln('build')).toMatchObject({ status: 0 });
  await p.kiln('build');
  expect((await p.json('why')).calls).toMatchObject([{ name: 'out/app', outcome: 'hit' }]);
  p.write({ 'k.h': '#define K 2\n' });
  await p.kiln('build --trace trace.json');
  const { calls, tool } = await p.json('why out/app');
  const byName = Object.fromEntries(calls.map((call) => [call.name, [call.outcome, ...texts(call)]]));
  expect([tool, byName]).toEqual([
    'kiln build',
    {
      'main.c': ['hit'],
      'k.c': ['miss', 'header k.h changed'],
      'out/app': ['miss', expect.stringMatching(/^input \S*k_c\S*\.o changed$/)],
    },
  ]);
  const places = JSON.parse(p.read('trace.json')).traceEvents.map(({ name, args }) => `${name} ${args.where}`);
  expect(places.sort()).toEqual(['compile k.c local', 'compile main.c store', 'link out/app local']);
  // The objects get new names, and are compared with those of the same source.
  p.write({ 'kiln.toml': manifest(2) });
  await p.kiln('build');
  expect(texts((await p.json('why k.c')).calls[0])).toEqual(['flag -DA=1 became -DA=2']);
  await p.kiln('build', { env: { KILN_VERIFY: '1' } });
  expect(texts(await p.json('why'))).toEqual(['1 setting KILN_VERIFY is on']);
});

test('kiln exec: the input, the argument, the variable, and a result that was not stored', async () => {
  const p = new Explained({ 'in.txt': '1', copy: '#!/bin/sh\ncp in.txt out.txt\n' });
  const command = 'exec --in in.txt --out out.txt --env MODE -- ./copy';
  const first = await p.explain(command);
  expect([first.name, ...texts(first)]).toEqual(['out.txt', 'seen for the first time']);
  expect(await p.explain(command)).toMatchObject({ outcome: 'hit', steps: [{ savedMs: first.costMs }] });
  p.write({ 'in.txt': '2' });
  expect(await p.why(`${command} -q`, { env: { MODE: 'fast' } })).toEqual([
    'miss',
    'input in.txt changed',
    'variable MODE changed',
    'flag -q was added',
  ]);
  const { notStored } = await p.explain('exec --in in.txt --out never -- true');
  expect(notStored).toEqual({ reason: 'an output is missing: never', cure: expect.stringContaining('--out') });
});

test('kiln exec: what the command was seen to read, and a result that is refused', async () => {
  const p = new Explained({ 'in.txt': '1', make: '#!/bin/sh\ncat in.txt > out; echo $TILE >> out\n' });
  const command = 'exec --out out -- ./make';
  await p.kiln(command);
  expect(await p.why(command, { env: { TILE: '2' } })).toEqual(['miss', 'variable TILE was set']);
  p.write({ 'in.txt': '2' });
  p.env.TILE = '2';
  expect(await p.why(command)).toEqual(['miss', 'input in.txt changed']);
  fs.rmSync(p.path('out'));
  fs.symlinkSync('elsewhere', p.path('out'));
  expect((await p.explain(command)).causes).toMatchObject([{ kind: 'refused' }]);
});

test('kiln miopen: a kernel is a call', async () => {
  const p = new Explained({
    list: 'nop.s,-Wa,-defsym,COUNT=1\nnop.s,-Wa,-defsym,COUNT=2\n',
    'kernels/nop.s': '.include "body.inc"\n.text\n.globl nop\nnop:\n  body\n',
    'kernels/body.inc': '.macro body\n  s_nop COUNT\n.endm\n',
  });
  const build = async () => {
    fs.rmSync(p.path('db'), { force: true });
    expect(
      await p.kiln('miopen build list --kernels kernels --arch gfx906 --db db --miopen-version 3.2'),
    ).toMatchObject({ status: 0 });
    return p.json('why');
  };
  expect(texts(await build())).toEqual(['2 seen for the first time']);
  expect(await build()).toMatchObject({ tool: 'kiln miopen', totals: { calls: 2, hit: 2 } });
  p.edit('kernels/body.inc', 'COUNT', 'COUNT + 1');
  expect(texts(await build())).toEqual(['2 header kernels/body.inc changed']);
});
