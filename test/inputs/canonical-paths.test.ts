// gcc opens a system header by its real path if that is shorter. Another checkout must get its own headers and names.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { Launcher } from '../support/launcher.ts';

const SOURCE = '#include <v.h>\nint f() { return V; }\n';

function workspaces(files) {
  const inEach = ['w1', 'w2'].flatMap((name, at) =>
    Object.entries({ 'p/.git/HEAD': '', 'p/a.c': SOURCE, 'other/v.h': `#define V ${at}\n`, ...files }).map(
      ([file, text]) => [`${name}/${file}`, text],
    ),
  );
  return new Launcher(Object.fromEntries(inEach));
}

test.each([
  ['an option', 'gcc -isystem ROOT/../other', {}],
  ['-idirafter', 'gcc -idirafter ROOT/../other', {}],
  ['nvcc', 'nvcc -x cu -cubin -isystem ROOT/../other', {}],
  ['clang', 'clang-19 -isystem ROOT/../other', {}],
  ['a link to the folder', 'gcc -isystem ROOT/a-link-to-other', {}],
  ['a link to the header', 'gcc -isystem ROOT/include', { 'p/include/.keep': '' }],
  ['a system header', 'gcc -isystem ROOT/inc', { 'p/inc/v.h': '#include "../../other/v.h"\n' }],
  [
    'a header, though an option names the first',
    'gcc -IFIRST -isystem ROOT/inc',
    { 'p/inc/w.h': '#include "../../other/v.h"\n', 'p/a.c': SOURCE.replace('v.h', 'w.h') },
  ],
  ['a pragma', 'gcc -IROOT/inc', { 'p/inc/v.h': '#pragma GCC system_header\n#include "../../other/v.h"\n' }],
])('a header beside the checkout, reached through %s', async (_, command, files) => {
  const p = workspaces(files);
  for (const name of ['w1', 'w2']) {
    const root = p.path(`${name}/p`);
    fs.symlinkSync('../other', `${root}/a-link-to-other`);
    if ('p/include/.keep' in files) fs.symlinkSync('../../other/v.h', `${root}/include/v.h`);
    const action = command.includes('-cubin') ? '' : '-c';
    const compile =
      `${command.replace('ROOT', root).replace('FIRST', p.path('w1/other'))} -MD -MF a.d ${action} ${root}/a.c -o a.o`.replace(
        / +/g,
        ' ',
      );
    expect((await p.served(compile, { cwd: `${name}/p` })).how).not.toBe('hit');
    const cached = p.read(`${name}/p/a.d`);
    await p.run(compile, { cwd: `${name}/p` });
    expect(cached).toBe(p.read(`${name}/p/a.d`));
  }
});

test.each([
  ['folder', (detour) => [`${detour}inc`, 'v.h']],
  ['header', (detour) => ['inc', `../${detour}inc/v.h`]],
])("whether a relative %s keeps its name follows the checkout's length", async (_, spell) => {
  const long = 'l'.repeat(40);
  for (const names of [
    ['s', long, `${long}er`],
    [long, 's'],
  ]) {
    const p = new Launcher();
    const [folder, header] = spell('inc/../'.repeat(p.root.length / 7 + 3));
    const outcomes = [];
    for (const name of names) {
      const source = `#include <${header}>\n`;
      p.write({ [`${name}/.git/HEAD`]: '', [`${name}/a.c`]: source, [`${name}/inc/v.h`]: 'char v[] = __FILE__;\n' });
      outcomes.push((await p.same(`gcc -MD -isystem ${folder} -c a.c`, { cwd: name })).how);
    }
    expect(outcomes.map((how) => how === 'hit')).toEqual(names.map((name) => name.endsWith('er')));
  }
});

test('a header that the command names by its own path serves checkouts anywhere', async () => {
  const p = workspaces({});
  const compile = (name) => p.same(`gcc -MD -isystem ${p.path('w1/other')} -c a.c`, { cwd: `${name}/p` });
  expect([(await compile('w1')).how, (await compile('w2')).how]).toEqual(['miss', 'hit']);
});
