import fs from 'node:fs';
import os from 'node:os';
import fc from 'fast-check';
import { afterAll, expect, test } from 'vitest';
import { InputError } from '../../src/base/errors.ts';
import { readList } from '../../src/miopen/list.ts';
import { keyOf, splitOptions } from '../../src/miopen/row.ts';
import { SHARED } from '../support/paths.ts';

const folder = fs.mkdtempSync(`${os.tmpdir()}/kiln-test-`);
afterAll(() => fs.rmSync(folder, { recursive: true }));

function read(content) {
  fs.writeFileSync(`${folder}/list`, content);
  return readList(`${folder}/list`);
}

async function keys(content) {
  const { format, rows } = await read(content);
  return rows.map((row) => Object.values(keyOf(row, format, 'gfx801')));
}

const kernel = fc.stringMatching(/^[A-Za-zя][\w]{0,6}\.(cl|cpp|s)$/);
const option = fc.constantFrom('-DA=1', '-Wa,-defsym,N=2', '-DF=f(1,  2)', '-DS="a,b"', '-DП=é', '-DT=a;b|c', '-O3');
const options = fc.array(option, { maxLength: 4 }).map((words) => words.join(' '));
const ENCODINGS = [
  (text) => text,
  (text) => `\ufeff${text}`,
  (text) => Buffer.from(`\ufeff${text}`, 'utf16le'),
  (text) => Buffer.from(`\ufeff${text}`, 'utf16le').swap16(),
];
const saving = { encode: fc.constantFrom(...ENCODINGS), newline: fc.constantFrom('\n', '\r\n', '\r') };

test('a CSV gives the same keys however it is saved', async () => {
  const style = fc.record({
    ...saving,
    delimiter: fc.constantFrom(',', ';', '\t'),
    quoted: fc.boolean(),
    space: fc.constantFrom('', ' '),
    target: fc.constantFrom('', ' -mcpu=gfx803', ' -mcpu=gfx906 -DDROPPED'),
    above: fc.subarray([['Kernels for the nightly run'], [], ['File', 'Options']]),
    padded: fc.boolean(),
    twice: fc.boolean(),
  });
  const rows = fc.uniqueArray(fc.tuple(kernel, options), { minLength: 1, maxLength: 4, selector: String });
  await fc.assert(
    fc.asyncProperty(
      rows,
      style,
      async (list, { encode, newline, delimiter, quoted, space, target, above, padded, twice }) => {
        const cell = (text) =>
          quoted || (delimiter !== ',' && text.includes(delimiter)) ? `"${text.replaceAll('"', '""')}"` : text;
        const body = list.map(([name, text]) => [cell(name), space + cell(text + target)]);
        const lines = [...above, ...body, [], ...(twice ? body : [])].map(
          (cells) => cells.join(delimiter) + (padded ? delimiter : ''),
        );
        expect(await keys(encode(lines.join(newline)))).toEqual(
          list.map(([name, text]) => [`${name}.o`, text ? ` ${text} -mcpu=gfx801` : ' -mcpu=gfx801']),
        );
      },
    ),
    { numRuns: 400 },
  );
});

test('a log gives its keys byte for byte', async () => {
  const form = fc.constantFrom(
    (name, args) => `Loading binary for: ${name} ;args: ${args}`,
    (name, args) => `Unable to load binary for: ${name}.o; args: ${args}`,
    (name, args) => `Successfully loaded binary for: "${name}.o"; args: ${args}`,
  );
  const spaces = fc.stringMatching(/^ {0,2}$/);
  await fc.assert(
    fc.asyncProperty(
      kernel,
      spaces,
      options,
      form,
      fc.record(saving),
      async (name, lead, text, line, { encode, newline }) => {
        const args = `${lead}${text}${lead} -mcpu=gfx90a`;
        const log = ['epoch 1, "loss', `[0] MIOpen(HIP): Info2 [LoadBinary] ${line(name, args)}`, line(name, args), ''];
        expect(await keys(encode(log.join(newline)))).toEqual([[`${name}.o`, args]]);
      },
    ),
  );
});

test('any text gives rows or a message that names the file', async () => {
  const piece = fc.constantFrom(
    'a.cl',
    ',',
    ';',
    '\t',
    '"',
    "'",
    '\n',
    ' ',
    '-DA',
    '-mcpu',
    'file',
    'options',
    '\\',
    'Saving binary for: ',
  );
  await fc.assert(
    fc.asyncProperty(fc.array(piece, { maxLength: 14 }), async (pieces) => {
      const outcome = await read(pieces.join('')).catch((error) => error);
      if (outcome instanceof InputError) expect(outcome.message).toContain(`${folder}/list`);
      else expect(outcome.rows.length).toBeGreaterThan(0);
    }),
    { numRuns: 500 },
  );
});

