import fc from 'fast-check';
import { marked } from 'marked';
import { expect, test } from 'vitest';
import { traceOf } from '../../src/build/trace.ts';
import { markdownOf } from '../../src/report/markdown.ts';
import { buildsIn } from '../../src/report/spans.ts';
import { reportOf } from '../../src/report/summary.ts';
import { Explained, HOSTILE, recordOf } from './support.ts';

const header = (name) => ({ kind: 'header', subject: `/project/${name}`, change: 'changed' });
const FARM = { where: 'farm', worker: 'w1', sentBytes: 2048, receivedBytes: 1024 };
const BUILD = [
  recordOf(
    'a.cu',
    [
      { name: 'preprocess 800', at: 0, ms: 100 },
      { name: 'host', at: 100, ms: 100, after: [0] },
      { name: 'cicc compute_80', at: 100, ms: 500, cpuMs: 400, peakBytes: 900, after: [0], ...FARM },
      { name: 'ptxas sm_80', at: 600, ms: 200, after: [2] },
    ],
    { causes: [header('x.h'), header('y.h')] },
  ),
  recordOf('b.cu', [{ name: 'compile', at: 50, ms: 300, peakBytes: 1000 }], { causes: [header('y.h')] }),
  recordOf('c.cu', [{ name: 'whole', where: 'shared', at: 60, ms: 5, cpuMs: 0, savedMs: 7000, receivedBytes: 1024 }], {
    outcome: 'hit',
    savedMs: 7000,
    causes: [],
  }),
  recordOf('app', [{ name: 'plain', at: 810, ms: 90, cpuMs: 0 }], {
    outcome: 'bypass',
    causes: [{ kind: 'bypass', subject: 'links' }],
  }),
];

test('the figures of a build, in JSON, in a trace, in Markdown and in words', async () => {
  const p = new Explained();
  p.seed(BUILD);
  const report = await p.json('report');
  const named = (positions, list) => positions.map((at) => list[at].name);
  const costs = (list) => list.map(({ name, text, costMs }) => `${name ?? text} ${costMs}`);
  expect(report).toMatchObject({
    ms: 900,
    root: '/project',
    totals: { costMs: 1190, savedMs: 7000, sentBytes: 2048, receivedBytes: 2048 },
  });
  expect(report.steps[2]).toMatchObject({ ...FARM, startMs: 100, ms: 500, cpuMs: 400, row: 0 });
  expect(report.steps[4]).toMatchObject({ where: 'local', sentBytes: 0, receivedBytes: 0, row: 1 });
  expect(named(report.criticalPath.steps, report.steps)).toEqual([
    'preprocess 800',
    'cicc compute_80',
    'ptxas sm_80',
    'plain',
  ]);
  expect(costs(report.causes)).toEqual(['header y.h changed 700', 'header x.h changed 400', 'not cached: links 90']);
  expect(costs(report.headers)).toEqual(['y.h 1100', 'x.h 800']);
  expect(costs(report.architectures)).toEqual(['sm_80 700', 'other 390', 'host 100']);
  expect(costs(report.phases).slice(0, 3)).toEqual(['cicc 400', 'compile 300', 'ptxas 200']);
  expect([named(report.slowest, report.calls), named(report.hungriest, report.calls)]).toEqual([
    ['a.cu', 'b.cu', 'app'],
    ['b.cu', 'a.cu'],
  ]);

  await p.kiln('report --trace trace.json');
  const { traceEvents } = JSON.parse(p.read('trace.json'));
  const remote = traceEvents.find(({ name }) => name === 'cicc compute_80 a.cu');
  expect(remote).toMatchObject({ ph: 'X', ts: 100_000, dur: 500_000, args: { ...FARM, critical: true } });
  expect(traceEvents.filter(({ ph, pid }) => ph === 'M' && pid === remote.pid).map(({ args }) => args.name)).toEqual([
    'Farm',
    'farm 1',
  ]);
  expect((await p.kiln('report --markdown')).stdout).toContain(
    '5 ran on this machine, 1 ran on the farm, 1 came from a shared cache; 2.0 KiB sent, 2.0 KiB received',
  );
  expect((await p.kiln('why a.cu')).stdout).toMatch(
    /cicc compute_80 +ran on the farm \(w1, 2\.0 KiB sent, 1\.0 KiB received\)/,
  );
});

