// A Remote Execution API server as a shared cache. A value is a blob, and its name an action whose
// result has that blob as its one output, so the server's own checks and eviction apply.
//
// Some servers never replace an action's result. There a name has editions 0, 1, 2…, and the last
// one before a gap counts. Where results can be replaced there is only edition 0.
import { createHash } from 'node:crypto';
import { setImmediate as yieldToOthers } from 'node:timers/promises';
import { type Backend, Fault, type Payload, piecesIn, type Sink, type Watch } from '../backend.ts';
import { type Location, prefixOf } from '../location.ts';
import { type Blob, blobOf, Cas } from './cas.ts';
import { Channel, CODE, refusedWith } from './channel.ts';
import { type BlobId, encode } from './messages.ts';

const OUTPUT = 'value';
const MAX_EDITIONS = 128;
const NO_INPUTS = blobOf(Buffer.alloc(0));

async function idOf(payload: Payload, watch: Watch): Promise<BlobId> {
  const hash = createHash('sha256');
  for (const piece of piecesIn(payload, 4 << 20)) {
    hash.update(piece);
    watch.moved(piece.length);
    await yieldToOthers();
  }
  return { hash: hash.digest('hex'), sizeBytes: payload.size };
}

function absent(error: unknown): undefined {
  if (!refusedWith(error, CODE.NOT_FOUND)) throw error;
}

export class ReapiBackend implements Backend {
  readonly #channel: Channel;
  readonly #cas: Cas;

  constructor(private readonly location: Location) {
    this.#channel = new Channel(location);
    this.#cas = new Cas(this.#channel);
  }

  async get(name: string, sink: Sink, watch: Watch): Promise<boolean> {
    const id = (await this.#editions(name, watch)).at(-1);
    return Boolean(id && (await this.#cas.read([[id, sink]], watch).then(() => true, absent)));
  }

  async has(name: string, watch: Watch): Promise<boolean> {
    const id = (await this.#editions(name, watch)).at(-1);
    return id !== undefined && (await this.#cas.missing([id], watch)).size === 0;
  }

  async put(name: string, payload: Payload, watch: Watch): Promise<void> {
    const value = { id: await idOf(payload, watch), read: payload.read };
    const [editions, missing] = await Promise.all([this.#editions(name, watch), this.#cas.missing([value.id], watch)]);
    let unsent = missing.size > 0 ? [value] : [];
    if (editions.at(-1)?.hash === value.id.hash) return this.#cas.write(unsent, watch);
    for (let edition = Math.max(0, editions.length - 1); edition < MAX_EDITIONS; edition++) {
      const [action, command] = this.#action(name, edition);
      // The specification wants the action and its command stored before its result.
      await this.#cas.write([...unsent, ...(edition < editions.length ? [] : [action, command])], watch);
      unsent = [];
      const result = { outputFiles: [{ path: OUTPUT, digest: value.id }] };
      await this.#channel.ask('updateResult', { action: action.id, result }, watch);
      if (edition >= editions.length || (await this.#edition(name, edition, watch))?.hash === value.id.hash) return;
    }
    throw new Fault('full', `this server never replaces a result, and one name has had ${MAX_EDITIONS}`);
  }

  close(): void {
    this.#channel.close();
  }

  /** These bytes are a stored format: other machines and later versions must arrive at the same digest. */
  #action(name: string, edition: number): [action: Blob, command: Blob] {
    const words = ['kiln-cache', prefixOf(this.location) + name, String(edition)];
    const command = blobOf(encode('Command', { arguments: words, outputFiles: [OUTPUT], outputPaths: [OUTPUT] }));
    return [blobOf(encode('Action', { command: command.id, inputRoot: NO_INPUTS.id })), command];
  }

  async #edition(name: string, edition: number, watch: Watch): Promise<BlobId | undefined> {
    const [action] = this.#action(name, edition);
    const result = await this.#channel.ask('getResult', { action: action.id }, watch).catch(absent);
    return result?.outputFiles[0]?.digest ?? undefined;
  }

  /** The digests of a name's editions. Asks for the first two at once, so that the usual name takes one round trip. */
  async #editions(name: string, watch: Watch): Promise<BlobId[]> {
    const known: BlobId[] = [];
    while (known.length < MAX_EDITIONS) {
      const next = Array.from({ length: known.length || 2 }, (_, at) => this.#edition(name, known.length + at, watch));
      for (const id of await Promise.all(next)) {
        if (!id) return known;
        known.push(id);
      }
    }
    return known;
  }
}
