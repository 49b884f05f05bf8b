import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import ts from 'typescript';
import { expect, test } from 'vitest';
import { REPOSITORY } from './support/paths.ts';

const LAYERS = [
  ['index.ts', 'cli'],
  ['server'],
  ['build', 'miopen', 'exec', 'report', 'doctor', 'run'],
  ['compile'],
  ['optimise'],
  ['drivers'],
  ['cxx'],
  ['command'],
  ['farm', 'record'],
  ['engine'],
  ['inputs'],
  ['toolchain', 'store', 'binary'],
  ['base'],
];
/** Features ask the server for work, as any client does. */
const CLIENT = /^server\/(client|protocol)\.ts$/;

const files = fs.readdirSync(`${REPOSITORY}/src`, { recursive: true }).filter((file) => file.endsWith('.ts'));
/** Type imports and lazy imports count too. */
const importsOf = (file) =>
  ts
    .preProcessFile(fs.readFileSync(`${REPOSITORY}/src/${file}`, 'utf8'))
    .importedFiles.filter(({ fileName }) => fileName.startsWith('.'))
    .map(({ fileName }) => path.join(path.dirname(file), fileName));

test('imports point down the layers, never up', () => {
  const layerOf = (file) => LAYERS.findIndex((folders) => folders.includes(file.split('/')[0]));
  const upward = files.flatMap((file) =>
    importsOf(file)
      .filter((target) => layerOf(target) < layerOf(file) && !(layerOf(file) === 2 && CLIENT.test(target)))
      .map((target) => `${file} imports ${target}`),
  );
  expect(files.filter((file) => layerOf(file) < 0)).toEqual([]);
  expect(upward).toEqual([]);
});

test('no file imports itself, however indirectly', () => {
  const circles = [];
  const finished = new Set();
  const visit = (file, above) => {
    if (above.includes(file)) circles.push([...above.slice(above.indexOf(file)), file].join(' > '));
    else if (!finished.has(file)) for (const target of importsOf(file)) visit(target, [...above, file]);
    finished.add(file);
  };
  for (const file of files) visit(file, []);
  expect(importsOf('engine/call.ts')).toContain('engine/types.ts');
  expect(circles).toEqual([]);
});

test('the settings page is up to date', () => {
  expect(
    spawnSync('node', ['scripts/settings-page.mjs', '--check'], { cwd: REPOSITORY, encoding: 'utf8' }),
  ).toMatchObject({ status: 0, stderr: '' });
});
