// Calls to one Remote Execution API server: connections, credentials, request metadata and capabilities.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import * as grpc from '@grpc/grpc-js';
import { BUILD } from '../../../base/install.ts';
import { Fault, type FaultKind, type Watch } from '../backend.ts';
import { headersOf } from '../headers.ts';
import type { Location } from '../location.ts';
import { tlsOptions } from '../tls.ts';
import { decode, encode, type MessageName, type Replies, SHA256, type Status } from './messages.ts';

export const { status: CODE } = grpc;

const V2 = '/build.bazel.remote.execution.v2';
const METHODS = {
  capabilities: [`${V2}.Capabilities/GetCapabilities`, 'Named', 'Capabilities'],
  findMissing: [`${V2}.ContentAddressableStorage/FindMissingBlobs`, 'FindMissing', 'Missing'],
  updateBatch: [`${V2}.ContentAddressableStorage/BatchUpdateBlobs`, 'Update', 'Updated'],
  readBatch: [`${V2}.ContentAddressableStorage/BatchReadBlobs`, 'ReadBatch', 'BatchRead'],
  getResult: [`${V2}.ActionCache/GetActionResult`, 'GetResult', 'ActionResult'],
  updateResult: [`${V2}.ActionCache/UpdateActionResult`, 'UpdateResult', 'ActionResult'],
  execute: [`${V2}.Execution/Execute`, 'Execute', 'Operation'],
  wait: [`${V2}.Execution/WaitExecution`, 'Named', 'Operation'],
  cancel: ['/google.longrunning.Operations/CancelOperation', 'Named', 'Empty'],
  read: ['/google.bytestream.ByteStream/Read', 'ReadStream', 'Read'],
  write: ['/google.bytestream.ByteStream/Write', 'Write', 'Written'],
} as const satisfies Record<string, [path: string, request: MessageName, reply: keyof Replies]>;

type Method = keyof typeof METHODS;
type Reply<M extends Method> = Replies[(typeof METHODS)[M][2]];

/** A call's deadline, and the fields of its `RequestMetadata`. */
export interface RpcCall extends Watch {
  about?: { actionId?: string; mnemonic: string; target: string };
}

export interface Capabilities {
  executes: boolean;
  /** As in "2.3". */
  version: string;
  /** Version 2.1 brought `output_paths`, and 2.2 moved the platform into the action. */
  minor: number;
  batchBytes: number;
}

const KINDS: Partial<Record<grpc.status, FaultKind>> = {
  [CODE.UNAVAILABLE]: 'unreachable',
  [CODE.DEADLINE_EXCEEDED]: 'timeout',
  [CODE.UNAUTHENTICATED]: 'denied',
  [CODE.PERMISSION_DENIED]: 'denied',
  [CODE.RESOURCE_EXHAUSTED]: 'full',
  [CODE.NOT_FOUND]: 'evicted',
  [CODE.DATA_LOSS]: 'damaged',
};

/** The server's answer was a status other than OK. */
export class Refusal extends Fault {
  readonly code: grpc.status;
  /** The delay that the server's `RetryInfo` asks for, or 0. */
  readonly retryAfterMs: number;

  constructor({ code, message, details }: Status) {
    super(KINDS[code as grpc.status] ?? 'failed', `${CODE[code] ?? code}: ${message}`);
    this.code = code;
    const advice = details.find(({ typeUrl }) => typeUrl.endsWith('/google.rpc.RetryInfo'));
    const delay = advice && decode('RetryInfo', advice.value).delay;
    this.retryAfterMs = delay ? delay.seconds * 1000 + delay.nanos / 1e6 : 0;
  }
}

export function refusedWith(error: unknown, ...codes: grpc.status[]): error is Refusal {
  return error instanceof Refusal && codes.includes(error.code);
}

function refusalOf({ code, details: message, metadata }: grpc.StatusObject): Refusal {
  const [packed] = metadata.get('grpc-status-details-bin');
  return new Refusal({ code, message, details: Buffer.isBuffer(packed) ? decode('Status', packed).details : [] });
}

/** Buildbarn's sample settings refuse messages above 2 MiB, and announce no limit. */
const LARGEST_BATCH_BYTES = 1 << 20;
/** Proxies allow about 100 streams on a connection, and each running step holds one. */
const CALLS_PER_CONNECTION = 90;
const OPTIONS: grpc.ChannelOptions = {
  'grpc.use_local_subchannel_pool': 1,
  'grpc.enable_http_proxy': 0,
  'grpc.service_config_disable_resolution': 1,
  'grpc.initial_reconnect_backoff_ms': 200,
  'grpc.max_reconnect_backoff_ms': 2000,
  'grpc.max_receive_message_length': 32 << 20,
  'grpc-node.flow_control_window': 4 << 20,
};

export class Channel {
  readonly instance: string;
  readonly #credentials: grpc.ChannelCredentials;
  readonly #invocation = randomUUID();
  #connections: { client: grpc.Client; calls: number }[] = [];
  #capabilities: Capabilities | undefined;

