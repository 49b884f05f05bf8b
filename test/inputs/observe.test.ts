// Which accesses become inputs, and which changes after them keep a result out of the store.
import fs from 'node:fs';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Roots } from '../../src/base/roots.ts';
import { isExempt } from '../../src/inputs/exempt.ts';
import { InputResolver } from '../../src/inputs/facts.ts';
import { FileCache } from '../../src/inputs/file-cache.ts';
import { settled } from '../../src/inputs/file-version.ts';
import { observe } from '../../src/inputs/observe.ts';
import { stateOf } from '../../src/inputs/trace.ts';
import { Store } from '../../src/store/store.ts';
import { Project } from '../support/project.ts';

const FILE = '1 1 1.1';

test.each([
  ['/proc/cpuinfo', true],
  ['/sys/devices/system/cpu/online', true],
  ['/etc/ld.so.cache', true],
  ['/etc/localtime', true],
  ['/usr/lib/locale/C.utf8/LC_CTYPE', true],
  ['/usr/lib/x86_64-linux-gnu/gconv/gconv-modules.cache', true],
  ['/proc/1/cwd/a.h', false],
  ['/dev/shm/project/a.h', false],
  ['/etc/project/a.h', false],
  ['/run/user/1/a.h', false],
  ['/home/me/proc/a.h', false],
  ['/home/me/src/locale/a.h', false],
  ['/home/me/gconv/gconv-modules', false],
  ['/home/me/etc/ld.so.cache', false],
  ['/usr/lib/locale/a.h', false],
  ['/opt/tool/__pycache__/options.pyc', false],
  ['share/zoneinfo/a.h', false],
])('reading %s is exempt: %s', (path, exempt) => {
  expect(isExempt({ kind: 'r', path, state: FILE })).toBe(exempt);
});

function observed(p, accesses) {
  const resolver = new InputResolver(new FileCache(new Store(p.store)), p.root, { PATH: '/usr/bin' }, new Roots({}));
  return observe(resolver, { accesses, programs: [], unknowns: [], startedAt: Date.now() });
}

const seen = (p, kind, path) => ({ kind, path, state: stateOf(fs.statSync(p.path(path), { bigint: true })) });

test('a file that was only passed to stat counts by its content', () => {
  const p = new Project({ 'module.py': 'A = 1\n' });
  const before = observed(p, [seen(p, 's', 'module.py')]).facts.get('stat:module.py');
  p.write({ 'module.py': 'A = 2\n' });
  expect(before).toMatch(/^\w{64}$/);
  expect(observed(p, [seen(p, 's', 'module.py')]).facts.get('stat:module.py')).not.toBe(before);
});

const retarget = (p) => {
  fs.rmSync(p.path('link'));
  fs.symlinkSync('other', p.path('link'));
};

test.each([
  ['a file is rewritten', (p) => seen(p, 'r', 'folder/a.h'), (p) => p.write({ 'folder/a.h': 'longer' })],
  ['a file is removed', (p) => seen(p, 's', 'folder/a.h'), (p) => fs.rmSync(p.path('folder/a.h'))],
  ['a file appears', () => ({ kind: 'r', path: 'folder/b.h', state: '-' }), (p) => p.write({ 'folder/b.h': '' })],
  ['a folder appears', () => ({ kind: 'r', path: 'new/b.h', state: '-' }), (p) => p.write({ 'new/b.h': '' })],
  ['a link is retargeted', () => ({ kind: 'l', path: 'link', state: '>folder' }), retarget],
  ['a file is reached through a link that is retargeted', (p) => seen(p, 'r', 'link/a.h'), retarget],
  [
    'a folder is removed',
    () => ({ kind: 's', path: 'other', state: 'd' }),
    (p) => fs.rmSync(p.path('other'), { recursive: true }),
  ],
])('after the program saw it, %s', (_, access, change) => {
  const p = new Project({ 'folder/a.h': 'a', 'other/a.h': 'b' });
  fs.symlinkSync('folder', p.path('link'));
  const { changedSince } = observed(p, [access(p)]);
  expect(changedSince()).toBe(false);
  change(p);
  expect(changedSince()).toBe(true);
});

test('a listing is what the program saw, not what the folder holds afterwards', () => {
  const p = new Project({ 'folder/a': '', 'folder/b': '' });
  const listed = (state) => observed(p, [{ kind: 'd', path: 'folder', state }]).facts.get('list:folder');
  const now = new FileCache(new Store(p.store)).listing(p.path('folder'));
  expect([listed('/b/a') === now, listed('/a') === now]).toEqual([true, false]);
});

test('a path that the program saw in two states is never stored', () => {
  const p = new Project();
  const links = ['>one', '>two'].map((state) => ({ kind: 'l', path: 'link', state }));
  expect(observed(p, links).uncacheableReason).toBe('an input changed during the compile');
});

test('on NFS a version comes from an open file, since stat may answer from old attributes', async () => {
  const p = new Project({ 'a.h': 'a' });
  vi.resetModules();
  const { versionOf } = await import('../../src/inputs/file-version.ts');
  onTestFinished(() => void vi.restoreAllMocks());
  vi.spyOn(fs, 'statfsSync').mockReturnValue({ type: 0x6969 });
  // As on NFS, the edit becomes visible when the file is opened.
  const open = fs.openSync;
  vi.spyOn(fs, 'openSync').mockImplementationOnce((file, flags) => {
    fs.writeSync(open(file, 'a'), 'bc');
    return open(file, flags);
  });
  expect(versionOf(p.path('a.h')).size).toBe(3);
});

test('a file that was opened in two states has changed, whichever of them it is in now', () => {
  const p = new Project({ 'a.h': 'a' });
  const now = seen(p, 'r', 'a.h');
  const other = { ...now, state: FILE };
  const changed = (...accesses) => observed(p, accesses).changedSince();
  expect([changed(now, now), changed(now, other, now), changed(other, now)]).toEqual([false, true, true]);
});

test('a large file is hashed once for all its names, and again when it changes', async () => {
  const p = new Project({ 'bin/tool': 'a'.repeat(3 << 20) });
  const store = new Store(p.store);
  const writes = vi.spyOn(store, 'writeEntry');
  const content = async (name) => {
    await vi.waitUntil(() => settled(fs.statSync(p.path('bin/tool'))), 10_000);
    return new FileCache(store).content(`${p.root}/${name}`);
  };
  fs.symlinkSync('bin', p.path('link'));
  const first = await content('bin/tool');
  expect([await content('bin/../bin/tool'), await content('link/tool')]).toEqual([first, first]);
  expect(writes).toHaveBeenCalledTimes(1);
  p.write({ 'bin/tool': 'b'.repeat(3 << 20) });
  expect(await content('link/tool')).not.toBe(first);
});
