import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { runTraced } from '../../src/engine/run-traced.ts';
import { KILN } from '../support/paths.ts';
import { Project } from '../support/project.ts';

const NATIVE = `${path.dirname(KILN)}/native`;

function trace(p, argv, env = {}) {
  const launch = { tracer: `${NATIVE}/trace`, argv, cwd: p.root, env: { ...p.env, ...env }, folder: p.tmp };
  return runTraced({ ...launch, umask: 0o22, signal: new AbortController().signal, onStart: () => {} });
}

test.each([
  ['in its first folder', []],
  ['in another', ['env', '-C', 'far']],
])("%s, gcc's own list of look-ups gives the report that the tracer alone would", async (_, prefix) => {
  const p = new Project({
    'a.cc': '#include <regex>\n#include <linked.h>\n#include "near.h"\n#if __has_include(<none.h>)\n#endif\n',
    'near.h': '#include <plain.h>\n#include <plain.h>\n',
    'far/plain.h': 'extern int x;\n',
    'far/vector/.keep': '',
  });
  fs.symlinkSync('plain.h', p.path('far/linked.h'));
  fs.symlinkSync('nowhere', p.path('far/string'));
  const argv = [
    ...prefix,
    'g++',
    '-fsyntax-only',
    '-isystem',
    p.path('far'),
    '-I.',
    '-I../project',
    '-I',
    p.base,
    p.path('a.cc'),
  ];
  const [alone, listed] = [await trace(p, argv), await trace(p, argv, { LD_PRELOAD: `${NATIVE}/realpath` })];
  // The library's realpath asks other questions about the folders on the way.
  const ofKinds = ({ accesses }, kinds) =>
    accesses.filter((one) => kinds.includes(one.kind) && one.state !== 'd' && !one.path.startsWith(NATIVE));
  const lines = (run, kinds) => ofKinds(run, kinds).map(({ kind, path, state }) => `${kind} ${path} ${state}`);
  expect(listed).toMatchObject({ status: 0, unknowns: [] });
  expect(lines(alone, 'rs').join('').length).toBeGreaterThan(1 << 16);
  expect(lines(listed, 'rs')).toEqual(lines(alone, 'rs'));
  const links = (run) => lines(run, 'l').filter((line) => / >|\/(far|c\+\+\/\d+\/bits)\/\w+\.h /.test(line));
  expect(links(listed)).toContain(`l ${p.path('far/linked.h')} >plain.h`);
  expect(links(listed)).toEqual(links(alone));
  const reader = ofKinds(listed, 'r').find((one) => one.path.endsWith('/stl_vector.h')).pid;
  expect(listed.programs.find(({ pid }) => pid === reader).executable).toMatch(/cc1plus$/);
});

test('a program that ends without handing over its list has an incomplete report', async () => {
  const p = new Project({
    'a.c':
      '#include <fcntl.h>\n#include <unistd.h>\nint main(int n, char **v) { open(v[1], 0); if (n > 2) _exit(0); }\n',
  });
  await p.run('gcc a.c -o cc1');
  const run = (...args) => trace(p, ['./cc1', p.path('a.c'), ...args], { LD_PRELOAD: `${NATIVE}/realpath` });
  const whole = await run();
  expect(whole.unknowns).toEqual([]);
  expect(whole.accesses).toContainEqual(expect.objectContaining({ kind: 'r', path: p.path('a.c') }));
  expect((await run('abruptly')).unknowns).toEqual(['uses a path that cannot be read']);
});

test.each(['open', 'open64'])("a wrapper's own preloaded library gets each call of %s", async (name) => {
  const p = new Project({
    'own.c': `int ${name}(const char *path, int flags) { return 42; }\n`,
    'a.c': `int ${name}(const char *, int, ...);\nint main(void) { return ${name}("/none", 0); }\n`,
  });
  await p.run('gcc -shared -fPIC own.c -o own.so');
  await p.run('gcc a.c -o cc1');
  expect((await trace(p, ['./cc1'], { LD_PRELOAD: `${NATIVE}/realpath ${p.path('own.so')}` })).status).toBe(42);
});
