// Caches a whole command: a generator, a script or a build step.
import { digestOfRecord } from '../base/digest.ts';
import { acquireLock, processSpace } from '../base/lock.ts';
import { runCommand } from './command.ts';
import { type Before, lookUp, readInputs, store } from './halves.ts';
import { describeJob, type ExecJob, type ExecOptions } from './job.ts';
import { differenceFrom, digestsOfOutputs } from './outputs.ts';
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

/** KILN_VERIFY: runs the command over what was restored, and fails if that changes anything. */
async function verify(job: ExecJob): Promise<ExecResult> {
  const restored = digestsOfOutputs(job);
  const { status } = await runCommand(job);
  const difference = differenceFrom(job, restored);
  if (status !== 0 || difference === undefined) return { status, hit: status === 0 };
  job.stderr.write(`kiln: ${difference}\n`);
  return { status: 1, hit: false };
}

/** Runs a command, or restores its outputs and messages if it has run before with the same inputs. */
export async function exec(options: ExecOptions): Promise<ExecResult> {
  const job = describeJob(options);
  const { settings } = job;
  let release = (): void => {};
  // Of identical calls, the first runs the command and the rest find its result.
  const readLocked = async (): Promise<Before> => {
    const first = await readInputs(job);
    const name = digestOfRecord([process.geteuid?.(), processSpace(), settings.dir, first.key]);
    const lock = await acquireLock(`exec-${name}`, options.signal);
    release = lock.release;
    // Inputs may have been edited during a long wait.
    return lock.waited ? readInputs(job) : first;
  };
  let watch: Watch | undefined;
  try {
    const { hit, miss, tracing } = await lookUp(job, readLocked, () => startWatch(job.cwd));
    watch = tracing;
    if (hit && Math.random() < settings.verify) return await verify(job);
    if (hit) {
      job.stdout.write(hit.stdout);
      job.stderr.write(hit.stderr);
      return { status: 0, hit: true };
    }
    const ran = await runCommand(job, watch?.prefix);
    if (settings.disable) return { status: ran.status, hit: false };
    const notStored = await store(job, miss, { ...ran, trace: () => ({ events: watch?.events(ran.pid ?? 0) ?? [] }) });
    return { status: ran.status, hit: false, ...(notStored === undefined ? {} : { notStored }) };
  } finally {
    release();
    watch?.close();
  }
}
