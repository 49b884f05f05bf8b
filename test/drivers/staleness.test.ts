// The common ways in which an input changes, with gcc. inputs.test.ts and wrappers.test.ts have the others.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { todayIn } from '../../src/inputs/today.ts';
import { Launcher, until } from '../support/launcher.ts';
import { KILN } from '../support/paths.ts';

const CC = 'gcc -c a.c -o a.o';
const USES = '#include <v.h>\nint f(void) { return V; }\n';
const v = (value) => `#define V ${value}\n`;

test('a new header earlier on the path, in a folder that did not exist', async () => {
  const p = new Launcher({ 'a.c': USES.replace('v.h', 'lib/v.h'), 'second/lib/v.h': v(1) });
  await p.follows(`${CC} -Ifirst -Isecond -MD`, () => p.write({ 'first/lib/v.h': v(2) }));
});

test('__has_include of a file that is never included', async () => {
  const p = new Launcher({ 'a.c': '#if __has_include("x.h")\nint x;\n#endif\nint y;\n' });
  await p.follows(CC, () => p.write({ 'x.h': '' }));
});

test.each([
  ['-I', 'inc', 'one', 'two'],
  ['-isystem', 'a-rather-long-name', 'one', 'two'],
  ['-isystem', 'a-rather-long-name/v.h', '../one/v.h', '../two/v.h'],
])('a moved link: %s %s', async (option, link, before, after) => {
  const p = new Launcher({ 'a.c': USES, 'one/v.h': v(1), 'two/v.h': v(2) });
  const [folder, file] = link.split('/');
  if (file) fs.mkdirSync(p.path(folder));
  fs.symlinkSync(before, p.path(link));
  await p.follows(`${CC} -MD ${option} ${p.path(folder)}`, () => {
    fs.rmSync(p.path(link));
    fs.symlinkSync(after, p.path(link));
  });
});

test('an edit that keeps the size and the time', async () => {
  const p = new Launcher({ 'a.c': USES, 'v.h': v(1) });
  fs.utimesSync(p.path('v.h'), 1e9, 1e9);
  await p.follows(`${CC} -I.`, () => {
    p.write({ 'v.h': v(2) });
    fs.utimesSync(p.path('v.h'), 1e9, 1e9);
  });
});

test('edits in quick succession', async () => {
  const p = new Launcher({ 'a.c': USES });
  const loop =
    'for i in 1 2 1 3 2 1 3 3 2; do echo "#define V $i" >v.h; "$0" gcc -I. -S a.c; grep -c "\\$$i," a.s; done';
  expect((await p.run(['sh', '-c', loop, KILN])).stdout).toBe('1\n'.repeat(9));
});

test.each(['__TIME__', '__DATE__ __TIME__', '__TIMESTAMP__', 'CAT(__TI, ME__)'])(
  '%s is never stored',
  async (macro) => {
    const p = new Launcher({ 'a.c': `#define CAT(a, b) a##b\nconst char *s = ${macro};\n` });
    await p.kiln(CC);
    const { how, stats } = await p.served(CC);
    expect([how, stats.notStored]).toEqual(['miss', { 'uses the date or time': 1 }]);
  },
);

test('a result with the date holds for that day, in a time zone that Kiln can follow', async () => {
  const p = new Launcher({ 'a.c': 'const char *s = __DATE__;\n', 'my-gcc': '#!/bin/sh\nTZ=XXX-1 exec gcc "$@"\n' });
  const env = { TZ: 'UTC', SOURCE_DATE_EPOCH: undefined };
  const today = todayIn(env);
  const [first, second] = [await p.served(CC, { env }), await p.served(CC, { env })];
  // A run that meets midnight has nothing to show here.
  if (todayIn(env) === today) expect([first.how, second.how]).toEqual(['miss', 'hit']);
  for (const [command, TZ] of [
    [CC, 'XXX-14'],
    [CC, 'XXX+12'],
    ['./my-gcc -c a.c', 'UTC'],
  ]) {
    const { how, stats } = await p.served(command, { env: { ...env, TZ } });
    expect([how, stats.notStored]).toEqual(['miss', { 'uses the date or time': 1 }]);
  }
  const days = [-1, 0].map((ms) => todayIn(env, Date.UTC(2031, 2, 1) + ms));
  expect(days).toEqual(['Feb 28 2031, +0000', 'Mar  1 2031, +0000']);
});

