// A new store spends half a second on the digests of clang or nvcc. This global set-up has Kiln work them out once,
// for tests to copy into their stores. An entry's key holds its file's inode and time, so none can be stale.
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import { clangHip } from './compilers.mjs';
import { KILN } from './paths.ts';

const FOR_GPU = ['-x', 'hip', '-nogpuinc', '--offload-arch=gfx906'];
const COMPILERS = [
  ['nvcc', '-x', 'cu'],
  [...clangHip(19), ...FOR_GPU],
  [...clangHip(22), ...FOR_GPU],
  ['hipcc', ...FOR_GPU],
  ['g++'],
];
const DIGEST_ENTRY = /^\w{64}\n"\w{64}"$/;

export default function setup() {
  const folder = fs.mkdtempSync(`${os.tmpdir()}/kiln-test-digests-`);
  const options = { cwd: folder, env: { PATH: process.env.PATH, KILN_DIR: `${folder}/store`, HIP_PLATFORM: 'amd' } };
  fs.writeFileSync(`${folder}/empty.cpp`, '');
  for (const compiler of COMPILERS) spawnSync(KILN, [...compiler, '-c', 'empty.cpp'], options);
  spawnSync(KILN, ['server', 'stop'], options);
  const isKept = (file) => fs.statSync(file).isDirectory() || DIGEST_ENTRY.test(fs.readFileSync(file, 'utf8'));
  fs.cpSync(`${folder}/store/v1/entries`, `${folder}/digests`, { recursive: true, filter: isKept });
  process.env.TEST_TOOL_DIGESTS = `${folder}/digests`;
  return () => fs.rmSync(folder, { recursive: true });
}
