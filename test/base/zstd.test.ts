// The zstd program is the oracle.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { loadZstd } from '../../src/base/zstd.ts';

const zstd = await loadZstd();
const program = (input, ...args) => execFileSync('zstd', ['-c', ...args], { input, maxBuffer: 2 ** 30 });
const code = fs.readFileSync('/bin/sh');

test.each([0, 1, 300, 300_000])('%i bytes pass both ways, and not under a lower limit', (size) => {
  const plain = Buffer.alloc(size, code);
  expect(program(zstd.compress(plain), '-d').equals(plain)).toBe(true);
  for (const args of [['-1'], ['-19', '--no-check', `--stream-size=${size}`]]) {
    const frame = program(plain, ...args);
    expect(plain.equals(zstd.decompress(frame, size))).toBe(true);
    if (size > 1) expect(() => zstd.decompress(frame, size - 1)).toThrow();
  }
});

test('a frame of 64 GiB is refused without being unpacked, alone or after a small one', () => {
  // Blocks that each repeat one byte 128 KiB times.
  const huge = Buffer.from(`28b52ffd0058${'02001000'.repeat(2 ** 19)}03001000`, 'hex');
  expect(() => zstd.decompress(huge, 2 ** 20)).toThrow();
  expect(() => zstd.decompress(Buffer.concat([zstd.compress(code), huge]), code.length - 1)).toThrow();
});
