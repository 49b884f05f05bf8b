// Which of clang's plans for HIP can be run job by job.
import path from 'node:path';
import type { DriverReply } from '../ask-driver.ts';
import { isClangFrontEnd, isHostLink, type Jobs } from '../jobs.ts';

export const toolOf = (job: readonly string[]): string => path.basename(job[0] ?? '').replace(/-\d+$/, '');
export const isPass = (job: readonly string[]): boolean => isClangFrontEnd(job) && job.at(-2) === 'hip';
export const isPackager = (job: readonly string[]): boolean =>
  /^(llvm-offload-binary|clang-offload-packager)$/.test(toolOf(job));

/** The old offload driver turns a pass for `amdgcnspirv` into SPIR-V with these. */
export const makesSpirv = (job: readonly string[]): boolean =>
  /^(llvm-link|(amd-)?llvm-spirv)$/.test(toolOf(job)) ||
  (isClangFrontEnd(job) && job.includes('-triple=spirv64-amd-amdhsa'));

/** A pass for SPIR-V writes its own options into its output, for the code generator that runs at load time. */
export const recordsOptions = (job: readonly string[]): boolean =>
  isPass(job) &&
  job.includes('-fembed-bitcode=marker') &&
  job.includes('spirv64-amd-amdhsa') &&
  job.includes('-fcuda-is-device');

export const isHip = ({ jobs }: Jobs): boolean => jobs.some((job) => isPass(job) || toolOf(job) === 'llvm-mc');

const SIDE_OUTPUT = /^-(split-dwarf|serialize-diag|opt-record-file|stack-usage-file)/;
/** The command line in such an output would show `-###` and the step's own file names. */
const RECORDS_COMMAND = /-###|^-(fembed-bitcode|record-command-line|dwarf-debug-flags)/;

/** Why the call must run as one step, if it must. */
export function obstacleIn({ jobs, familiar, embedder }: Jobs, reply: DriverReply): string | undefined {
  const isKnown = (job: string[], at: number): boolean =>
    isPass(job) ||
    isPackager(job) ||
    makesSpirv(job) ||
    /^(lld|ld\.lld|clang-offload-bundler|clang-linker-wrapper)$/.test(toolOf(job)) ||
    (toolOf(job) === 'llvm-mc' && embedder !== '') ||
    isHostLink(job, jobs[at - 1]);
  const unknown = jobs.find((job, at) => !isKnown(job, at));
  const sideOutput = jobs.flat().find((arg) => SIDE_OUTPUT.test(arg));
  const records = (job: string[]): boolean =>
    recordsOptions(job) ? job.includes('-dependency-file') : job.some((arg) => RECORDS_COMMAND.test(arg));
  if (!reply.replayable) return 'a wrapper does more than start the compiler';
  if (!familiar) return 'the plan has a line that Kiln does not know';
  if (/#\\?#\\?#/.test(ownOutput(reply))) return 'a wrapper prints the command line';
  if (unknown) return `the plan runs ${toolOf(unknown)}${isClangFrontEnd(unknown) ? ' on a file that is not HIP' : ''}`;
  if (sideOutput) return `${sideOutput} writes another file`;
  if (jobs.some(records)) return 'the output records its command line';
  // The packager fails on such a name, which a step's own names would hide.
  if (jobs.some((job) => isPackager(job) && job.some((arg) => /^--image=file=[^,]*,(?!triple=)/.test(arg))))
    return 'a file name has a comma';
  return undefined;
}

/** What the wrappers would print in a real run. Under HIPCC_VERBOSE, hipcc prints its arguments with the dry run's options first. */
export const ownOutput = ({ stdout }: DriverReply): string =>
  stdout.replace(/^hipcc-(args|cmd):.*/gm, (line) =>
    line.replace(/ (-###|-\\#\\#\\#)( -fhip-dump-offload-linker-script)?(?= )/, ''),
  );
