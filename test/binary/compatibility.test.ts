import { expect, test } from 'vitest';
import { isBuiltFor, loadVerdict } from '../../src/binary/compatibility.ts';
import type { ImageKind, ImageReport } from '../../src/binary/model.ts';

const KINDS: Record<string, ImageKind> = { sm: 'cubin', compute: 'ptx', lto: 'lto-ir', amdgcnspirv: 'spirv' };

function image(target: string): ImageReport {
  const kind = KINDS[target.split('_')[0]] ?? 'code-object';
  return { target, kind, size: 1, unpackedSize: 1, relocatable: kind === 'lto-ir' };
}

test.each([
  ['sm_80', 'sm_80 sm_86 sm_89', 'sm_75 sm_87 sm_90 gfx900'],
  ['sm_86', 'sm_89', 'sm_80'],
  ['sm_87', 'sm_87', 'sm_89'],
  ['sm_100a', 'sm_100', 'sm_103'],
  ['sm_100f', 'sm_100 sm_103', 'sm_110 sm_120'],
  ['compute_80', 'sm_80 sm_87 sm_121', 'sm_75'],
  ['compute_90a', 'sm_90', 'sm_100'],
  ['compute_120f', 'sm_120 sm_121', 'sm_100 sm_130'],
  ['lto_90', '', 'sm_90'],
  ['gfx90a', 'gfx90a gfx90a:xnack+ gfx90a:sramecc-:xnack-', 'gfx908 sm_90'],
  ['gfx90a:xnack-', 'gfx90a gfx90a:xnack-', 'gfx90a:xnack+'],
  ['gfx90a:xnack+', 'gfx90a:xnack+', 'gfx90a gfx90a:xnack-'],
  ['gfx942:sramecc+', 'gfx942 gfx942:sramecc+', 'gfx942:sramecc-'],
  ['gfx9-generic', 'gfx900 gfx906 gfx90c', 'gfx908 gfx90a gfx942'],
  ['gfx9-4-generic:xnack-', 'gfx942 gfx950', 'gfx90a gfx942:xnack+'],
  ['gfx10-3-generic', 'gfx1030 gfx1036', 'gfx1010'],
  ['gfx11-generic', 'gfx1103 gfx1153 gfx1154', 'gfx1170 gfx1200'],
  ['gfx11-7-generic', 'gfx1170 gfx1171 gfx1172', 'gfx1150'],
  ['gfx12-5-generic', 'gfx1250 gfx1251:sramecc+', 'gfx1201'],
  ['gfx13-generic', 'gfx1310', 'gfx1250'],
  ['gfx12-generic', 'gfx1201', 'gfx1250'],
  ['gfx1399', 'gfx1399', 'gfx1398'],
  ['amdgcnspirv', 'gfx900 gfx1201', 'sm_90'],
])('%s loads on [%s] and not on [%s]', (target, yes, no) => {
  const gpus = `${yes} ${no}`.trim().split(' ');
  expect(gpus.filter((gpu) => loadVerdict([image(target)], gpu).loads).join(' ')).toBe(yes);
});

test.each([
  [['compute_75', 'compute_80', 'sm_80'], 'sm_90', /compile at load time, from compute_80/],
  [['compute_80', 'sm_80'], 'sm_86', /^$/],
  [['amdgcnspirv', 'gfx900'], 'gfx942', /from SPIR-V/],
  [['gfx906:sramecc+'], 'gfx906', /only where the GPU has sramecc\+/],
  [['gfx906:sramecc+', 'gfx906:sramecc-'], 'gfx906', /^$/],
])('the caveat for %j on %s', (targets, gpu, caveat) => {
  const verdict = loadVerdict(targets.map(image), gpu);
  expect(verdict.loads && (verdict.caveat ?? '')).toMatch(caveat);
});

test('being built for an architecture goes by its whole name', () => {
  const pairs = ['sm_90a sm_90', 'compute_90 sm_90', 'gfx1030 gfx103', 'gfx90a gfx90a:xnack+', 'gfx906:xnack- gfx906'];
  const built = pairs.filter((pair) => isBuiltFor(image(pair.split(' ')[0]), pair.split(' ')[1]));
  expect(built).toEqual(['gfx906:xnack- gfx906']);
});