test("the system's date is the compiler's, whatever zone Node has", async () => {
  const p = new Launcher({ 'a.c': '__DATE__\n' });
  const before = todayIn({});
  const { stdout } = await p.run('gcc -E -P a.c', { env: { TZ: undefined, SOURCE_DATE_EPOCH: undefined } });
  expect([before, todayIn({})].map((day) => `"${day?.split(',')[0]}"\n`)).toContain(stdout);
});

test('SOURCE_DATE_EPOCH fixes the date, and counts only for a file that has one', async () => {
  const p = new Launcher({ 'a.c': 'const char *s = __DATE__;\n' });
  await p.follows(CC, () => ({ env: { SOURCE_DATE_EPOCH: '900000000' } }), { env: { SOURCE_DATE_EPOCH: '1' } });
  p.write({ 'my-gcc': '#!/bin/sh\nSOURCE_DATE_EPOCH=$((DAY * 86400)) exec gcc "$@"\n' });
  await p.follows('./my-gcc -c a.c', () => ({ env: { DAY: '2' } }), { env: { DAY: '1' } });
  p.write({ 'a.c': 'int undated;\n' });
  await p.kiln(CC);
  expect((await p.same(CC, { env: { SOURCE_DATE_EPOCH: '2', PYTHONPATH: '/new' } })).how).toBe('hit');
  await p.kiln('clang-19 -c a.c');
  await p.same('clang-19 -c a.c', { env: { SOURCE_DATE_EPOCH: 'soon' }, fails: true });
});

test('CPATH', async () => {
  const p = new Launcher({ 'a.c': USES, 'one/v.h': v(1), 'two/v.h': v(2) });
  await p.follows(CC, () => ({ env: { CPATH: 'two' } }), { env: { CPATH: 'one' } });
});

test('a variable that only a wrapper script knows', async () => {
  const p = new Launcher({ 'a.c': 'int x = V;\n', 'my-gcc': '#!/bin/sh\nexec gcc -DV=$LEVEL "$@"\n' });
  await p.follows('./my-gcc -c a.c', () => ({ env: { LEVEL: '2' } }), { env: { LEVEL: '1' } });
});

test('another assembler earlier on PATH; an unrelated change to PATH still hits', async () => {
  const p = new Launcher({ 'a.c': 'int x;\n', 'bin/other': '' });
  await p.twice(CC);
  const env = { PATH: `${p.path('bin')}:${process.env.PATH}` };
  expect((await p.same(CC, { env })).how).toBe('hit');
  p.write({ 'bin/as': '#!/bin/sh\nexec /usr/bin/as --defsym extra=1 "$@"\n' });
  expect((await p.same(CC, { env })).how).not.toBe('hit');
});

test('nested response files, a specs file and KILN_EXTRA_FILES', async () => {
  const p = new Launcher({
    'a.c': 'int x = V + W;\n',
    outer: '@inner',
    inner: '-DV=1',
    specs: '*cpp:\n+ -DW=1\n',
    salt: '1',
  });
  const command = `${CC} @outer -specs=specs`;
  const options = { env: { KILN_EXTRA_FILES: 'salt' } };
  await p.follows(command, () => p.write({ inner: '-DV=2' }), options);
  p.edit('specs', 'W=1', 'W=5');
  expect((await p.same(command, options)).how).not.toBe('hit');
  p.write({ salt: '2' });
  expect((await p.same(command, options)).how).toBe('miss');
});

