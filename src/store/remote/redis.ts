// Redis and Valkey. A value is its whole length (6 bytes, little-endian) and its first MiB. The rest
// is in pieces named NAME:LENGTH:N, written before it, so that no command holds the server for long.
import net from 'node:net';
import { Cluster, Redis } from 'ioredis';
import { errorMessage } from '../../base/errors.ts';
import { asFault, type Backend, Fault, type FaultKind, type Payload, type Sink, type Watch } from './backend.ts';
import { type Location, prefixOf } from './location.ts';
import { tlsOptions } from './tls.ts';

type Client = Redis | Cluster;

const PIECE_BYTES = 1 << 20;
const LENGTH_BYTES = 6;
const MAX_PIECES = 1 << 14;
/** Pieces in flight at once. */
const WINDOW = 8;

const REPLIES: [RegExp, FaultKind][] = [
  [/\b(WRONGPASS|NOAUTH|NOPERM|READONLY|DENIED)\b|invalid password/, 'denied'],
  [/^(OOM|MISCONF)\b/, 'full'],
  [/^(LOADING|CLUSTERDOWN|MASTERDOWN)\b|Connection is closed|max retries|slots cache|startup nodes/, 'unreachable'],
];

function connect(location: Location): Client {
  const { host, port = 6379, path, user, password, options } = location;
  const common = {
    username: user || undefined,
    password: password || undefined,
    tls: location.tls ? { ...tlsOptions(options), ...(net.isIP(host) ? {} : { servername: host }) } : undefined,
    // Each of these would cost a round trip, or need a right that a cache's user may lack.
    protocol: 2 as const,
    enableReadyCheck: false,
    disableClientInfo: true,
    maxRetriesPerRequest: 0,
    disconnectTimeout: 0,
  };
  // The library must not reconnect: the circuit breaker decides when to retry.
  const never = (): null => null;
  if (!options.cluster) {
    const client = new Redis({
      ...common,
      ...(host ? { host, port } : { path }),
      db: options.db,
      retryStrategy: never,
    });
    return client.once('connect', () => client.stream.unref());
  }
  const nodes = (options.node ?? []).map((node) => ({
    host: node.replace(/^\[|\]?:\d+$/g, ''),
    port: Number(node.split(':').at(-1)),
  }));
  return new Cluster([{ host, port }, ...nodes], {
    redisOptions: common,
    enableReadyCheck: false,
    clusterRetryStrategy: never,
    // Certificates name hosts, not addresses.
    dnsLookup: (name, done) => done(null, name),
  });
}

/** Connects on first use, and again after any failure. */
class Connection {
  #current: { client: Client; error?: unknown } | undefined;
  readonly #waiting = new Set<Watch>();

  constructor(private readonly location: Location) {}

  async use<T>(watch: Watch, work: (client: Client) => Promise<T>): Promise<T> {
    const { signal } = watch;
    signal.throwIfAborted();
    if (this.#current?.client.status === 'end' || this.#current?.error) this.#current = undefined;
    this.#current ??= this.#open();
    const current = this.#current;
    const hangUp = (): void => {
      current.error ??= signal.reason;
      current.client.disconnect();
    };
    signal.addEventListener('abort', hangUp);
    this.#waiting.add(watch);
    try {
      return await work(current.client);
    } catch (error) {
      // A command's error only says that the connection closed. The connection's own error has the cause.
      const cause = (current.error as { lastNodeError?: Error })?.lastNodeError ?? current.error ?? error;
      const kind = REPLIES.find(([reply]) => reply.test(errorMessage(cause)))?.[1];
      throw kind ? new Fault(kind, errorMessage(cause)) : asFault(cause);
    } finally {
      signal.removeEventListener('abort', hangUp);
      this.#waiting.delete(watch);
    }
  }

  close(): void {
    this.#current?.client.disconnect();
    this.#current = undefined;
  }

  #open(): { client: Client; error?: unknown } {
    const opened: { client: Client; error?: unknown } = { client: connect(this.location) };
    // After a refused SELECT the library would carry on in database 0.
    opened.client.on('error', (error: unknown) => {
      opened.error ??= error;
      opened.client.disconnect();
    });
    // Replies arrive in order, so on a slow connection any received bytes count as progress for every waiting command.
    const follow = (node: Redis): void =>
      void node.on('connect', () =>
        node.stream.on('data', ({ length }: Buffer) => {
          for (const watch of this.#waiting) watch.moved(length);
        }),
      );
    if (opened.client instanceof Cluster) opened.client.on('+node', follow);
    else follow(opened.client);
    return opened;
  }
}

/** The names of the pieces after the first. Undefined when `head` is not one of Kiln's values. */
function laterPieces(key: string, head: Buffer): string[] | undefined {
  const size = head.length < LENGTH_BYTES ? Number.NaN : head.readUIntLE(0, LENGTH_BYTES);
  const count = Math.max(1, Math.ceil(size / PIECE_BYTES));
  return count <= MAX_PIECES ? Array.from({ length: count - 1 }, (_, at) => `${key}:${size}:${at + 1}`) : undefined;
}

/** Runs `start` on each item, a few ahead, and gives the results in order. */
async function* pipelined<T, R>(items: T[], start: (item: T, at: number) => Promise<R>): AsyncGenerator<R> {
  const running: Promise<R>[] = [];
  for (const [at, item] of items.entries()) {
    const result = start(item, at);
    result.catch(() => {});
    if (running.push(result) === WINDOW) yield await (running.shift() as Promise<R>);
  }
  for (const result of running) yield await result;
}

export class RedisBackend implements Backend {
  /** Lookups have a connection on which no long transfer runs. */
  readonly #quick: Connection;
  readonly #bulk: Connection;
  readonly #prefix: string;
  readonly #ttl: number;

