// A call of nvcc whose plan cannot be run step by step, such as a tile kernel's. The command runs unchanged, every file that
// it writes is an output, and its trace gives the facts. Kiln does not know what such outputs hold, so they serve only
// this very command in this checkout.
import fs from 'node:fs';
import { under } from '../../base/files.ts';
import { asText } from '../../base/roots.ts';
import { seesPositions, unsplittableOption, without } from '../../command/options.ts';
import { Bypass } from '../../engine/bypass.ts';
import { LINKS } from '../../engine/call.ts';
import type { Step } from '../../engine/step.ts';
import type { Built } from '../../engine/whole-result.ts';
import { EPOCH } from '../../inputs/environment.ts';
import { withStamps } from '../../inputs/observe.ts';
import type { Started } from '../../inputs/trace.ts';
import type { DriverReply } from '../ask-driver.ts';
import { keepSideOutputs, withoutHalfOutputs } from '../in-place.ts';
import type { CompilerCall } from '../nodes.ts';
import { preprocessJob } from '../preprocess.ts';
import { blamesAnyStep } from './failure.ts';
import { depfilesIn } from './plan.ts';
import { FAILED_IN_THREAD } from './threads.ts';

/** nvcc may have any name behind a wrapper, but it gives each of its commands this variable. */
const isStartedByNvcc = ({ env, parent }: Started): boolean =>
  env._HERE_ !== undefined && parent?.env._HERE_ === undefined;

/** The commands by which nvcc had the host compiler read a file that is not one of nvcc's own temporary ones. */
function readersOfSources(programs: readonly Started[]): Started[] {
  return programs.filter((program) => {
    const { argv, parent } = program;
    const isStep = isStartedByNvcc(parent?.argv[0] === 'sh' ? parent : program);
    const inputs = without(argv, undefined, /^-o$/);
    return (
      isStep &&
      argv.some((arg) => /^-[Ec]$/.test(arg)) &&
      argv[0] !== 'sh' &&
      !inputs.some((arg) => /\/tmpxft_[0-9a-f]{8}_/.test(arg))
    );
  });
}

async function runWhole({ session, argv }: CompilerCall, reply: DriverReply, named: string[]): Promise<Built> {
  const { resolver, request } = session;
  const step: Step<Started[]> = {
    ...{ name: 'compile', argv, env: request.env, writes: [], allowsSideOutputs: true, mayFail: true },
    explainsWrappers: reply.predicts,
    inspectOutputs: (_file, { programs }, facts) => ({
      notes: readersOfSources(programs),
      roots: resolver.roots.names,
      variables: [EPOCH],
      // Line tables hold the size and time of each source.
      facts: programs.some((one) => seesPositions(one.argv)) ? withStamps(resolver, facts) : undefined,
    }),
  };
  const compiled = await withoutHalfOutputs(named, () => session.run(step));
  const { status, stdout, stderr, cpuMs, reused, sideOutputs = [] } = compiled;
  const ended = { status, stdout, stderr, cpuMs, reused, inPlace: true };
  if (status !== 0 && !blamesAnyStep(status === FAILED_IN_THREAD ? [1, 4, status] : [status], stderr))
    throw new Bypass('the compile failed', asText(stderr).slice(0, 300));
  if (status !== 0) return { ...ended, outputs: [] };
  const printed = reply.stdout + reply.stderr;
  const { facts, outputs: copies } = keepSideOutputs(session, sideOutputs);
  // As text, a dependency file gets the caller's paths back where Kiln has made them relative.
  const depfiles = depfilesIn(printed).map((file) => under(request.cwd, file));
  const outputs = copies.map((output) => {
    const text = depfiles.includes(output.path) && fs.readFileSync(output.path);
    return text && !text.includes(0) ? { ...output, content: text } : output;
  });
  // Each pass's preprocessor runs once more, which shows whether the text has the date or time.
  const clang = reply.stderr.includes(' --clang ');
  const passes = await Promise.allSettled(
    compiled.notes.map(({ argv: job, env }) =>
      preprocessJob(session, without(job, /^-(c|MM?D)$/), env, { name: 'preprocess', clang }),
    ),
  );
  const isKnown = sideOutputs.length > 0 && named.every((file) => sideOutputs.includes(file) || !fs.existsSync(file));
  const hasUnseenPass = passes.length === 0 && printed.includes(' -E ');
  const failed = hasUnseenPass || passes.some((pass) => pass.status === 'rejected');
  const uncacheableReason = failed ? 'cannot be preprocessed' : isKnown ? undefined : 'unfamiliar plan';
  return { ...ended, outputs, facts, uncacheableReason, boundTo: 'call' };
}

/** Throws a `Bypass` for a call that cannot be cached whole either. */
export function wholeCall(
  call: CompilerCall,
  reply: DriverReply,
  options: string[],
  unsplitReason: string,
): () => Promise<Built> {
  const printed = reply.stdout + reply.stderr;
  if (!/^#\$ TOP=/m.test(printed)) throw new Bypass('unknown compiler', call.argv[0]);
  if (printed.includes(' -Wl,--start-group')) throw new Bypass(LINKS, unsplitReason);
  const ofHost = printed.split(/[\s"]+/).filter((word) => /^(-f|--?save-temps)/.test(word));
  const refused = unsplittableOption([...options, ...ofHost]);
  if (refused) throw new Bypass(...refused);
  const named = [...printed.matchAll(/ (?:-o |--create=)"([^"]+)"/g)].flatMap(([, file = '']) =>
    file.startsWith(reply.temporary) ? [] : under(call.session.request.cwd, file),
  );
  return async () => ({ ...(await runWhole(call, reply, named)), unsplitReason });
}
