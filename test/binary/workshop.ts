// Builds small real binaries in a temporary folder, and runs kiln and the reference tools on them.
import { execFileSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { afterAll, expect } from 'vitest';
import type { Inspection } from '../../src/binary/inspect.ts';
import type { FileReport } from '../../src/binary/model.ts';
import type { CheckResult } from '../../src/binary/rules.ts';
import { KILN, REPOSITORY } from '../support/paths.ts';

export const TOOLS = path.join(REPOSITORY, '.tools');
export const CUOBJDUMP = path.join(TOOLS, 'cuobjdump/bin/cuobjdump');

/** Enough of HIP to define kernels without its headers, which take seconds a target and predate the newer GPUs. */
const HIP_PRELUDE = `
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, struct ihipStream_t*);
`;

/** Valid CUDA and HIP. `spill` spills when it has 32 registers. */
export const KERNELS = `
namespace demo {
template <int N> __global__ void tile(float* p, int i) {
  __shared__ volatile float s[N];
  s[i] = *p;
  *p = s[3];
}
template __global__ void tile<64>(float*, int);
}
__global__ void stack(float* p, int i) {
  volatile float a[64];
  a[i] = *p;
  *p = a[i / 2];
}
#ifdef __HIP__
__attribute__((amdgpu_num_vgpr(32)))
#endif
__global__ void spill(volatile float* p) {
  float a[60];
#pragma unroll
  for (int i = 0; i < 60; i++) a[i] = p[i];
#pragma unroll
  for (int i = 0; i < 60; i++) p[i] = a[59 - i] * a[i];
}
`;

export const gencode = (...targets: string[]) =>
  targets.map((target) => `-gencode=arch=compute_${target.split('_')[1]},code=${target}`);

export const imagesOf = (file: FileReport) => file.units.flatMap((unit) => unit.images);
export const targetsOf = (file: FileReport) => file.units.map((unit) => unit.images.map((it) => it.target).sort());

export class Workshop {
  readonly folder = fs.mkdtempSync(path.join(os.tmpdir(), 'kiln-binary-'));

  constructor() {
    afterAll(() => fs.rmSync(this.folder, { recursive: true, force: true }));
  }

  path(name: string): string {
    return path.resolve(this.folder, name);
  }

  read(name: string): Buffer {
    return fs.readFileSync(this.path(name));
  }

  write(name: string, content: string | Uint8Array): string {
    fs.mkdirSync(path.dirname(this.path(name)), { recursive: true });
    fs.writeFileSync(this.path(name), content);
    return name;
  }

  run(tool: string, ...args: string[]): string {
    const env = { ...process.env, HIP_PLATFORM: 'amd' };
    return execFileSync(tool, args, { cwd: this.folder, env, encoding: 'utf8', stdio: 'pipe', maxBuffer: 2 ** 28 });
  }

  nvcc(output: string, source: string, ...flags: string[]): string {
    this.run('nvcc', this.write(`${output}.cu`, source), '-o', output, ...flags);
    return output;
  }

  hip(output: string, source: string, targets: string[], ...flags: string[]): string {
    const common = ['-x', 'hip', '-nogpuinc', '-nogpulib', '-fhip-new-launch-api', '-O2', '-fPIC', '-c'];
    const architectures = targets.map((target) => `--offload-arch=${target}`);
    const file = this.write(`${output}.hip`, HIP_PRELUDE + source);
    this.run('clang++-19', ...common, ...architectures, ...flags, file, '-o', output);
    return output;
  }

  /** A host library, from C. */
  library(output: string, source: string, ...flags: string[]): string {
    const name = `-Wl,-soname,${path.basename(output)},--no-as-needed`;
    fs.mkdirSync(path.dirname(this.path(output)), { recursive: true });
    this.run('gcc', '-shared', '-fPIC', name, this.write('library.c', source), '-o', output, ...flags);
    return output;
  }

  kiln(...args: string[]) {
    return spawnSync(KILN, args, { cwd: this.folder, encoding: 'utf8', maxBuffer: 2 ** 28 });
  }

  inspect(...args: string[]): Inspection {
    const { status, stdout, stderr } = this.kiln('inspect', '--json', ...args);
    expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
    return JSON.parse(stdout);
  }

  inspectOne(...args: string[]): FileReport {
    const { files } = this.inspect(...args);
    expect(files).toHaveLength(1);
    return files[0] as FileReport;
  }

  /** Also asserts that the exit status agrees with the report. */
  check(...args: string[]): CheckResult {
    const { status, stdout } = this.kiln('check', '--json', ...args);
    const result: CheckResult = JSON.parse(stdout);
    expect(status).toBe(result.errors.length > 0 ? 2 : result.violations.length > 0 ? 1 : 0);
    expect(result.ok).toBe(status === 0);
    return result;
  }
}
