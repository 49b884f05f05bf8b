// How commands and the library ask a server. Compiles come through native/client/.
import fs from 'node:fs';
import tty from 'node:tty';
import { decode, encode } from '@msgpack/msgpack';
import type { Environment } from '../base/files.ts';
import { readProc } from '../base/processes.ts';
import type { Rpc } from '../engine/call.ts';
import { withoutCatcher } from '../toolchain/catcher.ts';
import { allSockets, usableSocket } from './address.ts';
import { exchange, Unresponsive } from './connection.ts';
import { FRAME, type Message, type Reply, type Work } from './protocol.ts';

const ATTEMPTS = 2;

/** Whom a request is from. By default, this process. */
export interface Caller {
  cwd?: string;
  env?: Environment;
  /** Aborting stops the request's processes. */
  signal?: AbortSignal;
}

type Asked = Pick<Message, 'command' | 'question'>;

function askAt(address: string, asked: Asked, caller: Caller = {}): Promise<Reply | undefined> {
  const umask = Number.parseInt(/^Umask:\s*(\d+)/m.exec(readProc('self', 'status'))?.[1] ?? '22', 8);
  const columns = tty.isatty(2) ? (process.stderr.columns ?? 0) : undefined;
  const cwd = caller.cwd === undefined ? process.cwd() : fs.realpathSync(caller.cwd);
  const { pid } = process;
  const env = withoutCatcher(caller.env ?? process.env);
  return exchange(address, { ...asked, pid, umask, columns, cwd, argv: [], env }, caller.signal);
}

function skipUnresponsive(error: unknown): undefined {
  if (error instanceof Unresponsive) return undefined;
  throw error;
}

/** Asks each of the user's servers for the store, and gives the replies of those that answer. */
export async function askAll(command: 'flush' | 'drain' | 'zero' | 'stop', caller: Caller = {}): Promise<Reply[]> {
  const ask = (address: string): Promise<Reply | undefined> => askAt(address, { command }).catch(skipUnresponsive);
  const replies = await Promise.all(allSockets(caller.env ?? process.env, caller.cwd ?? process.cwd()).map(ask));
  return replies.filter((reply) => reply !== undefined);
}

/** Asks this process's own server, or else another. Undefined when none answers; throws if one runs but does not. */
export async function askStatus(caller: Caller = {}): Promise<Reply | undefined> {
  for (const address of allSockets(process.env, process.cwd())) {
    const reply = await askAt(address, { command: 'status' }, caller);
    if (reply) return reply;
  }
  return undefined;
}

/**
 * Asks a server of this version, starting one if need be. Undefined when the work has to do without.
 * A server that dies is replaced, so that the work stays within the budget and its files are cleared up.
 */
async function askForWork(asked: Asked, caller: Caller): Promise<Reply | undefined> {
  for (let attempt = 0; ; attempt++) {
    const address = await usableSocket();
    if (!address || attempt === ATTEMPTS) return undefined;
    const reply = await askAt(address, asked, caller);
    if (reply || caller.signal?.aborted) return reply;
  }
}

/** Gives the function that asks a feature's questions. It gives undefined if no server replies, and no `answer` if one declines. */
export function askerOf<Topics extends Rpc<Topics>>(command: Exclude<Work, 'compile'>) {
  return async <Topic extends keyof Topics & string>(
    topic: Topic,
    question: Topics[Topic]['ask'],
    caller: Caller,
  ): Promise<{ answer?: Topics[Topic]['answer'] } | undefined> => {
    const bytes = encode(question, { ignoreUndefined: true });
    const reply = await askForWork({ command, question: { topic, bytes } }, caller).catch(() => undefined);
    return reply && (reply.ending === FRAME.answer ? { answer: decode(reply.last) } : {});
  };
}
