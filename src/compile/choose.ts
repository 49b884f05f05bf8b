// Which driver handles which compiler.
import path from 'node:path';
import { under } from '../base/files.ts';
import { configuredOptions } from '../command/clang-config.ts';
import {
  type Exposure,
  exposureOf,
  exposureOfStandard,
  type SidedExposure,
  widest,
} from '../command/harmless-options.ts';
import { isHostLink, type Jobs, parseJobs } from '../command/jobs.ts';
import { joinedValuesOf, listsDependencies, uncacheableOption, uncacheableWhole, without } from '../command/options.ts';
import { askDriver, type DriverReply } from '../drivers/ask-driver.ts';
import type { Driver, PlannedCompile } from '../drivers/driver.ts';
import { compileHip } from '../drivers/hip/driver.ts';
import { isForGpu, obstacleIn } from '../drivers/hip/plan.ts';
import { compileWhole, outputsOf } from '../drivers/host/driver.ts';
import { listDependencies } from '../drivers/list-dependencies.ts';
import type { CompilerCall } from '../drivers/nodes.ts';
import { nvcc } from '../drivers/nvcc/driver.ts';
import { Bypass, StepFailed } from '../engine/bypass.ts';

export const isHipLink = (args: readonly string[]): boolean =>
  args.includes('--hip-link') || args.includes('-fgpu-rdc');

/** clang puts the options of its configuration files before those of the command. */
function withConfiguredOptions(reply: DriverReply, { configurations }: Jobs, cwd: string): DriverReply {
  const configured = configurations.flatMap((file) => configuredOptions(under(cwd, file)));
  const refused = uncacheableOption(configured);
  if (refused) throw new Bypass(...refused);
  return { ...reply, args: [...configured, ...reply.args] };
}

function exposureOfCall({ args, env }: DriverReply, plan: Jobs): SidedExposure {
  const ofStandard = exposureOfStandard(plan.jobs.flat(), plan.family ?? 'gcc', plan.release);
  if (env.CCC_OVERRIDE_OPTIONS) return { unknown: 'CCC_OVERRIDE_OPTIONS edits the options' };
  const less = (option?: RegExp): Exposure => widest([exposureOf(without(args, undefined, option)), ofStandard]);
  return { ...less(), sides: { host: less(/^-Xarch_device$/), device: less(/^-Xarch_host$/) } };
}

/** A wrapper such as mpicxx may lead to nvcc, which passes `-###` on to its preprocessor and then finds no text. */
const reachedNvcc = (error: unknown): boolean => error instanceof StepFailed && error.run.stderr.includes('__NVCC__');

/** The name says only how to ask for the plan; the plan says what the compiler is. */
async function gccOrClang(call: CompilerCall): Promise<PlannedCompile> {
  const linksDeviceCode = isHipLink(call.argv) && !call.argv.some((arg) => /^-[cS]$/.test(arg));
  const flags = linksDeviceCode ? ['-###', '-fhip-dump-offload-linker-script'] : ['-###'];
  const asked = await askDriver(call, flags).catch((error) => (reachedNvcc(error) ? undefined : Promise.reject(error)));
  if (!asked) return nvcc(call);
  const parsed = parseJobs(asked.stderr);
  const reply = withConfiguredOptions(asked, parsed, call.session.request.cwd);
  const { family, jobs } = parsed;
  if (!family) throw new Bypass('unknown compiler', call.argv[0]);
  // clang prints its plan and exits with 0 even when it would refuse to run it.
  if (/\berror: /.test(reply.stderr.replace(/^ .*/gm, ''))) throw new Bypass('the compile failed');
  const refused = uncacheableWhole(reply.args, family);
  if (refused) throw new Bypass(...refused);
  const { wrappers } = reply;
  const verbatimTargets = joinedValuesOf(reply.args, '-MT');
  if (listsDependencies(reply.args)) {
    const { objects, depfiles } = outputsOf(jobs, reply.temporary);
    return { wrappers, build: () => listDependencies(call, reply, [...objects, ...depfiles], verbatimTargets) };
  }
  const exposure = exposureOfCall(reply, parsed);
  const forGpu = family === 'clang' && isForGpu(parsed, reply);
  const obstacle = forGpu ? obstacleIn(parsed, reply) : undefined;
  const isSplit = forGpu && !obstacle;
  if (!isSplit && jobs.some((job, at) => isHostLink(job, jobs[at - 1]))) throw new Bypass('links', obstacle);
  const compile = isSplit ? compileHip : compileWhole;
  return {
    wrappers,
    build: async () => ({
      ...(await compile(call, reply, parsed, exposure)),
      verbatimTargets,
      unsplitReason: obstacle,
    }),
  };
}

const DRIVERS: [name: RegExp, driver: Driver][] = [
  [/nvcc/, nvcc],
  [
    /clang(?!d|-(cl|tidy|format|offload|linker|scan))|hipcc|(^|[-_.])(gcc|g\+\+|cc|c\+\+|cxx|mpi(cc|cxx|c\+\+))([-_.](?!ar|nm|ranlib)|$)|^(mpi)?CC$/,
    gccOrClang,
  ],
];

export function driverFor(compiler: string): Driver | undefined {
  return DRIVERS.find(([name]) => name.test(path.basename(compiler)))?.[1];
}
