// A program that Kiln does not know may read any variable, and any file.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { Launcher } from '../support/launcher.ts';

const BINARY = `#include <stdlib.h>
#include <unistd.h>
int main(int n, char **a) {
  char *b[n + 2];
  b[0] = "g++", b[1] = getenv("SITE_FLAG");
  for (int i = 1; i <= n; i++) b[i + 1] = a[i];
  return execvp(b[0], b);
}
`;
const SOURCE = 'int value() { return V; }\n';
const site = (value, more = {}) => ({ env: { SITE_FLAG: `-DV=${value}`, ...more } });

async function project() {
  const p = new Launcher({
    'a.cpp': SOURCE,
    'k.cu': `${SOURCE}__global__ void k(int *x) { *x = V; }\n`,
    'wrapper.c': BINARY,
    'indirect-g++': '#!/bin/sh\npart=FLAG\neval "flag=\\$SITE_$part"\nexec g++ "$flag" "$@"\n',
    'child-g++': '#!/bin/sh\ng++ "$(printenv SITE_FLAG)" "$@"\n',
    'bin/nvcc': '#!/bin/sh\nexec nvcc "$(printenv SITE_FLAG)" "$@"\n',
  });
  await p.run('gcc wrapper.c -o mpicxx');
  fs.mkdirSync(p.path('named'));
  fs.writeFileSync(p.path('named.c'), BINARY.replace('"g++"', '"/usr/bin/g++"'));
  await p.run('gcc named.c -o named/g++');
  return p;
}

test.each([
  './mpicxx -c a.cpp',
  'named/g++ -c a.cpp',
  './indirect-g++ -c a.cpp',
  './child-g++ -c a.cpp',
  'bin/nvcc -ptx k.cu',
  'nvcc -ccbin ./mpicxx -c k.cu',
])('%s follows the variable that it reads, and no other', async (command) => {
  const p = await project();
  await p.follows(command, () => site(2), site(1));
  expect((await p.served(command, site(1, { JOB_ID: '7' }))).how).toBe('hit');
});

test('a wrapped host compile survives a dropped architecture', async () => {
  const p = await project();
  const command = 'nvcc -ccbin ./mpicxx -c k.cu -gencode=arch=compute_90,code=sm_90';
  await p.kiln(`${command} -gencode=arch=compute_80,code=sm_80`, site(1));
  expect((await p.same(command, site(1))).ran).toBe(0);
});

test("a Python wrapper's module, of which Python reads only the compiled form", async () => {
  const wrapper =
    '#!/usr/bin/python3\nimport os, sys, site_flags\nos.execvp("g++", ["g++", site_flags.FLAG, *sys.argv[1:]])\n';
  const p = new Launcher({ 'a.cpp': SOURCE, '../tool/my-g++': wrapper, '../tool/site_flags.py': 'FLAG = "-DV=1"\n' });
  const options = { env: { PYTHONDONTWRITEBYTECODE: '' } };
  await p.run('../tool/my-g++ --version', options);
  expect(fs.readdirSync(p.path('../tool/__pycache__'))).toHaveLength(1);
  await p.follows('../tool/my-g++ -c a.cpp', () => p.edit('../tool/site_flags.py', '=1', '=22'), options);
});

test('a wrapper that a dry run does not show holds only for its own environment', async () => {
  const assembler = '#!/bin/sh\nexec /usr/bin/as --defsym "level=$(printenv LEVEL)" "$@"\n';
  const p = new Launcher({ 'a.c': 'int x;\n', 'bin/as': assembler });
  await p.follows('gcc -Bbin -c a.c', () => ({ env: { LEVEL: '2' } }), { env: { LEVEL: '1' } });
});

test('a wrapper that acts otherwise in a dry run is not believed', async () => {
  const wrapper = '#!/bin/sh\n[ "$1" = "-###" ] && exec g++ -DV=0 "$@"\nexec g++ "$(printenv SITE_FLAG)" "$@"\n';
  const p = new Launcher({ 'a.cpp': SOURCE, 'my-g++': wrapper });
  await p.follows('./my-g++ -c a.cpp', () => site(2), site(1));
});

test("Cray's CC is a compiler's name", async () => {
  const p = new Launcher({ 'a.cpp': 'int n;\n', CC: '#!/bin/sh\nexec g++ "$@"\n' });
  await p.twice('./CC -c a.cpp');
});

test('mpicxx over a wrapper that calls nvcc again for the dependency file', async () => {
  const p = new Launcher({
    'k.cu': '#include "k.h"\n__global__ void k(int *x) { *x = VALUE; }\n',
    'k.h': '#define VALUE 1\n',
    mpicxx: '#!/bin/sh\nexec ./nvcc_wrapper "$@"\n',
    nvcc_wrapper: `#!/bin/sh
case $1 in '-###') own='-Xcompiler -###' ;; --dryrun) own=$1 ;; esac
nvcc $own -cubin k.cu -o k.cubin && nvcc $own -M -MT k.cubin k.cu -o k.d
`,
  });
  await p.follows('./mpicxx -c k.cu -MD -MF k.d -o k.cubin', () => p.edit('k.h', '1', '2'));
  expect(Object.keys(p.last.files).sort()).toEqual(['k.cubin', 'k.d']);
});
