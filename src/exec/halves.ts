// The caller's part in a cached call of `exec` or of a Python `Step`: restoring before the work, and storing after it.
import fs from 'node:fs';
import type { Digest } from '../base/digest.ts';
import { attempt, errorMessage, InputError } from '../base/errors.ts';
import { NO_ROOTS } from '../base/roots.ts';
import { temporaryFolder, temporaryParent } from '../base/temporary.ts';
import { Bypass } from '../engine/bypass.ts';
import { extraFileContents } from '../engine/step-key.ts';
import { InputResolver } from '../inputs/facts.ts';
import { askerOf } from '../server/client.ts';
import { withoutCatcher } from '../toolchain/catcher.ts';
import type { Ran } from './command.ts';
import { draftFrom, type Traced } from './draft.ts';
import { checkInputs, listInputs, type Versions, versionsOf } from './inputs.ts';
import type { ExecJob } from './job.ts';
import { contentsOf, execKey, execKeyBreakdown, rootsOf, variablesOf } from './key.ts';
import { type Snapshot, takeSnapshot, withContents } from './outputs.ts';
import type { Draft, Ended, ExecCall, ExecRpc, Hit } from './rpc.ts';

/** All that the second half needs to know of the first, as plain data. */
export interface Before {
  key: Digest;
  inputs: Versions;
  /** Filled in on a miss. */
  oldOutputs: Snapshot;
}

interface Done extends Omit<Ran, 'pid'> {
  /** Throws `Bypass` if the work was not traced from start to end. */
  trace(): Traced;
}

const NO_SERVER = 'the server is not available';

const askServer = askerOf<ExecRpc>('exec');

async function ask<Topic extends keyof ExecRpc>(
  { cwd, options }: ExecJob,
  topic: Topic,
  question: ExecRpc[Topic]['ask'],
): Promise<ExecRpc[Topic]['answer']> {
  const reply = await askServer(topic, question, { cwd, signal: options.signal });
  options.signal?.throwIfAborted();
  if (!reply?.answer) throw new Bypass(NO_SERVER);
  return reply.answer;
}

/** Trouble with the cache never fails the work: it becomes the reason why nothing was stored. */
export async function reasonFrom(job: ExecJob, work: () => unknown): Promise<string | undefined> {
  try {
    await work();
    return undefined;
  } catch (error) {
    if (error instanceof InputError || job.options.signal?.aborted) throw error;
    return errorMessage(error);
  }
}

const inputsOf = ({ options, spellings }: ExecJob): string[] => listInputs(options.inputs ?? [], spellings);

async function digestOfTool(job: ExecJob, argv: string[]): Promise<Digest> {
  const answer = await ask(job, 'tool', argv);
  if ('failure' in answer) throw new Bypass(answer.failure);
  return answer.digest;
}

async function computeKey(job: ExecJob, inputs: string[]): Promise<NonNullable<ExecCall['keyed']>> {
  const { options, cwd, files, outputs, settings } = job;
  const tools = await Promise.all(job.tools.map((argv) => digestOfTool(job, argv)));
  const named = options.variables ?? [];
  const env = withoutCatcher(process.env);
  const parts = {
    command: options.command,
    inputs: contentsOf(files, cwd, inputs),
    outputs,
    tools,
    variables: [...named, ...variablesOf(options.command, env)].map((name) => [name, env[name]] as const),
    program: job.program,
    // Variables count with the working folder masked, but `--env PWD` asks for the folder itself.
    texts: [...(options.keys ?? []), ...(named.includes('PWD') ? job.spellings : [])],
    extraFiles: extraFileContents(new InputResolver(files, cwd, process.env, NO_ROOTS), settings),
  };
  const [roots, toolNames] = [rootsOf(job.spellings), job.tools.map(([name = '']) => name)];
  return { key: execKey(parts, roots), breakdown: execKeyBreakdown(parts, roots, toolNames) };
}

export async function readInputs(job: ExecJob): Promise<Before> {
  const names = inputsOf(job);
  const inputs = versionsOf(job.cwd, names);
  job.call.keyed = await computeKey(job, names);
  return { key: job.call.keyed.key, inputs, oldOutputs: [] };
}

/** The first half. `read` ends with `readInputs`. `startTracing` is called on a miss whose result may be stored. */
export async function lookUp<Tracing>(job: ExecJob, read: () => Promise<Before>, startTracing: () => Tracing) {
  const found: { before?: Before; hit?: Hit | undefined; tracing?: Tracing } = {};
  const obstacle = await reasonFrom(job, async () => {
    // Wrong patterns are reported even with the cache off.
    if (job.settings.disable) return inputsOf(job);
    found.before = await read();
    found.hit = (await ask(job, 'restore', job.call)).hit;
    if (found.hit) return;
    found.before.oldOutputs = withContents(job, takeSnapshot(job));
    if (!job.settings.readonly) found.tracing = startTracing();
  });
  const { before, hit, tracing } = found;
  return { hit, tracing, miss: { before, obstacle, startedAt: Date.now() } };
}

async function draftOf(job: ExecJob, before: Before, { messages, trace }: Done): Promise<Draft> {
  if (!messages) throw new Bypass('the command wrote more than 32 MiB of messages');
  const inputs = before.inputs.map(([name]) => name);
  const draft: Draft = { ...draftFrom(job, trace(), inputs, before.oldOutputs), ...messages };
  // A pattern that has stopped matching is reported by the name of a file that it matched.
  checkInputs(job.cwd, job.outputs, before.inputs, attempt(() => inputsOf(job)) ?? []);
  const { key } = await computeKey(job, inputs);
  if (key !== before.key) throw new Bypass('an input or a tool changed during the run');
  return draft;
}

/** Tells the server how the work ended. Throws if the draft could not be stored. */
async function report(job: ExecJob, ended: Omit<Ended, 'draftFile'>, draft: Draft | undefined): Promise<void> {
  const folder = draft && temporaryFolder(temporaryParent(process.env, job.cwd), 'exec');
  const draftFile = folder && `${folder}/draft`;
  try {
    if (draftFile) fs.writeFileSync(draftFile, JSON.stringify(draft));
    const { failure } = await ask(job, 'ran', { call: job.call, ended: { ...ended, draftFile } });
    if (failure) throw new Bypass(failure);
  } finally {
    if (folder) fs.rmSync(folder, { recursive: true, force: true });
  }
}

/** How the first half ended. `obstacle` is why it could not look the work up. */
export interface Miss {
  before?: Before | undefined;
  obstacle: string | undefined;
  startedAt: number;
}

/** Gives the reason why work that succeeded was not stored, unless a setting asked for that. */
export async function store(job: ExecJob, miss: Miss, ran: Done): Promise<string | undefined> {
  const { before, obstacle, startedAt } = miss;
  const ms = Date.now() - startedAt;
  const mayStore = ran.status === 0 && !job.settings.readonly;
  let [draft, notStored]: [Draft | undefined, string | undefined] = [undefined, obstacle];
  if (before && mayStore && obstacle === undefined) {
    notStored = await reasonFrom(job, async () => {
      draft = await draftOf(job, before, ran);
    });
  }
  // Waiting again for a server that does not start would be slow.
  if (notStored !== NO_SERVER) {
    const ended = { at: startedAt, ms, status: ran.status, notStored };
    const failure = await reasonFrom(job, () => report(job, ended, draft));
    notStored ??= failure;
  }
  return mayStore ? notStored : undefined;
}