  constructor(location: Location) {
    this.#quick = new Connection(location);
    this.#bulk = new Connection(location);
    this.#prefix = prefixOf(location);
    this.#ttl = location.options.readonly ? 0 : Math.ceil(location.options.ttl ?? 0);
  }

  async get(name: string, sink: Sink, watch: Watch): Promise<boolean> {
    const key = this.#prefix + name;
    const read = (client: Client, piece: string): Promise<Buffer | null> => {
      const value = client.getBuffer(piece);
      this.#renew(client, piece);
      return value;
    };
    const head = await this.#quick.use(watch, (client) => read(client, key));
    if (!head) return false;
    const pieces = laterPieces(key, head);
    if (!pieces) throw new Fault('damaged', `${key} is not a value that Kiln wrote`);
    sink(head.subarray(LENGTH_BYTES));
    if (pieces.length === 0) return true;
    return this.#bulk.use(watch, async (client) => {
      for await (const piece of pipelined(pieces, (later) => read(client, later))) {
        if (!piece) return false;
        sink(piece);
      }
      return true;
    });
  }

  has(name: string, watch: Watch): Promise<boolean> {
    const key = this.#prefix + name;
    return this.#bulk.use(watch, async (client) => {
      const pieces = laterPieces(key, await client.getrangeBuffer(key, 0, LENGTH_BYTES - 1));
      if (!pieces) return false;
      for (const piece of [key, ...pieces]) this.#renew(client, piece);
      return (await Promise.all(pieces.map((piece) => client.exists(piece)))).every(Boolean);
    });
  }

  put(name: string, payload: Payload, watch: Watch): Promise<void> {
    const key = this.#prefix + name;
    const length = Buffer.alloc(LENGTH_BYTES);
    length.writeUIntLE(payload.size, 0, LENGTH_BYTES);
    const piece = (at: number): Buffer =>
      payload.read(at * PIECE_BYTES, Math.min((at + 1) * PIECE_BYTES, payload.size));
    return this.#bulk.use(watch, async (client) => {
      const write = (target: string, value: Buffer): Promise<unknown> =>
        this.#ttl ? client.set(target, value, 'PX', this.#ttl) : client.set(target, value);
      const pieces = laterPieces(key, length) ?? [];
      try {
        for await (const _ of pipelined(pieces, (later, at) => write(later, piece(at + 1)))) watch.moved(PIECE_BYTES);
        await write(key, Buffer.concat([length, piece(0)]));
      } catch (error) {
        // No value refers to these pieces, and without an expiry they would keep a full server full.
        if (/^OOM/.test(errorMessage(error))) await Promise.allSettled(pieces.map((later) => client.del(later)));
        throw error;
      }
    });
  }

  close(): void {
    this.#quick.close();
    this.#bulk.close();
  }

  /** Restarts the expiry on each use. Errors are ignored, so that a read-only user still gets the value. */
  #renew(client: Client, key: string): void {
    if (this.#ttl) client.pexpire(key, this.#ttl).catch(() => {});
  }
}
