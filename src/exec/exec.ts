// Caches a whole command: a generator, a script or a build step.

import fs from 'node:fs';
import os from 'node:os';
import { isDeepStrictEqual } from 'node:util';
import { type Digest, digestOfRecord } from '../base/digest.ts';
import { errorMessage, InputError } from '../base/errors.ts';
import { under } from '../base/files.ts';
import { acquireLock, processSpace } from '../base/lock.ts';
import { NO_ROOTS } from '../base/roots.ts';
import { temporaryFolder } from '../base/temporary.ts';
import { Bypass } from '../engine/bypass.ts';
import { extraFileContents } from '../engine/step-key.ts';
import { InputResolver } from '../inputs/facts.ts';
import { askForAnswer } from '../server/client.ts';
import type { Reply as ServerReply } from '../server/protocol.ts';
import { type Ran, runCommand } from './command.ts';
import { FileChanges } from './file-changes.ts';
import { listInputs } from './inputs.ts';
import { describeJob, type ExecJob, type ExecOptions } from './job.ts';
import { contentsOf, execKey, execKeyBreakdown, localProgram, rootsOf } from './key.ts';
import type { Draft, Ended, ExecCall, Question } from './rpc.ts';
import { readTree, type Tree } from './tree.ts';

export type { ExecOptions };

export interface ExecResult {
  /** The command's exit status, as a shell gives it. */
  status: number;
  /** The outputs came from the cache. */
  hit: boolean;
  /** Why a command that succeeded was not stored, unless a setting asked for that. */
  notStored?: string;
}

interface Keyed {
  key: Digest;
  changes: FileChanges;
  /** Reads the inputs again and tells whether they still give this key. */
  holds(): Promise<boolean>;
}

const NO_SERVER = 'the server is not available';

async function ask({ cwd, options }: ExecJob, question: Question): Promise<ServerReply> {
  const reply = await askForAnswer('exec', [JSON.stringify(question)], { cwd, signal: options.signal });
  options.signal?.throwIfAborted();
  if (!reply) throw new Bypass(NO_SERVER);
  if (reply.status !== 0 && question.ask === 'tool') throw new Bypass(reply.stderr.toString());
  return reply;
}

async function inputsOf({ options, spellings }: ExecJob): Promise<string[]> {
  return [...(await listInputs(options.inputs, spellings)), ...localProgram(options.command, spellings)];
}

async function keyFor(job: ExecJob): Promise<Keyed> {
  const { options, cwd, files, outputs, settings } = job;
  const inputs = await inputsOf(job);
  const changes = new FileChanges(cwd, inputs, outputs);
  const compute = async (): Promise<NonNullable<ExecCall['keyed']>> => {
    const tools = await Promise.all(job.tools.map((argv) => ask(job, { ask: 'tool', argv })));
    const parts = {
      command: options.command,
      inputs: contentsOf(files, cwd, inputs),
      outputs,
      tools: tools.map(({ stdout }) => stdout.toString()),
      variables: (options.variables ?? []).map((name) => [name, process.env[name]] as const),
      texts: options.keys ?? [],
      extraFiles: extraFileContents(new InputResolver(files, cwd, process.env, NO_ROOTS), settings),
    };
    const [roots, toolNames] = [rootsOf(job.spellings), job.tools.map(([name = '']) => name)];
    return { key: execKey(parts, roots), breakdown: execKeyBreakdown(parts, roots, toolNames) };
  };
  const keyed = await compute();
  job.call.keyed = keyed;
  return { key: keyed.key, changes, holds: async () => (await compute()).key === keyed.key };
}

async function run(job: ExecJob): Promise<Ran> {
  const { command, signal } = job.options;
  const ran = await runCommand(command, job.cwd, job, signal);
  signal?.throwIfAborted();
  return ran;
}

async function draftOf(job: ExecJob, { changes, holds }: Keyed, { messages }: Ran): Promise<Draft> {
  if (!messages) throw new Bypass('the command wrote more than 32 MiB of messages');
  const draft: Draft = { ...changes.collectOutputs(job.spellings), ...messages };
  // A pattern that has stopped matching is reported by the name of a file that it matched.
  changes.checkInputs(await inputsOf(job).catch(() => []));
  if (!(await holds())) throw new Bypass('an input or a tool changed during the run');
  return draft;
}