test("kiln build's trace gives the farm rows of its own", () => {
  const step = { kind: 'compile', label: 'k', command: [], state: 'ran', startMs: 0, ms: 9 };
  const { traceEvents } = traceOf([step, { ...step, ...FARM }]);
  expect(traceEvents.slice(0, 2)).toMatchObject([
    { pid: 1, tid: 1, args: { where: 'local', state: 'ran' } },
    { pid: 2, args: { where: 'farm', sentBytes: 2048, receivedBytes: 1024 } },
  ]);
});

test('calls without a build tool are one build until a pause or a repeated output', () => {
  const call = (name, at, origin = { id: 'shell' }) => recordOf(name, [{ name: 'compile', at, ms: 100 }], { origin });
  const make = { id: 'make', tool: 'make' };
  const calls = [
    call('m', 0, make),
    call('a', 0),
    call('b', 900),
    call('a', 1100),
    call('c', 9000),
    call('m', 60_000, make),
  ];
  expect(buildsIn(calls).map((build) => build.map(({ id }) => id).join())).toEqual(['a,b', 'a', 'c', 'm,m']);
});

test('steps never overlap in a row, nor on the critical path, which ends with the build', () => {
  const step = fc.record({
    name: fc.constant('s'),
    at: fc.nat(30),
    ms: fc.nat(9),
    after: fc.array(fc.nat(5), { maxLength: 2 }),
  });
  fc.assert(
    fc.property(fc.array(fc.array(step, { minLength: 1, maxLength: 4 }), { minLength: 1 }), (calls) => {
      const { steps, criticalPath, ms } = reportOf(
        calls.map((own, at) => recordOf(`${at}`, own)),
        '/',
      );
      const overlap = (a, b) => a !== b && a.startMs < b.startMs + b.ms && b.startMs < a.startMs + a.ms;
      expect(steps.some((a) => steps.some((b) => a.row === b.row && overlap(a, b)))).toBe(false);
      const chain = criticalPath.steps.map((at) => steps[at]);
      expect(chain.some((a) => chain.some((b) => overlap(a, b)))).toBe(false);
      expect(chain.at(-1).startMs + chain.at(-1).ms).toBe(ms);
    }),
  );
});

test('names and messages stay text in Markdown', () => {
  const pieces = fc.constantFrom(
    ...HOSTILE,
    '`',
    '```',
    '|',
    '\\',
    '\n',
    '\r',
    '\n# a',
    '~~~',
    '*',
    'www.a.example',
    ' ',
  );
  const kindsIn = (text) => {
    const call = recordOf(`a${text}`, [{ name: `s${text.replaceAll(' ', '')}`, at: 0, ms: 1, peakBytes: 1 }], {
      outcome: 'failed',
      messages: text,
      causes: [header(`a${text}`)],
    });
    const kinds = [];
    marked.walkTokens(marked.lexer(markdownOf(reportOf([call], '/project'))), ({ type }) => void kinds.push(type));
    return kinds;
  };
  const harmless = kindsIn('a');
  fc.assert(
    fc.property(fc.array(pieces, { maxLength: 5 }), (parts) => void expect(kindsIn(parts.join(''))).toEqual(harmless)),
  );
});

test('a name cannot steer the terminal', async () => {
  const p = new Explained();
  p.seed([recordOf('a\x1b[2J\nb', [{ name: 'compile', at: 0, ms: 1 }])]);
  expect((await p.kiln('why')).stdout).toContain('/project/a\\u001b[2J\\u000ab ->');
});
