import fs from 'node:fs';
import { expect, test } from 'vitest';
import { APP, KERNEL, Workshop } from './support.ts';

// biome-ignore lint/suspicious/noTemplateCurlyInString: it is CMake's syntax, which must be escaped
const TEXT = "a b;$x ${y} $<z> #'";
const FILES = {
  'main.c':
    '#include <stdio.h>\n#include "n.h"\nextern const char _binary_data_bin_start[];\nint main(void) { printf("%d %.4s %s", N, _binary_data_bin_start, TEXT); }\n',
  'n.h': '#define N 1\n',
  'my src/k.cu': KERNEL,
  'my src/data.bin': 'data',
};
const TARGETS = {
  lib: {
    kind: 'shared',
    sources: ['my src/k.cu'],
    embed: ['my src/data.bin'],
    archs: ['sm_90'],
    output: 'out/my lib/libk.so',
  },
  app: { ...APP, link: ['lib'], defines: { TEXT: `"${TEXT}"` } },
};

test.each([
  ['make', [['make', '-C', 'kiln-export']]],
  ['cmake', ['cmake -G Ninja -S kiln-export -B b', 'cmake --build b']],
])('the %s export builds the same thing without Kiln, and follows headers', async (format, commands) => {
  const shop = new Workshop(FILES, TARGETS);
  shop.forgetToolDigests();
  expect((await shop.kiln(`build --export ${format}`)).status).toBe(0);
  for (const command of commands) await shop.output(command);
  expect(await shop.output('out/app')).toBe(`1 data ${TEXT}`);
  expect((await shop.kiln(['check', 'out/my lib/libk.so', '--arch', 'sm_90', '--no-exec-stack'])).status).toBe(0);
  shop.write({ 'n.h': '#define N 2\n' });
  expect(await shop.output(commands.at(-1))).not.toContain('nvcc');
  expect(await shop.output('out/app')).toBe(`2 data ${TEXT}`);
  expect(fs.readdirSync(shop.store)).toEqual([]);
});

test("compile_commands.json has commands that run, and a user's Makefile is never replaced", async () => {
  const shop = new Workshop({ ...FILES, Makefile: 'mine' }, TARGETS);
  expect((await shop.kiln('build --export compile-commands')).stdout).toBe('kiln-export/compile_commands.json\n');
  const entries = JSON.parse(shop.read('kiln-export/compile_commands.json'));
  expect(entries.map(({ file }) => file)).toEqual([shop.path('my src/k.cu'), shop.path('main.c')]);
  await shop.output(entries[1].arguments, { cwd: entries[1].directory });
  expect(await shop.output(['nm', entries[1].output])).toContain('T main');
  expect((await shop.kiln('build --export make --export-dir .')).status).toBe(2);
  expect(shop.read('Makefile')).toBe('mine');
});

test('an argument that CMake would expand is refused', async () => {
  const shop = new Workshop(FILES, { app: { ...APP, defines: { TEXT: '$(HOME)' } } });
  expect(await shop.kiln('build --export cmake')).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('$(HOME)'),
  });
});
