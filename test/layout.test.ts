import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { REPOSITORY } from './support/paths.ts';

const LAYERS = [
  ['index.ts', 'cli'],
  ['server'],
  ['build', 'miopen', 'exec', 'report', 'doctor'],
  ['drivers'],
  ['engine'],
  ['toolchain', 'store', 'binary'],
  ['base'],
];
/** Features ask the server for work, as any client does. */
const CLIENT = /^server\/(client|protocol)\.ts$/;

test('imports point down the layers, never up', () => {
  const layerOf = (file) => LAYERS.findIndex((folders) => folders.includes(file.split('/')[0]));
  const files = fs.readdirSync(`${REPOSITORY}/src`, { recursive: true }).filter((file) => file.endsWith('.ts'));
  const upward = files.flatMap((file) =>
    [
      ...fs
        .readFileSync(`${REPOSITORY}/src/${file}`, 'utf8')
        .matchAll(/(?:^(?:import|export) (?!type )[^;]*from |import\()'(\.[^']*)'/gm),
    ]
      .map(([, target]) => path.join(path.dirname(file), target))
      .filter((target) => layerOf(target) < layerOf(file) && !(layerOf(file) === 2 && CLIENT.test(target)))
      .map((target) => `${file} imports ${target}`),
  );
  expect(files.filter((file) => layerOf(file) < 0)).toEqual([]);
  expect(upward).toEqual([]);
});

test('the settings page is up to date', () => {
  expect(
    spawnSync('node', ['scripts/settings-page.mjs', '--check'], { cwd: REPOSITORY, encoding: 'utf8' }),
  ).toMatchObject({ status: 0, stderr: '' });
});
