// A command line reads the same however its options are spelled, and no value is taken for an option.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { exposureOf } from '../../src/command/harmless-options.ts';
import { parseOptions, withValue } from '../../src/command/option-table.ts';
import { expandResponseFiles } from '../../src/command/words.ts';
import { outputsOf } from '../../src/drivers/host/driver.ts';
import { optionValue, ownOptions } from '../../src/drivers/nvcc/depfile.ts';
import { Launcher } from '../support/launcher.ts';

/** A space stands for a break between words. */
const STARTS = {
  output: ['-o ', '-o', '-o=', '--output-file ', '--output-file=', '--output='],
  outputFolder: ['-odir ', '-odir=', '--output-directory '],
  depfile: ['-MF ', '-MF', '-Wp,-MMD,', '--dependency-output='],
  sideOutput: ['-aux-info ', '--serialize-diagnostics ', '-fdeps-file=', '-Wa,-al='],
  include: ['-I ', '-I', '-isystem ', '-isystem', '-isystem=', '--include ', '--include-path='],
  language: ['-x ', '-x', '--x='],
  optionsFile: ['-optf ', '--options-file='],
  forwarded: ['-Xcompiler ', '-Xcompiler=', '-Xarch_host ', '-Xcuda-ptxas ', '--ptxas-options '],
  other: ['-D ', '-MT ', '-include-pch ', '-mllvm ', '-opt-info=', '-gencode='],
};
const value = fc.constantFrom('k.cu', '-o', '-Xcompiler', '-MFx', 'a=b', '/é b', '@f', 'x\ny');
const option = fc
  .tuple(fc.constantFrom(...Object.entries(STARTS).flatMap(([kind, all]) => all.map((one) => [kind, one]))), value)
  .map(([[kind, start], value]) => ({
    kind,
    value,
    words: start.endsWith(' ') ? [start.trim(), value] : [start + value],
  }));
const flag = fc
  .constantFrom('-c', '-', '-MD', '-O2', '-optix-ir', '-openmp', '-object', '--trace-includes', '-DX=-o')
  .map((word) => ({ kind: 'flag', value: '', words: [word] }));
const input = fc.constantFrom('k.cu', 'o', '', '@f').map((word) => ({ kind: 'input', value: word, words: [word] }));

test('every spelling of an option gives its kind and its value', () => {
  fc.assert(
    fc.property(fc.array(fc.oneof(option, option, flag, input)), (command) => {
      expect(parseOptions(command.flatMap(({ words }) => words))).toMatchObject(command);
    }),
    { numRuns: 500 },
  );
});

test('any words come back whole and in order', () => {
  const word = fc.oneof(
    fc.string(),
    value,
    fc.constantFrom(...Object.values(STARTS).flat()).map((one) => one.trim()),
  );
  fc.assert(
    fc.property(fc.array(word), (args) => {
      const parsed = parseOptions(args);
      expect(parsed.flatMap(({ words }) => words)).toEqual(args);
      expect(parsed.flatMap((one) => withValue(one, one.value))).toEqual(args);
    }),
    { numRuns: 500 },
  );
});

test("a word that nvcc passes on is not nvcc's own, and hides none that is", () => {
  const own = (command) => ownOptions(command.split(' '), {}, '/');
  expect(optionValue(own('-Xptxas -o -o k.o -Xcompiler -o=x -openmp -oy'), ['-o'])).toBe('k.o');
  expect(exposureOf(own('-Xptxas --next-year'), 'nvcc').unknown).toBeUndefined();
  expect(exposureOf(own('-Xcompiler -fPIC --next-year'), 'nvcc').unknown).toContain('--next-year');
});

test('a response file is expanded wherever the driver would read it', () => {
  const p = new Launcher({ a: '-O2 @b', b: '-g' });
  const expanded = (command, onlyOwn) => expandResponseFiles(command.split(' '), p.root, onlyOwn).join(' ');
  expect(expanded('-Xcompiler=-w --options-file a,b -D @b', true)).toBe('-Xcompiler=-w -O2 -g -g -D -g');
  expect(expanded('-Xptxas -optf=b -Xlinker @b', true)).toBe('-Xptxas -optf=b -Xlinker @b');
  expect(expanded('-Xptxas -optf=b -Xlinker @b')).toBe('-Xptxas -g -Xlinker -g');
  expect(expanded('-optf absent @absent')).toBe('-optf absent @absent');
});

test.each([
  ['cc1 -MD k.d -MF own.d -o /t/k.s --output-pch= k.gch', ['k.gch'], ['own.d']],
  ['cc1 -MMD k.d --output-pch=k.gch', ['k.gch'], ['k.d']],
  ['clang -cc1 -dependency-file k.d -object-file-name=x -split-dwarf-output k.dwo -o k.o', ['k.dwo', 'k.o'], ['k.d']],
  ['ld -x -o k.o', ['k.o'], []],
  ['clang-offload-bundler -type=o -output=k.o', ['k.o'], []],
])('the outputs of the job %s', (job, objects, depfiles) => {
  expect(outputsOf([job.split(' ')], '/t')).toEqual({ objects, depfiles });
});
