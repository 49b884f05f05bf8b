// A short run of the fault suite.
import { spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { SEED } from '../support/seed.ts';
import { CONDITIONS } from './conditions.mjs';
import { STRIKES } from './strikes.mjs';

function suite(args: string[], prefix: string[] = []) {
  const command = [...prefix, process.execPath, `${import.meta.dirname}/run.mjs`, '--seed', String(SEED), ...args];
  const { status, stdout, stderr, error } = spawnSync(command[0] ?? '', command.slice(1), { encoding: 'utf8' });
  expect(status, stderr ?? String(error)).toBe(0);
  return JSON.parse(stdout);
}

test('nothing is lost to kills, full disks, damage, eviction, edits and moved times', () => {
  const total = suite(['--faults', '24', '--only', Object.keys(STRIKES).join(), '--without', 'users']);
  expect(total.lost).toBe(0);
  expect(total.faults).toBeGreaterThanOrEqual(24);
});

test('nor to 64 clients, a second user, or a read-only or missing home', () => {
  // Only root can be a second user. Where there is no way to become root, this fails.
  const variables = ['PATH', 'KILN_TEST_DIST'].filter((name) => process.env[name]);
  const sudo = ['sudo', '-n', 'env', ...variables.map((name) => `${name}=${process.env[name]}`)];
  const names = Object.keys(CONDITIONS);
  const args = ['--faults', String(names.length), '--only', names.join(), '--without', 'nvcc,cubin,hip'];
  const total = suite(args, process.getuid?.() === 0 ? [] : sudo);
  expect(total).toMatchObject({ lost: 0, kinds: Object.fromEntries(names.map((name) => [name, 1])) });
});
