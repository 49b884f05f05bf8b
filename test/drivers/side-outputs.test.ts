// Calls that read or write more than a source and an object.
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { namedOutputs } from '../../src/command/named-outputs.ts';
import { Launcher } from '../support/launcher.ts';

const SOURCE = 'int f(int x) { return x ? 3 * x : 1; }\n';

test('side outputs are restored, and each is one that a shared result may write', async () => {
  const p = new Launcher({ 'a.cpp': SOURCE, 'out/keep': '', map: '$root .\n' });
  for (const command of [
    'g++ -pipe -O2 -MD -c a.cpp',
    'g++ -g -gsplit-dwarf -c a.cpp',
    'g++ -fstack-usage -fcallgraph-info -fdump-tree-original -Wa,-al=list -pipe -c a.cpp -o out/b.o',
    'g++ -std=c++20 -fmodules-ts -fmodule-mapper=map -c a.cpp',
    'clang++-19 -O2 --coverage --serialize-diagnostics said -fsave-optimization-record -c a.cpp',
  ]) {
    await p.twice(command);
    const isNamed = namedOutputs(command.split(' ').slice(1), {}, p.root);
    expect(Object.keys(p.last.files).filter((file) => !isNamed(p.path(file)))).toEqual([]);
    expect(['a.cpp', 'a.h', 'out/b.cpp', 'map'].filter((file) => isNamed(p.path(file)))).toEqual([]);
  }
});

test('a file that the compiler appends to keeps the result out of the store', async () => {
  const p = new Launcher({ 'a.cpp': SOURCE });
  const { stats } = await p.same('g++ -O2 -fopt-info-all=notes -c a.cpp');
  expect(stats.notStored).toEqual({ 'writes extra files': 1 });
});

test('restored coverage notes match the object, and a new profile is followed', async () => {
  const p = new Launcher({ 'a.cpp': SOURCE, 'main.cpp': 'int f(int);\nint main(int n, char **) { f(n - 1); }\n' });
  const instrument = 'g++ -O2 --coverage -fprofile-generate -c a.cpp';
  await p.kiln(instrument);
  for (const file of ['a.o', 'a.gcno']) fs.rmSync(p.path(file));
  expect((await p.served(instrument)).how).toBe('hit');
  await p.run('g++ main.cpp a.o -lgcov -o train');
  await p.run('./train');
  expect((await p.run('gcov -n a.cpp')).stdout).toContain('Lines executed:100.00% of 1');
  fs.rmSync(p.path('a.o'));
  await p.follows('g++ -O2 -fprofile-use -c a.cpp', async () => {
    for (const _ of [1, 2, 3]) await p.run('./train more');
  });
});

test("gcc's precompiled header is restored, so that its users hit", async () => {
  const p = new Launcher({ 'all.h': 'inline int one() { return 1; }\n', 'a.cpp': 'int f() { return one(); }\n' });
  const build = async () => [
    (await p.served('g++ -x c++-header -c all.h -o all.h.gch')).how,
    (await p.same('g++ -Winvalid-pch -include all.h -c a.cpp')).how,
  ];
  await build();
  fs.rmSync(p.path('all.h.gch'));
  expect(await build()).toEqual(['hit', 'hit']);
  p.edit('all.h', 'return 1', 'return 2');
  expect(await build()).toEqual(['miss', 'miss']);
});

test("nvcc's host compile writes its side outputs and reads its profile, and device code is still reused", async () => {
  const main = 'int main(int n, char **) { return n > 5 ? 3 * n : 0; }\n';
  const p = new Launcher({ 'k.cu': `__global__ void k(int *x) { *x = 1; }\n${main}`, 'out/keep': '' });
  const command = 'nvcc -Xcompiler=--coverage,-fstack-usage -MD -MF /dev/null -c k.cu -o out/k.o';
  const made = () => fs.readdirSync(p.path('out')).filter((file) => file !== 'keep');
  await p.kiln(command);
  for (const file of made()) fs.rmSync(p.path(`out/${file}`));
  expect((await p.served(command)).how).toBe('hit');
  const isNamed = namedOutputs(command.split(' ').slice(1), {}, p.root);
  expect(made().filter((file) => isNamed(p.path(`out/${file}`)))).toEqual(['k.gcno', 'k.o', 'k.su']);
  await p.run('nvcc out/k.o -lgcov -o train');
  await p.run('./train');
  const { stdout } = await p.run('gcov -n -o out k.cu');
  expect(stdout).toContain("File 'k.cu'\nLines executed:100.00% of 2");
  expect(stdout).toContain(`File '${p.env.TMPDIR ?? '/tmp'}/`);
  const optimised = 'nvcc -Xcompiler=-fprofile-use,-Wno-coverage-mismatch -c k.cu -o out/k.o';
  await p.kiln(optimised);
  await p.run('./train');
  const { how, ran } = await p.served(optimised);
  expect([how, ran]).toEqual(['partial', 0]);
});

test('nvcc keeps no temporary files beside the object under --objdir-as-tempdir', async () => {
  const p = new Launcher({ 'k.cu': '__global__ void k(int *x) { *x = 1; }\n' });
  await p.twice('nvcc --objdir-as-tempdir -cubin k.cu -o k.cubin');
});
