// What `kiln exec` learns from the trace, with the plain command as the oracle.
import fs from 'node:fs';
import { expect, test, vi } from 'vitest';
import { KILN } from '../support/paths.ts';
import { Counted } from './counted.ts';

/**
 * Each step is a shell line that changes the folder, and then whether the command must `hit` or `run`. A copy of the
 * folder gets the same changes and the plain command, and must end up the same.
 */
async function follow(files, flags, script, steps) {
  const p = new Counted({});
  for (const [name, text] of Object.entries(files)) p.write({ [`cached/${name}`]: text, [`plain/${name}`]: text });
  for (const cwd of ['cached', 'plain']) fs.mkdirSync(p.path(cwd), { recursive: true });
  p.env.PYTHONDONTWRITEBYTECODE = '';
  const listing = async (cwd) => (await p.listing(cwd)).replace(/^.*__pycache__.*\n/gm, '');
  for (const [change, expected, env = {}] of steps) {
    for (const cwd of ['cached', 'plain']) await p.run(['sh', '-c', change], { cwd });
    const runs = p.runs;
    const cached = await p.start(flags, script, { cwd: 'cached', env });
    expect(cached, change).toEqual(await p.run(['sh', '-c', script], { cwd: 'plain', env }));
    expect(await listing('cached'), change).toBe(await listing('plain'));
    expect(p.runs > runs ? 'run' : 'hit', change).toBe(expected);
  }
}

test('files, absences, links, listings and programs count, and files that are only written do not', () =>
  follow(
    { 'in/a': '1', one: '1', two: '2', 'bin/tool': '#!/bin/sh\necho 1\n' },
    '--out o',
    '{ cat link; test -e extra && cat extra; find in -printf "%y %p\\n" | sort; bin/tool; } > o; echo > ../log',
    [
      ['ln -s one link', 'run'],
      ['rm o; echo more >> ../log', 'hit'],
      ['ln -sf two link', 'run'],
      ['echo > extra', 'run'],
      ['mkdir in/empty', 'run'],
      ['echo "echo 2" >> bin/tool', 'run'],
    ],
  ));

test('a variable counts if the command or a file that it read names it, and so does the program that PATH finds', () =>
  follow(
    { gen: 'echo "$TILE" $(uname)', '../bin/uname': '#!/bin/sh\necho mine\n' },
    '--out o',
    'sh gen > o; echo $ARCH',
    [
      ['', 'run'],
      ['', 'hit', { JOB_NUMBER: '7' }],
      ['', 'run', { TILE: '1' }],
      ['', 'run', { TILE: '2' }],
      ['', 'run', { ARCH: '1' }],
      ['', 'run', { PATH: `../bin:${process.env.PATH}` }],
    ],
  ));

test('a command that skips what is there is restored whole, and overwrites no edit', () =>
  follow({}, '--out gen', 'mkdir -p gen; [ -e gen/a ] || echo a > gen/a; echo b > gen/b', [
    ['mkdir gen; echo old > gen/a', 'run'],
    ['rm -r gen', 'run'],
    ['rm -r gen', 'hit'],
    ['echo edited > gen/a', 'run'],
  ]));

test('a command that lists its output folder, or appends to an output, depends on what is there', () =>
  follow({}, '--out gen log', 'n=$(ls gen 2>/dev/null | wc -l); mkdir -p gen; echo > gen/$n; echo $n >> log', [
    ['', 'run'],
    ['', 'run'],
    ['rm -r gen log', 'hit'],
    ['rm -r gen', 'run'],
  ]));

test('a hit removes what the command would have removed, and nothing else', () =>
  follow(
    {},
    '--out fresh kept',
    'rm -rf fresh; mkdir -p fresh kept; echo > fresh/a; cp fresh/a kept; rm -f kept/*.old kept/stamp',
    [
      ['', 'run'],
      ['echo > fresh/stale; echo > kept/stamp; rm kept/a', 'run'],
      ['echo > fresh/other; echo > kept/stamp', 'hit'],
      ['echo > kept/mine; echo > kept/x.old', 'run'],
      ['echo > kept/x.old', 'hit'],
    ],
  ));

test("restored files get the modes that the caller's umask and the old files would give them", async () => {
  const p = new Counted({});
  const modes = async (umask, script, before = 'rm -rf gen') => {
    const call = `${KILN} exec --out gen -- sh -c 'echo >> ../count; mkdir -p gen; echo > gen/a; ${script}'`;
    return (
      await p.run(['sh', '-c', `umask ${umask}; ${before}; ${call}; stat -c %a gen gen/a | xargs`])
    ).stdout.trim();
  };
  expect([await modes('022', ''), await modes('077', ''), await modes('022', '', ':')]).toEqual([
    '755 644',
    '700 600',
    '700 600',
  ]);
  expect(p.runs).toBe(1);
  expect([await modes('022', 'chmod 644 gen/a'), await modes('077', 'chmod 644 gen/a')]).toEqual([
    '755 644',
    '700 644',
  ]);
});

