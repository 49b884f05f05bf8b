// Which driver handles which compiler.
import path from 'node:path';
import { Bypass } from '../engine/bypass.ts';
import { compileHip, splits } from './clang/hip.ts';
import type { Built, Call, Driver } from './driver.ts';
import { isHostLink, parseJobs } from './jobs.ts';
import { nvcc } from './nvcc/driver.ts';
import { probe } from './probe.ts';
import { compileWhole } from './whole.ts';

export const isHipLink = (args: readonly string[]): boolean =>
  args.includes('--hip-link') || args.includes('-fgpu-rdc');

/** The name says only how to ask for the plan; the plan says what the compiler is. */
async function gccOrClang(call: Call): Promise<Built> {
  const linksDeviceCode = isHipLink(call.argv) && !call.argv.some((arg) => /^-[cS]$/.test(arg));
  const probed = await probe(call, linksDeviceCode ? ['-###', '-fhip-dump-offload-linker-script'] : ['-###']);
  const parsed = parseJobs(probed.stderr);
  const { family, jobs } = parsed;
  if (!family) throw new Bypass('unknown compiler', call.argv[0]);
  // clang prints its plan and exits with 0 even when it would refuse to run it.
  if (/\berror: /.test(probed.stderr.replace(/^ .*/gm, ''))) throw new Bypass('the compile failed');
  if (family === 'clang' && splits(parsed, probed)) return compileHip(call, probed, parsed);
  if (jobs.some((job, at) => isHostLink(job, jobs[at - 1]))) throw new Bypass('links');
  return compileWhole(call, probed, jobs);
}

const DRIVERS: [name: RegExp, driver: Driver][] = [
  [/nvcc/, nvcc],
  [
    /clang(?!d|-(cl|tidy|format|offload|linker|scan))|hipcc|(^|[-_.])(gcc|g\+\+|cc|c\+\+|cxx|mpi(cc|cxx|c\+\+))([-_.](?!ar|nm|ranlib)|$)/,
    gccOrClang,
  ],
];

export function driverFor(compiler: string): Driver | undefined {
  return DRIVERS.find(([name]) => name.test(path.basename(compiler)))?.[1];
}
