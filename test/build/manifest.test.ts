import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import fc from 'fast-check';
import { stringify } from 'smol-toml';
import { expect, test } from 'vitest';
import { InputError } from '../../src/base/errors.ts';
import { loadManifest } from '../../src/build/manifest.ts';
import { makePlan } from '../../src/build/plan.ts';
import { wantedOf } from '../../src/build/produce.ts';
import { TARGET } from '../../src/build/schema.ts';
import { REPOSITORY } from '../support/paths.ts';
import { APP, MAIN, Workshop } from './support.ts';

const FILES = {
  'a.cu': '',
  'a$(b).cu': '',
  'main.c': MAIN,
  'value.c': 'int value(void) { return 1; }\n',
  'k.cl': '',
  'd/main.c': '',
};
const A = '[targets.a]\nkind = "shared"\nsources = ["a.cu"]\narchs = ["sm_90"]\noutput = "a.so"\n';
const B = A.replace('targets.a', 'targets.b');

async function plan(shop, manifest?) {
  return makePlan(await loadManifest(manifest, shop.root), { targets: [], folder: shop.path('b'), env: shop.env });
}

const MISTAKES: [string, string | RegExp][] = [
  [A.replace('sources', 'sorces'), 'kiln.toml:3: targets.a.sorces: unknown key; did you mean "sources"?'],
  [`${A}check = { forbid_lib = ["x"] }`, /:6: targets.a.check.forbid_lib: .*"forbid_libs"/],
  [A.replace('["sm_90"]', '[\n"sm_80",\n"sm90",\n]'), /:6: targets.a.archs: unknown architecture "sm90".*"sm_90"/],
  [A.replace('"shared"', '"shard"'), /:2: .*did you mean "shared"/],
  [A.replace('kind = "shared"\n', ''), /:1: targets.a.kind: missing/],
  [A.replace('["a.cu"]', '"a.cu"'), /:3: .*expected a list/],
  [A.replace('a.cu', '*.hip'), /:3: .*"\*.hip" matches no file/],
  [A.replace('a.cu', 'k.cl'), /:3: .*use kind = "code-objects"/],
  [A.replace('archs = ["sm_90"]\n', ''), /:3: .*a.cu needs NVIDIA architectures/],
  [A.replace('"sm_90"', '"sm_90", "gfx942"'), /:4: .*mixes NVIDIA and AMD/],
  [A.replace('a.so', 'a.cu'), /:5: .*is an input of the build/],
  [A.replace('targets', 'target'), /:1: target: unknown key; did you mean "targets"/],
  [A + B.replace('a.so', './a.so'), /:10: targets.b.output: a and b both make a.so/],
  [`${A}matrix = { n = [1, 2] }`, /a \(n=1\) and a \(n=2\) both make a.so/],
  [`${A}matrix = { cards = [1] }\nflags = ["{card}"]`, /:7: .*\{card\} is not in the matrix.*"cards"/],
  [`${A}matrix = { ${[...'abcde'].map((axis) => `${axis} = [0,1,2,3,4,5,6,7]`)} }`, /:6: .*over 10000 variants/],
  [`${A}link = ["b"]\n${B.replace('a.so', 'b.so')}link = ["a"]`, /:6: .*cycle \(a -> b -> a\)/],
  [`${A}link = ["aa"]`, /:6: .*no target "aa"; did you mean "a"/],
  [`${A}embed = ["main.c", "d/main.c"]`, /:6: .*both define _binary_main_c_start/],
  [`${A}naming = "tensile"`, /:6: .*no effect when kind is "shared"/],
  [`${A}[targets.a.check]\nforbid_libs = ["("]`, /:7: .*Invalid regular expression/],
  [`${A}compiler = "no-such-nvcc"`, /:6: .*no-such-nvcc is not a program/],
  [A.replace('a.cu', 'a$(b).cu'), /:3: .*nvcc would hand a\$\(b\).cu to a shell; rename it without "\$"/],
  [`${A}include_dirs = ["a\`b\`"]`, /:6: .*to a shell/],
  [`${A}lib_dirs = ["a,b"]`, /to a shell; rename it without ","/],
  [`${A}libs = ["d/liba;b.so"]`, /hand liba;b.so to a shell/],
  [
    `${A.replace('sm_90', 'gfx906')}compiler = "hipcc"\nrdc = true\nlibs = ["a;b.a"]`,
    /hipcc would hand .*a;b.a to a shell/,
  ],
  [A.replace('["sm_90"]', '[\r\n"sm_80", # ]\r\n"sm90"\r\n]'), /:6: targets.a.archs: unknown architecture/],
  [`${A}flags = ["""\n[targets.a.check]\n\n\n\n\n"""]\nsorces = 1`, /:13: targets.a.sorces: unknown key/],
  ['targets = { a = {\nkind = "shared",\nsources = [\n"a.cu",\n1,\n] } }', /:5: targets.a.sources: expected text/],
  [`${A}debug = yes`, /kiln.toml:6:/],
  ['{"targets": {"a": {\n"kind": "shared",\n"ouput": "a"}}}', /:3: .*did you mean "output"/],
  ['{"targets": {\n\n"a" 1}}', /:3: colon expected/],
  ['', /has no targets/],
  [`#${' '.repeat(5 << 20)}`, /larger than 4 MiB/],
];

