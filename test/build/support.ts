import fs from 'node:fs';
import { stringify } from 'smol-toml';
import { expect } from 'vitest';
import { Project } from '../support/project.ts';

export const KERNEL = '__global__ void fill(int* data) { *data = 1; }\n';
/** Prints what `value()` returns. */
export const MAIN = '#include <stdio.h>\nint value(void);\nint main(void) { printf("%d", value()); }\n';
export const APP = { kind: 'executable', sources: ['*.c'], output: 'out/app' };

export class Workshop extends Project {
  constructor(files, targets?) {
    super(files);
    this.startQuickly();
    for (const name of ['NUM_BUILDERS', 'MAX_JOBS', 'CUDA_HOME', 'CUDA_PATH', 'ROCM_PATH']) delete this.env[name];
    if (targets) this.describe(targets);
  }

  describe(targets) {
    this.write({ 'kiln.toml': stringify({ targets }) });
  }

  /** A build that must succeed. `ran` lists the steps that were not cached. */
  async build(args: string[] = [], options = {}) {
    const { status, stdout, stderr } = await this.kiln(['build', '--json', ...args], options);
    expect(status, stderr).toBe(0);
    const result = JSON.parse(stdout);
    const ran = result.steps.filter(({ state }) => state !== 'cached').map(({ kind, label }) => `${kind} ${label}`);
    return { ...result, ran: ran.sort(), states: result.outputs.map(({ state }) => state) };
  }

  async output(command, options = {}) {
    const { status, stdout, stderr } = await this.run(command, options);
    expect(status, stdout + stderr).toBe(0);
    return stdout;
  }

  has(file) {
    return fs.existsSync(this.path(file));
  }
}

/** A zombie has ended too, though nothing may have collected it. */
export function isRunning(pid): boolean {
  try {
    return !/\) Z /.test(fs.readFileSync(`/proc/${pid}/stat`, 'latin1'));
  } catch {
    return false;
  }
}

export const PATIENTLY = { timeout: 120_000, interval: 50 };
