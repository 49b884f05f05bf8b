// Answers the Python module's `Step`, whose work runs in its own process between two calls of Kiln.
// The module and Kiln are installed together, so these messages may change with any release.
import type { Digest } from '../base/digest.ts';
import { DIST } from '../base/install.ts';
import { Bypass } from '../engine/bypass.ts';
import type { Traced } from './draft.ts';
import { lookUp, type Miss, readInputs, reasonFrom, store } from './halves.ts';
import { describeJob, type ExecJob, type ExecOptions } from './job.ts';
import { differenceFrom, digestsOfOutputs } from './outputs.ts';
import type { ProgramEvent } from './programs.ts';
import { identityOf, type PythonProgram, startingEvents } from './python-program.ts';
import { type ExecCall, UNWATCHED } from './rpc.ts';
import { eventsBetween, watchProgram } from './watch.ts';

/** What `restore` gives the module to hand back to `store`. `restored` is set under KILN_VERIFY. */
type Ticket = { call: ExecCall; miss: Miss; start: ProgramEvent[] } | { restored: Digest[] };

export interface StepRequest {
  options: Omit<ExecOptions, 'command'>;
  program: PythonProgram;
  /** Absent for `restore`. */
  ticket?: Ticket;
  /** The tracer that has watched the work, the lengths of its report before and after, and whether another step overlapped. */
  watched?: { tracer: number; start: number; end: number; isShared: boolean } | null;
}

interface StepReply {
  files?: string[];
  ticket?: Ticket;
  /** On a miss: the tracer to start, and its argument DIST. */
  watch?: [string, string];
  stored?: boolean;
  notStored?: string | undefined;
  difference?: string | undefined;
}

/** It takes the command's place in the key and the records. */
const COMMAND = ['(a Python step)'];

async function firstHalf(job: ExecJob, program: PythonProgram): Promise<StepReply> {
  const read = () => {
    job.program = identityOf(job, program);
    return readInputs(job);
  };
  const startTracing = () => ({ start: startingEvents(job, program), tracer: watchProgram() });
  const { hit, miss, tracing } = await lookUp(job, read, startTracing);
  if (job.settings.disable) return {};
  if (hit && Math.random() < job.settings.verify) return { ticket: { restored: digestsOfOutputs(job) } };
  if (hit) return { files: hit.files };
  const ticket = { call: job.call, miss, start: tracing?.start ?? [] };
  return { ticket, ...(tracing && { watch: [tracing.tracer, DIST] }) };
}

export async function answerStep(request: StepRequest): Promise<StepReply> {
  const { options, program, ticket, watched } = request;
  const job = describeJob({ ...options, command: COMMAND });
  if (!ticket) return firstHalf(job, program);
  if ('restored' in ticket) return { difference: differenceFrom(job, ticket.restored) };
  const trace = (): Traced => {
    if (!watched) throw new Bypass(UNWATCHED, 'ptrace is not allowed, or is in use');
    const events = eventsBetween(program.pid, watched.tracer, watched.start, watched.end);
    return { events: [...ticket.start, ...events], isShared: watched.isShared };
  };
  await reasonFrom(job, async () => {
    job.program = identityOf(job, program);
  });
  const messages = { stdout: '', stderr: '' } as const;
  const notStored = await store({ ...job, call: ticket.call }, ticket.miss, { status: 0, messages, trace });
  return { stored: notStored === undefined && !job.settings.readonly, notStored };
}
