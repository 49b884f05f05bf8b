import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { onTestFailed, onTestFinished } from 'vitest';
import { Machine } from '../remote/machine.ts';
import { Front } from './front.mjs';

const nvcc = fs.realpathSync(execFileSync('which', ['nvcc'], { encoding: 'utf8' }).trim());
export const TOOLKIT = path.resolve(nvcc, '../..');

export const KERNEL = `#include "v.h"
__global__ void k(float *x) { x[0] = x[1] / V; }
int launch(float *x) { k<<<1, 1>>>(x); return V; }
`;

/** A machine that sends every step it can. The timeout is long because a busy test machine must not look like a fault. */
export class Client extends Machine {
  constructor(files, url, env = {}) {
    const eager = { KILN_EXECUTOR_MODE: 'remote-first', KILN_EXECUTOR_MIN_TIME: '0s', KILN_EXECUTOR_TIMEOUT: '2m' };
    super(files, { KILN_EXECUTOR: url, ...eager, ...env });
  }

  /** Requires the plain compiler's result, and gives what the farm had to do with it. */
  async farmed(command, options = {}) {
    const { farm } = (await this.same(command, options)).stats;
    onTestFailed(() => console.error(logged));
    const logged = this.log();
    return farm;
  }

  log() {
    const file = `${this.store}/bypass.log`;
    return fs.existsSync(file) ? fs.readFileSync(file, 'utf8') : '';
  }
}

export async function frontOf(worker) {
  const front = await Front.before(worker);
  onTestFinished(() => front.stop());
  return front;
}
