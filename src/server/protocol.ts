// What passes over the socket. native/client/main.c speaks the same.
//
// Request: a little-endian u32 length, then NUL-terminated fields:
//   COMMAND  PID  UMASK  COLUMNS  CWD  ARGC  ARGV…  ENVIRONMENT…
// A typed request's COMMAND is "WORK TOPIC SIZE", and its question follows the fields as SIZE bytes of MessagePack.
// Work goes only to a server of the client's version. The other commands go to all, and must keep their form.
// Reply: frames of a type byte, a little-endian u32 length and that many bytes.
import { isUtf8 } from 'node:buffer';
import type { Readable } from 'node:stream';
import type { Environment } from '../base/files.ts';
import type { ParkedStatus } from '../engine/parking/budget.ts';
import type { Request } from '../engine/types.ts';
import { parseEnvironment } from '../inputs/trace.ts';

/** Requests that the engine answers. */
export const WORK = ['compile', 'build', 'exec', 'kernel'] as const;
export type Work = (typeof WORK)[number];
export type Command = Work | 'status' | 'stop' | 'flush' | 'drain' | 'zero';

/** The topic is a key of the work's `Rpc`. */
export interface Question {
  topic: string;
  bytes: Uint8Array;
}

export interface Message extends Pick<Request, 'pid' | 'umask' | 'columns' | 'cwd' | 'argv' | 'env'> {
  command: Command;
  question?: Question | undefined;
}

/** The reply to `status`, as JSON. */
export interface ServerStatus {
  pid: number;
  version: string;
  store: string;
  uptimeMs: number;
  requests: number;
  active: number;
  /** This and the memory are those of the main process and its workers together. */
  cpuMs: number;
  /** Of the compilers that it has run. */
  childCpuMs: number;
  memoryBytes: number;
  peakMemoryBytes: number;
  /** This and the next are the budget of a build started where the status was asked for. */
  jobs: number;
  memoryBudgetBytes: number;
  pendingUploads: number;
  parked: ParkedStatus[];
}

export const FRAME = {
  /**
   * Empty. It comes first, and then every second until the reply. A server that cannot send the first drops the
   * request, since the client has given up.
   */
  alive: 'a',
  stdout: 'o',
  stderr: 'e',
  /** One byte: the exit status. */
  exit: 'x',
  /** The answer to a typed request, as MessagePack. */
  answer: 'v',
  /** Do the work yourself. If the command was rewritten, it follows as in a request, from ARGC on. */
  plain: 'p',
} as const;

export const MAX_REQUEST_BYTES = 16 << 20;

/** The body, unless the client leaves first. One that is too large is refused on its length alone. */
export function readRequest(socket: Readable): Promise<Buffer | 'too large' | undefined> {
  return new Promise((resolve) => {
    const chunks: Buffer[] = [];
    let received = 0;
    let length: number | undefined;
    const take = (chunk: Buffer): void => {
      chunks.push(chunk);
      received += chunk.length;
      if (received >= 4) length ??= Buffer.concat(chunks, 4).readUInt32LE();
      if (length === undefined || (length <= MAX_REQUEST_BYTES && received < 4 + length)) return;
      socket.off('data', take);
      resolve(length > MAX_REQUEST_BYTES ? 'too large' : Buffer.concat(chunks, 4 + length).subarray(4));
    };
    socket.on('data', take).on('close', () => resolve(undefined));
  });
}

function withLength(prefix: string, parts: Uint8Array[]): Buffer {
  const whole = Buffer.concat([Buffer.alloc(prefix.length + 4, prefix), ...parts]);
  whole.writeUInt32LE(whole.length - prefix.length - 4, prefix.length);
  return whole;
}

type CommandLine = { argv: string[]; env: Environment };

export function encodeCommand({ argv, env }: CommandLine): string {
  const variables = Object.entries(env).map(([name, value]) => `${name}=${value}`);
  return `${[argv.length, ...argv, ...variables].join('\0')}\0`;
}

function decodeCommand([count, ...rest]: string[]): CommandLine | undefined {
  const argc = Number(count);
  const fits = argc >= 0 && argc <= rest.length;
  return fits ? { argv: rest.slice(0, argc), env: parseEnvironment(rest.slice(argc)) } : undefined;
}

const fieldsOf = (body: Buffer): string[] => body.toString().split('\0').slice(0, -1);

export function encodeRequest({ command, pid, umask, columns, cwd, argv, env, question }: Message): Buffer {
  const first = question ? `${command} ${question.topic} ${question.bytes.length}` : command;
  const fields = Buffer.from([first, pid, umask, columns ?? -1, cwd, encodeCommand({ argv, env })].join('\0'));
  return withLength('', question ? [fields, question.bytes] : [fields]);
}

/** Undefined when the request is malformed, or holds text that is not UTF-8 and so cannot be passed on. */
export function decodeRequest(body: Buffer): Message | undefined {
  const [command, topic, size = 0] = body.toString('latin1', 0, body.indexOf(0)).split(' ');
  const text = body.subarray(0, Math.max(0, body.length - Number(size)));
  const [, pid, umask, columns, cwd, ...rest] = fieldsOf(text);
  const commandLine = decodeCommand(rest);
  if (!isUtf8(text) || !cwd?.startsWith('/') || !commandLine) return undefined;
  return {
    command: command as Command,
    pid: Number(pid),
    umask: Number(umask) & 0o777,
    columns: Number(columns) >= 0 ? Number(columns) : undefined,
    cwd,
    ...commandLine,
    question: topic ? { topic, bytes: body.subarray(text.length) } : undefined,
  };
}

/** Text is a byte string. */
export function frame(type: string, bytes: string | Uint8Array = ''): Buffer {
  return withLength(type, [typeof bytes === 'string' ? Buffer.from(bytes, 'latin1') : bytes]);
}

export const exitFrames = (status: number, stdout: string, stderr: string): Buffer =>
  Buffer.concat([frame(FRAME.stdout, stdout), frame(FRAME.stderr, stderr), frame(FRAME.exit, Uint8Array.of(status))]);

export interface Reply {
  /** The type of the last frame. */
  ending: string;
  /** The last frame's bytes. */
  last: Buffer;
  stdout: Buffer;
  stderr: Buffer;
}

/** Undefined when the reply was cut short. */
export function decodeReply(bytes: Buffer): Reply | undefined {
  const reply: Pick<Reply, 'stdout' | 'stderr'> = { stdout: Buffer.alloc(0), stderr: Buffer.alloc(0) };
  for (let at = 0; at + 5 <= bytes.length; ) {
    const type = bytes.toString('latin1', at, at + 1);
    const end = at + 5 + bytes.readUInt32LE(at + 1);
    const body = bytes.subarray(at + 5, end);
    if (end > bytes.length) break;
    if (type === FRAME.stdout) reply.stdout = body;
    else if (type === FRAME.stderr) reply.stderr = body;
    else if (type !== FRAME.alive) return { ...reply, ending: type, last: body };
    at = end;
  }
  return undefined;
}