test('a wrong manifest gets its file, line and cure', async () => {
  const shop = new Workshop(FILES);
  for (const [text, message] of MISTAKES) {
    shop.write({ 'kiln.toml': text });
    await expect.soft(plan(shop)).rejects.toThrow(message);
  }
});

test('the command refuses bad input with status 2 before anything runs', async () => {
  const shop = new Workshop(FILES, { app: APP, other: { ...APP, sources: ['none*.c'], output: 'other' } });
  expect(await shop.kiln('build')).toMatchObject({ status: 2, stdout: '' });
  expect((await shop.kiln('build ap')).stderr).toBe('kiln: kiln.toml has no target "ap"; did you mean "app"?\n');
  expect([shop.has('out'), shop.has('.kiln-build')]).toEqual([false, false]);
});

test('TOML and JSON mean the same, from a file, a subfolder or standard input, however they were saved', async () => {
  const manifest = { targets: { app: APP } };
  const shop = new Workshop(FILES);
  const toml = `\ufeff${stringify(manifest).replaceAll('\n', '\r\n')}`;
  shop.write({ 'kiln.toml': toml, 'other.json': Buffer.from(`\ufeff${JSON.stringify(manifest)}`, 'utf16le') });
  expect((await shop.build([], { cwd: 'd' })).states).toEqual(['built']);
  for (const [file, input] of [['other.json'], ['-', JSON.stringify(manifest)], ['-', toml]]) {
    expect(await shop.build(['-f', file], { input })).toMatchObject({ steps: [], states: ['unchanged'] });
  }
});

test('any value for any key gives a plan or an InputError', async () => {
  const shop = new Workshop(FILES);
  const key = fc.constantFrom(...Object.keys(TARGET.entries), 'constructor');
  const name = fc.stringMatching(/^[a-z{}*!$ ]{0,6}$/);
  const value = fc.oneof(fc.jsonValue({ maxDepth: 1 }), name, fc.array(name), fc.dictionary(name, fc.array(name)));
  const property = fc.asyncProperty(key, value, async (key, value) => {
    const outcome = await plan(shop, { targets: { app: { ...APP, [key]: value } } }).catch((error) => error);
    expect(outcome instanceof InputError || outcome.products?.length > 0, String(outcome.stack)).toBe(true);
  });
  await fc.assert(property, { numRuns: 400 });
});

test("an output's key changes exactly when a setting does", async () => {
  const shop = new Workshop(FILES);
  const list = fc.array(fc.constantFrom('a', 'b', 'a b'), { minLength: 1, maxLength: 2 });
  const setting = fc.oneof(
    ...['flags', 'include_dirs', 'libs', 'lib_dirs', 'link_flags'].map((key) =>
      fc.record({ [key]: list.map((words) => words.map((word) => `${key}${word}`)) }),
    ),
    fc.record({ check: fc.record({ forbid_libs: list }) }),
    fc.record({ runpath: fc.constantFrom('', '$ORIGIN') }),
  );
  const keyOf = async (more) =>
    wantedOf((await plan(shop, { targets: { app: { ...APP, ...more } } })).products[0]).plan;
  await fc.assert(
    fc.asyncProperty(setting, setting, async (a, b) => {
      expect((await keyOf(a)) === (await keyOf(b))).toBe(JSON.stringify(a) === JSON.stringify(b));
    }),
  );
});

test('CUDA_HOME chooses the compiler', async () => {
  const shop = new Workshop({ ...FILES, 'kiln.toml': A, 'cuda/bin/nvcc': '#!/bin/sh\n' });
  shop.env.CUDA_HOME = shop.path('cuda');
  expect((await plan(shop)).products[0].units[0].action.argv[0]).toBe(shop.path('cuda/bin/nvcc'));
});

test('the published JSON Schema is current, and the manual has every key', () => {
  const fresh = JSON.parse(execFileSync('node', [`${REPOSITORY}/scripts/schema.mjs`, '--print'], { encoding: 'utf8' }));
  expect(JSON.parse(fs.readFileSync(`${REPOSITORY}/schema/kiln.schema.json`, 'utf8'))).toEqual(fresh);
  const manual = fs.readFileSync(`${REPOSITORY}/docs/build.md`, 'utf8');
  const { properties } = fresh.properties.targets.additionalProperties;
  const keys = [...Object.keys(properties), ...Object.keys(properties.check.properties)];
  expect(keys.filter((key) => !manual.includes(`\`${key}\``))).toEqual([]);
});