test('a header that changes during the compile keeps the result out of the store', async () => {
  const assembler =
    '#!/bin/sh\n: >"$GATE/reached"; until [ -e "$GATE/go" ]; do sleep 0.02; done; rm "$GATE"/*\nexec /usr/bin/as "$@"\n';
  const p = new Launcher({ 'a.c': USES, 'v.h': v(1), 'bin/as': assembler });
  const gate = fs.mkdtempSync('/dev/shm/kiln-gate-');
  const first = p.served(`${CC} -I. -Bbin`, { env: { GATE: gate } });
  await until(() => fs.existsSync(`${gate}/reached`));
  p.write({ 'v.h': v(2) });
  fs.writeFileSync(`${gate}/go`, '');
  expect((await first).stats.notStored).toEqual({ 'an input changed during the compile': 1 });
  fs.rmSync(gate, { recursive: true });
});

test('colour and locale come back as the compiler gives them', async () => {
  const p = new Launcher({ 'a.c': '#warning look\nint f(void) { int unused; return 0; }\n' });
  const onTerminal = async (...launcher) =>
    (await p.run(['script', '-qc', [...launcher, CC, '-Wall'].join(' '), '/dev/null'], { env: { TERM: 'xterm' } }))
      .stdout;
  await p.follows(`${CC} -Wall`, () => ({ env: { LC_ALL: 'C' } }), { env: { LC_ALL: 'C.UTF-8' } });
  const plain = await onTerminal();
  expect(plain).toContain('\x1b[');
  expect([await onTerminal(KILN), await onTerminal(KILN)]).toEqual([plain, plain]);
  expect((await p.json('stats')).hits).toBe(1);
});

test.each([
  ['gcc -E a.c', 'does not compile'],
  ['gcc a.c -o program', 'links'],
  ['gcc -c a.c -o /dev/null', 'uses a pipe or device'],
  ['gcc -c a.c -save-temps', 'keeps intermediate files'],
  ['cp a.c b.c', 'unknown compiler'],
])('%s runs plain: %s', async (command, reason) => {
  const p = new Launcher({ 'a.c': 'int main(void) { return 0; }\n' });
  expect((await p.same(command)).how).toBe(reason);
});

test('response files that include themselves are refused quickly, and the compiler has its say', async () => {
  const p = new Launcher({ 'a.c': '', loop: '@loop' });
  await p.kiln('server start');
  expect((await p.same(`${CC} @loop`, { fails: true })).how).toBe('response files past 16 levels or 8 MiB');
});

test('KILN_RECACHE, KILN_READONLY, KILN_DISABLE and KILN_VERIFY', async () => {
  const p = new Launcher({ 'a.c': 'int x = V;\n', 'my-gcc': '#!/bin/sh\nexec gcc -DV=$(umask) "$@"\n' });
  const how = async (env) => (await p.same('./my-gcc -c a.c', { env })).how;
  expect([await how({ KILN_READONLY: '1' }), await how({}), await how({ KILN_READONLY: '1' })]).toEqual([
    'miss',
    'miss',
    'hit',
  ]);
  expect([await how({ KILN_RECACHE: '1' }), await how({ KILN_DISABLE: '1' }), await how({ KILN_VERIFY: '1' })]).toEqual(
    ['miss', '', 'hit'],
  );
  // An input that Kiln cannot watch is what verification is for.
  const caught = await p.run(['sh', '-c', 'umask 11; exec "$0" ./my-gcc -c a.c', KILN], { env: { KILN_VERIFY: '1' } });
  expect(caught).toMatchObject({ status: 1, stderr: expect.stringContaining("not the plain compiler's") });
});

test('`native` in a specs file ties the result to this processor', async () => {
  const p = new Launcher({ 'k.c': 'int n;\n', 'own.specs': '*self_spec:\n+ -march=native\n', cpuinfo: 'model : 0\n' });
  const command = 'gcc -specs=own.specs -c k.c';
  await p.twice(command);
  // Another mount namespace has a server of its own.
  const elsewhere = 'mount --bind "$1" /proc/cpuinfo; shift; "$0" "$@"; "$0" stats --zero --json; "$0" server stop >&2';
  const hitsWith = async (cpuinfo) =>
    JSON.parse((await p.run(['unshare', '-Urm', 'sh', '-c', elsewhere, KILN, cpuinfo, ...command.split(' ')])).stdout)
      .hits;
  expect([await hitsWith('/proc/cpuinfo'), await hitsWith('cpuinfo')]).toEqual([1, 0]);
});