  constructor(private readonly location: Location) {
    this.instance = location.path.split('/').filter(Boolean).join('/');
    const { ca, cert, key } = tlsOptions(location.options);
    this.#credentials = location.tls ? grpc.credentials.createSsl(ca, key, cert) : grpc.credentials.createInsecure();
  }

  /** Asked once per connection, unless `afresh`. */
  async capabilities(call: RpcCall, afresh = false): Promise<Capabilities> {
    if (this.#capabilities && !afresh) return this.#capabilities;
    const { cache, execution, lowVersion, highVersion } = await this.ask('capabilities', { name: this.instance }, call);
    const { major = 2, minor = 0 } = highVersion ?? {};
    if ((lowVersion?.major ?? 2) > 2 || major < 2)
      throw new Fault('failed', `it speaks version ${major} of the API, not 2`);
    if (cache?.digestFunctions.length && !cache.digestFunctions.includes(SHA256))
      throw new Fault('failed', 'it does not take SHA-256 digests');
    this.#capabilities = {
      executes: Boolean(
        execution?.enabled && [execution.digestFunction, ...execution.digestFunctions].includes(SHA256),
      ),
      version: `${major}.${minor}`,
      minor: major > 2 ? Number.POSITIVE_INFINITY : minor,
      batchBytes: Math.min(cache?.maxBatchBytes || LARGEST_BATCH_BYTES, LARGEST_BATCH_BYTES),
    };
    return this.#capabilities;
  }

  /** One request, one reply. The instance and the digest function are filled in where the request has such fields. */
  ask<M extends Method>(method: M, request: object, call: RpcCall): Promise<Reply<M>> {
    return this.send(method, [{ instance: this.instance, digestFunction: SHA256, ...request }], call);
  }

  /** Any number of requests, one reply. The server may answer before it has had them all. */
  async send<M extends Method>(method: M, requests: Iterable<object>, call: RpcCall): Promise<Reply<M>> {
    let last: Reply<M> | undefined;
    await this.exchange(method, requests, call, (reply) => {
      last = reply;
    });
    if (!last) throw new Fault('failed', `${method} had no answer`);
    return last;
  }

  /** On the wire every kind of call is a stream both ways. */
  async exchange<M extends Method>(
    method: M,
    requests: Iterable<object>,
    { signal, moved, about }: RpcCall,
    receive: (reply: Reply<M>) => void,
  ): Promise<void> {
    signal.throwIfAborted();
    const [path, requestType, replyType] = METHODS[method];
    const connection = this.#connection();
    const asIs = (bytes: Buffer): Buffer => bytes;
    const stream = connection.client.makeBidiStreamRequest(path, asIs, asIs, this.#metadata(about));
    connection.calls += 1;
    const over = new AbortController();
    const write = async (): Promise<void> => {
      for (const request of requests) {
        const bytes = encode(requestType, request);
        if (!stream.write(bytes)) await once(stream, 'drain', { signal: over.signal });
        moved(bytes.length);
      }
      stream.end();
    };
    try {
      await new Promise<void>((resolve, reject) => {
        const guarded =
          <T>(handle: (value: T) => void) =>
          (value: T): void => {
            try {
              if (!over.signal.aborted) handle(value);
            } catch (error) {
              over.abort();
              reject(error);
            }
          };
        const onData = (bytes: Buffer): void => {
          moved(bytes.length);
          receive(decode(replyType, bytes) as Reply<M>);
        };
        const onError = (status: grpc.StatusObject): never => {
          throw refusalOf(status);
        };
        signal.addEventListener('abort', () => reject(signal.reason), { signal: over.signal });
        stream.on('data', guarded(onData)).on('error', guarded(onError)).on('end', resolve);
        write().catch(reject);
      });
    } finally {
      over.abort();
      stream.cancel();
      connection.calls -= 1;
    }
  }

  /** Calls in progress go on; later ones connect anew. */
  close(): void {
    for (const { client } of this.#connections) client.close();
    this.#connections = [];
    this.#capabilities = undefined;
  }

  #connection(): { client: grpc.Client; calls: number } {
    const free = this.#connections.find(({ calls }) => calls < CALLS_PER_CONNECTION);
    if (free) return free;
    const { host, port, tls } = this.location;
    const target = `dns:${host.includes(':') ? `[${host}]` : host}:${port ?? (tls ? 443 : 80)}`;
    const connection = { client: new grpc.Client(target, this.#credentials, OPTIONS), calls: 0 };
    this.#connections.push(connection);
    return connection;
  }

  #metadata(about: RpcCall['about']): grpc.Metadata {
    const metadata = new grpc.Metadata();
    for (const [name, value] of Object.entries(headersOf(this.location))) metadata.set(name, value);
    const tool = { name: 'kiln', value: BUILD.version };
    const ids = { invocationId: this.#invocation, correlatedId: this.#invocation };
    metadata.set(`${V2.slice(1)}.requestmetadata-bin`, encode('RequestMetadata', { tool, ...ids, ...about }));
    return metadata;
  }
}
