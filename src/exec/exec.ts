// Caches a whole command: a generator, a script or a build step.
import { digestOfRecord } from '../base/digest.ts';
import { acquireLock, processSpace } from '../base/lock.ts';
import { type Ran, runCommand } from './command.ts';
import {
  type Before,
  differenceFrom,
  digestsOfOutputs,
  inputsOf,
  readInputs,
  reasonFrom,
  restore,
  store,
} from './halves.ts';
import { describeJob, type ExecJob, type ExecOptions } from './job.ts';
import { startWatch, type Watch } from './watch.ts';

export type { ExecOptions };

export interface ExecResult {
  /** The command's exit status, as a shell gives it. */
  status: number;
  /** The outputs came from the cache. */
  hit: boolean;
  /** Why a command that succeeded was not stored, unless a setting asked for that. */
  notStored?: string;
}

async function run(job: ExecJob, prefix: readonly string[] = []): Promise<Ran> {
  const { command, signal } = job.options;
  const ran = await runCommand([...prefix, ...command], job.cwd, job, signal);
  signal?.throwIfAborted();
  return ran;
}

/** KILN_VERIFY: runs the command over what was restored, and fails if that changes anything. */
async function verify(job: ExecJob): Promise<ExecResult> {
  const restored = digestsOfOutputs(job);
  const { status } = await run(job);
  const difference = differenceFrom(job, restored);
  if (status !== 0 || difference === undefined) return { status, hit: status === 0 };
  job.stderr.write(`kiln: ${difference}\n`);
  return { status: 1, hit: false };
}

/** Runs a command, or restores its outputs and messages if it has run before with the same inputs. */
export async function exec(options: ExecOptions): Promise<ExecResult> {
  const job = describeJob(options);
  const { settings } = job;
  if (settings.disable) {
    await reasonFrom(job, () => inputsOf(job));
    return { status: (await run(job)).status, hit: false };
  }
  const state: {
    watch?: Watch;
    before?: Before;
    release?: () => void;
    restored?: { stdout: Buffer; stderr: Buffer } | undefined;
  } = {};
  try {
    const obstacle = await reasonFrom(job, async () => {
      const first = await readInputs(job);
      // Of identical calls, the first runs the command and the rest find its result.
      const name = digestOfRecord([process.geteuid?.(), processSpace(), settings.dir, first.key]);
      const lock = await acquireLock(`exec-${name}`, options.signal);
      state.release = lock.release;
      // Inputs may have been edited during a long wait.
      state.before = lock.waited ? await readInputs(job) : first;
      state.restored = await restore(job, state.before);
      if (!state.restored && !settings.readonly) state.watch = startWatch(job.cwd);
    });
    const { before, restored, watch } = state;
    if (restored && Math.random() < settings.verify) return await verify(job);
    if (restored) {
      job.stdout.write(restored.stdout);
      job.stderr.write(restored.stderr);
      return { status: 0, hit: true };
    }
    const miss = { before, obstacle, startedAt: Date.now() };
    const ran = await run(job, watch?.prefix);
    const notStored = await store(job, miss, { ...ran, trace: () => ({ events: watch?.events(ran.pid ?? 0) ?? [] }) });
    return { status: ran.status, hit: false, ...(notStored === undefined ? {} : { notStored }) };
  } finally {
    state.release?.();
    state.watch?.close();
  }
}
