import fs from 'node:fs';
import { PassThrough } from 'node:stream';
import { expect, onTestFinished, test, vi } from 'vitest';
import { exec } from '../../src/exec/exec.ts';
import { Project } from '../support/project.ts';

// The sources run in this process, and talk to the shipped server.
vi.mock('../../src/base/install.ts', async (original) => {
  const { buildId } = await import('../support/paths.ts');
  return { ...(await original()), BUILD: { id: buildId() } };
});

test('the library call runs identical commands once, in a folder of its choice, and can be stopped', async () => {
  const project = new Project({ in: 'text' });
  vi.stubEnv('KILN_DIR', project.store);
  vi.stubEnv('XDG_CONFIG_HOME', project.env.XDG_CONFIG_HOME);
  onTestFinished(() => void vi.unstubAllEnvs());
  const stdout = new PassThrough();
  const call = (script, more = {}) =>
    exec({ command: ['sh', '-c', script], inputs: ['in'], outputs: ['o'], cwd: project.root, stdout, ...more });

  const results = await Promise.all([call('tee o < in'), call('tee o < in')]);
  expect(results).toEqual([
    { status: 0, hit: false },
    { status: 0, hit: true },
  ]);
  expect([String(stdout.read()), project.read('o')]).toEqual(['texttext', 'text']);
  fs.rmSync(project.path('o'));
  expect(await call('true')).toEqual({ status: 0, hit: false, notStored: 'an output is missing: o' });
  await expect(call('true', { inputs: ['*.cu'] })).rejects.toThrow('matches no file');

  const stopper = new AbortController();
  stdout.once('data', () => stopper.abort(new Error('stopped')));
  await expect(call('echo started; exec sleep 600', { signal: stopper.signal })).rejects.toThrow('stopped');
});