/** Tells the server how the command ended. Throws if the draft could not be stored. */
async function report(job: ExecJob, ended: Omit<Ended, 'draftFile'>, draft: Draft | undefined): Promise<void> {
  const folder = draft && temporaryFolder(under(job.cwd, os.tmpdir()), 'exec');
  const draftFile = folder && `${folder}/draft`;
  try {
    if (draftFile) fs.writeFileSync(draftFile, JSON.stringify(draft));
    const { stdout: failure } = await ask(job, { ask: 'ran', call: job.call, ended: { ...ended, draftFile } });
    if (failure.length > 0) throw new Bypass(failure.toString());
  } finally {
    if (folder) fs.rmSync(folder, { recursive: true, force: true });
  }
}

/** KILN_VERIFY: runs the command over what was restored, and fails if that changes anything. */
async function verify(job: ExecJob): Promise<ExecResult> {
  const read = (): Tree[] => job.outputs.map((output) => readTree(under(job.cwd, output)));
  const restored = read();
  const { status } = await run(job);
  const fresh = read();
  const differing = job.outputs.find((_, at) => !isDeepStrictEqual(restored[at], fresh[at]));
  if (status !== 0 || differing === undefined) return { status, hit: status === 0 };
  job.stderr.write(
    `kiln: the cached ${differing} is not what the command makes; add what is missing from the key, and run with KILN_RECACHE=1\n`,
  );
  return { status: 1, hit: false };
}

/** Trouble with the cache never fails a command: it becomes the reason why nothing was stored. */
async function reasonFrom(job: ExecJob, attempt: () => Promise<void>): Promise<string | undefined> {
  try {
    await attempt();
    return undefined;
  } catch (error) {
    if (error instanceof InputError || job.options.signal?.aborted) throw error;
    return errorMessage(error);
  }
}

/** Runs a command, or restores its outputs and messages if it has run before with the same inputs. */
export async function exec(options: ExecOptions): Promise<ExecResult> {
  const job = describeJob(options);
  const { settings } = job;
  if (settings.disable) {
    await reasonFrom(job, async () => void (await inputsOf(job)));
    return { status: (await run(job)).status, hit: false };
  }
  const state: { keyed?: Keyed; draft?: Draft; release?: () => void; restored?: { stdout: Buffer; stderr: Buffer } } =
    {};
  try {
    let notStored = await reasonFrom(job, async () => {
      const first = await keyFor(job);
      // Of identical calls, the first runs the command and the rest find its result.
      const name = digestOfRecord([process.geteuid?.(), processSpace(), settings.dir, first.key]);
      const lock = await acquireLock(`exec-${name}`, options.signal);
      state.release = lock.release;
      // Inputs may have been edited during a long wait.
      state.keyed = lock.waited ? await keyFor(job) : first;
      const reply = await ask(job, { ask: 'restore', call: job.call });
      if (reply.status === 0) state.restored = reply;
      else state.keyed.changes.noteOutputs();
    });
    const { keyed, restored } = state;
    if (restored && settings.verify) return await verify(job);
    if (restored) {
      job.stdout.write(restored.stdout);
      job.stderr.write(restored.stderr);
      return { status: 0, hit: true };
    }
    const at = Date.now();
    const ran = await run(job);
    const ms = Date.now() - at;
    const stores = keyed && ran.status === 0 && !settings.readonly && notStored === undefined;
    if (stores) {
      notStored = await reasonFrom(job, async () => {
        state.draft = await draftOf(job, keyed, ran);
      });
    }
    // Waiting again for a server that does not start would be slow.
    if (notStored !== NO_SERVER) {
      const failure = await reasonFrom(job, () => report(job, { at, ms, status: ran.status, notStored }, state.draft));
      notStored ??= failure;
    }
    if (settings.readonly) return { status: ran.status, hit: false };
    if (ran.status !== 0) return { status: ran.status, hit: false };
    return { status: 0, hit: false, ...(notStored === undefined ? {} : { notStored }) };
  } finally {
    state.release?.();
  }
}
