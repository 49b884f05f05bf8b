// Inputs and outputs that are globs.
import fs from 'node:fs';
import path from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { staysWithin } from '../../src/exec/effect.ts';
import { matchGlob } from '../../src/exec/glob.ts';
import { Launcher } from '../support/launcher.ts';

const GENERATE =
  'echo >>../runs; mkdir -p lib/a lib/b; echo code >lib/a/k.hsaco; ln -sf ../a/k.hsaco lib/b/k.hsaco; echo log >lib/a/k.log';

test('only the matching files that the run wrote are stored, and a hit removes nothing', async () => {
  const p = new Launcher({
    'one/make': GENERATE,
    'one/lib/a/one.hsaco': '1',
    'two/make': GENERATE,
    'two/lib/b/two.hsaco': '2',
  });
  const exec = (cwd, env) =>
    p.kiln(['exec', '--in', 'make', '--out', 'lib/*/*.hsaco', '--', 'sh', 'make'], { cwd, env });
  for (const cwd of ['one', 'two']) expect(await exec(cwd)).toMatchObject({ status: 0, stderr: '' });
  expect([p.read('runs'), p.read('two/lib/b/k.hsaco')]).toEqual(['\n', 'code\n']);
  expect(fs.readdirSync(p.path('two/lib'), { recursive: true }).sort()).toEqual([
    'a',
    'a/k.hsaco',
    'b',
    'b/k.hsaco',
    'b/two.hsaco',
  ]);
  expect((await exec('two', { KILN_VERIFY: '1' })).status).toBe(0);
  const idle = await p.kiln(['exec', '--in', 'make', '--out', 'lib/*/*.hsaco', '--', 'true'], { cwd: 'one' });
  expect(idle.stderr).toContain('an output is missing: lib/*/*.hsaco');
});

test('a stored match cannot lead out of its glob', () => {
  const writes = (name) => ({ name, kind: 'file', mode: 0o644, digest: '0'.repeat(64) });
  const allows = (glob, ...written) => staysWithin([glob], { removed: [], written });
  const name = fc.array(fc.constantFrom('lib', '..', '.', '', 'k.co', 'a'), { minLength: 1, maxLength: 5 });
  fc.assert(
    fc.property(name, fc.constantFrom('lib/**', 'lib/*', 'lib/*/*.co', '../lib/**'), (parts, glob) => {
      fc.pre(allows(glob, writes(parts.join('/'))));
      expect(`${path.resolve('/w/x', parts.join('/'))}/`).toMatch(glob[0] === '.' ? /^\/w\/lib\// : /^\/w\/x\/lib\//);
    }),
    { numRuns: 20, maxSkipsPerRun: 1000 },
  );
  expect(allows('lib/**', writes('lib/a/k.co'))).toBe(true);
  expect(allows('lib/**', { name: 'lib/a', kind: 'link', target: '/etc' }, writes('lib/a/k.co'))).toBe(false);
  for (const removal of [
    { name: 'src/a', recursive: false },
    { name: 'lib/a', recursive: true },
  ])
    expect(staysWithin(['lib/*'], { removed: [removal], written: [] })).toBe(false);
});

test('a result that lacks a file which the command skipped as up to date serves only where that file is', async () => {
  const p = new Launcher({
    make: 'for n in a b; do cmp -s $n.in out/$n.txt || cp $n.in out/$n.txt; done',
    'out/other.txt': '',
  });
  for (const [a, b] of ['11', '12', '32', '12']) {
    p.write({ 'a.in': a, 'b.in': b });
    await p.kiln(['exec', '--in', 'make', '*.in', '--out', 'out/*.txt', '--', 'sh', 'make']);
    expect(p.read('out/a.txt') + p.read('out/b.txt')).toBe(a + b);
  }
});

test('a glob matches what bash matches', async () => {
  const names = ['a.c', '.h.c', 'b.h', 'x[1].c', 'a/a.c', 'a/9.c', 'a/10.c', 'a/b/k.c', 'b/.a/a.c', 'b/ü ü.h'];
  const p = new Launcher(Object.fromEntries(names.map((name) => [name, ''])));
  const part = fc.constantFrom(
    'a',
    'b',
    '*',
    '?',
    '*.c',
    '*.{c,h}',
    '{a,a/b}',
    '{9..10}.c',
    '[!a]*',
    '@(a|b)',
    'x\\[1\\].*',
  );
  const glob = fc.tuple(
    fc.constantFrom('', '**/', 'a/../', `${p.root}/`),
    fc.array(part, { minLength: 1, maxLength: 3 }),
  );
  const patterns = fc.sample(glob, 200).map(([start, parts]) => start + parts.join('/'));
  const script = patterns.map((pattern) => `for f in ${pattern}; do [ -e "$f" ] && printf '%s:' "$f"; done; echo`);
  const { stdout } = await p.run(['bash', '-O', 'globstar', '-O', 'dotglob', '-O', 'extglob', '-c', script.join('\n')]);
  const expected = stdout.split('\n').map((line) => [...new Set(line.split(':').filter(Boolean))].sort());
  expect(matchGlob('**.h', p.root).sort()).toEqual(['b.h', 'b/ü ü.h']);
  expect(expected.flat().length).toBeGreaterThan(50);
  for (const [at, pattern] of patterns.entries())
    expect(matchGlob(pattern, p.root).sort(), pattern).toEqual(expected[at]);
});
