import fs from 'node:fs';
import { expect, onTestFinished, test, vi } from 'vitest';
import { publish } from '../../src/engine/artifact.ts';
import { Project } from '../support/project.ts';

test.each([0, 1, 2, 3])('when rename number %i fails, the old outputs stay', async (failing) => {
  const p = new Project({ 'k.o': 'old object', 'k.d': 'old dependencies' });
  const rename = fs.renameSync;
  let calls = 0;
  onTestFinished(() => void vi.restoreAllMocks());
  vi.spyOn(fs, 'renameSync').mockImplementation((from, to) => {
    if (calls++ === failing) throw new Error('no room');
    rename(from, to);
  });
  const outputs = ['k.o', 'k.d'].map((name) => ({ path: p.path(name), content: Buffer.from('new') }));
  await expect(publish(undefined, outputs, 0o22)).rejects.toThrow('no room');
  expect(fs.readdirSync(p.root).map((name) => p.read(name))).toEqual(['old dependencies', 'old object']);
});