test('a command that removes a file outside its outputs runs whenever the file is there', async () => {
  const p = new Counted({});
  const start = () => p.start('--out o', 'echo > o; rm -f stale');
  await start();
  p.write({ stale: '' });
  expect((await start()).stderr).toContain('removed a file outside its outputs: stale');
  expect([fs.existsSync(p.path('stale')), (await start()).stderr, p.runs]).toEqual([false, '', 2]);
});

test("Python's imports depend on modules only, but the program's own listing counts whole", async () => {
  const files = { 'sizes.py': 'N = 1', 'main.py': 'import json, sizes\nopen("o", "w").write(str(sizes.N))' };
  await follow(files, '--out o', '/usr/bin/python3 main.py', [
    ['', 'run'],
    ['echo > notes.txt', 'hit'],
    ['echo "N = 22" > sizes.py', 'run'],
    ['echo "print(1)" > json.py', 'run'],
  ]);
  const lists = 'import json, pathlib\nprint([p.name for p in pathlib.Path(__file__).resolve().parent.glob("*.in")])';
  await follow({ 'main.py': lists }, '--out o', '/usr/bin/python3 main.py > o', [
    ['', 'run'],
    ['echo > a.in', 'run'],
  ]);
});

test('a path outside the working folder counts as the other checkout would find it', async () => {
  const p = new Counted({});
  const main = 'import sizes\nprint(sizes.N)';
  for (const [top, n] of Object.entries({ a: 1, b: 2, c: 1 }))
    p.write({
      [`${top}/src/main.py`]: main,
      [`${top}/src/sizes.py`]: `N = ${n}`,
      [`${top}/build/o`]: '',
      [`${top}/data`]: `${n}`,
    });
  const ran = (top, script) => p.ran('--out o', script, { cwd: `${top}/build` });
  for (const script of ['/usr/bin/python3 ../src/main.py > o', 'cat "$(dirname "$PWD")/data" > o'])
    expect([await ran('a', script), await ran('b', script), await ran('c', script)], script).toEqual([
      true,
      true,
      false,
    ]);

  // Both checkouts read the first one's file.
  for (const top of ['a', 'c'])
    p.write({ [`${top}/build/gen`]: `cat ${p.path('a/build/in')}`, [`${top}/build/in`]: '1' });
  await ran('a', 'sh gen > o');
  p.write({ 'a/build/in': '2' });
  expect([await ran('c', 'sh gen > o'), p.read('c/build/o')]).toEqual([true, '2']);
});

test('the inputs of a compile, a build and a kiln exec inside the command count', async () => {
  const manifest = '[targets.b]\nkind = "object"\nsources = ["b.c"]\noutput = "out/b.o"\n';
  const p = new Counted({ 'kiln.toml': manifest, data: '1' });
  for (const name of ['a', 'b']) p.write({ [`${name}.c`]: `#include "${name}.h"\n`, [`${name}.h`]: `int ${name};` });
  const compile = `mkdir -p out; env -i PATH="$PATH" KILN_DIR="$KILN_DIR" ${KILN} gcc -c a.c -o out/a.o`;
  for (const [script, input] of [
    [compile, 'a.h'],
    [`${KILN} build --build-dir "$(mktemp -d)" 2>/dev/null`, 'b.h'],
    [`mkdir -p out; ${KILN} exec --out out/c -- cp data out/c`, 'data'],
  ]) {
    const ran = async (flags = '') => {
      p.remove('out');
      const runs = p.runs;
      expect(await p.start(`--out out${flags}`, script), script).toMatchObject({ status: 0, stderr: '' });
      return p.runs > runs;
    };
    // With another key the outer call runs, and the inner one hits.
    expect([await ran(), await ran(' --key 2'), await ran(' --key 2')], script).toEqual([true, true, false]);
    p.write({ [input]: 'int other;' });
    expect([await ran(' --key 2'), await ran()], script).toEqual([true, true]);
  }
});

test('a debugger and LeakSanitizer work inside, and a process may outlive the command', async () => {
  const traces = '#include <sys/ptrace.h>\nint main(void) { return ptrace(PTRACE_TRACEME, 0, 0, 0) != 0; }\n';
  const p = new Counted({
    'traces.c': traces,
    'leaks.c': '#include <stdlib.h>\nint main(void) { return !malloc(7); }\n',
  });
  await p.run(['sh', '-c', 'gcc traces.c -o traces; gcc -fsanitize=leak leaks.c -o leaks']);
  const unwatched = { status: 0, stderr: expect.stringContaining('the command cannot be watched') };
  expect(await p.start('--out o', './traces && echo > o')).toMatchObject(unwatched);
  expect(await p.start('--out o', './leaks 2> o; true')).toMatchObject(unwatched);
  expect(p.read('o')).not.toContain('does not work under ptrace');
  const lingers = 'echo > o; (until [ -e go ]; do sleep 0.2; done; echo > done) >/dev/null 2>&1 &';
  expect(await p.start('--out o', lingers)).toMatchObject(unwatched);
  p.write({ go: '' });
  await vi.waitFor(() => p.read('done'), 60_000);
});
