// Which calls `kiln why` takes as one build, when scripts stand above the build tools.
import { expect, test } from 'vitest';
import { PATH_WITH_KILN } from '../doctor/support.ts';
import { Explained } from './support.ts';

const NAMES = ['a', 'b', 'c'];
const FILES = {
  ...Object.fromEntries(NAMES.map((name) => [`${name}.c`, `int ${name};\n`])),
  Makefile: '%.o: %.c\n\tkiln gcc -fPIC -c $< -o $@\n',
  'build.ninja': `rule cc\n  command = kiln gcc -fPIC -c $in -o $out\n${NAMES.map((name) => `build ${name}.o: cc ${name}.c\n`).join('')}`,
};
const link = (...names) => `kiln gcc -shared ${names.map((name) => `${name}.o`).join(' ')} -o ${names[0]}.so`;
const python = (...commands) =>
  `import subprocess\nfor command in ${JSON.stringify(commands)}: subprocess.run(command.split(), check=True)\n`;
const script = (...commands) => `#!/bin/sh -e\n${commands.join('\n')}\n`;
const namesIn = ({ calls }) => calls.map(({ name }) => name).join(' ');

function project(files) {
  const p = new Explained({ ...FILES, ...files });
  p.env.PATH = PATH_WITH_KILN;
  return p;
}

/** The calls of every build, oldest first. */
async function buildsOf(p) {
  const builds = [];
  for (;;) {
    const { status, stdout } = await p.kiln(`why --json --build ${builds.length + 1}`);
    if (status !== 0) return builds;
    builds.unshift(namesIn(JSON.parse(stdout)));
  }
}

test.each([
  {
    name: 'Python runs Ninja and links, for each of two extensions',
    files: { 'go.py': python('ninja a.o', link('a'), 'ninja b.o', link('b')) },
    command: 'python3 go.py',
    builds: ['a.c a.so b.c b.so'],
  },
  {
    name: 'setup.py runs Ninja twice and links without Kiln',
    files: { 'setup.py': python('ninja a.o', 'ninja b.o') },
    command: 'python3 -u setup.py build_ext',
    builds: ['a.c b.c'],
  },
  {
    name: 'a shell script compiles in a subshell, then runs make twice',
    files: { go: script('(kiln gcc -c c.c; true)', 'make a.o', 'make b.o') },
    command: './go',
    builds: ['c.c a.c b.c'],
  },
  {
    name: 'Node starts each command through a shell',
    files: { 'go.cjs': `for (const one of ['make a.o', 'kiln gcc -c b.c']) require('child_process').execSync(one);` },
    command: 'node go.cjs',
    builds: ['a.c b.c'],
  },
  {
    name: 'a script replaces itself with its last compile',
    files: { go: script('make a.o', 'exec kiln gcc -c b.c') },
    command: './go',
    builds: ['a.c b.c'],
  },
  {
    name: 'a script replaces itself with make',
    files: { go: script('kiln gcc -c b.c', 'exec make a.o') },
    command: './go',
    builds: ['b.c a.c'],
  },
  {
    name: 'a CI script runs make twice, and only asks the compiler for its version',
    files: { go: script('make a.o', 'kiln gcc --version', 'make b.o') },
    command: './go',
    builds: ['a.c', 'b.c'],
  },
  {
    name: 'a CI script runs two driver scripts, then make',
    files: {
      'a.py': python('ninja a.o', link('a')),
      go: script('python3 a.py', `sh -c 'make b.o && ${link('b')}'`, 'make c.o'),
    },
    command: './go',
    builds: ['a.c a.so', 'b.c b.so', 'c.c'],
  },
  {
    name: 'a CI script runs make, then a script that compiles',
    files: { 'b.py': python('kiln gcc -c b.c'), go: script('make a.o', 'python3 b.py') },
    command: './go',
    builds: ['a.c', 'b.c'],
  },
  {
    name: 'a script builds one library three times',
    files: { go: script('make a.o', link('a'), 'make -B a.o', link('a'), 'make b.o', link('a', 'b')) },
    command: './go',
    builds: ['a.c a.so', 'a.c a.so', 'b.c a.so'],
  },
  {
    name: 'commands typed in a shell that has since ended',
    command: 'bash --norc -i',
    input: `unset HISTFILE\nmake a.o\nmake b.o\n${link('a', 'b')}\nexit\n`,
    builds: ['a.c', 'b.c', 'a.so'],
  },
])('$name', async ({ files, command, input, builds }) => {
  const p = project(files);
  // In a session of its own, an interactive shell cannot take the terminal from the test runner.
  const { status, stderr } = await p.run(`setsid -w ${command}`, { input });
  expect(status, stderr).toBe(0);
  expect(await buildsOf(p)).toEqual(builds);
});

test('a harness that is still running makes a build with each command, and a link joins what it links', async () => {
  const p = project({});
  for (const command of ['kiln gcc -c c.c', 'make a.o', 'make -B a.o', 'make b.o', link('a', 'b')])
    expect(await p.run(command)).toMatchObject({ status: 0 });
  expect(await buildsOf(p)).toEqual(['c.c', 'a.c', 'a.c b.c a.so']);
  expect(namesIn(await p.json('report'))).toBe('a.c b.c a.so');
});
