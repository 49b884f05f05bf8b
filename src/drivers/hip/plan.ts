// Which of clang's plans for HIP and CUDA can be run job by job.
import path from 'node:path';
import { isClangFrontEnd, isHostLink, type Jobs } from '../../command/jobs.ts';
import { unsplittableOption } from '../../command/options.ts';
import type { DriverReply } from '../ask-driver.ts';

export const toolOf = (job: readonly string[]): string => path.basename(job[0] ?? '').replace(/-\d+$/, '');
export const isPass = (job: readonly string[]): boolean =>
  isClangFrontEnd(job) && /^(hip|cuda)$/.test(job.at(-2) ?? '');
export const isCudaPass = (job: readonly string[]): boolean => isPass(job) && job.at(-2) === 'cuda';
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

/** It assembles the file that embeds the old driver's linked bundle: llvm-mc in clang 19, and clang itself in 22. */
export const isEmbedder = (job: readonly string[]): boolean =>
  /^(llvm-mc|clang)$/.test(toolOf(job)) && job.some((arg) => arg.endsWith('.mcin'));

/** The new driver's link of relocatable code. clang 19's wrapper, which lacks these options, generates code itself. */
export const linksRelocatable = (job: readonly string[], { args }: DriverReply): boolean =>
  toolOf(job) === 'clang-linker-wrapper' &&
  isHostLink(job, undefined) &&
  args.includes('-fgpu-rdc') &&
  job.some((arg) => /^--(device-compiler|should-extract)=/.test(arg));

const readsHip = (job: readonly string[]): boolean =>
  isClangFrontEnd(job) && (/^hip\b/.test(job.at(-2) ?? '') || job.includes('-fhip-new-launch-api'));

export const isForGpu = ({ jobs }: Jobs, reply: DriverReply): boolean =>
  jobs.some((job) => readsHip(job) || isCudaPass(job) || isEmbedder(job) || linksRelocatable(job, reply));

const SIDE_OUTPUT = /^-(split-dwarf|serialize-diag|opt-record-file|stack-usage-file)/;
/** The command line in such an output would show `-###` and the step's own file names. */
const RECORDS_COMMAND = /-###|^-(fembed-bitcode|record-command-line|dwarf-debug-flags)/;

/** Any other line may be different in a real run. */
const OF_HIPCC = /^$|^hipcc-(args|cmd):|^Warning: |^(HIP|ROCM|ROCCLR|HSA|DEVICE_LIB)_\w*=/;

/** The linker wrapper's dry run quotes no word, and cannot show what these options print or what a response file holds. */
const HIDDEN_FROM_DRY_RUN =
  /^(-(?![Ll]).*\s|@|--?(wrapper-(verbose|time-trace)|dry-run|print-wrapped-module|save-temps))/s;

/** Why the call must run as one step, if it must. */
export function obstacleIn({ jobs, familiar, embedder }: Jobs, reply: DriverReply): string | undefined {
  const isKnown = (job: string[], at: number): boolean =>
    isPass(job) ||
    isPackager(job) ||
    makesSpirv(job) ||
    /^(lld|ld\.lld|clang-offload-bundler|clang-linker-wrapper|ptxas|fatbinary)$/.test(toolOf(job)) ||
    (isEmbedder(job) && embedder !== '') ||
    isHostLink(job, jobs[at - 1]);
  const unknown = jobs.find((job, at) => !isKnown(job, at));
  const sideOutput = jobs.flat().find((arg) => SIDE_OUTPUT.test(arg));
  const records = (job: string[]): boolean =>
    recordsOptions(job) ? job.includes('-dependency-file') : job.some((arg) => RECORDS_COMMAND.test(arg));
  if (!reply.replayable) return 'a wrapper does more than start the compiler';
  // Either may hide an option that pins the unit id.
  if (reply.env.CCC_OVERRIDE_OPTIONS) return 'CCC_OVERRIDE_OPTIONS edits the options';
  if (reply.args.some((arg) => arg[0] === '@')) return 'a configuration file includes one that Kiln cannot find';
  if (!familiar) return 'the plan has a line that Kiln does not know';
  if (!reply.stdout.split('\n').every((line) => OF_HIPCC.test(line)) || /#\\?#/.test(ownOutput(reply)))
    return 'a wrapper prints a line that Kiln does not know';
  if (unknown)
    return `the plan runs ${toolOf(unknown)}${isClangFrontEnd(unknown) ? ' on a file that is not HIP or CUDA source' : ''}`;
  const [, option] = unsplittableOption(reply.args) ?? [];
  if (option) return `${option.replace(/=.*/s, '')} uses files that are named after the output`;
  if (sideOutput) return `${sideOutput} writes another file`;
  if (jobs.some(records)) return 'the output records its command line';
  // Its passes must agree on the names of static kernels, which then hash the source's inode.
  if (jobs.some((job) => isPass(job) && job.includes('-fgpu-rdc') && !job.some((arg) => /^-cuid=./.test(arg))))
    return 'relocatable code has no unit id';
  // The packager fails on such a name, which a step's own names would hide.
  if (jobs.some((job) => isPackager(job) && job.some((arg) => /^--image=file=[^,]*,(?!triple=)/.test(arg))))
    return 'a file name has a comma';
  const hidden = jobs.find((job) => linksRelocatable(job, reply))?.find((arg) => HIDDEN_FROM_DRY_RUN.test(arg));
  if (hidden) return `the linker wrapper's dry run cannot show the effect of ${hidden}`;
  return undefined;
}

/** What the wrappers would print in a real run. Under HIPCC_VERBOSE, hipcc prints its arguments with the dry run's options first. */
export const ownOutput = ({ stdout }: DriverReply): string =>
  stdout.replace(/^hipcc-(args|cmd):.*/gm, (line) =>
    line.replace(/ (-###|-\\#\\#\\#)( -fhip-dump-offload-linker-script)?(?= )/, ''),
  );

/** clang 19 translates SPIR-V in place. A step never writes its input, so such an output gets a new name. */
export function withDistinctOutputs(jobs: readonly string[][], temporary: string): string[][] {
  const names = new Map<string, string>();
  return jobs.map((job) => {
    const renamed = job.map((arg) =>
      arg.replace(/^(-inputs?=)?(.*)/s, (_, option = '', file) => option + (names.get(file) ?? file)),
    );
    const at = job.indexOf('-o') + 1;
    const output = job[at] ?? '';
    if (at === 0 || !output.startsWith(temporary)) return renamed;
    const earlier = names.get(output);
    const name = earlier ? `${earlier}.again${path.extname(output)}` : output;
    names.set(output, name);
    return renamed.with(at, name);
  });
}

/** Whether the passes' bitcode goes only to code generators of this call, whose output is machine code alone. */
export function linksItsBitcode({ jobs }: Jobs, { args }: DriverReply): boolean {
  const links = jobs.filter((job) => /^(lld|ld\.lld|clang-linker-wrapper)$/.test(toolOf(job)));
  const mayKeepBitcode =
    args.some((arg) => arg.startsWith('-Xoffload-')) || links.flat().some((arg) => /embed-bitcode|emit-llvm/.test(arg));
  return links.length > 0 && !mayKeepBitcode && !jobs.some((job) => job.includes('-fgpu-rdc'));
}
