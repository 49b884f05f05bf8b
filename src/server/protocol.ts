// What passes over the socket. native/client/main.c speaks the same.
//
// Request: a little-endian u32 length, then NUL-terminated fields:
//   COMMAND  PID  UMASK  COLUMNS  CWD  ARGC  ARGV…  ENVIRONMENT…
// Work goes only to a server of the client's version. The other commands go to all, and must keep their form.
// Reply: frames of a type byte, a little-endian u32 length and that many bytes.
import { isUtf8 } from 'node:buffer';
import type { Readable } from 'node:stream';
import type { Environment } from '../base/files.ts';
import type { ParkedStatus } from '../engine/parking/budget.ts';
import { parseEnvironment } from '../inputs/trace.ts';

/** Requests that the engine answers. */
export const WORK = ['compile', 'build', 'exec', 'kernel'] as const;
export type Work = (typeof WORK)[number];
export type Command = Work | 'status' | 'stop' | 'flush' | 'drain' | 'zero';

export interface Message {
  command: Command;
  pid: number;
  umask: number;
  columns: number | undefined;
  cwd: string;
  argv: string[];
  env: Record<string, string | undefined>;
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
  /** Run the compiler yourself. If the command was rewritten, it follows as in a request, from ARGC on. */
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

function withLength(prefix: string, body: Buffer): Buffer {
  const head = Buffer.alloc(prefix.length + 4, prefix);
  head.writeUInt32LE(body.length, prefix.length);
  return Buffer.concat([head, body]);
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

export function encodeRequest({ command, pid, umask, columns, cwd, argv, env }: Message): Buffer {
  const fields = [command, pid, umask, columns ?? -1, cwd, encodeCommand({ argv, env })];
  return withLength('', Buffer.from(fields.join('\0')));
}

/** Undefined when the request is malformed, or holds text that is not UTF-8 and so cannot be passed on. */
export function decodeRequest(body: Buffer): Message | undefined {
  const [command, pid, umask, columns, cwd, ...rest] = fieldsOf(body);
  const commandLine = decodeCommand(rest);
  if (!isUtf8(body) || !cwd?.startsWith('/') || !commandLine) return undefined;
  return {
    command: command as Command,
    pid: Number(pid),
    umask: Number(umask) & 0o777,
    columns: Number(columns) >= 0 ? Number(columns) : undefined,
    cwd,
    ...commandLine,
  };
}

/** `bytes` is a byte string. */
export function frame(type: string, bytes = ''): Buffer {
  return withLength(type, Buffer.from(bytes, 'latin1'));
}

export interface Reply {
  /** The type of the last frame. */
  ending: string;
  status: number;
  stdout: Buffer;
  stderr: Buffer;
  /** What to run in the place of the command that was sent. */
  rewritten?: CommandLine | undefined;
}

/** Undefined when the reply was cut short. */
export function decodeReply(bytes: Buffer): Reply | undefined {
  const reply: Reply = { ending: '', status: 0, stdout: Buffer.alloc(0), stderr: Buffer.alloc(0) };
  for (let at = 0; at + 5 <= bytes.length; ) {
    const type = bytes.toString('latin1', at, at + 1);
    const end = at + 5 + bytes.readUInt32LE(at + 1);
    const body = bytes.subarray(at + 5, end);
    if (end > bytes.length) break;
    if (type === FRAME.stdout) reply.stdout = body;
    else if (type === FRAME.stderr) reply.stderr = body;
    else if (type === FRAME.plain) return { ...reply, ending: type, rewritten: decodeCommand(fieldsOf(body)) };
    else if (type !== FRAME.alive) return { ...reply, ending: type, status: body[0] ?? 0 };
    at = end;
  }
  return undefined;
}