test('quoted options split back into their words', () => {
  fc.assert(
    fc.property(fc.array(fc.string()), (words) => {
      expect(splitOptions(words.map((word) => `"${word.replace(/["\\]/g, '\\$&')}"`).join('  '))).toEqual(words);
    }),
  );
});

test.each([
  'id,flags,kernel file,note\n1,"-DA=1,2",src/kernels/a.cl,slow',
  'note,file,options\nb.cl,a.cl,-DA=1,2',
  '#,file,options\n#1,a.cl,-DA=1,2',
  '# Loading binary for: b.cl.o; args: -mcpu=gfx801\na.cl,-DA=1,2',
  ',a.cl,-DA=1,2,,\n# b.cl,-DB',
  'sep=;\na.cl.o;-DA=1,2 -mcpu=gfx803;slow',
])('columns are found in %j', async (text) => {
  expect(await keys(text)).toEqual([['a.cl.o', ' -DA=1,2 -mcpu=gfx801']]);
});

test.each([
  ['a.cl,-DA\nb,-DB', 'list:2: "b" is not a .cl'],
  ['a,-DA\nb.cl,-DB', 'list:1: "a" is not a .cl'],
  ['A.CL,-O2\nb.cl,-DB', 'list:1: "A.CL" is not a .cl'],
  ['A.CL\nb.cl', 'list:1: "A.CL" is not a .cl'],
  ['a,-include x/c.cl\nb.cl', 'list:1: "a" is not a .cl'],
  ['b.cl\nkernel.c,--param=1', 'list:2: "kernel.c" is not a .cl'],
  ['a.cl -DA', 'list:1: "a.cl -DA" is not a .cl'],
  ['\na.cl,"-DA\nb.cl,-DB', 'list:2: a quote is not closed'],
  ["a.cl,-DA='x", 'list:1: a quote in the options is not closed'],
  ['a.cl,–DA', 'list:1: the options start with'],
  ['a.cl,-DA\u00a0-DB', 'U+00A0'],
  ['a.s;-Wa;-defsym;N=1', 'list:1: more cells follow'],
  ['file,options,note\na.s,-Wa,-defsym,N=1,slow', 'list:2: it has more cells'],
  ['-DA,a.cl', 'the options come before'],
  ['a\0.\0c\0l\0', 'not UTF-8'],
  ['file,options\n', 'names no kernel'],
  ['MIOpen(HIP): Info [Handle] stream: 0', 'MIOPEN_LOG_LEVEL=6'],
])('%j is refused', async (text, message) => {
  await expect(read(text)).rejects.toThrow(message);
});

test('whatever is left out is named, and a name keeps its suffix', async () => {
  expect((await read('Clear\na.cl,-DA -mcpu=gfx803 -DB\nb.cl,-mcpu=gfx803')).notes).toEqual([
    { line: 1, message: expect.stringContaining('"Clear" names no kernel') },
    { line: 2, message: expect.stringContaining('"-DB" follows -mcpu') },
  ]);
  const logged = (name) => `Loading binary for: "${name}"; args:  -mcpu=gfx801`;
  const mixed = await read(['a.cl,-DA', logged('b.cl.o'), 'c.cl,-DC', logged('d.cl.o') + logged('e.cl.o')].join('\n'));
  expect(mixed.rows.flatMap(({ line, problem }) => (problem ? line : []))).toEqual([1, 3, 4]);
  for (const text of [`${logged('a.cl.obj')}\n${logged('a.cl.o')}`, 'a.cl.obj\na.cl'])
    expect((await keys(text)).map(([name]) => name)).toEqual(['a.cl.obj', 'a.cl.o']);
});

test('endless input is refused, and a log line that is cut short is marked', async () => {
  await expect(readList('/dev/zero')).rejects.toThrow('more than 1 MiB');
  expect((await read('Loading binary for: a.cl.o; args: -DA -mcpu=gfx9')).rows[0].problem).toContain('cut short');
});

test.skipIf(!SHARED)("gem5's list, from KILN_SHARED_DIR, gives the keys of gem5's rule", async () => {
  const text = fs.readFileSync(`${SHARED}/data/miopen/cachefiles.csv`, 'utf8');
  const rows = [...text.matchAll(/^(.*?), *(.*?) *-mcpu/gm)];
  expect(rows).toHaveLength(12);
  expect(await keys(text)).toEqual(rows.map(([, name, args]) => [`${name}.o`, ` ${args} -mcpu=gfx801`]));
});

test('a row of many quoted cells that ends in its kernel is read, not searched for ever', async () => {
  expect(await keys(`${'"note",'.repeat(60)}"a.cl"\n`)).toEqual([['a.cl.o', ' -mcpu=gfx801']]);
});
