import { expect, test } from 'vitest';
import { loadSettings } from '../../src/base/config.ts';
import { Launcher } from '../support/launcher.ts';

test('the environment beats the project, which beats the user', () => {
  const p = new Launcher({
    'kiln.toml': '\ufeffcut_off = false\r\nsnapshots = false\r\nextra_files = ["a b.txt"]\r\n',
    '../config/kiln/config.toml': 'cut_off = true\ntoken_keys = false\nmax_size = "1MB"\n',
    'deep/file': '',
  });
  expect(loadSettings({ ...p.env, KILN_SNAPSHOTS: 'on' }, p.path('deep'))).toMatchObject({
    cut_off: false,
    snapshots: true,
    token_keys: false,
    max_size: 1e6,
    extra_files: [p.path('a b.txt')],
  });
});

test.each([
  ['\ndir = "/elsewhere"', /kiln.toml:2: dir cannot be set by a project; use KILN_DIR/],
  ['cutoff = true', /kiln.toml:1: cutoff is not a setting; use one of .*cut_off/],
  ['verify = 7', /kiln.toml:1: verify is "7"; use 1, 0 or a fraction/],
  ['verify = ', /kiln.toml:1:\d+: /],
])('%j is refused, and the compile goes on without the cache', async (text, message) => {
  const p = new Launcher({ 'a.c': 'int x;\n' });
  p.write({ 'kiln.toml': text });
  expect(await p.kiln('stats')).toMatchObject({ status: 2, stderr: expect.stringMatching(message) });
  expect(await p.kiln('gcc -c a.c')).toMatchObject({ status: 0, stderr: expect.stringMatching(message) });
  expect(p.files()).toContain('a.o');
});
