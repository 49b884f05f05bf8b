import os from 'node:os';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { databaseName, parseDevice, userFolder } from '../../src/miopen/device.ts';
import { parseRelease } from '../../src/miopen/release.ts';

test.each([
  ['gfx801', 4, '2.9', 'gfx801_4.ukdb'],
  ['gfx906:sramecc+:xnack-', 64, '3.3', 'gfx906_64.ukdb'],
  ['gfx942', 304, '3.3', 'gfx942130.ukdb'],
  ['gfx90a:xnack+', 110, '2.10', 'gfx90a_xnack6e.ukdb'],
  ['gfx900:xnack+', 56, '2.9', 'gfx900_56.ukdb'],
  ['Polaris10', 36, '2.9', 'gfx803_36.ukdb'],
  ['gfx901', 65, '2.9', 'gfx90041.ukdb'],
])('%s with %i units under %s is %s', (arch, units, version, name) => {
  expect(databaseName(parseDevice(arch), units, parseRelease(version), false)).toBe(name);
});

test.each([
  ['2.9.0.1-a', {}, true, '/h/.cache/miopen/2.9.0.1-a'],
  ['3.2.0.', {}, false, '/h/.cache/miopen/3.2.0.'],
  ['2.20.0.a', {}, true, os.tmpdir()],
  ['3.6.0.a', {}, true, `${os.tmpdir()}/.cache/miopen/3.6.0.a`],
  ['3.3', { MIOPEN_CUSTOM_CACHE_DIR: '~/own' }, true, '/h/own'],
  ['3.6.0.a', { MIOPEN_CUSTOM_CACHE_DIR: '/own' }, false, '/own/3.6.0.a'],
])('MIOpen %s with %j and a networked home %s looks in %s', (version, env, networked, folder) => {
  expect(userFolder({ release: parseRelease(version) }, { HOME: '/h', ...env }, () => networked)).toBe(folder);
});

test('versions read back, and no GPU name can choose a folder', () => {
  fc.assert(
    fc.property(fc.constantFrom(2, 3), fc.nat(30), fc.stringMatching(/^[\w.-]{0,9}$/), (major, minor, tweak) => {
      const full = `${major}.${minor}.0.${tweak}`;
      expect(parseRelease(full)).toEqual({ major, minor, full });
      expect(() => parseRelease(`${full}/..`)).toThrow('not a version');
      expect(() => parseDevice(`gfx906${tweak}/`)).toThrow('not an AMD GPU');
    }),
  );
});
