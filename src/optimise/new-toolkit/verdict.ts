// Splitting and parking rest on what no manual promises. For a toolkit that was not compared before the release, Kiln
// compares each front end, with the very options that a compile gives it, on a built-in sample. That runs in the
// background, once; until it has passed, the compile takes the exact path. docs/reuse.md has the argument.
import { setTimeout as sleep } from 'node:timers/promises';
import { never, settledOrAborted } from '../../base/aborts.ts';
import { type Digest, digestOfRecord } from '../../base/digest.ts';
import { BUILD } from '../../base/install.ts';
import { processorId } from '../../base/machine.ts';
import { NO_ROOTS } from '../../base/roots.ts';
import { temporaryParent } from '../../base/temporary.ts';
import type { NvccCall } from '../../drivers/nodes.ts';
import type { NvccCommand } from '../../drivers/nvcc/plan.ts';
import { openContext } from '../../engine/call.ts';
import { recall, remember } from '../../engine/memo.ts';
import { Session } from '../../engine/session.ts';
import type { Context, Coordinator } from '../../engine/types.ts';
import { keyedVariables } from '../../inputs/environment.ts';
import { factsWhere } from '../../inputs/facts.ts';
import { compareOnSample, type Verdict } from './compare.ts';
import { type Trial, trialOf } from './trial.ts';

const LOOK_MS = 200;
/** A process gives up a comparison that its machine has failed this often. */
const MAX_ATTEMPTS = 3;

/** This process's comparisons run one at a time. */
let queue: Promise<void> = Promise.resolve();
const attempts = new Map<Digest, { count: number; isQueued: boolean }>();

/** The comparison belongs to no build: it takes no build's core, and starts a step only while the builds leave one idle. */
function backgroundOf({ session, env }: NvccCall): Context {
  const { engine: shared } = session;
  const schedule: Coordinator['schedule'] = async (job, signal, work) => {
    while (!(await shared.coordinator.hasCoreToSpare(undefined))) await sleep(LOOK_MS, undefined, { ref: false });
    return shared.coordinator.schedule(job, signal, work);
  };
  const engine = { ...shared, coordinator: { ...shared.coordinator, schedule } };
  const request = {
    ...{ argv: [], umask: 0o077, columns: undefined, pid: process.pid, signal: new AbortController().signal },
    // The build may remove its own folders at any time.
    cwd: env.TOP?.startsWith('/') ? '/' : session.request.cwd,
    env: { ...session.request.env, TMPDIR: temporaryParent() },
  };
  const settings = { ...session.settings, jobs: 1, jobserver: false, recache: false, extra_files: [] };
  const { observer } = session;
  return openContext(
    { engine, request, settings, observer, behindReply: () => {} },
    { roots: NO_ROOTS, unit: '/sample' },
  );
}

async function compareAndRemember(context: Context, key: Digest, trial: Trial): Promise<void> {
  const { coordinator, counters } = context.engine;
  // Another worker may be at it. The comparison has an observer of its own, which is never finished and so records nothing.
  const release = await coordinator.lock(key, context.request.signal);
  const observer = context.engine.observe(context.request, 'compile', context.settings);
  const session = new Session({ ...context, observer });
  try {
    if (await recall(context, key)) return;
    const verdict = await compareOnSample(session, trial);
    // The verdict holds for these programs and libraries.
    const ofTools = factsWhere(
      session.facts,
      (kind, file) =>
        kind === 'file' &&
        ([trial.argv, ...trial.assemblers].some(([tool]) => tool === file) || /\.(so[.\d]*|bc)$/.test(file)),
    );
    await remember(context, key, ofTools, verdict);
    counters.add('front ends compared');
  } finally {
    await session.close().finally(release);
  }
}

function compareLater({ session }: NvccCall, context: Context, key: Digest, trial: Trial): void {
  const state = attempts.get(key) ?? { count: 0, isQueued: false };
  if (state.isQueued || state.count === MAX_ATTEMPTS) return;
  attempts.set(key, state);
  state.isQueued = true;
  const callEnded = settledOrAborted(never(), session.signal).catch(() => {});
  void callEnded.then(() => {
    queue = queue
      .then(() => compareAndRemember(context, key, trial))
      .catch((error) => {
        state.count += 1;
        context.engine.log(`${trial.argv[0]} could not be compared: ${String(error)}`);
      })
      .finally(() => {
        state.isQueued = false;
      });
  });
}

/** What may be done with one of the plan's commands of cudafe++ or cicc. Each reason is a sentence. */
export async function verdictOn(call: NvccCall, command: NvccCommand | undefined): Promise<Verdict> {
  const { newToolkit, toolkit, session } = call;
  if (!newToolkit) return {};
  const neither = (reason: string): Verdict => ({ whyNotSplit: reason, whyNotParked: reason, whyNotRewritten: reason });
  if (newToolkit.isRevoked) return neither(`KILN_VERIFY has found a difference with this CUDA ${toolkit}`);
  const trial = command && trialOf(call, command);
  if (!trial) return neither(`CUDA ${toolkit} is new to Kiln, and the sample has no such step`);
  const context = backgroundOf(call);
  const variables = keyedVariables(trial.env, NO_ROOTS, false);
  const key = digestOfRecord([
    'verdict',
    BUILD.id,
    processorId(),
    newToolkit.fingerprint,
    trial.argv,
    trial.assemblers,
    variables,
  ]);
  const verdict = (await recall<Verdict>(context, key))?.result;
  if (!verdict && !session.settings.readonly) compareLater(call, context, key, trial);
  if (!verdict) return neither(`CUDA ${toolkit} is new to Kiln, and has yet to be compared with these options`);
  const inFull = (reason: string | undefined): string | undefined =>
    reason && `in Kiln's comparison, the ${trial.role} of CUDA ${toolkit} ${reason}`;
  return {
    ...verdict,
    whyNotSplit: inFull(verdict.whyNotSplit),
    whyNotParked: inFull(verdict.whyNotParked),
    whyNotRewritten: inFull(verdict.whyNotRewritten),
  };
}
